use decant_fixtures::*;
use decant_model::objects::{Budget, BudgetStatus, Kind, Pod};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};

use super::eviction::{Answer, predict};
use super::status::{SyncFailure, compute};
use super::view::BudgetView;

/// Expected, desired and allowed.
fn numbers(status: &BudgetStatus) -> (i32, i32, i32) {
    (status.expected_pods, status.desired_healthy, status.disruptions_allowed)
}

#[test]
fn each_form_of_budget_has_its_own_arithmetic() {
    for (limit, replicas, pods, expected) in [
        ("min 2", 5, 3, (3, 2, 1)),
        ("min 50%", 5, 3, (5, 3, 0)),
        ("min 28%", 25, 25, (25, 7, 18)),
        ("max 1", 3, 3, (3, 2, 1)),
        ("max 9", 3, 3, (3, 0, 3)),
        ("max 10%", 3, 3, (3, 2, 1)),
        ("max 0", 3, 4, (3, 3, 1)),
        ("max 1", 0, 2, (0, 0, 0)),
        ("neither", 3, 3, (0, 0, 0)),
    ] {
        let mut cluster = cluster(&[]);
        cluster.deployment("web", &vec!["a"; pods]);
        cluster.put(workload("Deployment", "web", "web", replicas));
        assert_eq!(numbers(&cluster.budget("web", limit).stored), expected, "{limit} of {replicas}");
    }
}

#[test]
fn a_granted_eviction_counts_for_two_minutes() {
    let mut cluster = cluster(&[]);
    cluster.deployment("web", &["a", "a"]);
    let mut budget = cluster.budget("web", "min 1");
    budget.disrupted = [("web-0".into(), NOW), ("gone".into(), NOW)].into();
    let after = |seconds| {
        compute(&cluster, &budget, &cluster.pods_covered_by(&budget), Period::seconds(seconds).after(NOW))
            .unwrap()
    };
    assert_eq!((after(119).status.disruptions_allowed, after(119).disrupted.len()), (0, 1));
    assert_eq!((after(120).status.disruptions_allowed, after(120).disrupted.len()), (1, 0));
}

#[test]
fn an_owner_that_was_not_read_is_unknown_and_one_that_is_gone_fails_the_sync() {
    let mut cluster = ClusterState::default();
    cluster.coverage.record((Kind::Pod, Scope::All), Ok(()));
    cluster.put(ready_pod("db-0", "a", &workload("StatefulSet", "db", "db", 1)));
    let budget = cluster.budget("db", "max 1");
    let failure =
        |cluster: &ClusterState| compute(cluster, &budget, &[cluster.pod("db-0")], NOW).unwrap_err();
    assert_eq!(failure(&cluster), SyncFailure::Unread(Kind::StatefulSet));
    cluster.coverage.record((Kind::StatefulSet, Scope::All), Ok(()));
    assert!(matches!(failure(&cluster), SyncFailure::NoScale { .. }));
}

#[test]
fn with_its_owners_unread_a_budget_is_met_by_its_stored_number() {
    let mut cluster = ClusterState::default();
    cluster.coverage.record((Kind::Pod, Scope::All), Ok(()));
    for name in ["db-0", "db-1"] {
        cluster.put(ready_pod(name, "a", &workload("StatefulSet", "db", "db", 2)));
    }
    let mut budget = cluster.budget("db", "max 1");
    budget.stored.desired_healthy = 1;
    let counted = BudgetView::new(&cluster, &budget, NOW);
    assert!(counted.is_met_without(|pod| pod.meta.name == "db-0"));
    assert!(!counted.is_met_without(|_| true));
}

#[test]
fn the_eviction_answer_follows_the_first_rule_that_applies() {
    type Edit = fn(&mut Pod, &mut Budget);
    let cases: [(&str, Edit, Answer); 7] = [
        ("max 1", |_, _| {}, Answer::Spends),
        ("min 2", |_, _| {}, Answer::Exhausted),
        ("max 1", |_, budget| budget.generation = 2, Answer::Unobserved),
        ("min 2", |pod, _| pod.meta.deleted = Some(Timestamp::MAX), Answer::Free),
        ("min 2", |pod, _| pod.ready_since = None, Answer::Free),
        ("min 3", |pod, _| pod.ready_since = None, Answer::Exhausted),
        (
            "min 3",
            |pod, budget| (pod.ready_since, budget.always_allows_unhealthy) = (None, true),
            Answer::Free,
        ),
    ];
    for (number, (limit, edit, answer)) in cases.into_iter().enumerate() {
        let mut cluster = cluster(&[]);
        cluster.deployment("web", &["a", "a"]);
        let (mut pod, mut budget) = (cluster.pod("web-0").clone(), cluster.budget("web", limit));
        edit(&mut pod, &mut budget);
        cluster.put(budget);
        assert_eq!(predict(&cluster, &pod), answer, "case {number}");
    }
}
