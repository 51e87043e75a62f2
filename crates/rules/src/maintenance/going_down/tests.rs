use std::sync::Arc;

use decant_fixtures::*;
use decant_model::filters::Filters;
use decant_model::labels::Labels;
use decant_model::marks::{self, Declaration, Declarer};
use decant_model::objects::{Held, Node, Phase, Pod, Taint, Toleration, Trouble};
use decant_model::policy::{Downtime, Policy};
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_model::{Name, keys};

use super::*;
use crate::maintenance::held;
use crate::view::ClusterView;

const NODES: [&str; 6] = ["a1", "a2", "b1", "b2", "c1", "c2"];

/// Node `a1` is about to be drained, by a roll of it and `a2`. It shares `db` with `b1`.
struct Case {
    cluster: ClusterState,
    candidate: Candidate,
}

type Row = (&'static str, fn(&mut Case), Option<Rule>);

impl Case {
    fn new() -> Self {
        let mut cluster = cluster(&NODES);
        cluster.stateful_set("db", &["a1", "b1"]);
        let candidate = Candidate {
            node: "a1".into(),
            moment: Moment::BeforeDrain,
            held: held_on(&cluster, "a1"),
            is_down: false,
            keeps_cordon: false,
            declarer: Declarer::Roll,
            own_nodes: Arc::new(["a1", "a2"].map(Name::from).into()),
            own_out: Vec::new(),
            own_resumed: Vec::new(),
            limit: 1,
            by: None,
            policy: Policy::default(),
            filters: Filters::default(),
            stops_pods: true,
            waived: Vec::new(),
        };
        Self { cluster, candidate }
    }

    fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> &mut Self {
        let mut node = self.cluster.node(name).unwrap().clone();
        edit(&mut node);
        self.cluster.put(node);
        self
    }

    fn fail(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.ready = false)
    }

    fn annotate(&mut self, name: &str, key: &str, value: &str) -> &mut Self {
        self.edit_node(name, |node| {
            node.meta.annotations = node.meta.annotations.with(key, Some(value.into()))
        })
    }

    fn control_plane(&mut self, names: &[&str]) -> &mut Self {
        for name in names {
            self.edit_node(name, |node| {
                node.meta.labels = node.meta.labels.with(keys::CONTROL_PLANE[0], Some("".into()))
            });
        }
        self
    }

    /// Cordons the node, and declares it down in another roll unless `edit` says otherwise.
    fn declare(&mut self, name: &str, edit: impl FnOnce(&mut Declaration)) -> &mut Self {
        let workloads = held_on(&self.cluster, name);
        let mut declaration =
            Declaration { by: Declarer::Roll, since: NOW, workloads, ..Declaration::default() };
        edit(&mut declaration);
        self.edit_node(name, |node| node.cordoned = true).annotate(
            name,
            keys::DOWN,
            &marks::encode(&declaration),
        )
    }

    fn drained(&mut self) -> &mut Self {
        self.candidate.moment = Moment::BeforeMaintenance(Vec::new());
        self.cluster.edit_pod("db-0", |pod| pod.node = Some("c2".into()));
        self.edit_node("a1", |node| node.cordoned = true)
    }

    fn make_pending(&mut self, pod: &str, selector: (&str, &str)) -> &mut Self {
        self.cluster.edit_pod(pod, |pod| {
            *pod = Pod { node: None, phase: Phase::Pending, ready_since: None, ..pod.clone() };
            Arc::make_mut(&mut pod.needs).node_selector = Labels::from_iter([selector]);
        });
        self
    }

    fn tolerating(&mut self) -> &mut Self {
        let every_taint = Toleration { operator: "Exists".into(), ..Toleration::default() };
        self.cluster.edit_pod("db-0", |pod| Arc::make_mut(&mut pod.needs).tolerations.push(every_taint));
        self.candidate.held = held_on(&self.cluster, "a1");
        self
    }

    fn turned_away(&mut self, pod: &str) -> &mut Self {
        let trouble = Trouble::Unschedulable("no node".into());
        self.cluster.edit_pod(pod, |pod| pod.trouble = Some(Box::new(trouble)));
        self
    }

    /// A workload whose pods no drain moves.
    fn skipped(&mut self, nodes: &[&str], downtime: Downtime) -> &mut Self {
        self.candidate.policy.downtime = downtime;
        self.candidate.limit = 3;
        self.cluster.stateful_set("store", nodes);
        for number in 0..nodes.len() {
            let skip = Labels::from_iter([(keys::DRAIN, "skip")]);
            self.cluster.edit_pod(&format!("store-{number}"), |pod| pod.meta.annotations = skip);
        }
        self
    }

    /// `a2` is down, and its one replica waits for a node of this zone.
    fn evicted_towards(&mut self, zone: &str) -> &mut Self {
        self.candidate.limit = 2;
        self.cluster.stateful_set("lone", &["a2"]);
        self.declare("a2", down).make_pending("lone-0", ("zone", zone))
    }
}

