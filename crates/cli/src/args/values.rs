//! How the values of flags are read.

use std::net::SocketAddr;

use decant_model::Name;
use decant_model::labels::Selector;
use decant_model::policy::LONGEST_WITHDRAWAL;
use decant_model::time::{BadPeriod, Period};
use decant_rules::finding::Code;

/// kubectl's switches also take a value, such as `=false` or `=1`.
pub fn switch(arg: clap::Arg) -> clap::Arg {
    let optional_value = arg
        .action(clap::ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .value_parser(go_bool);
    optional_value
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

fn go_bool(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

pub fn node_name(text: &str) -> Result<Name, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("node", text));
    match (kind.to_lowercase().as_str(), name) {
        ("node" | "nodes" | "no", name) if !name.is_empty() => Ok(name.into()),
        _ => Err("expected NAME or node/NAME"),
    }
}

pub fn claim_name(text: &str) -> Result<Name, &'static str> {
    match text.split_once('/').unwrap_or(("pvc", text)) {
        ("pvc" | "persistentvolumeclaim" | "persistentvolumeclaims", name) if !name.is_empty() => {
            Ok(name.into())
        }
        _ => Err("expected NAME or pvc/NAME; the namespace goes in -n"),
    }
}

/// An unset shell variable must not turn into "every node".
pub fn node_selector(text: &str) -> Result<Selector, String> {
    let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
    if selector.is_empty() {
        Err("an empty selector would match every node".to_owned())
    } else {
        Ok(selector)
    }
}

pub fn pod_selector(text: &str) -> Result<Selector, String> {
    let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
    if selector.is_empty() { Err("an empty selector would match every pod".to_owned()) } else { Ok(selector) }
}

/// An unset shell variable must not turn into a command that succeeds.
pub fn script(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty") } else { Ok(text.to_owned()) }
}

pub fn seconds_or_period(text: &str) -> Result<Period, BadPeriod> {
    text.parse().map(Period::seconds).or_else(|_| text.parse())
}

pub fn positive_period(text: &str) -> Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    if period == Period::ZERO { Err("every wait needs a deadline above zero".to_owned()) } else { Ok(period) }
}

pub fn withdrawal(text: &str) -> Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    if period > LONGEST_WITHDRAWAL {
        return Err(format!(
            "it can be at most {LONGEST_WITHDRAWAL}, since the kubelet restores a pod's readiness every 10s; \
             a longer wait needs a preStop sleep"
        ));
    }
    Ok(period)
}

/// The bounds are in seconds.
pub fn period_between(least: u64, most: u64) -> impl Fn(&str) -> Result<Period, String> + Clone {
    move |text| {
        let (period, least, most) = (
            text.parse::<Period>().map_err(|error| error.to_string())?,
            Period::seconds(least),
            Period::seconds(most),
        );
        if (least..=most).contains(&period) {
            Ok(period)
        } else {
            Err(format!("expected between {least} and {most}"))
        }
    }
}

pub fn https_origin(text: &str) -> Result<http::Uri, &'static str> {
    let is_origin = |url: &http::Uri| {
        url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none() && !text.contains('@')
    };
    text.parse().ok().filter(is_origin).ok_or("expected https://HOST or https://HOST:PORT")
}

pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    format!("{host}{text}").parse().map_err(|_| "expected :PORT or IP:PORT")
}

pub fn taint_pattern(text: &str) -> Result<Name, &'static str> {
    let stem = text.strip_suffix('*').unwrap_or(text);
    let is_key = !stem.is_empty() && stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_key { Ok(text.into()) } else { Err("expected a taint's key, without a value or an effect") }
}

pub fn taint_notice(text: &str) -> Result<(Name, Period), String> {
    let (key, notice) =
        text.split_once('=').filter(|(key, _)| !key.ends_with('*')).ok_or("expected KEY=DURATION")?;
    Ok((taint_pattern(key)?, notice.parse::<Period>().map_err(|error| error.to_string())?))
}

/// It is also taken as an Event's reason spells it.
pub fn finding_code(text: &str) -> Result<Code, &'static str> {
    let letters = |text: &str| text.replace('-', "").to_lowercase();
    let code = Code::ALL.iter().find(|code| letters(code.entry().name) == letters(text));
    code.copied().ok_or("there is no such finding; `decant explain` lists them")
}

/// It has as much room as a NodeDrain's.
pub fn reason(text: &str) -> Result<String, &'static str> {
    match text.trim().chars().count() {
        0 => Err("the reason is empty"),
        1..=256 => Ok(text.trim().to_owned()),
        _ => Err("it can be at most 256 characters long"),
    }
}
