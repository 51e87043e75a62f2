use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{self, Cause, Handover, PreexistingPods, Surge};
use decant_model::objects::{Kind, Meta, Node, Object, Pod, Quota, Version, Webhook, Webhooks, Workload};
use decant_model::policy::{Downtime, Policy};
use decant_model::quantity::{Quantity, Resources};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::view::ClusterView;

use super::{MoveRequest, Orders, Stage};
use crate::Output;
use crate::action::{ActionKind, Write};
use crate::controller::{Context, Controller};
use crate::outbox::Outbox;
use crate::outcome::{Outcome, Refusal};
use crate::testing::{actions, answer, engine, first_step, kinds, step_at};

/// Orders about node `a`, and no writes of its own.
enum NodeA {
    Empty,
    /// Under `--downtime any`.
    EmptyAtAnyCost,
    GiveUp,
}

impl Controller for NodeA {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        orders.watch(Scope::All);
        match self {
            Self::Empty | Self::EmptyAtAnyCost => {
                let downtime = if matches!(self, Self::Empty) { Downtime::Brief } else { Downtime::Any };
                for pod in view.cluster.pods_on("a") {
                    let policy = Policy { downtime, ..Policy::default() };
                    orders.request(MoveRequest {
                        pod,
                        cause: Cause::Drain,
                        policy,
                        filters: Default::default(),
                        max_extra_pods: 100,
                        deadline: None,
                        last_resort_at: None,
                        goes_last: false,
                    });
                }
            }
            Self::GiveUp => orders.give_up_node(&"a".into()),
        }
    }

    fn reconcile(&mut self, _: &Context<'_, '_>, _: &mut Outbox) {}
}

fn stages(output: &Output) -> Vec<Stage> {
    output.moves.iter().map(|progress| progress.stage).collect()
}

/// A Deployment of one, whose pod `old` is handed over and whose pod `new` is ready.
fn replaced() -> ClusterState {
    let mut cluster = cluster(&["b"]);
    cluster.put(Node { cordoned: true, ..node("a") });
    let deployment = workload("Deployment", "web", "web", 1);
    let set = replica_set("web-set", "web", 1);
    let mark = Handover {
        deadline: Timestamp::MAX,
        replica_set: set.as_owner(),
        preexisting: PreexistingPods::among(&[]),
        ..Handover::default()
    };
    let mut old = ready_pod("old", "a", &deployment);
    old.meta.annotations = Labels::from_iter([(keys::MOVE, marks::encode(&mark))]);
    cluster.put(old);
    cluster.put(Pod { ready_since: Some(NOW), ..ready_pod("new", "b", &set) });
    cluster.put(deployment);
    cluster.put(set);
    cluster
}

/// Puts the intent that a step declared on its pod, as the API server would.
fn store_intent(cluster: &mut ClusterState, output: &Output) {
    let action = actions(output).next().unwrap();
    let Write::Patch(patch) = &action.write else { panic!("{action:?}") };
    let intent = patch["metadata"]["annotations"][keys::EVICTING].as_str().unwrap();
    cluster.edit_pod(&action.key.name, |pod| {
        let added = (keys::EVICTING.into(), intent.into());
        pod.meta.annotations = pod.meta.annotations.iter().cloned().chain([added]).collect();
        pod.meta.version = Version("declared".into());
    });
}

fn leave_unread(cluster: &mut ClusterState, unread: Kind) {
    cluster.coverage = Default::default();
    for &kind in Kind::ALL.iter().filter(|kind| **kind != unread) {
        cluster.coverage.record((kind, Scope::All), Ok(()));
    }
}

