//! Each node's turn as a NodeDrain's status stores it, in both directions.

use decant_model::Name;
use decant_model::marks::{NodeStage, Turn};
use decant_model::objects::{
    DrainStatus, Held, Maintenance, MaintenanceStage, NodePhase, NodeStatus, Pod, StoredNotBack,
};
use decant_model::quantity::tally;
use decant_model::time::{Timestamp, to_the_second};
use decant_rules::finding::Finding;
use decant_rules::maintenance::held;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::remedy::Reader;
use decant_rules::room::lack;
use decant_rules::view::ClusterView;
use foldhash::HashMap;

use super::stored;
use crate::drain::DrainPhase;
use crate::lifecycle::{NodeTurn, Settings, Store};

/// The status as the view shows it.
pub(super) struct StoredTurns<'d> {
    nodes: HashMap<&'d Name, &'d NodeStatus>,
    has_maintenance: bool,
}

impl<'d> StoredTurns<'d> {
    pub fn of(status: &'d DrainStatus, settings: &Settings) -> Self {
        let nodes = status.nodes.iter().map(|node| (&node.name, node)).collect();
        Self { nodes, has_maintenance: settings.maintenance.is_some() }
    }
}

impl Store for StoredTurns<'_> {
    fn holds(&self, _: &ClusterView<'_>, name: &Name, turn: &Turn) -> bool {
        let Some(stored) = self.nodes.get(name) else { return turn.stage == NodeStage::LeftOut };
        let has_the_rest = |it: &Maintenance| it.boot_id == turn.boot_id && it.held.len() == turn.held.len();
        stage_in(stored, self.has_maintenance) == as_stored(turn.stage, self.has_maintenance)
            && stored.maintenance.as_ref().is_none_or(has_the_rest)
    }
}

/// The status says less than a turn does: a resume has to look again whether a node is empty, or has been told to go down.
pub(super) fn as_stored(stage: NodeStage, has_maintenance: bool) -> NodeStage {
    match stage {
        NodeStage::Drained if has_maintenance => NodeStage::Draining,
        NodeStage::Returning => NodeStage::Down,
        NodeStage::Checking => NodeStage::Recovering,
        stage => stage,
    }
}

pub(super) fn stage_in(node: &NodeStatus, has_maintenance: bool) -> NodeStage {
    match (node.phase, node.maintenance.as_ref().map(|it| it.stage).filter(|_| has_maintenance)) {
        (NodePhase::Queued | NodePhase::Stopped, _) => NodeStage::Queued,
        (_, Some(MaintenanceStage::AwaitingReturn)) => NodeStage::Down,
        (_, Some(MaintenanceStage::Recovering)) => NodeStage::Recovering,
        (_, Some(MaintenanceStage::Done)) => NodeStage::Done,
        (NodePhase::Drained, _) if !has_maintenance => NodeStage::Drained,
        _ => NodeStage::Draining,
    }
}

fn moved(status: &DrainStatus) -> Vec<Held> {
    let held =
        |it: &StoredNotBack| Held { workload: it.workload.clone(), wanted: it.wanted, ..Held::default() };
    status.not_back.iter().map(held).collect()
}

/// Those of the stored ones that are still not back, for a NodeDrain that has no lifecycle running.
pub(super) fn not_back(view: &ClusterView<'_>, status: &DrainStatus) -> Vec<NotBack> {
    moved(status).iter().filter_map(|it| held::not_back(view, &Name::default(), it, &[])).collect()
}

