//! Selectors, quantities and durations. What is read must print as text that reads the same.

use std::fmt::{Debug, Display};
use std::hint::black_box;
use std::str::FromStr;

use decant_model::labels::{Labels, Selector};
use decant_model::quantity::{Amount, Quantity};
use decant_model::time::{Period, Timestamp};

pub fn selector(text: &str) {
    if let Some(selector) = read_back::<Selector>(text) {
        black_box(selector.matches(&Labels::from_iter([("app", "web"), ("size", "8")])));
    }
}

pub fn quantity(text: &str) {
    if let Some(quantity) = read_back::<Quantity>(text) {
        assert_eq!(with_trailing_zeros(text).parse(), Ok(quantity), "{text:?}");
    }
    if let Some(amount) = read_back::<Amount>(text) {
        assert!(amount.of(i32::MAX) >= 0, "{text:?}");
    }
}

pub fn duration(text: &str) {
    if let Some(period) = read_back::<Period>(text) {
        let start = Timestamp::UNIX_EPOCH;
        assert_eq!(Period::between(start, period.after(start)), period, "{text:?}");
        assert!(period.backed_off(u32::MAX, Period::FOREVER) >= period, "{text:?}");
    }
}

fn read_back<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "{text:?}");
    Some(value)
}

/// The same number with a longer fraction: `1.5Gi` as `1.5000Gi`.
fn with_trailing_zeros(text: &str) -> String {
    let Some((whole, rest)) = text.split_once('.') else { return text.to_owned() };
    let (fraction, suffix) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    format!("{whole}.{fraction}000{suffix}")
}
