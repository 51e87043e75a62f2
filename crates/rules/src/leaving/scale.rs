//! Whether raising a workload's replicas would let a pod go, and by how much.

use decant_model::keys;
use decant_model::marks::{self, Cause, Surge};
use decant_model::objects::{Autoscaler, Kind, Limit, ObjectRef, Pod, Workload};
use decant_model::policy::{Policy, Until};
use decant_model::state::Scope;
use decant_model::text::count;
use serde_json::json;

use crate::budget::BudgetView;
use crate::budget::allowance;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// Beyond any surge that someone would want; it bounds the search.
const LARGEST: i32 = 1000;

/// The fewest extra replicas with which one pod can go, no ready pod is lost, and the budget agrees.
pub fn smallest_surge(limit: Limit, expected: i32, healthy: i32) -> Option<i32> {
    (1..=LARGEST)
        .find(|extra| healthy.saturating_add(*extra) > limit.desired_healthy(expected.saturating_add(*extra)))
}

/// The extra replicas that let this pod go, or what rules them out.
pub fn surge<'a>(
    view: &ClusterView<'a>,
    workload: &Workload,
    pod: &'a Pod,
    policy: &Policy,
    cap: i32,
) -> Result<i32, Finding> {
    let needed = |counted: &BudgetView<'_>| {
        let status = counted.status();
        let is_moot = counted.budget.limit == Limit::Neither || counted.budget.limit.is_zero();
        smallest_surge(counted.budget.limit, status.expected_pods, status.current_healthy)
            .filter(|_| !is_moot)
    };
    let Some(extra) = allowance::governing(view, pod, policy).map_or(Some(1), |it| needed(&view.budget(it)))
    else {
        return Err(Finding::new(
            Code::NoSecondCopy,
            Severity::Warning,
            workload.reference(),
            "no number of extra replicas opens its budget",
            Remedy::advice("relax the budget"),
        ));
    };
    let object = workload.reference();
    if extra > cap {
        let message = format!(
            "its budget opens with {}, but its annotation {} allows {cap}",
            count(extra, "extra pod"),
            keys::MAX_SURGE
        );
        return Err(limited(object.clone(), message, Remedy::annotate(&object, keys::MAX_SURGE, extra)));
    }
    if is_surged_by_another(view, workload) {
        let message =
            "eviction-autoscaler has raised its count, and would take Decant's for the one to go back to";
        let remedy = Remedy::unannotate(&object, keys::SURGE).note("one of the two is enough");
        return Err(limited(object, message.to_owned(), remedy));
    }
    let raised = workload.desired().saturating_add(extra);
    match autoscaler(view, workload)? {
        Some(scaler) if scaler.max < raised => {
            let (object, field) = (ObjectRef::new(scaler.kind().name(), &scaler.meta), scaler.max_field());
            let message = format!("spec.{field} is {}, but moving a pod takes {raised} replicas", scaler.max);
            Err(limited(object.clone(), message, Remedy::patch(&object, &json!({"spec": {field: raised}}))))
        }
        _ => Ok(extra),
    }
}

fn is_surged_by_another(view: &ClusterView<'_>, workload: &Workload) -> bool {
    let mut metas = view.cluster.autoscalers_of(workload).map(|it| &it.meta).chain([&workload.meta]);
    metas.any(|meta| meta.annotations.has(keys::EVICTION_SURGE))
}

/// The warning for a count that Decant cannot put back, since another tool has raised it further.
pub fn left_raised(view: &ClusterView<'_>, workload: &Workload, surge: &Surge) -> Option<Finding> {
    let message = format!(
        "eviction-autoscaler has raised its count too, and may leave it at {} in place of {}",
        surge.raised, surge.original
    );
    let object = workload.reference();
    let remedy =
        Remedy::patch(&object, &json!({"spec": {"replicas": surge.original}})).note("once the drain is over");
    (workload.desired() > surge.raised && is_surged_by_another(view, workload))
        .then(|| Finding::new(Code::SurgeLimited, Severity::Warning, object, message, remedy))
}

