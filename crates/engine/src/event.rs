//! What the operator has to tell, as a Kubernetes Event and a line in its log.

use std::fmt;

use decant_model::objects::Key;
use decant_model::state::ClusterState;
use decant_rules::finding::{Code, Finding};
use decant_rules::remedy::Reader;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub subject: Key,
    pub is_warning: bool,
    pub reason: Reason,
    pub message: String,
}

macro_rules! reasons {
    ($($reason:ident: $name:literal,)*) => {
        /// Alerts and scripts match on these names, so none may change.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Reason {
            $($reason,)*
            /// The finding's code, in camel case.
            Finding(Code),
        }

        impl Reason {
            pub const FIXED: &[Self] = &[$(Self::$reason),*];
        }

        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$reason => f.write_str($name),)*
                    Self::Finding(code) => f.write_str(&camel_case(code.entry().name)),
                }
            }
        }
    };
}

reasons! {
    // Moves.
    HandedOver: "HandedOver",
    HandedBack: "HandedBack",
    Evicted: "Evicted",
    ScaledUp: "ScaledUp",
    ScaledBack: "ScaledBack",
    WriteRefused: "WriteRefused",
    Observed: "Observed",
    // NodeDrains.
    NodeDraining: "NodeDraining",
    NodeDrained: "NodeDrained",
    NodeBlocked: "NodeBlocked",
    NodeStopped: "NodeStopped",
    NodeReturned: "NodeReturned",
    // MaintenancePolicies.
    PolicyStarted: "PolicyStarted",
    PolicyBlocked: "PolicyBlocked",
    NodePassedOver: "NodePassedOver",
    NodeRecurring: "NodeRecurring",
    // Standing budgets.
    Protected: "Protected",
    NotProtected: "NotProtected",
    ProtectionRemoved: "ProtectionRemoved",
    // Idle nodes.
    IdleNodeReleased: "IdleNodeReleased",
    IdleNodeReturned: "IdleNodeReturned",
    IdleUnknown: "IdleUnknown",
    // Stranded volumes.
    VolumeStranded: "VolumeStranded",
    RecoveryStarted: "RecoveryStarted",
    RecoveryStalled: "RecoveryStalled",
    RecoveryAbandoned: "RecoveryAbandoned",
    RecoveryFinished: "RecoveryFinished",
    ClaimDeleted: "ClaimDeleted",
    ClaimGone: "ClaimGone",
    ClaimRecreated: "ClaimRecreated",
    PendingPodDeleted: "PendingPodDeleted",
    // The disruption controller.
    AnotherDisruptionController: "AnotherDisruptionController",
    CalculateExpectedPodCountFailed: "CalculateExpectedPodCountFailed",
    MultiplePodDisruptionBudgets: "MultiplePodDisruptionBudgets",
    NoPods: "NoPods",
    NotDeleted: "NotDeleted",
    UnmanagedPods: "UnmanagedPods",
}

fn camel_case(kebab_case: &str) -> String {
    let words = kebab_case.split('-').filter_map(|word| word.split_at_checked(1));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect()
}

impl Event {
    pub fn normal(subject: Key, reason: Reason, message: impl Into<String>) -> Self {
        Self { subject, is_warning: false, reason, message: message.into() }
    }

    pub fn warning(subject: Key, reason: Reason, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(subject, reason, message) }
    }

    /// A warning on the object at fault, if that is still there.
    pub fn of_finding(cluster: &ClusterState, finding: &Finding) -> Option<Self> {
        Some(Self::of_finding_on(cluster, cluster.named(&finding.object)?.key(), finding))
    }

    /// Its remedy is for whoever runs the operator, unless it has a reader already.
    pub fn of_finding_on(cluster: &ClusterState, subject: Key, finding: &Finding) -> Self {
        let remedy = finding.remedy.addressed(&Reader::Operator, cluster);
        Self::warning(
            subject,
            Reason::Finding(finding.code),
            format!("{}. Remedy: {remedy}", finding.message),
        )
    }
}
