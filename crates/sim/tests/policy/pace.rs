//! How many pods are added, or are down, at once.

use decant_engine::action::ActionKind;
use decant_engine::drain::{DrainOptions, Ended};
use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::Workload;
use decant_model::policy::Downtime;
use decant_model::quantity::Amount;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::finding::{Code, Severity};

use crate::trial::{Start, Trial, brief_outages};

fn with_max_surge(cluster: &mut ClusterState, app: &str, replicas: i32, max_surge: Amount) -> Workload {
    cluster.deployment(app, &vec!["a"; replicas as usize]);
    let deployment = Workload { max_surge: Some(max_surge), ..workload("Deployment", app, app, replicas) };
    cluster.put(deployment.clone());
    deployment
}

#[test]
fn max_surge_caps_the_handovers_in_flight() {
    let mut cluster = cluster(&["a", "b"]);
    with_max_surge(&mut cluster, "web", 4, Amount::Count(2));
    let mut capped = with_max_surge(&mut cluster, "capped", 3, Amount::Percent(100));
    capped.meta.annotations = Labels::from_iter([(keys::MAX_SURGE, "1")]);
    cluster.put(capped);
    let Trial { conclusion, seen, .. } = Trial::of(&cluster, brief_outages(), Start::SOON);
    assert_eq!((conclusion.result, seen.most_pods["web"], seen.most_pods["capped"]), (Ended::Done, 6, 4));
}

#[test]
fn no_more_extra_pods_run_than_allowed() {
    let mut cluster = cluster(&["a", "b"]);
    with_max_surge(&mut cluster, "web", 3, Amount::Percent(100));
    let trial = Trial::of(&cluster, DrainOptions { max_extra_pods: 1, ..brief_outages() }, Start::SOON);
    assert_eq!((trial.conclusion.result, trial.seen.most_pods["web"]), (Ended::Done, 4));
}

/// knative/operator#1701
#[test]
fn three_replicas_at_80_percent_drain_with_one_extra_pod_at_a_time() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"; 3]);
    cluster.budget("web", "min 80%");
    let Trial { conclusion, seen, .. } = Trial::of(&cluster, brief_outages(), Start::SOON);
    assert_eq!((conclusion.result, seen.lowest_ready["web"], seen.most_pods["web"]), (Ended::Done, 3, 4));
}

#[test]
fn plain_evictions_wait_for_the_last_replacement_unless_the_budget_allows_more() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("solo", &["a"; 3]);
    cluster.stateful_set("pairs", &["a"; 4]);
    cluster.budget("pairs", "max 2");
    let Trial { conclusion, seen, .. } = Trial::of(&cluster, brief_outages(), Start::SOON);
    assert_eq!(
        (conclusion.result, seen.lowest_ready["solo"], seen.lowest_ready["pairs"]),
        (Ended::Done, 2, 2)
    );
}

#[test]
fn a_replacement_that_never_gets_ready_is_tried_once_and_costs_no_pod() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"; 2]);
    let trial = Trial::of(&cluster, brief_outages(), Start::NEVER);
    trial.finding(Code::ReplacementNotReady, Severity::Blocking);
    assert_eq!(trial.left_on_a(), ["web-0", "web-1"]);
    assert_eq!((trial.seen.lowest_ready["web"], trial.seen.created["web"]), (2, 1));
}

#[test]
fn a_slow_replacement_gets_only_half_of_the_timeout_under_downtime_any() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"; 2]);
    let mut options = DrainOptions { timeout: Some(Period::seconds(20)), ..DrainOptions::default() };
    options.policy.downtime = Downtime::Any;
    let trial = Trial::of(&cluster, options, Start::NEVER);
    assert_eq!((trial.conclusion.result, trial.writes(ActionKind::Evicted)), (Ended::Done, 2));
    assert!(trial.finding(Code::TimedOut, Severity::Warning).message.contains("half of --timeout"));
}
