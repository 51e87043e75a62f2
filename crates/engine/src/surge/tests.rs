use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{
    self, Cause, Handover, HookRun, HookStage, Intent, Preparation, Requested, RetryAfter, Surge,
};
use decant_model::objects::{
    Budget, Meta, Namespace, Node, Pod, Scaler, Stored, Taint, Target, Trouble, Workload,
};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;

use super::consent::SurgeOptions;
use super::controller::SurgeController;
use super::protect::Protect;
use super::{gate, in_place};
use crate::action::{ActionKind, Write};
use crate::batch::Lane;
use crate::testing::{actions, engine, first_step, kinds, step_at};

type Edit = fn(&mut ClusterState);

fn namespace(enabled: Option<&str>) -> Namespace {
    Namespace {
        meta: Meta {
            name: "shop".into(),
            labels: enabled.map(|it| (keys::ENABLED, it)).into_iter().collect(),
            ..Meta::default()
        },
    }
}

fn options() -> SurgeOptions {
    let (policy, filters) = Default::default();
    SurgeOptions {
        all_namespaces: false,
        policy,
        filters,
        max_extra_pods: 1,
        has_gate: true,
        own_namespace: "shop".into(),
        taint_deadlines: Vec::new(),
    }
}

fn scaler() -> Scaler {
    Scaler { meta: meta("web", "web"), ..Scaler::default() }
}

fn tainted(key: &str) -> Node {
    Node { taints: vec![Taint { key: key.into(), ..Taint::cordon() }], ..node("a") }
}

fn annotated(key: &str, value: &str) -> Node {
    let mut node = Node { cordoned: true, ..node("a") };
    node.meta.annotations = Labels::from_iter([(key, value)]);
    node
}

#[test]
fn a_move_starts_only_with_every_permission_and_a_budget_that_blocks() {
    fn retry(cluster: &mut ClusterState, seconds_ago: u64) {
        let mark = marks::encode(&RetryAfter::following(0, NOW - Period::seconds(seconds_ago).0));
        cluster
            .edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::RETRY_AFTER, mark)]));
    }
    let cases: [(&str, Edit, bool); 15] = [
        ("a user's own EvictionAutoScaler", |_| {}, true),
        ("Karpenter's taint", |it| it.put(tainted("karpenter.sh/disrupted")), true),
        (
            "a termination handler's taint",
            |it| it.put(tainted("aws-node-termination-handler/spot-itn")),
            true,
        ),
        ("only a hint", |it| it.put(tainted("DeletionCandidateOfClusterAutoscaler")), false),
        ("a skipped node", |it| it.put(annotated(keys::SKIP, "true")), false),
        ("a misspelt skip", |it| it.put(annotated(keys::SKIP, "yes")), false),
        ("Decant's own cordon", |it| it.put(annotated(keys::CORDONED, "then")), false),
        ("a disabled namespace", |it| it.put(namespace(Some("false"))), false),
        ("a misspelt label", |it| it.put(namespace(Some("True"))), false),
        ("suspended", |it| it.put(Scaler { suspend: true, ..scaler() }), false),
        ("another target", |it| it.put(Scaler { target: Some(Target::default()), ..scaler() }), false),
        ("a budget with slack", |it| _ = it.budget("web", "max 1"), false),
        ("emptyDir data, which is left to the drain", |it| it.edit_pod("web-0", add_empty_dir), true),
        ("a recent failure", |it| retry(it, 599), false),
        ("an old failure", |it| retry(it, 600), true),
    ];
    for (situation, edit, starts) in cases {
        let mut cluster = cluster(&["b"]);
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.deployment("web", &["a"]);
        cluster.budget("web", "min 1");
        cluster.put(namespace(None));
        cluster.put(scaler());
        edit(&mut cluster);

        let mut output = first_step(SurgeController::new(options()), &cluster, &[]);
        // A blocked pod also has its EvictionAutoScaler's status written, which is no move.
        output.batches.retain(|batch| matches!(batch.lane, Lane::Workload(_)));
        assert_eq!(kinds(&output), Vec::from_iter(starts.then_some(ActionKind::HandedOver)), "{situation}");
    }
}