#[test]
fn settling_starts_again_when_the_replacement_flaps() {
    let mut serving = replaced();
    let mut flapped = replaced();
    flapped.edit_pod("new", |pod| pod.ready_since = None);
    let mut engine = engine(NodeA::Empty);
    assert_eq!(step_at(&mut engine, &serving, 0, &[]).wake_at, Some(Period::seconds(2).after(NOW)));
    assert_eq!(kinds(&step_at(&mut engine, &flapped, 1, &[])), []);
    assert_eq!(kinds(&step_at(&mut engine, &serving, 2, &[])), []);
    assert_eq!(kinds(&step_at(&mut engine, &serving, 3, &[])), []);

    let settled = step_at(&mut engine, &serving, 4, &[]);
    assert_eq!(kinds(&settled), [ActionKind::Declared]);
    answer(&mut engine, &settled, 4, Outcome::Done);
    store_intent(&mut serving, &settled);
    assert_eq!(kinds(&step_at(&mut engine, &serving, 4, &[])), [ActionKind::Evicted]);
}

#[test]
fn a_write_is_not_asked_for_again_until_it_has_been_answered() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"]);
    let mut engine = engine(NodeA::Empty);
    let first = step_at(&mut engine, &cluster, 0, &[]);
    assert_eq!(kinds(&first), [ActionKind::HandedOver]);
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 1, &[])), []);
    answer(&mut engine, &first, 1, Refusal::Conflict.into());
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 2, &[])), [ActionKind::HandedOver]);
}

#[test]
fn a_refused_eviction_is_asked_for_until_the_ready_timeout() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("db", &["a", "b"]);
    cluster.budget("db", "max 0");
    let mut engine = engine(NodeA::Empty);
    for seconds in [0, 599] {
        let output = step_at(&mut engine, &cluster, seconds, &[]);
        assert_eq!(kinds(&output), [ActionKind::Evicted], "after {seconds} s");
        assert_eq!(stages(&output), [Stage::BlockedButRetrying], "after {seconds} s");
        answer(&mut engine, &output, seconds, Refusal::OverBudget.into());
    }
    let output = step_at(&mut engine, &cluster, 600, &[]);
    assert_eq!(kinds(&output), []);
    assert_eq!(stages(&output), [Stage::Stuck]);
}

#[test]
fn nothing_is_decided_about_a_pod_whose_budgets_have_not_been_read() {
    let budgets = (Kind::Budget, Scope::All);
    let mut cluster = cluster(&["a", "b"]);
    leave_unread(&mut cluster, Kind::Budget);
    cluster.stateful_set("db", &["a", "b"]);

    let unread = first_step(NodeA::Empty, &cluster, &[]);
    assert_eq!(kinds(&unread), []);
    assert_eq!(stages(&unread), [Stage::Waiting]);

    cluster.coverage.record(budgets.clone(), Err("forbidden".to_owned()));
    let forbidden = first_step(NodeA::Empty, &cluster, &[]);
    assert_eq!(kinds(&forbidden), []);
    assert_eq!(stages(&forbidden), [Stage::Stuck]);
    assert_eq!(forbidden.moves[0].findings[0].code, Code::Unreadable);

    // The control: the budgets were all that was missing.
    cluster.coverage.record(budgets, Ok(()));
    assert_eq!(kinds(&first_step(NodeA::Empty, &cluster, &[])), [ActionKind::Declared]);
}

#[test]
fn a_pause_to_read_does_not_start_a_finished_wait_again() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a", "b"]);
    let two_pods = Resources([("pods".into(), Quantity(2000))].into_iter().collect());
    cluster.put(Quota {
        meta: meta("full", "web"),
        hard: two_pods.clone(),
        used: two_pods,
        scopes: Vec::new(),
    });
    // Only its eviction, which follows the wait for the quota, asks whether it outranks other pods.
    cluster.edit_pod("web-0", |pod| Arc::make_mut(&mut pod.needs).may_preempt = true);
    leave_unread(&mut cluster, Kind::PriorityClass);

    let mut engine = engine(NodeA::Empty);
    assert_eq!(step_at(&mut engine, &cluster, 0, &[]).wake_at, Some(Period::seconds(2).after(NOW)));
    let paused = step_at(&mut engine, &cluster, 2, &[]);
    assert_eq!(paused.moves[0].reason, "reading what its move depends on");
    cluster.coverage.record((Kind::PriorityClass, Scope::All), Ok(()));
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 2, &[])), [ActionKind::Declared]);
}

