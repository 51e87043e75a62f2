//! A drain in kubectl's words, for the scripts that read them. What only Decant knows goes to standard error.

use std::collections::{BTreeMap, HashSet};

use decant_cluster::mirror::State;
use decant_cluster::run_loop::Observer;
use decant_engine::Output;
use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState, Task};
use decant_engine::drain_command::DrainCommand;
use decant_engine::write_log::Denial;
use decant_model::Name;
use decant_model::objects::{Key, Kind, ObjectRef, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::text::{join, printable};
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::remedy::Reader;
use decant_sim::plan::{NodePlan, PodAction};

use crate::args::DryRun;
use crate::console::{self, Stream};

pub fn to_stdout(line: &str) {
    console::print(Stream::Output, printable(line) + "\n");
}

pub fn to_stderr(line: &str) {
    console::print(Stream::Error, printable(line) + "\n");
}

pub fn suffix(dry_run: DryRun) -> &'static str {
    match dry_run {
        DryRun::None => "",
        DryRun::Client => " (dry run)",
        DryRun::Server => " (server dry run)",
    }
}

pub fn dry_run(node: &NodePlan, cluster: &ClusterState, mode: DryRun, is_refused: bool) {
    let name = &node.name;
    let suffix = suffix(mode);
    let already = if cluster.node(name).is_some_and(|node| node.cordoned) { "already " } else { "" };
    to_stdout(&format!("node/{name} {already}cordoned{suffix}"));
    let findings = ranked(node.pods.iter().flat_map(|pod| &pod.findings).chain(&node.findings));
    if is_refused {
        return tell_failure(&[name], &findings);
    }
    tell_warnings(&findings);
    for pod in node.pods.iter().filter(|pod| pod.action != PodAction::Skip) {
        to_stdout(&format!("evicting pod {}/{}{suffix}", pod.namespace, pod.name));
    }
    to_stdout(&format!("node/{name} drained{suffix}"));
}

pub struct KubectlLines {
    reader: Reader,
    /// Under `--disable-eviction`.
    deletes: bool,
    nodes: Vec<NodeState>,
    /// The UID of each pod that the drain has asked for, until it is gone.
    awaited: BTreeMap<ObjectRef, Name>,
    told_blockers: HashSet<(ObjectRef, String)>,
    told_denials: HashSet<(Key, ActionKind)>,
    /// By UID.
    told_evictions: HashSet<Name>,
    warnings: Vec<Finding>,
}

impl KubectlLines {
    pub fn new(reader: Reader, deletes: bool) -> Self {
        Self {
            reader,
            deletes,
            nodes: Vec::new(),
            awaited: BTreeMap::new(),
            told_blockers: HashSet::new(),
            told_denials: HashSet::new(),
            told_evictions: HashSet::new(),
            warnings: Vec::new(),
        }
    }

    pub fn nodes(&self) -> &[NodeState] {
        &self.nodes
    }

    pub fn conclude(&self, nodes: &[NodeState], conclusion: &Conclusion, cluster: &ClusterState) {
        let all = conclusion.findings.iter().chain(&self.warnings);
        let findings: Vec<Finding> =
            ranked(all).iter().map(|it| it.addressed(&self.reader, cluster)).collect();
        for outage in &conclusion.outages {
            let verb = if outage.is_over { "was" } else { "has been" };
            to_stderr(&format!("Warning: {} {verb} down for {}s", outage.workload, outage.seconds));
        }
        for workload in &conclusion.not_back {
            to_stderr(&format!("Warning: not back: {}", workload.summary()));
        }
        if conclusion.result == Ended::Done {
            return tell_warnings(&findings);
        }
        let pending = nodes.iter().filter(|node| node.phase != DrainPhase::Drained).map(|node| &node.name);
        tell_failure(&pending.collect::<Vec<_>>(), &findings);
    }

    pub fn tell_start(&self, nodes: &[NodeState], cluster: &ClusterState) {
        for NodeState { name, .. } in nodes {
            if cluster.node(name).is_some_and(|node| node.cordoned) {
                to_stdout(&format!("node/{name} already cordoned"));
            }
            let is_daemon = |pod: &&Pod| {
                pod.meta.controller.as_ref().is_some_and(|owner| {
                    cluster
                        .named(&owner.reference(&pod.meta.namespace))
                        .is_some_and(|it| it.kind() == Kind::DaemonSet)
                })
            };
            let daemons =
                join(cluster.pods_on(name).filter(is_daemon).map(|pod| pod.reference().path()), ", ");
            if !daemons.is_empty() {
                to_stderr(&format!("Warning: ignoring DaemonSet-managed Pods: {daemons}"));
            }
        }
    }

