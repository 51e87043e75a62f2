//! `decant volumes recover`: one named claim, followed until its member is Ready.

use decant_model::Name;
use decant_model::objects::{Claim, Key, Object, ObjectRef};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::stranded::{Authority, Recovery, guards, stranded_claims};
use decant_rules::view::ClusterView;

use super::recovery::{self, Step};
use crate::drain::{Conclusion, Ended, NodeState, Task};
use crate::moves::{self, Memory, MoveProgress, Pass, Stage};

pub struct Recover {
    set: Key,
    claim: ObjectRef,
    /// Of the claim that the user agreed to lose. No other is ever deleted.
    uid: Name,
    authority: Authority,
    deadline: Timestamp,
    memory: Memory,
    conclusion: Option<Conclusion>,
}

impl Recover {
    pub fn new(set: Key, claim: ObjectRef, uid: Name, force: bool, deadline: Timestamp) -> Self {
        Self {
            set,
            claim,
            uid,
            authority: Authority::Named { force },
            deadline,
            memory: Memory::default(),
            conclusion: None,
        }
    }

    fn next(&self, view: &ClusterView<'_>) -> Result<Step, Vec<Finding>> {
        let (cluster, now) = (view.cluster, view.now);
        let refused = |message: &str| {
            vec![Finding::new(
                Code::RecoveryRefused,
                Severity::Blocking,
                self.claim.clone(),
                message,
                self.claim.kubectl("describe"),
            )]
        };
        let set = cluster
            .object(&self.set)
            .and_then(Object::as_workload)
            .ok_or_else(|| refused("its StatefulSet is gone"))?;
        if let Some(recovery) = Recovery::on(&set.meta).filter(|it| it.claim_uid == self.uid) {
            return Ok(recovery::step(cluster, set, &recovery, self.authority, now));
        }
        if cluster
            .get::<Claim>(&self.claim.namespace, &self.claim.name)
            .is_none_or(|it| it.meta.uid != self.uid)
        {
            return Err(Vec::new());
        }
        let all = stranded_claims(cluster);
        let stranded = all
            .iter()
            .find(|it| it.claim.meta.uid == self.uid)
            .ok_or_else(|| refused("it is no longer stranded, and is kept"))?;
        match guards(cluster, stranded, self.authority, now) {
            guards if guards.is_empty() => Ok(Step::Write(Box::new(recovery::begin(stranded, set, now)))),
            guards => Err(guards),
        }
    }
}

impl Task for Recover {
    fn step(&mut self, view: &ClusterView<'_>) -> Pass {
        let mut pass = Pass::default();
        if !self.memory.is_quiet() || self.conclusion.is_some() {
            return pass;
        }
        let findings = match self.next(view) {
            Err(findings) => Some(findings),
            Ok(Step::Write(action)) => {
                moves::write_with_retry(&mut self.memory, &mut pass, *action, view.now).map(|it| vec![it])
            }
            Ok(Step::Wait(finding, _)) if self.deadline <= view.now => Some(vec![finding]),
            Ok(Step::Wait(finding, time)) => {
                pass.wake_by(time.unwrap_or(self.deadline));
                let (pod, node, findings) = (self.claim.clone(), Name::default(), Vec::new());
                pass.standings.push(MoveProgress {
                    pod,
                    node,
                    workload: finding.object,
                    reason: finding.message,
                    findings,
                    stage: Stage::Waiting,
                });
                None
            }
        };
        self.conclusion = findings.map(|findings| Conclusion {
            result: if findings.is_empty() { Ended::Done } else { Ended::Blocked },
            findings: findings.into_iter().map(|finding| finding.at(Severity::Blocking)).collect(),
        });
        pass
    }

    fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// The record stays, for the same command or the operator to go on from.
    fn interrupt(&mut self, _: Timestamp) {
        self.conclusion = Some(Conclusion { result: Ended::Interrupted, findings: Vec::new() });
    }

    fn nodes(&self) -> Vec<NodeState> {
        Vec::new()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        self.conclusion.clone()
    }
}
