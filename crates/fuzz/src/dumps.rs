//! Reads a file as `-f` does, and asks of its cluster what the commands ask.

use std::hint::black_box;

use decant_cluster::dump::{self, Manifests};
use decant_engine::drain::DrainOptions;
use decant_model::objects::{Budget, Node};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::budget::report;
use decant_rules::view::ClusterView;
use decant_rules::{lint, stranded};
use tempfile::NamedTempFile;

/// While the marks among the seeds are in force: 2026-12-25T16:34:00Z.
const NOW: Timestamp = Timestamp::constant(1_798_216_440, 0);

pub fn read_and_use(bytes: &[u8]) {
    let file = saved(bytes);
    let paths = [file.path().to_owned()];
    if let Ok(dump) = dump::read(&paths, &[]) {
        examine(&dump.cluster, dump.taken_at.unwrap_or(NOW));
    }
    if let Ok(manifests) = Manifests::read(&paths, "default") {
        black_box(lint::findings(&ClusterView::new(&manifests.cluster, NOW), lint::Drainer::Kubectl));
    }
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for the input");
    file
}

fn examine(cluster: &ClusterState, now: Timestamp) {
    let view = ClusterView::new(cluster, now).tolerating_gaps();
    let each_node: Vec<_> = cluster.all::<Node>().map(|node| vec![node.meta.name.clone()]).collect();

    black_box(decant_sim::plan::plan(&view, &each_node, &DrainOptions::default()));
    black_box(decant_sim::status::status(&view));
    black_box(lint::findings(&view, lint::Drainer::Decant));
    black_box(stranded::stranded_claims(cluster));
    for budget in cluster.all::<Budget>() {
        black_box(report::report(&view, budget));
    }
}
