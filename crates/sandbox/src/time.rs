//! Times as Kubernetes writes them: RFC 3339, to the second.

use std::time::Duration;

use jiff::Timestamp;

pub fn time_now() -> String {
    to_the_second(Timestamp::now())
}

pub fn time_after(time: &str, duration: Duration) -> String {
    let time: Timestamp = time.parse().expect("an RFC 3339 time");
    to_the_second(time + duration)
}

fn to_the_second(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
