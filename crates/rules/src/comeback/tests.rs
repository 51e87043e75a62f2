use std::sync::Arc;

use decant_fixtures::{Fixture, NOW, cluster, cpus, labels, meta, workload};
use decant_model::keys;
use decant_model::objects::{
    ContainerFootprint, Footprint, Kind, Meta, Needs, Object, ObjectRef, Requirements, Template, Trouble,
    Webhook, Webhooks, Workload,
};
use decant_model::state::ClusterState;

use super::Outlook::{Clearing, Lasting, MayClear};
use super::*;
use crate::finding::Code;
use crate::fit::Old;
use crate::room::arrivals::{self, InFlight};
use crate::view::ClusterView;

/// What is in the way of this pod's return, if those others are evicted first.
fn judge(cluster: &ClusterState, pod: &str, evicting: &[&str]) -> Option<(Code, Outlook)> {
    let in_flight =
        InFlight { evicting: evicting.iter().map(|name| cluster.pod(name)).collect(), ..InFlight::default() };
    let obstacle = obstacle(&ClusterView::new(cluster, NOW), cluster.pod(pod), &in_flight)?;
    Some((obstacle.finding.code, obstacle.outlook))
}

fn asking_for(cpu_count: i64) -> Needs {
    let resources = Requirements { requests: cpus(cpu_count), ..Requirements::default() };
    let containers = vec![ContainerFootprint { name: "main".into(), is_transient: false, resources }];
    Needs {
        requests: cpus(cpu_count),
        footprint: Footprint { containers, ..Footprint::default() },
        ..Needs::default()
    }
}

fn add_single(cluster: &mut ClusterState, app: &str, node: &str, cpu_count: i64) {
    cluster.stateful_set(app, &[node]);
    cluster.edit_pod(&format!("{app}-0"), |pod| pod.needs = Arc::new(asking_for(cpu_count)));
}

#[test]
fn the_template_counts_unless_the_pod_is_known_to_come_back_as_it_is() {
    // Each node has 4 CPUs.
    for (running, template, revision, partition, is_resized, fits) in [
        (1, 8, "old", 0, false, false),
        (8, 1, "old", 0, false, true),
        (1, 8, "old", 1, false, true),
        // Admission made more of the template than it says.
        (8, 1, "new", 0, false, false),
        (8, 1, "new", 0, true, true),
    ] {
        let mut cluster = cluster(&["a", "b"]);
        add_single(&mut cluster, "db", "a", running);
        cluster.edit_pod("db-0", |pod| {
            pod.meta.labels = pod.meta.labels.with(keys::REVISION, Some(revision.into()));
            pod.is_edited = is_resized;
        });
        cluster.put(Workload {
            template: Some(Arc::new(Template { needs: asking_for(template), ..Template::default() })),
            revision: Some("new".into()),
            partition,
            ..workload("StatefulSet", "db", "db", 1)
        });
        let expected = (!fits).then_some((Code::NoRoom, MayClear));
        assert_eq!(
            judge(&cluster, "db-0", &[]),
            expected,
            "{running} CPUs of {revision}, and {template} in the template"
        );
    }
}

#[test]
fn a_lower_member_is_waited_for_only_while_it_is_on_its_way() {
    for (trouble, expected) in [
        (None, Clearing),
        (Some(Trouble::Unschedulable("full".into())), MayClear),
        (Some(Trouble::Failing("CrashLoopBackOff".into())), Lasting),
    ] {
        let mut cluster = cluster(&["a", "b"]);
        cluster.stateful_set("db", &["b", "a", "b"]);
        cluster.put(Workload { is_ordered: true, ..workload("StatefulSet", "db", "db", 3) });
        cluster.edit_pod("db-2", |pod| pod.ready_since = None);
        assert_eq!(judge(&cluster, "db-1", &[]), None);
        cluster.edit_pod("db-0", |pod| {
            pod.meta.created = NOW;
            pod.ready_since = None;
            pod.trouble = trouble.map(Box::new);
        });
        assert_eq!(judge(&cluster, "db-1", &[]), Some((Code::LowerMemberDown, expected)));
    }
}

/// `db` on node `a`, and a webhook for the pods of `covered`, served by `policy` on the same node.
fn with_webhook(covered: &str) -> ClusterState {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("db", &["a"]);
    cluster.stateful_set("policy", &["a"]);
    let service = cluster.service("policy", "policy", &["policy-0"]);
    let webhook = Webhook {
        name: "check".into(),
        service: Some(ObjectRef::new("Service", &service.meta)),
        object_selector: labels(covered).into(),
        ..Webhook::default()
    };
    let meta = Meta { namespace: "".into(), ..meta("policy", "policy") };
    cluster.put(Object::from(Webhooks {
        meta,
        kind: Kind::MutatingWebhooks,
        on_eviction: Vec::new(),
        on_pod_creation: vec![webhook],
    }));
    cluster
}

#[test]
fn a_webhook_must_outlast_the_pods_that_it_admits() {
    assert_eq!(judge(&with_webhook("db"), "db-0", &[]), None);
    assert_eq!(judge(&with_webhook("db"), "policy-0", &[]), None);
    assert_eq!(judge(&with_webhook("db"), "db-0", &["policy-0"]), Some((Code::ReplacementRefused, Clearing)));
    assert_eq!(judge(&with_webhook("policy"), "policy-0", &[]), Some((Code::ReplacementRefused, Lasting)));
}

#[test]
fn another_owners_failure_to_reach_a_webhook_counts_unless_it_is_visibly_over() {
    for (failure, expected) in [
        (r#"failed calling webhook "check": connection refused"#, Some((Code::ReplacementRefused, MayClear))),
        (r#"failed calling webhook "check": no endpoints available for service "policy""#, None),
        (r#"failed calling webhook "other": connection refused"#, None),
    ] {
        let mut cluster = with_webhook("db");
        cluster.put(Workload {
            create_failure: Some(failure.into()),
            ..workload("ReplicaSet", "web", "web", 1)
        });
        assert_eq!(judge(&cluster, "db-0", &[]), expected, "{failure}");
    }
}

#[test]
fn a_last_pod_and_a_pod_that_could_take_its_only_room_wait_for_each_other() {
    // `small` fits on b and on c, and `large` only on c.
    let mut cluster = cluster(&["a", "b", "c"]);
    add_single(&mut cluster, "resident", "b", 2);
    add_single(&mut cluster, "small", "a", 1);
    add_single(&mut cluster, "large", "a", 4);
    assert_eq!(judge(&cluster, "large-0", &[]), None);
    assert_eq!(judge(&cluster, "large-0", &["small-0"]), Some((Code::NoRoom, Clearing)));

    let view = ClusterView::new(&cluster, NOW);
    let crowds_out = |pod, going| {
        let in_flight = InFlight { evicting: vec![cluster.pod(going)], ..InFlight::default() };
        arrivals::crowded_out_by(&view, cluster.pod(pod), Old::Gone, &in_flight).is_some()
    };
    assert!(crowds_out("small-0", "large-0"));
    assert!(!crowds_out("large-0", "small-0"));
}
