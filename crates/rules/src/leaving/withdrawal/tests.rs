use std::sync::Arc;

use decant_fixtures::*;
use decant_model::labels::Labels;
use decant_model::objects::{Node, Workload};
use decant_model::state::ClusterState;

use super::*;

#[derive(Debug, PartialEq)]
enum Expected {
    Seconds(u64),
    Needless,
    Not(Obstacle),
}

type Edit = fn(&mut ClusterState, &mut Policy);

/// A StatefulSet with `web-0` on node `a` and `web-1` on `b`, which both serve.
fn shop() -> ClusterState {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("web", &["a", "b"]);
    add_service(&mut cluster, "web", &["web-0", "web-1"], |_| {});
    cluster
}

fn add_service(cluster: &mut ClusterState, name: &str, serving: &[&str], edit: fn(&mut Service)) {
    let mut service = cluster.service(name, "web", serving);
    edit(&mut service);
    cluster.put(service);
}

fn edit_service(cluster: &mut ClusterState, edit: fn(&mut Service)) {
    add_service(cluster, "web", &["web-0", "web-1"], edit);
}

fn edit_workload(cluster: &mut ClusterState, edit: impl FnOnce(&mut Workload)) {
    let mut set = cluster.workload_of(cluster.pod("web-0")).unwrap().clone();
    edit(&mut set);
    cluster.put(set);
}

fn annotate_workload(cluster: &mut ClusterState, wait: &str) {
    edit_workload(cluster, |set| set.meta.annotations = Labels::from_iter([(keys::WITHDRAW, wait)]));
}

fn annotate_pod(cluster: &mut ClusterState, wait: &str) {
    cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::WITHDRAW, wait)]));
}

fn owner(api_version: &str, kind: &str) -> Option<Arc<Owner>> {
    Some(Arc::new(Owner { api_version: api_version.into(), kind: kind.into(), ..Owner::default() }))
}

fn own_pod(cluster: &mut ClusterState, api_version: &str, kind: &str) {
    cluster.edit_pod("web-0", |pod| pod.meta.controller = owner(api_version, kind));
}

fn sleep(cluster: &mut ClusterState, seconds: u32) {
    cluster.edit_pod("web-0", |pod| pod.pre_stop_sleep_seconds = seconds);
}

