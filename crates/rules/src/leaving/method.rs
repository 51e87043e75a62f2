//! Whether a second copy of a pod may run, by what its workload says about itself.

use decant_model::keys;
use decant_model::objects::{Claim, Kind, ObjectRef, Pod, Stored, Workload};
use decant_model::quantity::Amount;
use serde_json::json;

use crate::comeback::parking;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// How an extra pod is started. `cap` is the most that may run at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method<'a> {
    /// `consents` is the owner's explicit word, which also covers a zero budget.
    Handover {
        cap: i32,
        consents: bool,
    },
    Scale {
        workload: &'a Workload,
        cap: i32,
    },
}

/// The method, or the reason why there can be no extra pod.
pub fn choose<'a>(
    view: &ClusterView<'_>,
    replicas: &WorkloadPods<'a>,
    pod: &Pod,
) -> Result<Method<'a>, Finding> {
    let object = &replicas.object;
    let Some(workload) = replicas.workload else {
        let message = "it was not found, so no extra pod can be asked of it";
        return Err(no_second_copy(object, message, Remedy::kubectl("get", object)));
    };
    let (wish, limit) = wish(workload)?;
    if limit == 0 {
        let remedy = Remedy::annotate(object, keys::MAX_SURGE, 1).note(IF_TWO_MAY_RUN);
        return Err(no_second_copy(object, format!("its annotation {} is 0", keys::MAX_SURGE), remedy));
    }
    match wish {
        Some(Wish::None) => {
            let remedy = Remedy::unannotate(object, keys::SURGE).note(IF_TWO_MAY_RUN);
            Err(no_second_copy(object, format!("its annotation {} is none", keys::SURGE), remedy))
        }
        _ if workload.replicas.is_none() => Err(no_second_copy(
            object,
            "it has no /scale, or no replica count there, through which to ask for an extra pod",
            Remedy::advice("its operator must make room"),
        )),
        Some(Wish::Scale) => {
            if replicas.deployment().is_some() {
                own_surge(view, workload, pod, wish)?;
            }
            shared_claims(view, pod)?;
            parking::by_volume(view, pod).map_or(Ok(Method::Scale { workload, cap: limit }), Err)
        }
        _ if replicas.deployment().is_none() => Err(not_opted_in(workload, pod)),
        _ => {
            let cap = own_surge(view, workload, pod, wish)?.min(limit);
            shared_claims(view, pod)?;
            let has_our_budget = view.cluster.budgets_of(pod).iter().any(|budget| budget.is_standing());
            Ok(Method::Handover { cap, consents: wish == Some(Wish::Handover) || has_our_budget })
        }
    }
}

pub fn is_scale<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    matches!(choose(view, &view.workload_pods(pod), pod), Ok(Method::Scale { .. }))
}

const IF_TWO_MAY_RUN: &str = "only if two copies may run at once; some programs then corrupt their data";

fn not_opted_in(workload: &Workload, pod: &Pod) -> Finding {
    let object = workload.reference();
    let remedy = if workload.claim_templates.is_empty() && pod.claims.is_empty() {
        Remedy::annotate(&object, keys::SURGE, "scale")
            .note("only if a new replica, with no data, may take traffic")
    } else {
        Remedy::advice("run more members that replicate its data, or accept the gap")
    };
    let message = format!("a {} runs no extra pod unless it opts in with {}", object.kind, keys::SURGE);
    no_second_copy(&object, message, remedy)
}

/// The warning for a surge whose extra member gets new, empty claims.
pub fn empty_member(workload: &Workload) -> Option<Finding> {
    if workload.claim_templates.is_empty() {
        return None;
    }
    let object = workload.reference();
    let message = format!(
        "its annotation {} is scale, and an extra member starts with empty volumes; \
         unless it copies the data before it is Ready, its Services send it requests all the same",
        keys::SURGE
    );
    let remedy = Remedy::unannotate(&object, keys::SURGE).note("a member is then down while it moves");
    Some(Finding::new(Code::SurgeEmptyVolume, Severity::Warning, object, message, remedy))
}

/// What a workload's annotation asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    Handover,
    /// A handover, even under `maxSurge: 0`.
    Always,
    Scale,
    None,
}

