//! Maintenance windows: they open by the wall clock of their time zone, and last an elapsed time.

use croner::parser::{CronParser, Seconds, Year};
use decant_model::objects::Window;
use decant_model::time::{Period, Timestamp};

/// When one of the windows is next open, which is `now` if one is. An error names the window that is wrong.
pub fn next_open(windows: &[Window], now: Timestamp) -> Result<Timestamp, String> {
    let opening = |(position, window)| {
        opening(window, now).map_err(|error| format!("spec.windows[{position}]: {error}"))
    };
    let openings = windows.iter().enumerate().map(opening).collect::<Result<Vec<_>, _>>()?;
    Ok(openings.into_iter().min().map_or(now, |opening| opening.max(now)))
}

/// When one of the windows next opens anew, whether or not one is open now.
pub(crate) fn next_start(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    windows.iter().filter_map(|window| opening(window, window.duration.after(now)).ok()).min()
}

/// The start of its first occurrence that has not ended.
pub fn opening(window: &Window, now: Timestamp) -> Result<Timestamp, String> {
    if window.duration == Period::ZERO {
        return Err("a duration of 0 is never open".to_owned());
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let cron = parser.parse(&window.cron).map_err(|error| {
        format!("{:?} is not a schedule of minute, hour, day, month and weekday: {error}", window.cron)
    })?;
    let zone = window.time_zone.as_deref().unwrap_or("UTC");
    // An occurrence that began exactly one duration ago has just ended.
    let earliest = now
        .checked_sub(window.duration.0)
        .and_then(|time| Timestamp::from_second(time.as_second()))
        .unwrap_or_default();
    let earliest = earliest
        .max(Timestamp::UNIX_EPOCH)
        .in_tz(zone)
        .map_err(|_| format!("{zone:?} is not a time zone such as Europe/Berlin"))?;
    let start =
        cron.find_next_occurrence(&earliest, false).map_err(|_| format!("{:?} never occurs", window.cron))?;
    Ok(start.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(cron: &str, duration: &str, zone: &str) -> [Window; 1] {
        [Window {
            cron: cron.to_owned(),
            duration: duration.parse().unwrap(),
            time_zone: Some(zone.to_owned()),
        }]
    }

    /// In 2026, Berlin's clocks skip from 02:00 to 03:00 on 29 March, and repeat that hour on 25 October.
    #[test]
    fn a_window_follows_the_wall_clock_across_daylight_saving() {
        for (cron, now, opens) in [
            ("0 22 * * *", "03-28T20:59:59", "03-28T21:00:00"),
            ("0 22 * * *", "03-28T22:59:59", "03-28T22:59:59"),
            ("0 22 * * *", "03-28T23:00:00", "03-29T20:00:00"),
            // Two hours long, though the wall clock moves by three.
            ("30 1 * * *", "03-29T02:29:00", "03-29T02:29:00"),
            ("30 1 * * *", "03-29T02:30:00", "03-29T23:30:00"),
            // A skipped time opens when the gap ends, and a repeated one only once.
            ("30 2 * * *", "03-28T12:00:00", "03-29T01:00:00"),
            ("30 2 * * *", "03-29T02:59:00", "03-29T02:59:00"),
            ("30 2 * * *", "10-24T12:00:00", "10-25T00:30:00"),
            ("30 2 * * *", "10-25T02:30:00", "10-26T01:30:00"),
            ("30 2 * * *", "10-25T03:15:00", "10-26T01:30:00"),
        ] {
            let [now, opens] = [now, opens].map(|time| format!("2026-{time}Z").parse().unwrap());
            assert_eq!(next_open(&window(cron, "2h", "Europe/Berlin"), now), Ok(opens), "{cron} at {now}");
        }
    }

    #[test]
    fn a_bad_window_is_never_open() {
        for (cron, duration, zone, error) in [
            ("nightly", "1h", "UTC", "not a schedule"),
            ("* * * * * *", "1h", "UTC", "not a schedule"),
            ("0 0 30 2 *", "1h", "UTC", "never occurs"),
            ("* * * * *", "0", "UTC", "never open"),
            ("* * * * *", "1h", "Berlin", "time zone"),
        ] {
            assert!(
                next_open(&window(cron, duration, zone), decant_fixtures::NOW).unwrap_err().contains(error),
                "{cron}"
            );
        }
    }
}