#[test]
fn a_pod_is_withdrawn_only_where_that_helps() {
    use Expected::*;
    use Obstacle::*;
    let cases: [(&str, Edit, Expected); 26] = [
        ("a sibling serves", |_, _| {}, Seconds(5)),
        ("it is withdrawn already", |it, _| it.edit_pod("web-0", |pod| pod.is_withdrawn = true), Seconds(5)),
        ("it is about to be listed again", |it, _| add_service(it, "web", &["web-1"], |_| {}), Seconds(5)),
        ("it is in no Service", |it, _| edit_service(it, |service| service.selector = None), Needless),
        ("it is not ready", |it, _| it.edit_pod("web-0", |pod| pod.ready_since = None), Needless),
        ("the flag is 0", |_, policy| policy.withdraw = Period::ZERO, Not(TurnedOff)),
        ("a stored policy is too long", |_, policy| policy.withdraw = Period::seconds(60), Seconds(8)),
        ("the workload opts out", |it, _| annotate_workload(it, "0s"), Not(TurnedOff)),
        ("the workload asks for too long", |it, _| annotate_workload(it, "1m"), Seconds(8)),
        ("its annotation is no duration", |it, _| annotate_workload(it, "yes"), Seconds(5)),
        (
            "the pod overrules its workload",
            |it, _| {
                annotate_workload(it, "0s");
                annotate_pod(it, "2s");
            },
            Seconds(2),
        ),
        ("it sleeps for long enough", |it, _| sleep(it, 5), Needless),
        ("its sleep is too short", |it, _| sleep(it, 4), Seconds(5)),
        (
            "the grace period cuts its sleep",
            |it, policy| {
                sleep(it, 5);
                policy.grace_period = Some(1);
            },
            Seconds(5),
        ),
        ("an operator owns it", |it, _| own_pod(it, "example.com/v1", "Kafka"), Not(CustomOwner)),
        (
            "an operator owns its StatefulSet",
            |it, _| edit_workload(it, |set| set.meta.controller = owner("example.com/v1", "Postgres")),
            Not(CustomOwner),
        ),
        (
            "an operator's pod opts in",
            |it, _| {
                own_pod(it, "example.com/v1", "Kafka");
                annotate_pod(it, "3s");
            },
            Seconds(3),
        ),
        ("a Rollout owns it", |it, _| own_pod(it, "argoproj.io/v1alpha1", "Rollout"), Seconds(5)),
        ("a Job owns it", |it, _| own_pod(it, "batch/v1", "Job"), Seconds(5)),
        (
            "its Service publishes unready pods",
            |it, _| edit_service(it, |service| service.publishes_unready = true),
            Not(PublishesUnready),
        ),
        (
            "only its second Service does",
            |it, _| add_service(it, "peers", &["web-0"], |service| service.publishes_unready = true),
            Seconds(5),
        ),
        (
            "its sibling is withdrawn",
            |it, _| it.edit_pod("web-1", |pod| pod.is_withdrawn = true),
            Not(LastEndpoint),
        ),
        (
            "it is alone in a second Service",
            |it, _| add_service(it, "primary", &["web-0"], |_| {}),
            Not(LastEndpoint),
        ),
        (
            "it is its node's only local endpoint",
            |it, _| edit_service(it, |service| service.has_local_traffic = true),
            Not(LastLocalEndpoint),
        ),
        (
            "its node has another",
            |it, _| {
                edit_service(it, |service| service.has_local_traffic = true);
                it.edit_pod("web-1", |pod| pod.node = Some("a".into()));
            },
            Seconds(5),
        ),
        (
            "its budget covers it alone",
            |it, _| {
                let both = Labels::from_iter([("app", "web"), ("role", "primary")]);
                it.edit_pod("web-0", |pod| pod.meta.labels = both.clone());
                let mut budget = it.budget("web", "max 100%");
                budget.selector = Some(both.into());
                it.put(budget);
            },
            Not(BudgetWouldClose),
        ),
    ];
    for (case, edit, expected) in cases {
        let mut cluster = shop();
        let mut policy = Policy::default();
        edit(&mut cluster, &mut policy);
        let chosen = match choose(&ClusterView::new(&cluster, NOW), cluster.pod("web-0"), &policy, |_| false)
        {
            Withdrawal::For(wait) => Seconds(wait.0.as_secs()),
            Withdrawal::Needless => Needless,
            Withdrawal::RuledOut(_, obstacle) => Not(obstacle),
        };
        assert_eq!(chosen, expected, "{case}");
    }
}

#[test]
fn a_sibling_that_is_going_takes_no_traffic() {
    let cluster = shop();
    let chosen = choose(&ClusterView::new(&cluster, NOW), cluster.pod("web-0"), &Policy::default(), |_| true);
    assert!(matches!(chosen, Withdrawal::RuledOut(_, Obstacle::LastEndpoint)));
}

#[test]
fn an_annotation_that_is_not_obeyed_is_reported() {
    for (text, expected) in
        [("8s", None), ("0s", None), ("9s", Some("is cut to 8s")), ("", Some("is not a duration"))]
    {
        let mut cluster = shop();
        annotate_workload(&mut cluster, text);
        let finding = bad_annotation(&ClusterView::new(&cluster, NOW), cluster.pod("web-0"));
        assert_eq!(finding.is_some(), expected.is_some(), "{text}");
        assert!(finding.zip(expected).is_none_or(|(finding, part)| finding.message.contains(part)), "{text}");
    }
}

#[test]
fn readiness_is_not_given_back_on_a_lost_node() {
    let mut cluster = shop();
    let may = |cluster: &ClusterState| may_rejoin(&ClusterView::new(cluster, NOW), cluster.pod("web-0"));
    assert!(!may(&cluster));
    cluster.edit_pod("web-0", |pod| pod.is_withdrawn = true);
    assert!(may(&cluster));
    cluster.put(Node { ready: false, ..node("a") });
    assert!(!may(&cluster));
    cluster.remove(&node("a").key());
    assert!(!may(&cluster));
}