#[test]
fn a_pause_to_read_does_not_put_the_last_resort_off() {
    let mut cluster = cluster(&["b"]);
    cluster.put(Node { cordoned: true, ..node("a") });
    cluster.stateful_set("db", &["a", "b"]);
    cluster.edit_pod("db-0", |pod| Arc::make_mut(&mut pod.needs).may_preempt = true);
    // A sibling that stays within minReadySeconds is waited for until the wait has stalled.
    cluster.put(Workload { min_ready: Period::seconds(3600), ..workload("StatefulSet", "db", "db", 2) });
    cluster.edit_pod("db-1", |pod| pod.ready_since = Some(NOW));
    let mut engine = engine(NodeA::EmptyAtAnyCost);
    assert_eq!(stages(&step_at(&mut engine, &cluster, 0, &[])), [Stage::Waiting]);

    leave_unread(&mut cluster, Kind::PriorityClass);
    assert_eq!(step_at(&mut engine, &cluster, 600, &[]).moves[0].reason, "reading what its move depends on");
    cluster.coverage.record((Kind::PriorityClass, Scope::All), Ok(()));
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 601, &[])), [ActionKind::Declared]);
}

/// The pause puts the pod back in its Services, so the time that proxies have had no longer counts.
#[test]
fn a_pause_to_read_starts_a_withdrawal_again() {
    // An EndpointSlice that goes on listing the pod is waited for longer.
    let (unlisted, listed) = (&["db-1"][..], &["db-0", "db-1"][..]);
    for (slice, pauses, evicted_at) in
        [(unlisted, false, 5), (unlisted, true, 7), (listed, false, 10), (listed, true, 12)]
    {
        let mut cluster = cluster(&["a", "b"]);
        cluster.stateful_set("db", &["a", "b"]);
        cluster.service("db", "db", &["db-0", "db-1"]);
        cluster.edit_pod("db-0", |pod| Arc::make_mut(&mut pod.needs).may_preempt = true);
        let mut engine = engine(NodeA::Empty);
        let declared = step_at(&mut engine, &cluster, 0, &[]);
        answer(&mut engine, &declared, 0, Outcome::Done);
        store_intent(&mut cluster, &declared);
        cluster.edit_pod("db-0", |pod| pod.is_withdrawn = true);
        cluster.service("db", "db", slice);
        assert_eq!(kinds(&step_at(&mut engine, &cluster, 0, &[])), []);

        if pauses {
            leave_unread(&mut cluster, Kind::PriorityClass);
            let paused = step_at(&mut engine, &cluster, 1, &[]);
            assert_eq!(kinds(&paused), [ActionKind::Rejoined]);
            answer(&mut engine, &paused, 1, Outcome::Done);
            cluster.coverage.record((Kind::PriorityClass, Scope::All), Ok(()));
            // No step sees it back in its Services, so only the pause can have ended its timers.
            cluster.edit_pod("db-0", |pod| pod.meta.version = Version("withdrawn again".into()));
        }
        let evicts =
            |seconds: &u64| kinds(&step_at(&mut engine, &cluster, *seconds, &[])) == [ActionKind::Evicted];
        assert_eq!((2..20).find(evicts), Some(evicted_at), "{slice:?}, pauses: {pauses}");
    }
}

#[test]
fn pods_behind_a_handover_that_is_always_refused_do_not_wait_for_ever() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a", "a"]);
    let mut engine = engine(NodeA::Empty);
    for seconds in (0..620).step_by(10) {
        let output = step_at(&mut engine, &cluster, seconds, &[]);
        answer(&mut engine, &output, seconds, Refusal::Denied("denied".to_owned()).into());
    }
    assert_eq!(stages(&step_at(&mut engine, &cluster, 620, &[])), [Stage::Stuck; 2]);
}