fn held_on(cluster: &ClusterState, node: &str) -> Vec<Held> {
    held::besides(&ClusterView::new(cluster, NOW), cluster.pods_on(node), &[])
}

fn down(_: &mut Declaration) {}

fn in_its_drain(declaration: &mut Declaration) {
    declaration.expires = Some(Period::seconds(30).after(NOW));
}

fn expired(declaration: &mut Declaration) {
    declaration.expires = Some(NOW);
}

fn parked(declaration: &mut Declaration) {
    declaration.workloads.iter_mut().for_each(|held| held.parked = true);
}

#[track_caller]
fn assert_objections(rows: &[Row]) {
    for (state, arrange, expected) in rows {
        let mut case = Case::new();
        arrange(&mut case);
        let view = ClusterView::new(&case.cluster, NOW);
        let found = objection(&view, &DownNodes::in_view(&view), &case.candidate);
        assert_eq!(found.as_ref().map(|it| it.rule), *expected, "{state}: {found:?}");
    }
}

#[test]
fn the_node_must_be_ours_cordoned_and_empty() {
    assert_objections(&[
        ("all is well", |_| {}, None),
        ("it is drained", |it| _ = it.drained(), None),
        ("an earlier roll left it down", |it| _ = it.declare("a1", down), None),
        ("it was abandoned", |it| _ = it.declare("a1", |it| it.by = Declarer::Nobody), None),
        (
            "a NodeDrain has it",
            |it| _ = it.declare("a1", |it| it.by = Declarer::NodeDrain("patch".into())),
            Some(Rule::Ours),
        ),
        (
            "a command may be running",
            |it| _ = it.declare("a1", |it| it.command_until = Some(Period::seconds(5).after(NOW))),
            Some(Rule::Ours),
        ),
        (
            "it was uncordoned",
            |it| _ = it.drained().edit_node("a1", |it| it.cordoned = false),
            Some(Rule::Empty),
        ),
        ("a pod has landed", |it| it.drained().cluster.deployment("late", &["a1"]), Some(Rule::Empty)),
    ]);
}

#[test]
fn a_successor_that_tolerates_the_cordon_must_have_been_placed_or_parked() {
    assert_objections(&[
        ("it is placed", |it| _ = it.tolerating().drained(), None),
        (
            "it is not placed",
            |it| _ = it.tolerating().drained().make_pending("db-0", ("zone", "a")),
            Some(Rule::NoSuccessor),
        ),
        (
            "it fits nowhere",
            |it| _ = it.tolerating().drained().make_pending("db-0", ("zone", "z")).turned_away("db-0"),
            None,
        ),
        ("the cordon keeps it off", |it| _ = it.drained().make_pending("db-0", ("zone", "a")), None),
    ]);
}

#[test]
fn the_limit_counts_own_nodes_and_those_that_share_a_workload() {
    let removal = || Taint { key: "ToBeDeletedByClusterAutoscaler".into(), ..Taint::cordon() };
    let mut case = Case::new();
    case.fail("b1").edit_node("b1", |node| node.taints.push(removal()));
    let view = ClusterView::new(&case.cluster, NOW);
    assert_eq!(objection(&view, &DownNodes::in_view(&view), &case.candidate), None, "it is being removed");

    assert_objections(&[
        ("an own node has failed", |it| _ = it.fail("a2"), Some(Rule::Limit)),
        ("so, with a limit of two", |it| it.fail("a2").candidate.limit = 2, None),
        ("a node with a sibling has failed", |it| _ = it.fail("b1"), Some(Rule::Limit)),
        ("it is skipped", |it| _ = it.fail("b1").annotate("b1", keys::SKIP, "true"), None),
        ("an own node is joining", |it| _ = it.fail("a2").edit_node("a2", |it| it.is_joining = true), None),
        ("an unrelated node has failed", |it| _ = it.fail("c1"), None),
        ("an unrelated node is down", |it| _ = it.declare("c1", down), None),
        ("a node with a sibling is down", |it| _ = it.declare("b1", down), Some(Rule::Limit)),
        ("it is being drained", |it| _ = it.declare("b1", in_its_drain), Some(Rule::Limit)),
        ("its drain has died", |it| _ = it.declare("b1", expired), None),
        ("its declaration cannot be read", |it| _ = it.annotate("b1", keys::DOWN, "{"), Some(Rule::Limit)),
        (
            "the sibling has been moved off it",
            |it| it.declare("b1", down).cluster.edit_pod("db-1", |pod| pod.node = Some("c1".into())),
            Some(Rule::Limit),
        ),
        (
            "this one is down and not Ready itself",
            |it| it.fail("a1").fail("a2").candidate.is_down = true,
            None,
        ),
    ]);
}

