//! A drain run in this process, as `decant drain` runs it, so that its moves can be watched.

use std::collections::{BTreeMap, BTreeSet};

use decant_cluster::api::Api;
use decant_cluster::connect::Connection;
use decant_cluster::mirror::{Mirror, State};
use decant_cluster::{run_loop, scope};
use decant_engine::Output;
use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainOptions, Task, refusals};
use decant_engine::drain_command::DrainCommand;
use decant_engine::moves::{MoveMethod, MoveState, Stage};
use decant_model::Name;
use decant_model::objects::Kind;
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;

use crate::support::*;

#[derive(Default)]
pub struct Moves {
    /// How each evicted pod left, by UID.
    pub methods: BTreeMap<Name, MoveMethod>,
    pub states: BTreeSet<MoveState>,
    /// The pods that were last seen waiting for the others to go first.
    pub deferred: BTreeSet<Name>,
    /// Each write, for whoever has to explain a disagreement.
    pub log: Vec<String>,
}

impl run_loop::Observer<DrainCommand> for Moves {
    fn stepped(&mut self, drain: &mut DrainCommand, output: &Output, _: &State) {
        for progress in drain.progress() {
            if progress.stage == Stage::Deferred {
                self.deferred.insert(progress.object.name.clone());
            } else {
                self.deferred.remove(&progress.object.name);
            }
        }
        self.states.extend(output.moves.iter().map(|progress| progress.state));
        for action in &output.made {
            let time = Timestamp::now().strftime("%T%.1f");
            self.log.push(format!("{time} {:?} {}: {}", action.kind, action.object, action.message));
            if action.kind == ActionKind::Evicted {
                self.methods.insert(action.uid.clone(), method_told_by(&action.message));
            }
        }
    }
}

/// Goes by what the user is told, since a move that begins as a handover can end as a plain eviction.
fn method_told_by(message: &str) -> MoveMethod {
    if message.starts_with("evicted: its replacement") {
        MoveMethod::Handover
    } else if message.starts_with("evicted: an extra pod") {
        MoveMethod::Scale
    } else {
        MoveMethod::Evict
    }
}

/// An error holds the findings for which the drain refused to begin.
pub fn run(
    scene: &Scene,
    nodes: &[&str],
    options: &DrainOptions,
) -> Result<(Conclusion, Moves), Vec<Finding>> {
    let nodes: Vec<Name> = nodes.iter().map(|short| scene.node_name(short).into()).collect();
    let connection = Connection { kubeconfig: Some(scene.sandbox.kubeconfig()), ..Connection::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mirror = Mirror::new(Api::connect(&connection).await.unwrap());
        scope::require(&mirror, [(Kind::Node, Scope::All)].into()).await.unwrap();
        scope::prepare_drain(&mirror, &nodes, options).await.unwrap();
        let refused: Vec<_> = mirror.read(|state| {
            let view = ClusterView::new(&state.cluster, Timestamp::now());
            nodes.iter().flat_map(|node| refusals(&view, node, options)).collect()
        });
        if !refused.is_empty() {
            return Err(refused);
        }
        let drain =
            mirror.read(|state| DrainCommand::new(&state.cluster, nodes, options.clone(), Timestamp::now()));
        let mut moves = Moves::default();
        // A drain that would never end is interrupted, which agrees with no verdict.
        let drain = run_loop::run(&mirror, drain, &[], &mut moves, tokio::time::sleep(PATIENCE * 2)).await;
        Ok((drain.conclusion().unwrap(), moves))
    })
}
