//! A command in a pod's container. The engine runs none: each step lists those that should be running, and it is
//! told how they end.

use decant_model::Name;
use decant_model::objects::Key;
use decant_model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookCall {
    pub kind: HookKind,
    pub pod: Key,
    /// A StatefulSet's next pod has the same name.
    pub uid: Name,
    /// `None` for the pod's default container.
    pub container: Option<Name>,
    pub command: Vec<String>,
    /// Tells one try from the next.
    pub started: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookKind {
    HealthCheck,
    BeforeEviction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HookEnd {
    Succeeded,
    /// With what happened, to follow the hook's name in a sentence.
    Failed(String),
    /// The API server would not run it, in these words.
    Forbidden(String),
}

impl HookKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::HealthCheck => "health-check",
            Self::BeforeEviction => "before-eviction",
        }
    }
}