/// Another process may have decided to evict a pod just before the surge was given up.
#[test]
fn a_surge_is_scaled_back_only_once_no_pod_is_listed_or_has_an_intent() {
    for (pods, has_intent, scales_back) in
        [(vec!["web-0".into()], false, false), (vec![], true, false), (vec![], false, true)]
    {
        let mut cluster = cluster(&["a", "b"]);
        cluster.deployment("web", &["a", "b"]);
        if has_intent {
            let intent = marks::encode(&marks::Intent::new(&"another".into(), NOW));
            cluster.edit_pod("web-0", |pod| {
                pod.meta.annotations = Labels::from_iter([(keys::EVICTING, &intent)])
            });
        }
        let surge = Surge { pods, original: 1, raised: 2, ..Surge::default() };
        let mut web = workload("Deployment", "web", "web", 2);
        web.meta.annotations = Labels::from_iter([(keys::SCALE, marks::encode(&surge))]);
        cluster.put(web);
        let writes = kinds(&first_step(NodeA::GiveUp, &cluster, &[]));
        assert_eq!(writes.contains(&ActionKind::ScaledBack), scales_back, "{has_intent}: {writes:?}");
    }
}

#[test]
fn a_pod_keeps_its_turn_while_our_own_lag_puts_its_handover_off() {
    let lag = Refusal::ViewBehind("still reading resourcequotas".to_owned());
    let denial = Refusal::Denied("a webhook says no".to_owned());
    for (refusal, meanwhile) in [(lag, vec![]), (denial, vec!["web-1"])] {
        let mut cluster = cluster(&["b"]);
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.deployment("web", &["a", "a"]);
        let written = |output: &Output| -> Vec<String> {
            actions(output).map(|action| action.key.name.to_string()).collect()
        };
        let mut engine = engine(NodeA::Empty);
        let first = step_at(&mut engine, &cluster, 0, &[]);
        assert_eq!(written(&first), ["web-0"]);
        answer(&mut engine, &first, 0, refusal.into());
        assert_eq!(written(&step_at(&mut engine, &cluster, 0, &[])), meanwhile);
        if meanwhile.is_empty() {
            assert_eq!(written(&step_at(&mut engine, &cluster, 1, &[])), ["web-0"]);
        }
    }
}

/// Workloads are stepped in order of UID, so one of these names comes before `web` and one after.
#[test]
fn a_last_pod_behind_a_webhook_waits_for_a_handover_that_has_to_be_written_again() {
    let lag = Refusal::ViewBehind("still reading resourcequotas".to_owned());
    for (last, refusal) in itertools::iproduct!(["db", "zoo"], [lag, Refusal::Conflict]) {
        let mut cluster = cluster(&["b"]);
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.deployment("web", &["a"]);
        cluster.stateful_set(last, &["a"]);
        cluster.put(Object::from(Webhooks {
            meta: Meta { namespace: "".into(), ..meta("policy", "policy") },
            kind: Kind::ValidatingWebhooks,
            on_eviction: Vec::new(),
            on_pod_creation: vec![Webhook { name: "check".into(), ..Webhook::default() }],
        }));
        let mut engine = engine(NodeA::Empty);
        let first = step_at(&mut engine, &cluster, 0, &[]);
        answer(&mut engine, &first, 0, refusal.clone().into());

        for seconds in [0, 1] {
            let output = step_at(&mut engine, &cluster, seconds, &[]);
            let progress = output.moves.iter().find(|it| it.workload.name == last).unwrap();
            assert!(progress.reason.contains("whether admission"), "{last}, {refusal:?}: {progress:?}");
        }
    }
}

#[test]
fn a_slow_pod_that_looks_overdue_for_a_moment_is_not_stuck() {
    let mut cluster = cluster(&["a"]);
    cluster.stateful_set("db", &["a"]);
    cluster.edit_pod("db-0", |pod| pod.meta.deleted = Some(Period::seconds(3600).after(NOW)));
    let mut engine = engine(NodeA::Empty);
    assert_eq!(stages(&step_at(&mut engine, &cluster, 0, &[])), [Stage::Terminating]);

    cluster.edit_pod("db-0", |pod| pod.meta.deleted = Some(NOW));
    assert_eq!(stages(&step_at(&mut engine, &cluster, 1800, &[])), [Stage::Terminating]);
    assert_eq!(stages(&step_at(&mut engine, &cluster, 1802, &[])), [Stage::Stuck]);
}