#[test]
fn a_surge_takes_in_the_pods_of_a_node_that_was_cordoned_after_it_began() {
    // Whether its first pod is still to leave, or has been moved already.
    for first_pods_node in ["a", "c"] {
        let mut cluster = cluster(&["c"]);
        cluster.put(namespace(Some("true")));
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.put(Node { cordoned: true, ..node("b") });
        cluster.stateful_set("web", &[first_pods_node, "b"]);
        cluster.budget("web", "min 2");
        cluster.put(scaler());
        let surge = Surge {
            cause: Cause::Marker(keys::UNSCHEDULABLE.into()),
            started: NOW,
            deadline: Timestamp::MAX,
            pods: vec!["web-0".into()],
            original: 2,
            raised: 3,
            ..Surge::default()
        };
        let mut set = workload("StatefulSet", "web", "web", 3);
        set.meta.annotations =
            Labels::from_iter([(keys::SURGE, "scale".to_owned()), (keys::SCALE, marks::encode(&surge))]);
        cluster.put(set);

        let mut output = first_step(SurgeController::new(options()), &cluster, &[]);
        output.batches.retain(|batch| matches!(batch.lane, Lane::Workload(_)));
        let messages: Vec<_> = actions(&output).map(|action| action.message.as_str()).collect();
        assert_eq!(messages, ["2 pods to move by scaling"], "{first_pods_node}");
    }
}

/// `web-0` is handed over on the cordoned node `a`, with our intent since [`NOW`], and `new` serves in its place.
fn about_to_withdraw(siblings_node: &str, limit: &str, cause: Cause) -> ClusterState {
    let mut cluster = cluster(&["b"]);
    cluster.put(namespace(Some("true")));
    cluster.put(Node { cordoned: true, ..node("a") });
    cluster.deployment("web", &["a", siblings_node]);
    let replica_set = replica_set("web-set", "web", 2);
    let handover = Handover {
        cause,
        deadline: Timestamp::MAX,
        policy: Policy { settle: Period::ZERO, ..Policy::default() },
        replica_set: replica_set.as_owner(),
        preexisting: marks::PreexistingPods::among(&[cluster.pod("web-0"), cluster.pod("web-1")]),
        ..Handover::default()
    };
    let intent = Intent::new(&"test".into(), NOW);
    cluster.edit_pod("web-0", |pod| {
        pod.meta.controller = Some(web("", "").as_owner().into());
        pod.meta.annotations = Labels::from_iter([
            (keys::MOVE, marks::encode(&handover)),
            (keys::EVICTING, marks::encode(&intent)),
        ]);
    });
    cluster.put(ready_pod("new", "b", &replica_set));
    cluster.service("web", "web", &["web-0", "web-1", "new"]);
    cluster.put(scaler());
    cluster.budget("web", limit);
    cluster
}

#[test]
fn a_withdrawal_waits_while_another_drain_could_evict_a_sibling_on_the_same_allowance() {
    let theirs = || Cause::Marker("cordon".into());
    let mut let_through = about_to_withdraw("a", "min 2", theirs());
    let expired = marks::encode(&Requested { deadline: NOW, ..Requested::default() });
    let_through.edit_pod("web-1", |pod| {
        pod.meta.annotations = Labels::from_iter([(keys::EVICTION_REQUESTED, expired)])
    });
    let mut reclaimed = about_to_withdraw("a", "min 2", theirs());
    let notice = Taint { key: "spot".into(), effect: "NoSchedule".into(), ..Taint::default() };
    reclaimed.put(Node { cordoned: true, taints: vec![notice], tainted_at: Some(NOW), ..node("a") });
    let cases = [
        ("the node has a deadline", reclaimed, false, 0),
        ("the sibling is leaving too", about_to_withdraw("a", "min 2", theirs()), false, 11),
        ("the sibling is staying", about_to_withdraw("b", "min 2", theirs()), false, 0),
        ("the budget can spare both", about_to_withdraw("a", "min 1", theirs()), false, 0),
        ("the gate holds the sibling", about_to_withdraw("a", "min 2", theirs()), true, 0),
        ("the gate has let the sibling through", let_through, true, 11),
        ("the drain is Decant's own", about_to_withdraw("a", "min 2", Cause::Drain), false, 0),
    ];
    for (situation, cluster, has_gate, wait) in cases {
        let withdraws_at = |seconds: &u64| {
            let taint_deadlines = vec![("spot".into(), Period::seconds(120))];
            let mut engine =
                engine(SurgeController::new(SurgeOptions { has_gate, taint_deadlines, ..options() }));
            kinds(&step_at(&mut engine, &cluster, *seconds, &[])).contains(&ActionKind::Withdrawn)
        };
        assert_eq!((0..15).find(withdraws_at), Some(wait), "{situation}");
    }
}

