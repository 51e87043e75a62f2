//! An autoscaler's minimum, which a scale surge must raise too or the autoscaler would undo the surge.

use decant_model::marks::{self, Floor, Surge};
use decant_model::objects::{Autoscaler, Kind, Object, Workload};
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::TimerKind;
use crate::action::{Action, ActionKind, Patch, Write};
use crate::outbox::Outbox;

/// How long after a floor was raised its surge's record is sure to be in our view.
const RECORD_LAG: Period = Period::seconds(6);
/// KEDA acts on a change at once, if it is running.
const KEDA_PATIENCE: Period = Period::seconds(5);

pub(super) fn raise(autoscaler: &Autoscaler, surge: &Surge, now: Timestamp) -> Option<Action> {
    if autoscaler.min.unwrap_or(0) >= surge.raised {
        return None;
    }
    let original = Floor::on(&autoscaler.meta).map_or(autoscaler.min, |earlier| earlier.original);
    let mark = Floor { original, raised: surge.raised, since: now };
    let field = autoscaler.min_field();
    let patch =
        Patch::default().set(&["spec", field], surge.raised).annotate(keys::FLOOR, marks::encode(&mark));
    let action = on(autoscaler, ActionKind::Marked, patch.guarded(&autoscaler.meta));
    Some(action.for_node(&surge.node).with_message(format!("raised spec.{field} to {}", surge.raised)))
}

/// Puts the minimum back if it is still ours, and then removes the mark. One that was absent becomes absent again.
pub(super) fn lower(autoscaler: &Autoscaler, node: &Name) -> Vec<Action> {
    let meta = &autoscaler.meta;
    let Some(floor) = Floor::on(meta) else { return Vec::new() };
    let mut actions = Vec::new();
    if autoscaler.min == Some(floor.raised) && !autoscaler.is_made_by_keda() {
        let field = autoscaler.min_field();
        let patch = Patch::default().set(&["spec", field], floor.original).guarded(meta);
        actions.push(
            on(autoscaler, ActionKind::Marked, patch)
                .for_node(node)
                .with_message(format!("restored spec.{field}")),
        );
    }
    let release = on(autoscaler, ActionKind::Unmarked, Write::release(keys::FLOOR, meta, None));
    actions.push(release.for_node(node).with_message("annotations removed"));
    actions
}

/// Lowers a ScaledObject's minimum, and waits for KEDA to pass that on to its HPA. Until then the HPA would
/// raise the count again, and KEDA could still copy our mark to it.
pub(super) fn lower_through_keda(
    pass: &WorkloadPass<'_, '_>,
    workload: &Workload,
    surge: &Surge,
) -> Option<Decision> {
    let autoscalers = || pass.view.cluster.autoscalers_of(workload);
    let hpa = autoscalers().find(|autoscaler| autoscaler.is_made_by_keda())?;
    let lowering: Vec<Action> =
        autoscalers().filter(|it| it.is_keda).flat_map(|it| lower(it, &surge.node)).collect();
    if !lowering.is_empty() {
        return Some(Decision::write(
            MoveState::CleaningUp,
            lowering,
            "scaling back",
            surge.policy.ready_timeout,
        ));
    }
    let timer = pass.timer(TimerKind::AwaitingKeda, &workload.meta);
    let until = timer.reaches(KEDA_PATIENCE);
    let is_still_raised = Floor::on(&hpa.meta).is_some_and(|floor| hpa.min == Some(floor.raised));
    let wait = Decision::pause(MoveState::CleaningUp, "waiting for KEDA to lower its HPA's minimum");
    (is_still_raised && until > pass.now).then(|| wait.keeping([timer]).waking_at([until]))
}

/// Lowers each raised minimum whose surge is gone, as when its workload was deleted.
pub(super) fn lower_orphans(view: &ClusterView<'_>, outbox: &mut Outbox) {
    for autoscaler in view.cluster.marked().filter_map(Object::as_autoscaler) {
        let Some(floor) = Floor::on(&autoscaler.meta).filter(|_| is_orphaned(view, autoscaler)) else {
            continue;
        };
        let due = RECORD_LAG.after(floor.since);
        if due > view.now {
            outbox.wake_by(due);
        } else if let Some(action) = lower(autoscaler, &Name::default()).into_iter().next() {
            // No drain waits for this, so there is nobody to tell of a failure.
            let _ = outbox.write_with_retry(action);
        }
    }
}

fn is_orphaned(view: &ClusterView<'_>, autoscaler: &Autoscaler) -> bool {
    let namespace = &autoscaler.meta.namespace;
    let target_kind =
        Kind::ALL.iter().find(|kind| kind.is_workload() && kind.name() == autoscaler.target.kind);
    let is_known = view.need(Kind::Pod, Scope::namespace(namespace))
        && view.need(*target_kind.unwrap_or(&Kind::CustomOwner), Scope::namespace(namespace));
    let is_its_target = |workload: &Workload| {
        workload.meta.namespace == *namespace && workload.as_target() == autoscaler.target
    };
    is_known && !view.cluster.marked().filter_map(Object::as_workload).any(is_its_target)
}

fn on(autoscaler: &Autoscaler, kind: ActionKind, write: Write) -> Action {
    Action::on(kind, autoscaler.kind(), &autoscaler.meta, write)
}