    /// A drain also sees to the moves of other drains in its namespaces. Those are theirs to print.
    fn tell_writes(&mut self, output: &Output, nodes: &[NodeState]) {
        for action in output.made.iter().filter(|action| nodes.iter().any(|node| node.name == action.node)) {
            self.warnings.extend_from_slice(&action.warnings);
            match action.kind {
                ActionKind::Cordoned => to_stdout(&format!("node/{} cordoned", action.node)),
                ActionKind::Evicted => self.tell_eviction(&action.object, &action.uid),
                _ => {}
            }
        }
        for finding in output.fights.iter().map(|fight| fight.finding()) {
            to_stderr(&format!("Warning: {}: {}", finding.object, finding.message));
        }
        for Denial { action, message } in &output.denials {
            let subject = action.workload.clone().unwrap_or_else(|| action.key.clone());
            if self.told_denials.insert((subject, action.kind)) {
                to_stderr(&format!(
                    "Warning: {}: {} was refused: {message}",
                    action.object,
                    action.kind.noun()
                ));
            }
        }
    }

    fn tell_eviction(&mut self, pod: &ObjectRef, uid: &Name) {
        if self.told_evictions.insert(uid.clone()) && !self.deletes {
            to_stdout(&format!("evicting pod {}", pod.path()));
        }
    }

    fn tell_pods(&mut self, drain: &DrainCommand, cluster: &ClusterState) {
        let find = |pod: &ObjectRef| cluster.get::<Pod>(&pod.namespace, &pod.name);
        let is_gone = |pod: &ObjectRef, uid: &mut Name| find(pod).is_none_or(|pod| pod.meta.uid != *uid);
        let gone: Vec<_> = self.awaited.extract_if(.., is_gone).collect();
        for (pod, uid) in gone {
            self.tell_eviction(&pod, &uid);
            to_stdout(&format!("pod/{} {}", pod.name, if self.deletes { "deleted" } else { "evicted" }));
        }
        for progress in drain.progress().iter().filter(|progress| progress.object.kind == Kind::Pod.name()) {
            let pod = &progress.object;
            self.awaited.extend(find(pod).map(|found| (pod.clone(), found.meta.uid.clone())));
            if progress.stage.needs_a_person()
                && self.told_blockers.insert((pod.clone(), progress.reason.clone()))
            {
                to_stderr(&format!(
                    "error when evicting pods/{:?} -n {:?}: {}",
                    pod.name, pod.namespace, progress.reason
                ));
            }
        }
    }
}

impl Observer<DrainCommand> for KubectlLines {
    fn stepped(&mut self, drain: &mut DrainCommand, output: &Output, state: &State) {
        let nodes = drain.nodes();
        if self.nodes.is_empty() {
            self.tell_start(&nodes, &state.cluster);
        }
        self.tell_writes(output, &nodes);
        self.tell_pods(drain, &state.cluster);
        for node in
            nodes.iter().filter(|node| node.phase == DrainPhase::Drained && !self.nodes.contains(node))
        {
            to_stdout(&format!("node/{} drained", node.name));
        }
        self.nodes = nodes;
    }
}

fn tell_warnings(findings: &[Finding]) {
    for finding in findings.iter().filter(|finding| finding.severity > Severity::Info) {
        to_stderr(&format!("Warning: {}: {}", finding.object, finding.message));
    }
}

fn tell_failure(nodes: &[&Name], findings: &[Finding]) {
    let (blockers, others): (Vec<Finding>, Vec<Finding>) =
        findings.iter().cloned().partition(Finding::blocks);
    tell_warnings(&others);
    for node in nodes {
        to_stderr(&format!("error: unable to drain node {node:?}"));
    }
    if !nodes.is_empty() {
        to_stderr("There are pending nodes to be drained:");
    }
    for node in nodes {
        console::print(Stream::Error, format!(" {}\n", printable(node)));
    }
    for Finding { object, message, remedy, .. } in blockers {
        to_stderr(&format!("error: {object}: {message}. Remedy: {remedy}"));
    }
}