#[test]
fn a_handover_is_no_failure_if_the_other_drain_used_its_replacement_for_a_sibling() {
    let deadline = Period::seconds(600).after(NOW);
    // Either `new` never got ready, or `web-1` was evicted on the strength of it and `newer` followed.
    for (not_ready, trouble, is_failure) in [
        ("new", None, true),
        ("newer", None, false),
        ("newer", Some(Trouble::Unschedulable("no room".into())), true),
        ("newer", Some(Trouble::Failing("CrashLoopBackOff".into())), true),
    ] {
        let situation = format!("{not_ready} with {trouble:?}");
        let mut cluster = about_to_withdraw("a", "min 2", Cause::Marker("cordon".into()));
        let handover = Handover { deadline, ..Handover::on(cluster.pod("web-0")).unwrap() };
        let mark = marks::encode(&handover);
        cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::MOVE, mark)]));
        if not_ready == "newer" {
            cluster.remove(&cluster.pod("web-1").key());
        }
        let replacement = ready_pod(not_ready, "b", &replica_set("web-set", "web", 2));
        cluster.put(Pod { ready_since: None, trouble: trouble.map(Box::new), ..replacement });
        cluster.budget("web", "min 2");

        let mut engine = engine(SurgeController::new(SurgeOptions { has_gate: false, ..options() }));
        step_at(&mut engine, &cluster, 0, &[]);
        let output = step_at(&mut engine, &cluster, 600, &[]);
        let hand_back = actions(&output).find(|action| action.kind == ActionKind::HandedBack).unwrap();
        let Write::Patch(patch) = &hand_back.write else { panic!("{hand_back:?}") };
        assert_eq!(
            patch["metadata"]["annotations"][keys::RETRY_AFTER].is_string(),
            is_failure,
            "{situation}"
        );
    }
}

fn enabled() -> ClusterState {
    let mut cluster = cluster(&["a", "b"]);
    cluster.put(namespace(Some("true")));
    cluster.deployment("web", &["a"]);
    cluster
}

fn add_standing_budget(cluster: &mut ClusterState) {
    let budget = cluster.budget("web", "max 0");
    cluster.remove(&budget.key());
    let (labels, controller) =
        (Labels::from_iter([(keys::STANDING_BUDGET, "true")]), Some(web("", "").as_owner().into()));
    cluster.put(Budget { meta: Meta { labels, controller, ..meta("decant-web", "") }, ..budget });
}

fn web(key: &str, value: &str) -> Workload {
    let mut web = workload("Deployment", "web", "web", 1);
    web.meta.annotations = Labels::from_iter([(key, value)]);
    web
}

