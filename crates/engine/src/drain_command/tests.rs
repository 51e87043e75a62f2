use decant_fixtures::*;
use decant_model::objects::Node;
use decant_model::state::ClusterState;

use super::DrainCommand;
use crate::batch::{BatchRun, NextRequest};
use crate::drain::{DrainOptions, DrainPhase, Task};
use crate::testing::*;

/// The phase of node `a` after a few steps, with a watch that shows `view` and lists that show `fresh`.
fn phase_after_steps(view: &ClusterState, fresh: &ClusterState) -> DrainPhase {
    let mut engine = engine(DrainCommand::new(view, vec!["a".into()], DrainOptions::default(), NOW));
    for _ in 0..5 {
        for batch in step_at(&mut engine, view, 0, &[]).batches {
            let mut run = BatchRun::new(batch.clone());
            while let Some(request) = run.next(NOW, |_| None) {
                assert!(matches!(request, NextRequest::List(_)), "an empty, cordoned node needs no write");
                run.listed(Ok(fresh), NOW);
            }
            engine.record(&batch, run.outcomes(), NOW);
        }
    }
    engine.controller.nodes()[0].phase
}

#[test]
fn a_node_is_drained_only_if_a_fresh_read_finds_it_empty_and_cordoned() {
    let mut emptied = cluster(&[]);
    emptied.put(Node { cordoned: true, ..node("a") });
    let mut with_late_pod = emptied.overlay();
    with_late_pod.deployment("web", &["a"]);

    assert_eq!(phase_after_steps(&emptied, &emptied), DrainPhase::Drained);
    assert_eq!(phase_after_steps(&emptied, &with_late_pod), DrainPhase::Draining);
    assert_eq!(phase_after_steps(&emptied, &cluster(&["a"])), DrainPhase::Draining);
}
