use decant_fixtures::{Fixture, NOW, cluster};
use decant_model::labels::Labels;
use decant_model::objects::Phase;
use decant_model::policy::Downtime::{Any, Brief, Never};

use super::*;

const HOUR: Period = Period::seconds(3_600);

/// What a drain does with a pod that started at `NOW`, an hour later.
fn fate(edit: impl FnOnce(&mut Pod), filters: &Filters, downtime: Downtime) -> &'static str {
    let mut cluster = cluster(&["a"]);
    cluster.deployment("web", &["a"]);
    cluster.edit_pod("web-0", |pod| {
        pod.started = Some(NOW);
        edit(pod);
    });
    let pod = cluster.pod("web-0");
    match wait(
        &ClusterView::new(&cluster, HOUR.after(NOW)),
        pod,
        filters,
        &Policy { downtime, ..Policy::default() },
    ) {
        _ if is_skipped(&cluster, pod) => "skip",
        Some(Wait { awaited: Awaited::Time(_), .. }) => "wait a while",
        Some(Wait { awaited: Awaited::Consent, .. }) => "ask",
        Some(_) => "wait",
        None if goes_last(&cluster, pod, filters) => "last",
        None => "move",
    }
}

#[test]
fn each_mark_has_its_meaning_for_a_pod_that_finishes_and_for_a_replica() {
    for (key, value, obeyed, overruled) in [
        (keys::DRAIN, "wait", "wait", "wait"),
        (keys::DRAIN, "last", "last", "last"),
        (keys::DRAIN, "skip", "skip", "skip"),
        (keys::DRAIN, "Skip", "wait", "wait"),
        (keys::DO_NOT_DISRUPT, "true", "wait", "move"),
        (keys::DO_NOT_DISRUPT, "false", "move", "move"),
        (keys::DO_NOT_DISRUPT, "4h", "wait a while", "move"),
        (keys::DO_NOT_DISRUPT, "59m", "move", "move"),
        (keys::DO_NOT_DISRUPT, "-4h", "move", "move"),
        (keys::SAFE_TO_EVICT, "false", "wait", "move"),
        (keys::SAFE_TO_EVICT, "on-completion", "wait", "move"),
        (keys::SAFE_TO_EVICT, "true", "move", "move"),
        (keys::CLUSTER_API_DRAIN, "wait-completed", "wait", "move"),
        (keys::CLUSTER_API_DRAIN, "skip", "skip", "skip"),
    ] {
        let mark = |pod: &mut Pod| {
            let meta = &mut pod.meta;
            let place = if key == keys::CLUSTER_API_DRAIN { &mut meta.labels } else { &mut meta.annotations };
            *place = place.with(key, Some(value.into()));
        };
        let finishing = |pod: &mut Pod| {
            mark(pod);
            std::sync::Arc::make_mut(&mut pod.needs).runs_to_completion = true;
        };
        let consenting = |pod: &mut Pod| {
            mark(pod);
            pod.meta.annotations = pod.meta.annotations.with(keys::DOWNTIME, Some("brief".into()));
        };
        let filters = Filters::default();
        let fates = [Never, Brief, Any].map(|downtime| fate(finishing, &filters, downtime));
        assert_eq!(fates, [obeyed, obeyed, overruled], "{key}={value}");

        let of_a_replica = if (obeyed, overruled) == ("wait", "move") { "ask" } else { obeyed };
        let fates = [Never, Brief, Any].map(|downtime| fate(mark, &filters, downtime));
        assert_eq!(fates, [of_a_replica, of_a_replica, overruled], "{key}={value}");
        assert_eq!(fate(consenting, &filters, Never), overruled, "{key}={value}");
    }
}

#[test]
fn any_one_selector_is_enough_and_a_finished_pod_is_waited_for_no_longer() {
    let selectors = || vec!["app=api".parse().unwrap(), "app=web".parse().unwrap()];
    let waiting = Filters { wait_for: selectors(), ..Filters::default() };
    assert_eq!(fate(|_| {}, &waiting, Any), "wait");
    assert_eq!(fate(|pod| pod.phase = Phase::Finished, &waiting, Any), "move");
    assert_eq!(fate(|_| {}, &Filters { last: selectors(), ..Filters::default() }, Any), "last");
}

#[test]
fn a_pod_inherits_its_workloads_annotation_unless_it_has_its_own() {
    let mut cluster = cluster(&["a"]);
    cluster.deployment("web", &["a", "a"]);
    let mut deployment = cluster.workload_of(cluster.pod("web-0")).unwrap().clone();
    deployment.meta.annotations = Labels::from_iter([(keys::DRAIN, "skip")]);
    cluster.put(deployment);
    cluster.edit_pod("web-1", |pod| pod.meta.annotations = Labels::from_iter([(keys::DRAIN, "last")]));
    assert_eq!(["web-0", "web-1"].map(|name| is_skipped(&cluster, cluster.pod(name))), [true, false]);
}
