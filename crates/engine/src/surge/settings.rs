//! Mistakes in the labels and annotations with which users steer the operator.

use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Kind, Object, ObjectRef};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::method;
use decant_rules::remedy::Remedy;

type Assign = fn(&ObjectRef, &str, &str) -> Remedy;

/// A label or annotation of ours that a user has set to something we cannot read.
pub fn bad_setting(object: &Object) -> Option<Finding> {
    let meta = object.meta();
    let is_odd =
        |labels: &Labels| labels.get(keys::PROTECT).is_some_and(|value| value != "true" && value != "false");
    let annotate: Assign = |object, key, value| Remedy::annotate(object, key, value);
    let label: Assign = |object, key, value| Remedy::label(object, key, value);
    let (key, value, assign, meaning) = match object {
        Object::Workload(it) if it.kind() == Kind::Deployment && is_odd(&meta.annotations) => {
            (keys::PROTECT, meta.annotations.get(keys::PROTECT)?, annotate, "false")
        }
        Object::Namespace(_) if is_odd(&meta.labels) => {
            (keys::PROTECT, meta.labels.get(keys::PROTECT)?, label, "false")
        }
        Object::Workload(workload) if meta.controller.is_none() || workload.kind() != Kind::ReplicaSet => {
            return method::wish(workload).err().filter(|finding| finding.code == Code::BadAnnotation);
        }
        Object::Namespace(_) => (keys::ENABLED, meta.labels.get(keys::ENABLED)?, label, "false"),
        Object::Node(_) => (keys::SKIP, meta.annotations.get(keys::SKIP)?, annotate, "true"),
        _ => return None,
    };
    let subject = ObjectRef::new(object.kind().name(), meta);
    let message = format!("{key} is {value:?}, but must be true or false; it is taken as {meaning}");
    // Removing it could opt in what its owner meant to keep out.
    let remedy = assign(&subject, key, meaning);
    (value != "true" && value != "false")
        .then(|| Finding::new(Code::BadAnnotation, Severity::Warning, subject, message, remedy))
}
