//! Resource quantities and count-or-percent values, in integers only.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use litemap::LiteMap;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Name;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadNumber {
    text: String,
    expected: &'static str,
}

/// An amount of a resource in thousandths, rounded up. It saturates rather than overflows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i64);

impl Quantity {
    pub const ONE: Self = Self(1000);

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for Quantity {
    type Err = BadNumber;

    fn from_str(text: &str) -> Result<Self, BadNumber> {
        thousandths(text.trim())
            .map(Self)
            .ok_or_else(|| BadNumber { text: text.to_owned(), expected: "a quantity such as 250m or 2Gi" })
    }
}

fn thousandths(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (twos, tens): (u32, i64) = match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        other => (0, other.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 {
        return None;
    }
    let digits = whole.chars().chain(fraction.chars()).map(|c| c.to_digit(10).map(u128::from));
    let digits: Vec<u128> = digits.collect::<Option<_>>()?;
    let exponent = tens + 3 - i64::try_from(fraction.len()).ok()?;
    Some(sign * i64::try_from(scaled(&digits, 1 << twos, exponent)).unwrap_or(i64::MAX))
}

/// `digits × factor × 10^exponent`, rounded up. There may be more digits than any integer holds.
fn scaled(digits: &[u128], factor: u128, exponent: i64) -> u128 {
    let decimal_places = usize::try_from(-exponent).unwrap_or(0);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimal_places));

    let whole = whole.iter().fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(*digit));
    let whole = whole.saturating_mul(10u128.saturating_pow(exponent.try_into().unwrap_or(0)));
    // Long multiplication, from the last digit. Rounding each carry up gives the same as rounding once.
    let fraction = fraction.iter().rfold(0, |carry: u128, digit| (carry + digit * factor).div_ceil(10));
    whole.saturating_mul(factor).saturating_add(fraction)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        match [(30, "Gi"), (20, "Mi")].into_iter().find(|(bits, _)| whole != 0 && whole % (1 << bits) == 0) {
            Some((bits, unit)) => write!(f, "{}{unit}", whole >> bits),
            None => write!(f, "{whole}"),
        }
    }
}

/// Amounts by resource name. Most hold one or two, and each container has two of these, so a tree would be mostly empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(pub LiteMap<Name, Quantity>);

impl Resources {
    pub fn get(&self, resource: &str) -> Quantity {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::plus);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, Quantity::minus);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    /// Takes the other's amount of each resource that this does not name.
    pub fn default_to(&mut self, other: &Self) {
        for (resource, &amount) in &other.0 {
            self.0.entry(resource.clone()).or_insert(amount);
        }
    }

    fn combine(&mut self, other: &Self, operation: fn(Quantity, Quantity) -> Quantity) {
        for (resource, &amount) in &other.0 {
            let own = self.0.entry(resource.clone()).or_default();
            *own = operation(*own, amount);
        }
    }
}

impl FromIterator<(Name, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}

// LiteMap's own form for an empty map is a list, which is not Kubernetes'.
impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(&self.0)
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}

/// A number of pods, given outright or as a share of a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(i32),
    Percent(i32),
}

impl Amount {
    /// Percentages round up, for budgets and for `maxSurge` alike.
    pub fn of(self, total: i32) -> i32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                ((i64::from(percent) * i64::from(total) + 99) / 100).try_into().unwrap_or(i32::MAX)
            }
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

impl FromStr for Amount {
    type Err = BadNumber;

    fn from_str(text: &str) -> Result<Self, BadNumber> {
        let digits = text.strip_suffix('%');
        match digits.unwrap_or(text).parse::<u64>().map(|number| number.try_into().unwrap_or(i32::MAX)) {
            Ok(number) if digits.is_some() => Ok(Self::Percent(number)),
            Ok(number) => Ok(Self::Count(number)),
            Err(_) => Err(BadNumber { text: text.to_owned(), expected: "a count or a percentage" }),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Reads a value that may be written as a string or as a bare number.
struct Numeral<T>(std::marker::PhantomData<T>);

impl<T: FromStr<Err = BadNumber>> Visitor<'_> for Numeral<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Numeral(std::marker::PhantomData))
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Numeral(std::marker::PhantomData))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_i32(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}

/// How many items there are, in the type that Kubernetes counts pods in.
pub fn tally<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::seeded;

    use super::*;

    #[test]
    fn quantities_are_exact_and_round_up() {
        for (text, thousandths) in [
            ("250m", 250),
            ("0.1", 100),
            ("1.5Gi", 1_610_612_736_000),
            ("12e3", 12_000_000),
            ("1E", i64::MAX),
            ("1e999999", i64::MAX),
            ("100u", 1),
            ("1e-999999", 1),
            ("0n", 0),
            ("0.0005Ki", 512),
            ("-2k", -2_000_000),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
        }
        for text in ["", "Gi", "1GB", "1.2.3", "1e"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn resources_are_written_as_a_map_in_order_of_name() {
        for (read, written) in
            [("{}", "{}"), (r#"{"pods":3,"cpu":"1500m"}"#, r#"{"cpu":"1500m","pods":"3"}"#)]
        {
            let resources: Resources = serde_json::from_str(read).unwrap();
            assert_eq!(serde_json::to_string(&resources).unwrap(), written);
        }
    }

    #[test]
    fn a_quantity_may_have_more_digits_than_any_integer() {
        let zeros = "0".repeat(40);
        for (text, thousandths) in [
            (".27777777777777777777777700002054492980000".to_owned(), 278),
            ("0.000000000931322574615478515625Gi".to_owned(), 1000),
            (format!("1.5{zeros}Gi"), 1_610_612_736_000),
            (format!("1.{zeros}1"), 1001),
            (format!("{zeros}2"), 2000),
            (format!("3{zeros}e-40"), 3000),
            (format!("0.{zeros}4e41"), 4000),
            (format!("{}Ei", "9".repeat(40)), i64::MAX),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn percentages_avoid_the_error_of_floats() {
        assert_eq!(Amount::Percent(28).of(25), 7);
        assert_eq!(Amount::Percent(80).of(3), 3);
        assert_eq!(Amount::Percent(i32::MAX).of(i32::MAX), i32::MAX);
    }

    proptest::proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_printed_quantity_reads_back(number in 0..i64::from(i32::MAX), unit in 0..3usize) {
            let quantity = Quantity(number * [1, 1000, 1000 << 20][unit]);
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }
}
