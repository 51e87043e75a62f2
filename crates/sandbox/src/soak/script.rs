//! What a seed stands for: the apps, who drains them, and what goes wrong when.

use std::time::Duration;

use fastrand::Rng;

use crate::flaky::Weather;

#[derive(Debug)]
pub struct Script {
    pub seed: u64,
    pub drainer: Drainer,
    pub apps: Vec<Workload>,
    pub faults: Vec<(Duration, Fault)>,
    /// Once the faults stop, the drain must succeed. Otherwise it is only undone.
    pub goes_on: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drainer {
    Cli,
    /// A `decant drain` for each node, both at once.
    TwoClis,
    Roll,
    NodeDrain,
    Kubectl,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub replicas: usize,
    pub budget: Budget,
    pub max_surge: usize,
    pub start_millis: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    ScaledDeployment,
    StatefulSet,
    ScaledStatefulSet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    None,
    MinAvailable(usize),
    MinPercent(usize),
    MaxUnavailable(usize),
}

/// Where there is a number, it is the app's position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Not a fault: the drain starts, or starts again.
    Drain,
    Kill,
    RestartApiServer,
    RestartControllerManager,
    Network(Weather),
    Uncordon,
    LoseNode,
    Rollout(usize),
    BadRollout(usize),
    Scale(usize, usize),
    NeverStart(usize),
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

impl Script {
    pub fn draw(seed: u64) -> Self {
        // Neighbouring seeds would otherwise begin alike.
        let random = &mut Rng::with_seed(seed).fork();
        let apps: Vec<_> = (0..random.usize(2..5)).map(|number| Workload::draw(random, number)).collect();
        let begin = random.u64(0..4000);
        let mut faults = vec![(begin, Fault::Drain)];
        for (position, app) in apps.iter().enumerate() {
            // A count that a surge might have chosen too could not be told from the surge's own.
            let count = if app.kind == Kind::Deployment { random.usize(1..5) } else { app.replicas + 2 };
            let fault = match random.u8(0..10) {
                0 if app.kind == Kind::Deployment => Fault::Rollout(position),
                1 if app.kind == Kind::Deployment => Fault::BadRollout(position),
                2 | 3 => Fault::Scale(position, count),
                4 | 5 => Fault::NeverStart(position),
                _ => continue,
            };
            faults.push(((begin + random.u64(0..4000)).saturating_sub(500), fault));
        }
        for _ in 0..random.usize(1..4) {
            let at = begin + random.u64(0..5000);
            let fault = match random.u8(0..40) {
                0 => Fault::RestartApiServer,
                1 => Fault::RestartControllerManager,
                2..12 => Fault::Kill,
                12..28 => Fault::Network(pick(random, &[Weather::Down, Weather::Slow, Weather::Lossy])),
                28..34 => Fault::Uncordon,
                _ => Fault::LoseNode,
            };
            faults.push((at, fault));
            faults.extend(
                (matches!(fault, Fault::Kill | Fault::Uncordon) && random.bool())
                    .then(|| (at + random.u64(0..2000), Fault::Drain)),
            );
        }
        // Long enough for the deadline of a move that began with the drain to pass.
        faults.push((begin + 13_000, Fault::Network(Weather::Slow)));
        faults.sort_by_key(|(at, _)| *at);
        let faults = faults.into_iter().map(|(at, fault)| (Duration::from_millis(at), fault)).collect();
        Self {
            seed,
            drainer: pick(
                random,
                &[Drainer::Cli, Drainer::TwoClis, Drainer::Roll, Drainer::NodeDrain, Drainer::Kubectl],
            ),
            apps,
            faults,
            goes_on: random.bool(),
        }
    }

    /// The names of its drainer and its faults, for the summary.
    pub fn ingredients(&self) -> impl Iterator<Item = String> {
        let name = |fault: &Fault| match fault {
            Fault::Network(weather) => format!("{weather:?}"),
            other => format!("{other:?}").split('(').next().unwrap_or_default().to_owned(),
        };
        let faults = self.faults.iter().map(|(_, fault)| fault).filter(|fault| **fault != Fault::Drain);
        faults.map(name).chain([format!("by {:?}", self.drainer)])
    }
}

impl Workload {
    fn draw(random: &mut Rng, number: usize) -> Self {
        use Kind::*;
        let (kind, replicas) = (
            pick(
                random,
                &[
                    Deployment,
                    Deployment,
                    Deployment,
                    Deployment,
                    ScaledDeployment,
                    StatefulSet,
                    ScaledStatefulSet,
                ],
            ),
            random.usize(1..4),
        );
        let budget = match kind {
            Deployment => pick(
                random,
                &[Budget::None, Budget::MinAvailable(1), Budget::MinPercent(80), Budget::MaxUnavailable(1)],
            ),
            StatefulSet => pick(random, &[Budget::None, Budget::MaxUnavailable(1)]),
            ScaledDeployment | ScaledStatefulSet => Budget::MinAvailable(replicas),
        };
        Self {
            name: format!("app-{number}"),
            kind,
            replicas,
            budget,
            max_surge: random.usize(1..4),
            start_millis: random.u64(100..2000),
        }
    }
}

/// How long bad weather lasts.
pub(super) const SPELL: std::time::Duration = std::time::Duration::from_secs(2);
