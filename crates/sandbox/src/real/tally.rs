//! How many requests were sent and failed, for each app and each way in.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    ServiceFresh,
    TraefikFresh,
    TraefikKeptAlive,
    /// kube-proxy never moves an open connection, so no drainer can get these off a pod.
    ServiceKeptAlive,
}

impl Way {
    pub const ALL: [Self; 4] =
        [Self::ServiceFresh, Self::TraefikFresh, Self::TraefikKeptAlive, Self::ServiceKeptAlive];
    /// Those in which a proxy picks the pod for each request.
    pub const ROUTED: [Self; 3] = [Self::ServiceFresh, Self::TraefikFresh, Self::TraefikKeptAlive];

    pub(super) fn is_through_traefik(self) -> bool {
        matches!(self, Self::TraefikFresh | Self::TraefikKeptAlive)
    }

    pub(super) fn keeps_alive(self) -> bool {
        matches!(self, Self::ServiceKeptAlive | Self::TraefikKeptAlive)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Count {
    pub sent: usize,
    /// When those that failed were sent, by how they failed, such as `502` or `connection refused`.
    failures: BTreeMap<String, Vec<Timestamp>>,
}

impl Count {
    pub fn failed(&self) -> usize {
        self.failures.values().map(Vec::len).sum()
    }

    pub(super) fn add<T>(&mut self, (sent_at, result): (Timestamp, Result<T, String>)) -> Option<T> {
        self.sent += 1;
        result.map_err(|failure| self.failures.entry(failure).or_default().push(sent_at)).ok()
    }

    fn merge(&mut self, other: &Self) {
        self.sent += other.sent;
        for (failure, times) in &other.failures {
            self.failures.entry(failure.clone()).or_default().extend(times);
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.failed(), self.sent)?;
        let kinds: Vec<_> =
            self.failures.iter().map(|(failure, times)| format!("{failure}: {}", times.len())).collect();
        if kinds.is_empty() { Ok(()) } else { write!(f, " ({})", kinds.join(", ")) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally(BTreeMap<(String, Way), Count>);

impl Tally {
    /// The sum over these ways, for the apps whose names pass the test.
    pub fn sum(&self, ways: &[Way], is_counted: impl Fn(&str) -> bool) -> Count {
        let mut sum = Count::default();
        for (_, count) in self.0.iter().filter(|((app, way), _)| ways.contains(way) && is_counted(app)) {
            sum.merge(count);
        }
        sum
    }

    /// Every request for which a proxy picked the pod.
    pub fn routed(&self) -> Count {
        self.sum(&Way::ROUTED, |_| true)
    }

    /// A line for each routed request that failed, which starts with when it was sent.
    pub fn routed_failures(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for ((app, way), count) in self.0.iter().filter(|((_, way), _)| Way::ROUTED.contains(way)) {
            for (failure, times) in &count.failures {
                lines.extend(
                    times.iter().map(|time| format!("{time:.3} request to {app} ({way:?}): {failure}")),
                );
            }
        }
        lines
    }

    pub fn merge(&mut self, other: Self) {
        for (key, count) in other.0 {
            self.0.entry(key).or_default().merge(&count);
        }
    }
}

impl FromIterator<((String, Way), Count)> for Tally {
    fn from_iter<I: IntoIterator<Item = ((String, Way), Count)>>(counts: I) -> Self {
        Self(counts.into_iter().collect())
    }
}