#[test]
fn only_one_group_is_down_at_a_time() {
    fn by_zone(case: &mut Case) -> &mut Case {
        case.candidate.limit = 3;
        case.candidate.by = Some("zone".into());
        case
    }
    assert_objections(&[
        ("in its zone", |it| _ = by_zone(it).fail("a2"), None),
        ("in another", |it| _ = by_zone(it).fail("b1"), Some(Rule::Group)),
        ("in another, and unrelated", |it| _ = by_zone(it).fail("c1"), None),
    ]);
}

#[test]
fn no_node_goes_down_in_a_failing_cluster_or_without_its_control_plane_peers() {
    assert_objections(&[
        ("a third has failed", |it| _ = it.fail("c1").fail("c2"), None),
        ("half has failed", |it| _ = it.fail("c1").fail("c2").fail("b2"), Some(Rule::ClusterReady)),
        ("it is the only control-plane node", |it| _ = it.control_plane(&["a1"]), None),
        ("its peers are well", |it| _ = it.control_plane(&["a1", "c1", "c2"]), None),
        ("a peer has failed", |it| _ = it.control_plane(&["a1", "c1"]).fail("c1"), Some(Rule::ControlPlane)),
        (
            "a peer is being drained",
            |it| _ = it.control_plane(&["a1", "c1"]).declare("c1", in_its_drain),
            Some(Rule::ControlPlane),
        ),
        ("it is a worker", |it| _ = it.control_plane(&["c1"]).fail("c1"), None),
    ]);
}

#[test]
fn a_workload_waits_for_one_node_at_a_time_whatever_the_limit() {
    fn dead(declaration: &mut Declaration) {
        parked(declaration);
        expired(declaration);
    }
    assert_objections(&[
        ("its sibling was moved", |it| it.declare("b1", down).candidate.limit = 3, None),
        ("its sibling is parked", |it| it.declare("b1", parked).candidate.limit = 3, Some(Rule::NoneParked)),
        (
            "the roll that parked it has died",
            |it| it.declare("b1", dead).make_pending("db-1", (keys::HOSTNAME, "b1")).candidate.limit = 3,
            Some(Rule::NoneParked),
        ),
    ]);
}

#[test]
fn pods_that_stay_go_down_only_with_consent_and_never_for_want_of_taking_turns() {
    assert_objections(&[
        ("the last, with no consent", |it| _ = it.skipped(&["a1"], Downtime::Never), Some(Rule::NoOutage)),
        ("the last, with consent", |it| _ = it.skipped(&["a1"], Downtime::Brief), None),
        (
            "nothing is done to the node",
            |it| it.skipped(&["a1"], Downtime::Never).candidate.stops_pods = false,
            None,
        ),
        ("one of two", |it| _ = it.skipped(&["a1", "c1"], Downtime::Never), None),
        (
            "the other's node has its turn",
            |it| _ = it.skipped(&["a1", "c1"], Downtime::Brief).declare("c1", down),
            Some(Rule::NoOutage),
        ),
    ]);
}

#[test]
fn a_last_pod_waits_for_the_only_other_node_that_it_fits() {
    fn lone_in_zone<'c>(case: &'c mut Case, zone: &str) -> &'c mut Case {
        case.candidate.limit = 2;
        case.cluster.stateful_set("lone", &["a1"]);
        let selector = Labels::from_iter([("zone", zone)]);
        case.cluster.edit_pod("lone-0", |pod| Arc::make_mut(&mut pod.needs).node_selector = selector);
        case
    }
    assert_objections(&[
        (
            "that node is down",
            |it| _ = lone_in_zone(it, "a").declare("a2", down).fail("a2"),
            Some(Rule::Room),
        ),
        ("it is being drained", |it| _ = lone_in_zone(it, "a").declare("a2", in_its_drain), Some(Rule::Room)),
        ("another is down", |it| _ = lone_in_zone(it, "a").declare("c1", down), None),
        ("it fits no other anyway", |it| _ = lone_in_zone(it, "z").declare("a2", down), None),
    ]);
}

#[test]
fn the_only_room_for_a_pod_that_is_on_its_way_is_kept() {
    assert_objections(&[
        ("before the drain", |it| _ = it.evicted_towards("a"), Some(Rule::Room)),
        ("after it", |it| _ = it.evicted_towards("a").drained(), Some(Rule::Room)),
        ("it has room elsewhere", |it| _ = it.evicted_towards("c"), None),
        ("it has none here either", |it| _ = it.evicted_towards("z").drained(), None),
    ]);
}
