//! When a pod that cannot be replaced first may go.

use std::sync::Arc;

use decant_engine::action::ActionKind;
use decant_engine::drain::{DrainOptions, Ended};
use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Neighbours, Node, PodTerm, Workload};
use decant_model::state::ClusterState;
use decant_rules::finding::{Code, Severity};

use crate::trial::{Start, Trial, brief_outages};

/// One replica on node `a`, under the strategy `Recreate`.
fn recreated(cluster: &mut ClusterState, app: &str) -> Workload {
    cluster.deployment(app, &["a"]);
    let deployment = Workload { max_surge: None, ..workload("Deployment", app, app, 1) };
    cluster.put(deployment.clone());
    deployment
}

#[test]
fn downtime_decides_about_the_last_ready_pod() {
    let mut cluster = cluster(&["a", "b"]);
    recreated(&mut cluster, "web");
    let without_consent = Trial::of(&cluster, DrainOptions::default(), Start::SOON);
    without_consent.finding(Code::LastReadyPod, Severity::Blocking);

    let with_consent = Trial::of(&cluster, brief_outages(), Start::SOON);
    assert_eq!(with_consent.conclusion.result, Ended::Done);
    with_consent.finding(Code::LastReadyPod, Severity::Warning);

    cluster.put(Node { cordoned: true, ..node("b") });
    let without_room = Trial::of(&cluster, brief_outages(), Start::SOON);
    without_room.finding(Code::NoRoom, Severity::Warning);
    for kept in [without_consent, without_room] {
        assert_eq!((kept.conclusion.result, kept.left_on_a()), (Ended::Blocked, vec!["web-0"]));
        assert_eq!(kept.cluster.pod("web-0").meta.annotations, Labels::default());
    }
}

#[test]
fn two_last_ready_pods_are_not_evicted_into_room_for_one() {
    let mut cluster = cluster(&["b"]);
    cluster.put(Node { allocatable: cpus(8), ..node("a") });
    for app in ["one", "two"] {
        recreated(&mut cluster, app);
        cluster.edit_pod(&format!("{app}-0"), |pod| Arc::make_mut(&mut pod.needs).requests = cpus(3));
    }
    let trial = Trial::of(&cluster, brief_outages(), Start::SOON);
    trial.finding(Code::LastReadyPod, Severity::Blocking);
    assert_eq!(trial.conclusion.result, Ended::Blocked);
    assert_eq!((trial.writes(ActionKind::Evicted), trial.left_on_a().len()), (1, 1));
}

#[test]
fn a_zero_budget_needs_consent_and_consent_lifts_no_other_rule() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"]);
    cluster.budget("web", "min 100%");
    let mut consenting = recreated(&mut cluster, "recreate");
    consenting.meta.annotations = Labels::from_iter([(keys::SURGE, "handover")]);
    cluster.put(consenting);
    cluster.budget("recreate", "max 0");

    let trial = Trial::of(&cluster, brief_outages(), Start::SOON);
    trial.finding(Code::BudgetZero, Severity::Blocking);
    assert_eq!((trial.conclusion.result, trial.writes(ActionKind::HandedOver)), (Ended::Blocked, 0));
    assert_eq!(trial.left_on_a(), ["recreate-0", "web-0"]);
}

#[test]
fn a_pod_that_is_its_own_obstacle_is_evicted_with_no_handover() {
    // Both nodes are in one zone.
    let mut cluster = cluster(&["a", "a2"]);
    cluster.deployment("web", &["a"]);
    let term = PodTerm {
        label_selector: Some(labels("web").into()),
        topology_key: "zone".into(),
        ..PodTerm::default()
    };
    let apart = Neighbours { anti_affinity: vec![term], ..Neighbours::default() };
    cluster.edit_pod("web-0", |pod| pod.neighbours = Some(Arc::new(apart)));

    let trial = Trial::of(&cluster, brief_outages(), Start::SOON);
    assert!(trial.finding(Code::NoSecondCopy, Severity::Warning).message.contains("anti-affinity"));
    assert_eq!((trial.conclusion.result, trial.writes(ActionKind::HandedOver)), (Ended::Done, 0));
    assert_eq!(trial.cluster.pods_on("a2").count(), 1);
}
