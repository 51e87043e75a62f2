//! Everything that can keep a stranded claim from being deleted. Each guard stands alone.

use decant_model::objects::{Kind, Namespace, Object, Pod, StorageClass, Stored, Workload};
use decant_model::quantity::tally;
use decant_model::state::{ClusterState, Scope, Source};
use decant_model::text::count;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_model::{Name, keys};

use super::claims::{Stranded, stranded_claims};
use super::progress;
use super::records::{self, Leadership, Missing, Recovery};
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::workload::leaders;

/// A younger claim may be the replacement of one that was just deleted, seen beside stale objects.
const YOUNGEST: Period = Period::seconds(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// How long a node must have been seen missing.
    pub grace: Period,
    pub per_hour: usize,
}

/// On whose word a claim would be deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Unattended(Limits),
    /// A person named the claim, which stands for the opt-in and the wait.
    Named {
        force: bool,
    },
}

impl Authority {
    /// What the guards read. The nodes come last, so that a fresh read of them is the freshest.
    pub fn sources(self, namespace: &Name) -> Vec<Source> {
        let here = Scope::namespace(namespace);
        let mut sources = match self {
            Self::Named { .. } => vec![(Kind::StatefulSet, here.clone()), (Kind::Claim, here.clone())],
            Self::Unattended(_) => {
                let everywhere = [Kind::Namespace, Kind::StorageClass, Kind::StatefulSet, Kind::Claim];
                everywhere
                    .map(|kind| (kind, Scope::All))
                    .into_iter()
                    .chain([(Kind::Pod, Scope::Node(Name::default()))])
                    .collect()
            }
        };
        sources.extend([(Kind::Volume, Scope::All), (Kind::Pod, here), (Kind::Node, Scope::All)]);
        sources
    }
}

/// Whether the claim with this UID is stranded, and no guard holds it back.
pub fn may_delete(cluster: &ClusterState, claim: &Name, authority: Authority, now: Timestamp) -> bool {
    stranded_claims(cluster)
        .iter()
        .any(|it| it.claim.meta.uid == *claim && guards(cluster, it, authority, now).is_empty())
}

pub fn guards(
    cluster: &ClusterState,
    stranded: &Stranded<'_>,
    authority: Authority,
    now: Timestamp,
) -> Vec<Finding> {
    let claim = stranded.claim.reference();
    let sources = authority.sources(&claim.namespace);
    if let Some((kind, _)) = sources.iter().find(|(kind, scope)| !cluster.coverage.has(*kind, scope)) {
        let (message, remedy) =
            (format!("{kind} could not be read"), Remedy::advice(format!("grant list on {kind}")));
        return vec![Finding::new(Code::Unreadable, Severity::Blocking, claim, message, remedy)];
    }
    let Some(set) = stranded.stateful_set(cluster).filter(|set| set.meta.deleted.is_none()) else {
        return vec![refused(stranded, "no StatefulSet's volumeClaimTemplates would recreate it")];
    };
    let case = Case { cluster, stranded, set, now };
    let mut holding = vec![case.identity(), case.youth(), case.other_recovery(), case.order()];
    if authority != (Authority::Named { force: true }) {
        holding.extend([case.leader(), case.majority()]);
    }
    if let Authority::Unattended(limits) = authority {
        holding.extend([case.opt_in(), case.grace(limits.grace), case.limit(limits.per_hour)]);
    }
    holding.into_iter().flatten().collect()
}

/// When the next guard that only waits for the clock lifts.
pub fn next_change(
    cluster: &ClusterState,
    stranded: &Stranded<'_>,
    limits: Limits,
    now: Timestamp,
) -> Option<Timestamp> {
    let claim = &stranded.claim.meta;
    let own =
        [Some(YOUNGEST.after(claim.created)), Missing::on(claim).map(|it| limits.grace.after(it.since))];
    let others = recoveries(cluster, now).map(|(.., began)| records::HOUR.after(began));
    own.into_iter().flatten().chain(others).filter(|time| *time > now).min()
}

/// Since when the claim's node has been missing, as far as that was seen without a break.
pub fn missing_since(stranded: &Stranded<'_>) -> Option<Timestamp> {
    Missing::on(&stranded.claim.meta).filter(|mark| mark.pod == stranded.pod.meta.uid).map(|mark| mark.since)
}

