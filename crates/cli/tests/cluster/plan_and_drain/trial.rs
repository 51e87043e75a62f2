//! Plans a drain, makes it, and compares the two.

use std::collections::BTreeMap;

use decant_engine::drain::{DrainOptions, Ended};
use decant_engine::moves::MoveMethod;
use decant_model::policy::{Downtime, Policy};
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding};

use super::real_drain::{self, Moves};
use crate::support::*;

/// Short enough to wait out, and long enough for a busy control plane to start a pod.
pub fn short_timeouts() -> DrainOptions {
    let policy = Policy {
        downtime: Downtime::Brief,
        settle: Period::millis(300),
        withdraw: Period::millis(200),
        ready_timeout: Period::seconds(30),
        room_timeout: Period::seconds(3),
        ..Policy::default()
    };
    DrainOptions { policy, ..DrainOptions::default() }
}

pub struct Trial {
    command: String,
    plan: Value,
    pub result: Ended,
    pub findings: Vec<Finding>,
    /// What became of each pod by name, in the words of a plan's actions.
    pub fates: BTreeMap<String, &'static str>,
    pub moves: Moves,
    /// The drain refused to begin, so it shows the fate of only the pods that it refused.
    pub is_refused: bool,
}

impl Trial {
    pub fn run(scene: &Scene, nodes: &[&str], options: &DrainOptions) -> Self {
        let command = format!("plan @{} {} -o json", nodes.join(" @"), flags(options));
        let planned = decant(scene, &command).output().unwrap();
        let plan = serde_json::from_slice(&planned.stdout).unwrap_or_else(|_| panic!("{planned:?}"));
        let before: Vec<_> = nodes.iter().flat_map(|node| scene.pods_on(node)).collect();
        match real_drain::run(scene, nodes, options) {
            Ok((conclusion, moves)) => {
                let after = scene.pods();
                let fates = before.iter().map(|pod| (name_of(pod).to_owned(), fate(pod, &after, &moves)));
                let fates = fates.collect();
                let (result, findings) = (conclusion.result, conclusion.findings);
                Self { command, plan, result, findings, fates, moves, is_refused: false }
            }
            Err(findings) => {
                // The refusal of an outage is about the workload, and names the pod.
                let is_refused = |name: &&str| {
                    let names_it = |it: &Finding| {
                        it.object.name == *name || it.message.contains(&format!("pod {name} "))
                    };
                    findings.iter().any(|finding| finding.blocks() && names_it(finding))
                };
                let refused = before.iter().map(name_of).filter(is_refused);
                let fates: BTreeMap<_, _> = refused.map(|name| (name.to_owned(), "blocked")).collect();
                assert!(!fates.is_empty(), "no pod is named in {findings:#?}");
                let moves = Moves::default();
                Self { command, plan, result: Ended::Blocked, findings, fates, moves, is_refused: true }
            }
        }
    }

    pub fn blockers(&self) -> impl Iterator<Item = Code> {
        self.findings.iter().filter(|finding| finding.blocks()).map(|finding| finding.code)
    }

    /// Where the plan was wrong, with both accounts in full.
    pub fn disagreement(&self) -> Option<String> {
        let differences = self.differences();
        if differences.is_empty() {
            return None;
        }
        let mut lines = differences;
        lines.push(format!("decant {}", self.command));
        for holder in self.planned_nodes().iter().chain(self.planned_pods()) {
            for it in holder["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "info") {
                lines.push(format!(
                    "  {} {} {} {}",
                    holder["name"], it["severity"], it["code"], it["message"]
                ));
            }
        }
        lines.push("the drain".to_owned());
        lines.extend(self.moves.log.iter().map(|write| format!("  {write}")));
        for Finding { severity, code, object, message, .. } in &self.findings {
            lines.push(format!("  {severity} {code} {object}: {message}"));
        }
        Some(lines.join("\n"))
    }

    fn differences(&self) -> Vec<String> {
        let mut differences = Vec::new();
        let verdict = self.plan["verdict"].as_str().unwrap();
        if !matches!((verdict, self.result), ("ready" | "waiting", Ended::Done) | ("blocked", Ended::Blocked))
        {
            differences.push(format!("verdict: planned {verdict}, but the drain ended {:?}", self.result));
        }
        let actions: BTreeMap<&str, &str> = self
            .planned_pods()
            .map(|pod| (pod["name"].as_str().unwrap(), pod["action"].as_str().unwrap()))
            .collect();
        for (pod, fate) in &self.fates {
            let action = actions.get(pod.as_str()).unwrap_or(&"nothing");
            if action != fate {
                differences.push(format!("{pod}: planned {action}, but its fate was {fate}"));
            }
        }
        for pod in actions.keys().filter(|pod| !self.is_refused && !self.fates.contains_key(**pod)) {
            differences.push(format!("{pod}: planned, but it was not on the nodes"));
        }
        differences
    }

    fn planned_nodes(&self) -> &[Value] {
        self.plan["nodes"].as_array().unwrap()
    }

    fn planned_pods(&self) -> impl Iterator<Item = &Value> {
        self.planned_nodes().iter().flat_map(|node| node["pods"].as_array().unwrap())
    }
}

fn fate(pod: &Value, after: &[Value], moves: &Moves) -> &'static str {
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    let has_stayed = after.iter().any(|other| other["metadata"]["uid"] == uid);
    let is_daemon = pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
    match moves.methods.get(uid) {
        None if has_stayed && is_daemon => "skip",
        // Nothing is wrong with the pod itself, so the plan says how it would go.
        None if has_stayed && moves.deferred.contains(name_of(pod)) => "evict",
        _ if has_stayed => "blocked",
        Some(MoveMethod::Handover) => "handover",
        Some(MoveMethod::Scale) => "scale",
        Some(MoveMethod::Evict) => "evict",
        None => "to go without an eviction",
    }
}

fn flags(options: &DrainOptions) -> String {
    let DrainOptions { policy, filters, .. } = options;
    [
        format!("--downtime={}", policy.downtime),
        format!("--allow-zero-budgets={}", policy.allow_zero_budgets),
        format!("--settle={}", policy.settle),
        format!("--withdraw={}", policy.withdraw),
        format!("--ready-timeout={}", policy.ready_timeout),
        format!("--room-timeout={}", policy.room_timeout),
        format!("--max-extra-pods={}", options.max_extra_pods),
        format!("--force={}", filters.force),
        format!("--delete-emptydir-data={}", filters.delete_emptydir_data),
    ]
    .join(" ")
}