/// The nodes as a new process takes them up.
pub(super) fn resume(status: &DrainStatus, settings: &Settings, now: Timestamp) -> Vec<NodeTurn> {
    let has_maintenance = settings.maintenance.is_some();
    // Without a maintenance, only the workloads that are not back are stored, and not by node.
    let mut moved = if has_maintenance { Vec::new() } else { moved(status) };
    let resume = |stored: &NodeStatus| {
        let mut turn =
            Turn { held: std::mem::take(&mut moved), ..Turn::at(stage_in(stored, has_maintenance), now) };
        if let Some(maintenance) = stored.maintenance.clone().filter(|_| has_maintenance) {
            let Maintenance { boot_id, keeps_cordon, held, .. } = maintenance;
            // A machine comes back with no operator's help. Any other step has its time again, unless that has run out.
            let keeps_its_clock =
                turn.stage == NodeStage::Down || (turn.stage > NodeStage::Down && stored.blocker().is_some());
            let since = maintenance.since.parse().ok().filter(|_| keeps_its_clock);
            turn = Turn { boot_id, keeps_cordon, held, since: since.unwrap_or(now), ..turn };
        }
        let mut node = NodeTurn::new(stored.name.clone(), turn, settings);
        if stored.phase == NodePhase::Stopped {
            node.halt(DrainPhase::Stopped, []);
        }
        node
    };
    status.nodes.iter().map(resume).collect()
}

/// Writes what the lifecycle says of a node over what is stored.
pub(super) fn store(
    view: &ClusterView<'_>,
    reader: &Reader,
    node: &NodeTurn,
    has_maintenance: bool,
    status: &mut NodeStatus,
) {
    let turn = node.turn();
    let phase = match node.phase() {
        DrainPhase::Queued => NodePhase::Queued,
        DrainPhase::Stopped => NodePhase::Stopped,
        _ if turn.stage >= NodeStage::Down || (turn.stage == NodeStage::Drained && !has_maintenance) => {
            NodePhase::Drained
        }
        DrainPhase::Detaching => NodePhase::Detaching,
        DrainPhase::Blocked => NodePhase::Blocked,
        _ => NodePhase::Draining,
    };
    let has_maintenance = has_maintenance && !matches!(phase, NodePhase::Queued | NodePhase::Stopped);
    status.maintenance = has_maintenance.then(|| maintenance(turn, status.maintenance.take()));
    status.reopened |= turn.stage == NodeStage::Done;

    let moves = node.progress();
    let findings: Vec<Finding> = node.findings().cloned().chain(about_moves(view, node)).collect();
    // What is stored of a node that has no turn may be from an earlier process, or about consent.
    if !findings.is_empty() || node.is_active() || phase != status.phase || turn.stage == NodeStage::Done {
        status.findings = stored::findings(&findings, reader, view.cluster);
    }
    status.phase = phase;
    status.pods_left = phase.is_active().then(|| tally(moves.iter().filter(|it| it.object.kind != "Node")));
    let lead = moves.iter().filter(|_| node.is_active()).min_by_key(|it| it.stage);
    status.message = match lead {
        Some(it) if it.object.kind == "Node" => it.reason.clone(),
        Some(it) => format!("{}: {}", it.object, it.reason),
        None => String::new(),
    };
}

fn maintenance(turn: &Turn, stored: Option<Maintenance>) -> Maintenance {
    let stage = match turn.stage {
        NodeStage::Queued | NodeStage::Draining | NodeStage::Drained => MaintenanceStage::Draining,
        NodeStage::Down | NodeStage::Returning => MaintenanceStage::AwaitingReturn,
        NodeStage::Recovering | NodeStage::Checking => MaintenanceStage::Recovering,
        NodeStage::Done | NodeStage::LeftOut => MaintenanceStage::Done,
    };
    let since =
        stored.filter(|it| it.stage == stage).map_or_else(|| to_the_second(turn.since), |it| it.since);
    Maintenance {
        stage,
        since,
        boot_id: turn.boot_id.clone(),
        keeps_cordon: turn.keeps_cordon,
        held: turn.held.clone(),
    }
}

/// Lack of room holds no move back, so only the status tells of it.
fn about_moves(view: &ClusterView<'_>, node: &NodeTurn) -> Vec<Finding> {
    let moves = || node.progress().iter();
    let no_room = moves().filter_map(|progress| {
        let pod = view.cluster.get::<Pod>(&progress.object.namespace, &progress.object.name)?;
        let message = view.workload_pods(pod).pods.iter().find_map(|other| other.why_unschedulable())?;
        Some(lack::no_room(view, pod, message))
    });
    moves().flat_map(|progress| progress.findings.clone()).chain(no_room).collect()
}