/// The method that the workload's annotations ask for, and the most extra pods that they allow.
pub fn wish(workload: &Workload) -> Result<(Option<Wish>, i32), Finding> {
    let wish = match workload.meta.annotations.get(keys::SURGE).map(|value| value.as_str()) {
        None => None,
        Some("none") => Some(Wish::None),
        Some("scale") => Some(Wish::Scale),
        Some("handover") if workload.kind() == Kind::Deployment => Some(Wish::Handover),
        Some("always") if workload.kind() == Kind::Deployment => Some(Wish::Always),
        Some("handover" | "always") => {
            return Err(bad_annotation(workload, keys::SURGE, "scale or none on anything but a Deployment"));
        }
        Some(_) => return Err(bad_annotation(workload, keys::SURGE, "handover, always, scale or none")),
    };
    Ok((wish, max_surge_annotation(workload)?.unwrap_or(i32::MAX)))
}

/// How many extra pods a Deployment's own strategy consents to.
fn own_surge(
    view: &ClusterView<'_>,
    deployment: &Workload,
    pod: &Pod,
    wish: Option<Wish>,
) -> Result<i32, Finding> {
    let object = deployment.reference();
    let (message, consent) = match deployment.max_surge {
        Some(surge) if !surge.is_zero() => return Ok(surge.of(deployment.desired()).max(1)),
        Some(_) if wish == Some(Wish::Always) => return Ok(1),
        Some(_) => (
            "spec.strategy.rollingUpdate.maxSurge is 0, so two copies must not run",
            Remedy::annotate(&object, keys::SURGE, "always"),
        ),
        None => {
            let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}});
            let patch = Remedy::patch(&object, &json!({"spec": {"strategy": strategy}}));
            ("spec.strategy.type is Recreate, so two copies must not run", patch)
        }
    };
    // With such a claim, a rolling update would hang.
    let remedy =
        shared_claims(view, pod).map_or_else(|claim| claim.remedy, |()| consent.note(IF_TWO_MAY_RUN));
    Err(no_second_copy(&object, message, remedy))
}

/// Fails on a claim that a second pod could not mount on another node.
fn shared_claims(view: &ClusterView<'_>, pod: &Pod) -> Result<(), Finding> {
    let namespace = &pod.meta.namespace;
    // Each member of a StatefulSet gets claims of its own from the templates.
    for name in pod.claims.iter().filter(|name| view.cluster.claim_owner(pod, name).is_none()) {
        let message = match view.cluster.get::<Claim>(namespace, name).map(Claim::exclusive_mode) {
            Some(None) => continue,
            Some(Some(mode)) => {
                format!("spec.accessModes is {mode}, so a second pod could not mount it elsewhere")
            }
            None => "it was not found, so a second pod may be unable to mount it".to_owned(),
        };
        let claim =
            ObjectRef { kind: Claim::KIND.name().into(), namespace: namespace.clone(), name: name.clone() };
        return Err(no_second_copy(
            &claim,
            message,
            Remedy::advice("use a ReadWriteMany claim, or accept the gap"),
        ));
    }
    Ok(())
}

pub fn max_surge_annotation(workload: &Workload) -> Result<Option<i32>, Finding> {
    let Some(text) = workload.meta.annotations.get(keys::MAX_SURGE) else { return Ok(None) };
    let amount: Amount =
        text.parse().map_err(|_| bad_annotation(workload, keys::MAX_SURGE, "a count or a percentage"))?;
    Ok(Some(amount.of(workload.desired())))
}

fn no_second_copy(object: &ObjectRef, message: impl Into<String>, remedy: Remedy) -> Finding {
    Finding::new(Code::NoSecondCopy, Severity::Warning, object.clone(), message, remedy)
}

fn bad_annotation(workload: &Workload, key: &str, expected: &str) -> Finding {
    let value = workload.meta.annotations.get(key).cloned().unwrap_or_default();
    let message = format!("its annotation {key} is {value:?}, but must be {expected}");
    // Removing it could allow the second copy that its owner meant to forbid.
    let remedy = Remedy::edit(&workload.reference()).note("correct it; until then no extra pod is started");
    Finding::new(Code::BadAnnotation, Severity::Warning, workload.reference(), message, remedy)
}