/// The last hour's, as the StatefulSet's UID, the member and the time.
fn recoveries(cluster: &ClusterState, now: Timestamp) -> impl Iterator<Item = (&Name, Name, Timestamp)> {
    let sets = cluster.objects(Kind::StatefulSet).map(Object::meta);
    sets.flat_map(move |set| {
        records::recent(set, now).into_iter().map(|(member, began)| (&set.uid, member, began))
    })
}

/// A pod stays Ready for a while after its node has died or gone.
pub fn is_alive(cluster: &ClusterState, pod: &Pod) -> bool {
    pod.has_ready_condition() && cluster.node_of(pod).is_some_and(|node| node.ready)
}

fn refused(stranded: &Stranded<'_>, message: &str) -> Finding {
    let claim = stranded.claim.reference();
    Finding::new(Code::RecoveryRefused, Severity::Blocking, claim.clone(), message, Remedy::describe(&claim))
}

struct Case<'c> {
    cluster: &'c ClusterState,
    stranded: &'c Stranded<'c>,
    set: &'c Workload,
    now: Timestamp,
}

impl Case<'_> {
    fn on_claim(&self, code: Code, severity: Severity, message: String, remedy: Remedy) -> Option<Finding> {
        Some(Finding::new(code, severity, self.stranded.claim.reference(), message, remedy))
    }

    fn on_set(&self, code: Code, severity: Severity, message: String, remedy: Remedy) -> Option<Finding> {
        Some(Finding::new(code, severity, self.set.reference(), message, remedy))
    }

    fn ready_members(&self) -> impl Iterator<Item = &Pod> {
        let members = self.cluster.pods_owned_by(&self.set.meta.namespace, &self.set.meta.uid).into_iter();
        members.filter(|pod| is_alive(self.cluster, pod))
    }

    fn identity(&self) -> Option<Finding> {
        let (claim, volume) = (self.stranded.claim, self.stranded.volume);
        if claim.meta.deleted.is_some() {
            return Some(refused(self.stranded, "it is already being deleted"));
        }
        let is_foreign = volume.is_some_and(|volume| volume.claim_uid.as_ref() != Some(&claim.meta.uid));
        is_foreign.then(|| refused(self.stranded, "its volume's spec.claimRef does not name it by UID"))
    }

    fn youth(&self) -> Option<Finding> {
        let of_age =
            Some(YOUNGEST.after(self.stranded.claim.meta.created)).filter(|time| *time > self.now)?;
        let message = format!("a claim must be a minute old, which it is at {}", to_the_second(of_age));
        self.on_claim(Code::RecoveryTooEarly, Severity::Waiting, message, Remedy::advice("wait"))
    }

    fn other_recovery(&self) -> Option<Finding> {
        let other = Recovery::on(&self.set.meta).filter(|it| it.claim_uid != self.stranded.claim.meta.uid)?;
        if other.is_readable() && progress::is_over(self.cluster, self.set, &other) {
            return None;
        }
        let message = format!("the recovery of member {} is not finished", other.member);
        self.on_set(
            Code::RecoveryInProgress,
            Severity::Waiting,
            message,
            Remedy::describe(&self.set.reference()),
        )
    }

    fn order(&self) -> Option<Finding> {
        let position = self.set.position_of(&self.stranded.pod.meta.name).filter(|_| self.set.is_ordered)?;
        let earlier =
            self.ready_members().filter(|pod| self.set.position_of(&pod.meta.name) < Some(position));
        let message = format!(
            "under OrderedReady it recreates no claim for {} until every lower member is Ready",
            self.stranded.pod.meta.name
        );
        self.on_set(
            Code::RecoveryTooEarly,
            Severity::Waiting,
            message,
            Remedy::advice("recover or fix the lower members first"),
        )
        .filter(|_| tally(earlier) < position)
    }

    fn leader(&self) -> Option<Finding> {
        let text = self.set.meta.annotations.get(keys::LEADER_SELECTOR)?;
        let selector = match leaders::selector(self.set) {
            Ok(selector) => selector?,
            Err(fault) => return Some(fault.at(Severity::Blocking)),
        };
        let past = match Leadership::on(&self.stranded.claim.meta).filter(|it| it.selector == *text) {
            _ if self.ready_members().any(|pod| selector.matches(&pod.meta.labels)) => return None,
            Some(Leadership { matches: false, .. }) => return None,
            Some(_) => "matched",
            None => "may have matched",
        };
        let message = format!(
            "member {} {past} {selector} when it last ran, and no Ready member does now",
            self.stranded.pod.meta.name
        );
        let remedy = self.stranded.recovery(" --force").note("only if its last writes may be lost");
        self.on_claim(Code::RecoveryLeader, Severity::Blocking, message, remedy)
    }

    fn majority(&self) -> Option<Finding> {
        // In a scale-down, the members that are still to go hold the data too, but will not for long.
        let present = self
            .cluster
            .pods_owned_by(&self.set.meta.namespace, &self.set.meta.uid)
            .into_iter()
            .filter(|pod| pod.is_active());
        let staying = self
            .ready_members()
            .filter(|pod| self.set.position_of(&pod.meta.name) < Some(self.set.desired()));
        let (ready, members) = (tally(staying), tally(present).max(self.set.desired()));
        let needed = if members == 2 { 1 } else { members / 2 + 1 };
        let message = format!(
            "a recovery needs {needed} of its {} Ready, and it has {ready}",
            count(members, "member")
        );
        let remedy = self.stranded.recovery(" --force").note("only if the data may be lost for good");
        self.on_set(Code::RecoveryNoMajority, Severity::Blocking, message, remedy).filter(|_| ready < needed)
    }

    fn opt_in(&self) -> Option<Finding> {
        let namespace = self.cluster.get::<Namespace>("", &self.set.meta.namespace);
        let class =
            self.stranded.claim.class.as_ref().and_then(|name| self.cluster.get::<StorageClass>("", name));
        let message = match self.set.meta.annotations.get(keys::RECOVER_VOLUMES).map(Name::as_str) {
            _ if namespace.is_none_or(Namespace::is_disabled) => {
                format!("its namespace's label {} does not allow it", keys::ENABLED)
            }
            Some("true") => return None,
            None if class.is_some_and(|class| class.meta.annotations.is(keys::RECOVER_VOLUMES, "true")) => {
                return None;
            }
            None => format!("neither it nor its StorageClass has opted in with {}", keys::RECOVER_VOLUMES),
            Some(value) => format!("its annotation {} is {value:?}", keys::RECOVER_VOLUMES),
        };

        let remedy = Remedy::annotate(&self.set.reference(), keys::RECOVER_VOLUMES, true).note("its stranded claims are then deleted with their data, so only if a member can start empty and resync");
        self.on_set(Code::RecoveryNotEnabled, Severity::Blocking, message, remedy)
    }

    fn grace(&self, grace: Period) -> Option<Finding> {
        let message = match missing_since(self.stranded).map(|since| grace.after(since)) {
            Some(end) if end <= self.now => return None,
            Some(end) => format!("its node has until {} to come back", to_the_second(end)),
            None => "the volumes controller has not seen its node missing yet".to_owned(),
        };
        self.on_claim(
            Code::RecoveryTooEarly,
            Severity::Waiting,
            message,
            Remedy::advice("wait, or recover it by name"),
        )
    }

    fn limit(&self, per_hour: usize) -> Option<Finding> {
        let lost = self.stranded.lost_nodes;
        let own = (&self.set.meta.uid, &self.stranded.pod.meta.name);
        let others =
            recoveries(self.cluster, self.now).filter(|(set, member, _)| (*set, member) != own).count();
        let (severity, message) = if lost > per_hour {
            (
                Severity::Blocking,
                format!("{lost} nodes with stranded claims are missing at once, and the limit is {per_hour}"),
            )
        } else if others >= per_hour {
            (Severity::Waiting, format!("the cluster's limit of {per_hour} an hour is used up"))
        } else {
            return None;
        };
        self.on_claim(
            Code::RecoveryLimit,
            severity,
            message,
            Remedy::advice("bring the nodes back, or recover it by name"),
        )
    }
}
