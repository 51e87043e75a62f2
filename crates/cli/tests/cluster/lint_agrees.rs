//! A manifest that lints with no blocker blocks no drain of a cluster that has room.

use decant_cluster::dump::Manifests;
use decant_engine::drain::DrainOptions;
use decant_engine::roll::RollOptions;
use decant_fixtures::{Fixture, NOW, node};
use decant_model::Name;
use decant_model::objects::{Budget, Kind, Pod, head_count};
use decant_model::state::{ClusterState, Scope};
use decant_rules::finding::Finding;
use decant_rules::lint::{self, Drainer};
use decant_rules::view::ClusterView;
use decant_sim::forecast::{self, ForecastOptions, forecast};
use decant_sim::plan::{Verdict, plan};
use decant_sim::rehearsal::rehearse;
use fastrand::Rng;

use crate::lint::{budget, workload};
use crate::support::*;

const NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn random_manifest(rng: &mut Rng) -> Value {
    let kind = pick(rng, &["Deployment", "Deployment", "StatefulSet", "Rollout"]);
    let mut app = workload(kind, rng.u32(1..=4), json!({}));
    if kind == "Rollout" {
        app["apiVersion"] = json!("argoproj.io/v1alpha1");
    }
    let annotation = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let template = |change: Value| json!({"spec": {"template": change}});
    let own = json!({"matchLabels": {"app": "x"}});
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": own, "topologyKey": HOSTNAME}]});
    let changes = [
        annotation(SURGE, pick(rng, &["handover", "always", "scale", "none", "yes"])),
        annotation("decant.dev/downtime", pick(rng, &["never", "brief", "any"])),
        annotation("decant.dev/drain", pick(rng, &["wait", "last", "skip", "soon"])),
        annotation("decant.dev/max-surge", "0"),
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}),
        template(annotation("karpenter.sh/do-not-disrupt", "true")),
        template(json!({"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}})),
        template(
            json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}),
        ),
        template(json!({"spec": {"nodeSelector": {HOSTNAME: "a"}}})),
        template(json!({"spec": {"tolerations": [{"operator": "Exists"}]}})),
        template(json!({"spec": {"affinity": {"podAntiAffinity": apart}}})),
    ];
    for _ in 0..rng.usize(..3) {
        merge(&mut app, pick(rng, &changes));
    }
    let mut limit = json!({pick(rng, &["minAvailable", "maxUnavailable"]): pick(rng, &[json!(0), json!(1), json!(1), json!(2), json!("50%"), json!("100%")])});
    if rng.u8(..8) == 0 {
        limit["selector"] = json!({"matchLabels": {"apps.kubernetes.io/pod-index": "1"}});
    }
    let modes = [pick(rng, &["ReadWriteOnce", "ReadWriteMany"])];
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {"accessModes": modes}});
    let budget = (rng.u8(..4) > 0).then(|| budget("pdb", limit));
    [app, claim].into_iter().chain(budget).collect()
}

/// With a pod for each replica, on a node of its own unless something ties them to one.
fn installed(manifests: &Manifests) -> ClusterState {
    let mut cluster = manifests.cluster.overlay();
    Kind::ALL.iter().for_each(|kind| _ = cluster.coverage.record((*kind, Scope::All), Ok(())));
    NODES.iter().for_each(|name| cluster.put(node(name)));
    let pods: Vec<&Pod> = manifests.cluster.all().collect();
    let mut names: Vec<Name> = pods.iter().map(|pod| pod.meta.name.clone()).collect();
    let (stem, _) = pods[0].meta.name.rsplit_once('-').unwrap();
    let mut others = (0..).map(|number| Name::from(format!("{stem}-{number}")));
    while names.len() < head_count(pods.iter().copied()) as usize {
        names.push(others.find(|name| !names.contains(name)).unwrap());
    }
    let twin = pods.iter().find(|pod| pod.represents.is_some());
    for (place, name) in names.into_iter().enumerate() {
        let mut pod = Pod { represents: None, ..Pod::clone(pods.get(place).or(twin).unwrap()) };
        let is_tied = pod.needs.names_one_node()
            || !decant_rules::workload::colocated::exclusive_claims(&cluster, &pod).is_empty();
        pod.node = Some(NODES[if is_tied { 0 } else { place }].into());
        (pod.meta.uid, pod.meta.name) = (name.clone(), name);
        cluster.put(pod);
    }
    for budget in manifests.cluster.all::<Budget>() {
        let stored = ClusterView::new(&cluster, NOW).budget(budget).status().clone();
        cluster.put(Budget { stored, ..budget.clone() });
    }
    cluster
}

fn blocks(cluster: &ClusterState, drainer: Drainer) -> bool {
    let view = ClusterView::new(cluster, NOW);
    let (nodes, roll) = (NODES.map(Name::from), RollOptions::new(DrainOptions::default()));
    if drainer == Drainer::Decant {
        let drains = plan(&view, &nodes.clone().map(|node| vec![node]), &roll.drain);
        return drains.verdict.max(rehearse(&view, &nodes, &roll).verdict) == Verdict::Blocked;
    }
    // With that annotation, the workload says that Decant's operator runs.
    let is_opted_in =
        cluster.all::<Pod>().any(|pod| cluster.workload_of(pod).unwrap().meta.annotations.has(SURGE));
    let drainer =
        if is_opted_in { forecast::Drainer::KubectlWithOperator } else { forecast::Drainer::Kubectl };
    let options = ForecastOptions { drainer, plays: Some(1), ..ForecastOptions::new(roll) };
    // A forecast gives kubectl the flag that a cloud would.
    cluster.all::<Pod>().any(|pod| !pod.needs.empty_dirs.is_empty())
        || forecast(&view, &nodes, &options).verdict == Verdict::Blocked
}

#[test]
fn no_manifest_lints_clean_and_then_blocks() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut clean = 0;
    let mut missed = Vec::new();
    for seed in 0..600 {
        let text = random_manifest(&mut Rng::with_seed(seed)).to_string();
        std::fs::write(&file, &text).unwrap();
        let manifests = Manifests::read(&[file.path().to_owned()], "shop").unwrap();
        for drainer in [Drainer::Kubectl, Drainer::Decant] {
            if !lint::findings(&ClusterView::new(&manifests.cluster, NOW), drainer)
                .iter()
                .any(Finding::blocks)
            {
                clean += 1;
                missed.extend(
                    blocks(&installed(&manifests), drainer)
                        .then(|| format!("{drainer:?}, seed {seed}: {text}")),
                );
            }
        }
    }
    assert!(missed.is_empty() && clean > 400, "{clean} were clean, and these block:\n{}", missed.join("\n"));
}
