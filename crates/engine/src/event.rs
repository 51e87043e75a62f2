//! What the operator has to tell, as a Kubernetes Event and a line in its log.

use decant_model::Name;
use decant_model::objects::{Key, Kind, ObjectRef};
use decant_model::state::ClusterState;
use decant_rules::finding::Finding;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub subject: Key,
    pub is_warning: bool,
    /// One of a fixed set of words.
    pub reason: Name,
    pub message: String,
}

impl Event {
    pub fn normal(subject: Key, reason: &str, message: impl Into<String>) -> Self {
        Self { subject, is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(subject: Key, reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(subject, reason, message) }
    }

    /// A warning on the object at fault, if that is still there.
    pub fn of_finding(cluster: &ClusterState, finding: &Finding) -> Option<Self> {
        let ObjectRef { kind, namespace, name } = &finding.object;
        let known = Kind::ALL.iter().copied().find(|it| it.name() == kind).unwrap_or(Kind::CustomOwner);
        let subject = cluster.objects_in(known, namespace).find(|object| object.meta().name == *name)?;
        let capitalised =
            |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
        let reason: String = finding.code.entry().name.split('-').filter_map(capitalised).collect();
        Some(Self::warning(
            subject.key(),
            &reason,
            format!("{}. Remedy: {}", finding.message, finding.remedy),
        ))
    }
}