#[test]
fn the_gate_holds_only_what_a_handover_can_help_and_only_until_its_deadline() {
    fn mark(cluster: &mut ClusterState, key: &str, value: String) {
        cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(key, value)]));
    }
    fn hand_over(cluster: &mut ClusterState, deadline: Timestamp) {
        let preexisting = marks::PreexistingPods::among(&[cluster.pod("web-0")]);
        mark(cluster, keys::MOVE, marks::encode(&Handover { deadline, preexisting, ..Handover::default() }));
        cluster.edit_pod("web-0", |pod| pod.meta.controller = Some(web("", "").as_owner().into()));
    }
    fn replace(cluster: &mut ClusterState, ready_since: Timestamp) {
        hand_over(cluster, Timestamp::MAX);
        cluster.put(Pod {
            ready_since: Some(ready_since),
            ..ready_pod("new", "b", &replica_set("web-set", "web", 1))
        });
    }
    fn replace_in_service(cluster: &mut ClusterState, ready_for: u64, min_ready: u64) {
        replace(cluster, NOW - Period::seconds(ready_for).0);
        cluster.put(Workload { min_ready: Period::seconds(min_ready), ..web("", "") });
        cluster.service("web", "web", &["web-0", "new"]);
    }
    fn request(cluster: &mut ClusterState, deadline: Timestamp) {
        mark(
            cluster,
            keys::EVICTION_REQUESTED,
            marks::encode(&Requested { deadline, ..Requested::default() }),
        );
    }
    // `None` is admitted; otherwise, whether the request is still to be recorded.
    let cases: [(&str, Edit, Option<bool>); 17] = [
        ("a ready replica", |_| {}, Some(true)),
        ("asked again", |it| request(it, Timestamp::MAX), Some(false)),
        ("past its deadline", |it| request(it, NOW), None),
        ("not enabled", |it| it.put(namespace(None)), None),
        ("unready", |it| it.edit_pod("web-0", |pod| pod.ready_since = None), None),
        ("terminating", |it| it.edit_pod("web-0", |pod| pod.meta.deleted = Some(NOW)), None),
        (
            "our own",
            |it| {
                it.edit_pod("web-0", |pod| pod.meta.labels = Labels::from_iter([(keys::APP_NAME, "decant")]))
            },
            None,
        ),
        ("no second copy", |it| it.put(web(keys::SURGE, "none")), None),
        ("a zero budget", |it| _ = it.budget("web", "max 0"), None),
        ("handed over", |it| hand_over(it, Timestamp::MAX), Some(false)),
        ("being handed back", |it| hand_over(it, NOW), Some(false)),
        ("never handed back", |it| hand_over(it, NOW - Period::seconds(15).0), None),
        ("settling", |it| replace(it, NOW), Some(false)),
        ("replaced", |it| replace(it, Timestamp::UNIX_EPOCH), None),
        ("to be withdrawn", |it| replace_in_service(it, 10, 0), Some(false)),
        ("to be withdrawn after minReadySeconds", |it| replace_in_service(it, 70, 60), Some(false)),
        ("no leader withdraws it", |it| replace_in_service(it, 70, 0), None),
    ];
    for (situation, edit, expected) in cases {
        let mut cluster = enabled();
        edit(&mut cluster);
        let hold = gate::hold(
            &ClusterView::new(&cluster, NOW),
            &options(),
            cluster.pod("web-0"),
            &gate::Caller::default(),
        );
        assert_eq!(hold.map(|hold| hold.record.is_some()), expected, "{situation}");
    }
}

