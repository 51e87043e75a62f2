//! What a round can meet with.

use std::fmt;

use decant_engine::moves::{MoveMethod, MoveProgress, MoveState};
use decant_rules::finding::{Code, Severity};

use crate::faults::Fault;
use crate::hindrance::Hindrance;
use crate::upgrade::Runner;

/// The blockers that the scenarios are made to reach.
const BLOCKERS: [Code; 18] = [
    Code::BudgetExhausted,
    Code::BudgetUnreachable,
    Code::BudgetZero,
    Code::ClaimTerminating,
    Code::EvictionRefused,
    Code::ExtraPodLimit,
    Code::HookFailed,
    Code::LastReadyPod,
    Code::MoveTogether,
    Code::NoSecondCopy,
    Code::NodeHeld,
    Code::NodeNotBack,
    Code::NotReplaceable,
    Code::PodEmptyDir,
    Code::PodHeld,
    Code::Preemption,
    Code::ReplacementNotReady,
    Code::RolloutInProgress,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occurrence {
    Method(MoveMethod),
    State(MoveState),
    Blocker(Code),
    Fault(Fault),
    Hindrance(Hindrance),
    /// A node is emptied ahead, or waits for its Jobs.
    NodeWithoutSlot,
    KilledAgent,
    /// An agent tried to take an order on an old read of its node.
    StaleOrder,
    /// An upgrade has ended: with every node done, or with its blocker named.
    Ending(Runner, bool),
}

impl Occurrence {
    pub(crate) fn in_move(progress: &MoveProgress) -> impl Iterator<Item = Self> {
        let findings = progress.findings.iter().filter(|finding| finding.severity >= Severity::Waiting);
        let blockers = findings.map(|finding| Self::Blocker(finding.code));
        blockers.chain(progress.method.map(Self::Method)).chain([Self::State(progress.state)])
    }

    pub(crate) fn expected() -> impl Iterator<Item = Self> {
        let methods = [MoveMethod::Handover, MoveMethod::Scale, MoveMethod::Evict].map(Self::Method);
        let others = MoveState::ALL.map(Self::State).into_iter().chain(BLOCKERS.map(Self::Blocker));
        let mishaps = Fault::all().map(Self::Fault).chain(Hindrance::ALL.map(Self::Hindrance));
        let endings =
            [Runner::Roll, Runner::NodeDrain].map(|it| [Self::Ending(it, true), Self::Ending(it, false)]);
        methods
            .into_iter()
            .chain(others)
            .chain(mishaps)
            .chain([Self::NodeWithoutSlot])
            .chain(endings.concat())
    }
}

impl fmt::Display for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Method(method) => format!("method   {method:?}"),
            Self::State(state) => format!("state    {state:?}"),
            Self::Blocker(code) => format!("blocker  {code}"),
            Self::Fault(fault) => format!("fault    {fault:?}"),
            Self::Hindrance(hindrance) => format!("app with {hindrance:?}"),
            Self::NodeWithoutSlot => "node without a slot".to_owned(),
            Self::KilledAgent => "killed agent".to_owned(),
            Self::StaleOrder => "stale order".to_owned(),
            Self::Ending(runner, true) => format!("done     {runner:?}"),
            Self::Ending(runner, false) => format!("blocked  {runner:?}"),
        })
    }
}