/// What owns the workload's count, and so must have its floor raised too.
pub fn autoscaler<'a>(
    view: &ClusterView<'a>,
    workload: &Workload,
) -> Result<Option<&'a Autoscaler>, Finding> {
    let namespace = &workload.meta.namespace;
    view.need(Kind::ScaledObject, Scope::namespace(namespace));
    let knows_hpas = view.need(Kind::Hpa, Scope::namespace(namespace));
    let Some(scaler) = view.cluster.autoscalers_of(workload).next() else {
        let blind = || {
            limited(
                workload.reference(),
                "an autoscaler may own its count, and those could not be read".to_owned(),
                Remedy::advice(format!("grant list and watch on {}", Kind::Hpa)),
            )
        };
        return if knows_hpas { Ok(None) } else { Err(blind()) };
    };
    let object = ObjectRef::new(scaler.kind().name(), &scaler.meta);

    let message = if scaler.is_paused() {
        "it is paused, so Decant leaves the count alone"
    } else if scaler.is_made_by_keda() {
        "KEDA would overwrite its floor, and the ScaledObject was not found"
    } else if marks::unreadable_key(&scaler.meta).is_some() {
        "its record of an earlier minimum cannot be read"
    } else {
        return Ok(Some(scaler));
    };
    Err(limited(object.clone(), message.to_owned(), Remedy::describe(&object)))
}

/// Whether every member that a StatefulSet has without its surge is available, and not all on deleted nodes.
pub fn has_original_members(replicas: &WorkloadPods<'_>, set: &Workload, surge: &Surge) -> bool {
    let is_original =
        |pod: &Pod| set.position_of(&pod.meta.name).is_some_and(|position| position < surge.original);
    let is_available = |pod: &Pod| is_original(pod) && replicas.is_available(pod);
    // One is enough. A dump of part of a cluster lacks the other members' nodes too.
    let has_a_node = replicas.count(|pod| is_available(pod) && !replicas.is_on_deleted_node(pod)) > 0;
    replicas.count(is_available) >= surge.original && (has_a_node || surge.original == 0)
}

/// An extra member that scaling back would remove while it stands in for one that is down. A StatefulSet
/// sheds its highest ordinals however the others are.
pub fn stand_in<'a>(replicas: &WorkloadPods<'a>, surge: &Surge) -> Option<&'a Pod> {
    let set = replicas.workload.filter(|workload| workload.kind() == Kind::StatefulSet)?;
    // kubectl would have left the member down, and finished.
    let accepts_the_loss = surge.cause == Cause::Drain
        && surge.policy.permits().last_resort
        && surge.policy.until == Until::Empty;
    if accepts_the_loss || has_original_members(replicas, set, surge) {
        return None;
    }
    let is_extra =
        |pod: &Pod| set.position_of(&pod.meta.name).is_some_and(|position| position >= surge.original);
    replicas.pods.iter().copied().find(|pod| is_extra(pod) && pod.is_ready())
}

fn limited(object: ObjectRef, message: String, remedy: Remedy) -> Finding {
    Finding::new(Code::SurgeLimited, Severity::Warning, object, message, remedy)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::objects::Stored;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_smallest_surge_follows_the_budget() {
        use Limit::*;
        use decant_model::quantity::Amount::*;
        for (limit, replicas, extra) in [
            (MinAvailable(Count(1)), 1, Some(1)),
            (MinAvailable(Count(2)), 1, Some(2)),
            (MinAvailable(Percent(80)), 2, Some(3)),
            (MaxUnavailable(Count(1)), 3, Some(1)),
            (MaxUnavailable(Count(0)), 3, None),
            (MaxUnavailable(Percent(0)), 3, None),
            (MinAvailable(Percent(100)), 3, None),
        ] {
            assert_eq!(smallest_surge(limit, replicas, replicas), extra, "{limit} of {replicas}");
        }
    }

    #[test]
    fn the_extra_member_stays_while_the_others_are_all_on_deleted_nodes() {
        for (homes, is_kept) in
            [(["a", "a"], false), (["a", "deleted"], false), (["deleted", "deleted"], true)]
        {
            let mut cluster = cluster(&["a"]);
            let set = workload("StatefulSet", "db", "db", 3);
            for (number, home) in homes.into_iter().chain(["a"]).enumerate() {
                cluster.put(ready_pod(&format!("db-{number}"), home, &set));
            }
            cluster.put(set);
            let replicas = WorkloadPods::of(&cluster, cluster.pod("db-0"), NOW);
            let surge = Surge { original: 2, raised: 3, ..Surge::default() };
            let kept = stand_in(&replicas, &surge).map(Pod::key);
            assert_eq!(kept, is_kept.then(|| cluster.pod("db-2").key()), "{homes:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn the_search_agrees_with_the_closed_form(percent in 1..99i32, replicas in 1..30i32, unhealthy in 0..3i32) {
            let short = 1 + unhealthy;
            let expected = ((100 * short + 99 - percent) / (100 - percent) - replicas).max(1);
            let limit = Limit::MinAvailable(decant_model::quantity::Amount::Percent(percent));
            prop_assert_eq!(smallest_surge(limit, replicas, replicas - unhealthy), Some(expected));
        }
    }
}