/// `web-0` is on a cordoned node, has a hook that has succeeded, and was released to its drain a moment ago.
fn released(edit: impl FnOnce(&mut Requested)) -> ClusterState {
    let mut cluster = enabled();
    cluster.put(Node { cordoned: true, ..node("a") });
    cluster.put(Workload { max_surge: None, ..web(keys::BEFORE_EVICTION, r#"["sync"]"#) });
    let mut requested = Requested {
        deadline: Period::seconds(60).after(NOW),
        preparation: Some(Preparation::Released(NOW)),
        is_for_a_drain: true,
        ..Requested::default()
    };
    edit(&mut requested);
    let run = HookRun { stage: HookStage::Succeeded, at: NOW, ..HookRun::default() };
    let marks = [(keys::EVICTION_REQUESTED, marks::encode(&requested)), (keys::HOOKS, marks::encode(&run))];
    cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter(marks));
    cluster
}

#[test]
fn a_preparation_begins_again_once_for_a_new_drain_and_whenever_its_hooks_no_longer_count() {
    let mut options = options();
    options.filters.hooks = true;
    let minutes = |number: u64| Period::seconds(60 * number).after(NOW);
    let mut staying = released(|_| {});
    staying.put(node("a"));
    let long_hold = |it: &mut Requested| (it.deadline, it.is_second) = (minutes(20), true);
    // With the deadline of the new request, if there is one.
    for (situation, cluster, now, expected) in [
        ("just released", released(|_| {}), NOW, None),
        ("nothing to do again", released(|_| {}), minutes(5), None),
        ("a new drain", released(|_| {}), minutes(10), Some(minutes(20))),
        ("a drain that asks seldom", released(|it| it.is_second = true), minutes(10), None),
        ("no drain, as from the descheduler", staying, minutes(10), None),
        ("a success that has lapsed", released(long_hold), minutes(11), Some(minutes(20))),
    ] {
        let view = ClusterView::new(&cluster, now);
        let renewed = in_place::renewed(&view, &options, cluster.pod("web-0"));
        assert_eq!(renewed.map(|it| it.deadline), expected, "{situation}");
        let hold = gate::hold(&view, &options, cluster.pod("web-0"), &gate::Caller::default());
        assert_eq!(hold.is_some_and(|hold| hold.record.is_some()), expected.is_some(), "{situation}");
    }
}

#[test]
fn an_uncordon_calls_off_a_preparation_that_a_drain_asked_for() {
    for is_for_a_drain in [true, false] {
        let mut cluster = released(|it| {
            (it.preparation, it.is_for_a_drain) = (Some(Preparation::UnderWay), is_for_a_drain)
        });
        cluster.put(node("a"));
        let output = first_step(SurgeController::new(options()), &cluster, &[]);
        assert_eq!(kinds(&output).contains(&ActionKind::Unmarked), is_for_a_drain);
    }
}

#[test]
fn a_standing_budget_is_kept_only_where_it_can_be_opened_and_stands_alone() {
    let cases: [(&str, Edit, bool); 8] = [
        ("marked", |_| {}, true),
        ("unmarked", |it| it.put(web("", "")), false),
        ("misspelt", |it| it.put(web(keys::PROTECT, "yes")), false),
        ("not enabled", |it| it.put(namespace(None)), false),
        ("the user's own", |it| _ = it.budget("web", "max 1"), false),
        ("Recreate", |it| it.put(Workload { max_surge: None, ..web(keys::PROTECT, "true") }), false),
        ("emptyDir data", |it| it.edit_pod("web-0", add_empty_dir), false),
        ("a stranger's pod", |it| it.put(Pod { meta: meta("stranger", "web"), ..Pod::default() }), false),
    ];
    for ((situation, edit, is_wanted), exists) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let mut cluster = enabled();
        cluster.put(web(keys::PROTECT, "true"));
        if exists {
            add_standing_budget(&mut cluster);
        }
        edit(&mut cluster);
        let output = first_step(Protect::new(options()), &cluster, &[web("", "").into()]);
        let expected = match (exists, is_wanted) {
            (false, true) => vec![ActionKind::Created],
            (true, false) => vec![ActionKind::Deleted],
            _ => Vec::new(),
        };
        assert_eq!(kinds(&output), expected, "{situation}, exists: {exists}");
    }
}

#[test]
fn a_standing_budget_gives_way_to_a_drain_once_its_handover_has_failed() {
    let mut cluster = enabled();
    cluster.put(web(keys::PROTECT, "true"));
    add_standing_budget(&mut cluster);
    cluster.put(Node { cordoned: true, ..node("a") });
    cluster.edit_pod("web-0", |pod| {
        pod.meta.annotations =
            Labels::from_iter([(keys::RETRY_AFTER, marks::encode(&RetryAfter::following(0, NOW)))])
    });
    let mut engine = engine(Protect::new(options()));
    let mut writes_at = |seconds| kinds(&step_at(&mut engine, &cluster, seconds, &[web("", "").into()]));
    assert_eq!(writes_at(0), []);
    assert_eq!(writes_at(29), []);
    assert_eq!(writes_at(30), [ActionKind::Deleted]);
}
