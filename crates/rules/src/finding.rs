//! The catalogue of findings: what is wrong, with which object, and what to do about it.

pub mod advice;
pub mod baseline;

use std::fmt;

use decant_model::objects::ObjectRef;
use decant_model::state::ClusterState;
use serde::{Serialize, Serializer};

use crate::remedy::{Reader, Remedy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Info,
    /// Costs availability or data.
    Warning,
    /// Should clear by itself.
    Waiting,
    /// Needs a person.
    Blocking,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Waiting => "waiting",
            Self::Blocking => "blocking",
        })
    }
}

/// What the manual says about a code.
pub struct Entry {
    pub name: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
}

macro_rules! catalogue {
    ($($code:ident $name:literal: $cause:literal => $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($code),*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$code),*];

            pub const fn entry(self) -> Entry {
                match self {
                    $(Self::$code => Entry { name: $name, cause: $cause, remedy: $remedy }),*
                }
            }
        }
    };
}

catalogue! {
    BadAnnotation "bad-annotation":
        "A `decant.dev/` annotation has a value that Decant cannot read. If it is about extra pods, none is started. \
         If it is Decant's own record of a raised count or minimum, it is kept, and is `blocking`."
        => "Correct or remove the annotation. Before removing a record, put the count or the minimum back yourself.";
    BudgetAllowsAll "budget-allows-all":
        "The budget lets all of a workload's pods be evicted at once, so it does not keep that workload up."
        => "Use `maxUnavailable: 1`, in a budget of the workload's own.";
    BudgetExhausted "budget-exhausted":
        "The budget allows no disruption now. It is `waiting` while the missing pods are on their way, and \
         `blocking` when they are failing or have nowhere to start."
        => "Wait, or fix the pod that the message names.";
    BudgetMatchesNothing "budget-matches-nothing":
        "The budget's selector is absent or matches no pod, so it protects nothing."
        => "Correct the selector, or delete the budget.";
    BudgetMissing "budget-missing":
        "A workload of several replicas has no budget, so `kubectl drain` may evict them all at once."
        => "Add a budget with `maxUnavailable: 1`.";
    BudgetOperatorManaged "budget-operator-managed":
        "Another controller owns the budget or its pods, or moves the label that it selects. Decant keeps asking, since \
         such operators usually react to the cordon or to the eviction."
        => "Change the operator's own resource; it would undo an edit of the budget.";
    BudgetOverlap "budget-overlap":
        "Two or more budgets select the pod. The Eviction API refuses such a pod, whatever they allow."
        => "Narrow the selectors, or delete all but one budget.";
    BudgetSyncFailed "budget-sync-failed":
        "The budget needs the scale of each pod's owner, and one owner has none (a Job, a DaemonSet) or is gone. \
         Kubernetes then allows nothing."
        => "Keep that pod out of the selector, or use a whole number for `minAvailable`.";
    BudgetUnreachable "budget-unreachable":
        "The budget cannot allow a disruption even with every pod healthy: it asks for more pods than exist, or \
         expects none."
        => "Use `maxUnavailable: 1`.";
    BudgetZero "budget-zero":
        "The budget has `maxUnavailable: 0` or `minAvailable: 100%`, which can mean \"never move this\"."
        => "For a Deployment, consent with `--allow-zero-budgets` or `decant.dev/surge: handover`. Otherwise \
            relax the budget.";
    ClaimTerminating "claim-terminating":
        "A claim of the pod's has been deleted, and only waits for the pod to go. No replacement can mount it, and \
         unless its volume is `Retain`, the data goes with the pod."
        => "Set the volume's reclaim policy to `Retain`, or accept the loss with both `--force` and `--downtime any`.";
    CommandFailed "command-failed":
        "In a roll, `--exec` failed or outlasted `--node-timeout`, or `--check` did not pass within that time. No \
         further node starts. If `--before` fails, only its node is passed over. The code is also used when a NodeDrain's \
         checks did not pass in time, or no agent took an order to reboot."
        => "Read the command's output, fix the cause, and run the roll again.";
    DeadlineOverride "deadline-override":
        "The node will be gone by a deadline, so something that would have kept the pod was set aside: `maxSurge`, \
         `--downtime`, a wait, or with `--on-deadline delete` its budget."
        => "Give more notice, or shorten the pod's start-up or its grace period.";
    DrainerWaiting "drainer-waiting":
        "Karpenter has tainted the node, and evicts nothing until the node that it has ordered in its place is ready."
        => "Wait, or see why its NodeClaim does not become ready.";
    EvictedByAnother "evicted-by-another":
        "Something other than Decant evicted a pod from a node that was cordoned or queued, with no wait for its \
         replacement. The descheduler does that when it takes the cordon or `decant.dev/queued` for a violation."
        => "Add both taints to the descheduler's `excludedTaints`, or run the operator's gate.";
    EvictionRefused "eviction-refused":
        "The API server refused the eviction for a reason other than a budget, usually an admission webhook."
        => "Read the webhook's message. Many move the pod themselves after refusing.";
    ExtraPodLimit "extra-pod-limit":
        "As many extra pods are running as `--max-extra-pods` or `maxSurge` allows, and none of those moves is ending. \
         It is also reported when one scale surge is larger than `--max-extra-pods`."
        => "Run `decant restore --all`, or raise the limit.";
    FitUnknown "fit-unknown":
        "Decant cannot tell whether the replacement will find room. The pod has another scheduler, scheduling gates \
         or device claims, or some objects could not be read."
        => "None needed. The scheduler has the last word during the drain.";
    HardSpread "hard-spread":
        "Required anti-affinity, or a `DoNotSchedule` spread, keeps the workload's pods on separate nodes. With no \
         spare node, a pod that is drained stays Pending until its own node is back."
        => "Make the rule a preference. For a spread, `nodeTaintsPolicy: Honor` stops a cordoned node from counting.";
    HookFailed "hook-failed":
        "The workload's `before-eviction` or `health-check` command failed, hung, wrote too much or was forbidden, or \
         the leader's role did not move after it. The pod stays. It is a `warning` if the pod had to go regardless."
        => "Read the command's output in the message, and try it with `kubectl exec`.";
    HooksNotAllowed "hooks-not-allowed":
        "The workload has hooks, and nobody has allowed Decant to run them. Its pods stay, except under \
         `--downtime any` or a deadline, where this is a `warning`."
        => "Read the commands, and allow them with `--hooks`, or with the chart's `hooks.namespaces`.";
    JobInterrupted "job-interrupted":
        "A Job's running pod is evicted, and its work so far is lost. Unless `--downtime` is `any`, Decant does that only \
         if the Job will try again, or could not be read."
        => "Let it finish, with `--wait-for` or `decant.dev/drain: wait`.";
    LastEndpoint "last-endpoint":
        "The pod is the only endpoint of a Service, as a primary is. `--downtime` decides whether it is evicted \
         (`warning`) or kept (`blocking`). It is `waiting` while an operator may switch over."
        => "Switch over to another pod, or accept the outage with `--downtime`.";
    LastReadyPod "last-ready-pod":
        "The pod is its workload's only ready one, and cannot be replaced first. `--downtime` decides whether it \
         is evicted (`warning`) or kept (`blocking`)."
        => "Run a second replica, if it keeps no data or replicates it, or accept the outage with `--downtime`.";
    LeftUnfinished "left-unfinished":
        "A move or a roll has begun, and no Decant process is working on it. It is a `warning` for a leaving node \
         whose pods are not being evicted, though nothing prevents that."
        => "Run the drain or the roll again, or undo it with `decant restore`.";
    LowerMemberDown "lower-member-down":
        "An `OrderedReady` StatefulSet recreates no member while a lower one is not Ready."
        => "Fix the lower member first.";
    MoveTogether "move-together":
        "Pods on one node share a ReadWriteOnce claim, or must run beside each other, so none can start elsewhere \
         until all have gone. One of them may not go, so all stay."
        => "Fix what blocks the other pod, or accept the outage with `--downtime any`.";
    NoMajority "no-majority":
        "Without the pod, a StatefulSet of three or more that has no budget would fall below a majority. `--downtime` \
         decides whether it is evicted (`warning`) or kept (`blocking`)."
        => "Fix its other members, give it a budget that says what it needs, or accept the outage with `--downtime`.";
    NoPrestop "no-prestop":
        "A Service sends traffic to the pod, which cannot be withdrawn first and has no `preStop` hook. Proxies can \
         lag behind its exit."
        => "Add a `preStop` sleep of a few seconds, unless the program already keeps serving after SIGTERM.";
    NoReadinessProbe "no-readiness-probe":
        "A Service sends traffic to the pod, which has no readiness probe. So a replacement counts as serving as soon \
         as it has started, and the old pod may go too early."
        => "Add a readiness probe, or raise `--settle` to the program's start-up time.";
    NoRoom "no-room":
        "No staying node can take the replacement. That is not final where a node autoscaler runs."
        => "Add a node that suits the pod, or relax the constraint that the message names.";
    NoSecondCopy "no-second-copy":
        "The replacement cannot start before the pod goes, because of `Recreate`, `maxSurge: 0`, a ReadWriteOnce claim, a kind \
         that has not opted in, or the pod's own anti-affinity. It is `blocking` when the budget allows no eviction either."
        => "Allow a second copy, or let the budget tolerate one missing pod.";
    NodeDown "node-down":
        "A roll or a NodeDrain took the node down, and has not seen it come back. It stays cordoned, and counts as down \
         in every other roll, since its maintenance may be half done."
        => "Run the roll again or, once the machine is sound, `decant uncordon` it.";
    NodeHeld "node-held":
        "It is not safe for the node to go down now: too many others are down, a control-plane peer is, a workload \
         would have an outage, or a pod needs its room. It is `blocking` after `--node-timeout`."
        => "Fix what the message names. A node that is to stay down can be annotated `decant.dev/skip=true`.";
    NodeLeftOut "node-left-out":
        "The node was not rolled: someone else had cordoned it, it has `decant.dev/skip`, another roll took it, or it \
         was deleted. A policy also leaves out a node whose turn is blocked."
        => "Roll it by name. It then stays cordoned, if someone else had cordoned it.";
    NodeNotBack "node-not-back":
        "In a roll, the node did not become Ready, or did not reboot, within `--node-timeout`, and it stays cordoned. \
         It is also reported for a node that has to be Ready before the next may start."
        => "Fix the node, and run the roll again.";
    NodeReopened "node-reopened":
        "The node was uncordoned, or registered again, while it was down. Decant cordoned it again, and moved any pod \
         that had landed on it."
        => "Have the maintenance leave the cordon alone.";
    NodeStillCordoned "node-still-cordoned":
        "Someone else had cordoned the node before its turn in a roll, so Decant leaves it cordoned."
        => "Uncordon it, once you know why it was cordoned.";
    NodeUncordoned "node-uncordoned":
        "Someone lifted the cordon during the drain, so Decant stopped and handed its pods back."
        => "Find out who and why, then drain again.";
    NodeUnreachable "node-unreachable":
        "The node is unreachable or not Ready. Kubernetes starts none of its StatefulSet pods elsewhere, and keeps \
         its volumes attached, because their processes may still run."
        => "Bring the node back. Or power it off, and only then give it the taint `node.kubernetes.io/out-of-service`, \
            which Decant never sets by itself. Remove the taint before the node returns.";
    NotReplaceable "not-replaceable":
        "Under `--until replaced`, the pod is ready and its replacement could not start. Another finding says why."
        => "Clear that obstacle, or drain with `--until empty`.";
    NotWithdrawn "not-withdrawn":
        "The pod should have left its Services before its eviction, and did not: Decant may not patch `pods/status`, \
         its readiness kept coming back, or an earlier eviction was refused. Requests to it may have failed."
        => "Allow patch on `pods/status`, or add a `preStop` sleep of a few seconds.";
    PodAwaited "pod-awaited":
        "`--wait-for` or `decant.dev/drain: wait` lets the pod finish by itself, or its eviction would fail \
         its Job for good. It is `blocking` after `--wait-timeout`."
        => "Raise `--wait-timeout`, or end the pod yourself.";
    PodDoNotDisrupt "pod-do-not-disrupt":
        "The pod has Karpenter's, cluster-autoscaler's or Cluster API's mark against disruption. Decant waits for \
         a pod that will finish. A replica never finishes, so its move needs consent."
        => "Let the pod finish, consent with `decant.dev/downtime` or `--downtime any`, or remove the mark.";
    PodEmptyDir "pod-empty-dir":
        "The pod has an `emptyDir` volume, whose data goes with it. It is `info` once the owner has named the volume \
         in `decant.dev/disposable-volumes`."
        => "Name the volume in that annotation, or accept every such loss with `--delete-emptydir-data`.";
    PodHeld "pod-held":
        "A handover could be neither finished nor undone without losing a ready pod, so the extra pod keeps running."
        => "Fix the workload or its budget, then run `decant restore`.";
    PodPinned "pod-pinned":
        "The pod's node selector or affinity names its own node, so it is down until that node is back."
        => "Let the template choose other nodes, or accept the outage with `--downtime any`.";
    PodRecreated "pod-recreated":
        "An operator put its per-node pod back on the node after the eviction. Decant leaves it there, as kubectl does."
        => "None needed, unless the pod must stop cleanly before the node does.";
    PodStays "pod-stays":
        "A roll leaves the pod on its node, because it is marked `skip` or is outside `--pod-selector`. It is down \
         whenever the node is."
        => "None needed, if that was meant.";
    PodStuckTerminating "pod-stuck-terminating":
        "The pod has outlived its grace period: its node is unreachable, or a finalizer holds it. Decant never \
         forces a deletion, since the process may still run."
        => "Bring the node back, or power it off and give it the taint `node.kubernetes.io/out-of-service`. \
            `--skip-wait-for-delete-timeout` stops waiting.";
    PodTerminating "pod-terminating":
        "The pod has been evicted, and has much of a long grace period left. Any drain waits for it."
        => "Wait, or see why its program does not exit.";
    PodToleratesCordon "pod-tolerates-cordon":
        "The pod tolerates the cordon, or its template names the node, so its replacement can land there again."
        => "Narrow the toleration. `--downtime any` moves the pod once and leaves whatever returns.";
    PodUnhealthy "pod-unhealthy":
        "The pod is not ready, and its budget is not met. By default Kubernetes then keeps even unhealthy pods. \
         `lint` notes a budget that leaves that default."
        => "Set `unhealthyPodEvictionPolicy: AlwaysAllow` on the budget.";
    PodUnmanaged "pod-unmanaged":
        "The pod has no controller, or its DaemonSet is gone, so nothing will recreate it."
        => "Accept the loss with `--force`.";
    Preemption "preemption":
        "A replacement has room only where the scheduler would delete another workload's pods of a lower priority. \
         It is `blocking` if Decant would not evict those pods itself."
        => "Add a node that suits the replacement, or accept the loss with `--downtime any`.";
    QuotaExceeded "quota-exceeded":
        "A ResourceQuota leaves no room for an extra pod."
        => "Raise the quota by one pod's worth.";
    RecoveryInProgress "recovery-in-progress":
        "Another member of the StatefulSet has had its claim replaced, and is not Ready yet."
        => "Wait for that member, or fix it.";
    RecoveryLeader "recovery-leader":
        "The stranded member matched `decant.dev/leader-selector` when it last ran, or that is not known. Its disk \
         may hold writes that no other member has."
        => "Fail over to another member, or accept the loss with `decant volumes recover --force`.";
    RecoveryLimit "recovery-limit":
        "`--volume-recoveries-per-hour` is used up, or more nodes than that are missing at once, which looks more \
         like an outage than like lost disks."
        => "Bring the nodes back, or recover each claim by name.";
    RecoveryNoMajority "recovery-no-majority":
        "Too few of the StatefulSet's members are Ready to be trusted with the only copy of the data."
        => "Fix the other members, or accept the risk with `decant volumes recover --force`.";
    RecoveryNotEnabled "recovery-not-enabled":
        "Neither the StatefulSet nor the StorageClass has `decant.dev/recover-volumes: \"true\"`, or the StatefulSet \
         or its namespace says no."
        => "Opt in, or recover the claim by name.";
    RecoveryRefused "recovery-refused":
        "The claim is not one that a StatefulSet would recreate, is already being deleted, or is not the one that \
         its volume names. No flag lifts this."
        => "Look at the claim, and delete it yourself if that is right.";
    RecoveryTooEarly "recovery-too-early":
        "The node has not been seen missing for `--volume-grace`, the claim is under a minute old, or an \
         `OrderedReady` StatefulSet has a lower member that is not Ready."
        => "Wait. Or name the claim to `decant volumes recover`, which skips the grace period.";
    ReplacementNotReady "replacement-not-ready":
        "A replacement has not started serving. One that needs what the old pod holds, such as a lease, never will."
        => "Look at the replacement. If two copies cannot run, set `decant.dev/surge: none`.";
    ReplacementRefused "replacement-refused":
        "Admission would refuse the replacement: a webhook is down, Pod Security or a LimitRange forbids it, its \
         PriorityClass, RuntimeClass or ServiceAccount is gone, or its owner is failing to create pods already."
        => "Fix what the message names. Until then, no evicted pod comes back.";
    RetryPending "retry-pending":
        "A move of this workload failed, and the operator is waiting before it tries again."
        => "Read the workload's Events for the cause. `decant restore` on the node ends the wait.";
    RollTakenOver "roll-taken-over":
        "Another process has resumed or abandoned this roll, so this one let its commands end, and stopped."
        => "None needed, if that was meant.";
    RolloutInProgress "rollout-in-progress":
        "The workload is not settled: it is rolling out, scaling, or short of available pods."
        => "Let the rollout finish, or undo it.";
    SpreadBroken "spread-broken":
        "The workload's pods break one of its topology spread constraints. A drain reports those that were met before it, \
         and that it could not restore."
        => "Make room in the domain that is short of pods, and run `decant rebalance`.";
    SurgeEmptyVolume "surge-empty-volume":
        "A StatefulSet with `volumeClaimTemplates` has `decant.dev/surge: scale`. Its extra member starts with empty \
         volumes, and takes requests once it is Ready."
        => "Remove the annotation, unless a new member copies the data before it is Ready.";
    SurgeLimited "surge-limited":
        "The workload asks to be scaled, but the surge that opens its budget is not allowed: `decant.dev/max-surge` \
         or an autoscaler's maximum is too low, or KEDA is paused."
        => "Raise the limit that the message names.";
    SurgeReverted "surge-reverted":
        "Something, such as Argo CD's self-heal, put the replica count back each time Decant raised it."
        => "Have that tool ignore `spec.replicas`.";
    TimedOut "timed-out":
        "`--timeout` ran out before the node was empty, or a workload was not back in time in a roll or \
         under `--until replaced`."
        => "Drain again, with more time.";
    Unreadable "unreadable":
        "Objects that the decision needs could not be read, so Decant does not guess."
        => "Grant the permission that the message names.";
    VolumeAttached "volume-attached":
        "The pods have left, but a VolumeAttachment still names the node. Stopping it now can strand the disk."
        => "Look at the CSI driver's attacher and its pod on that node.";
    VolumeLeftBehind "volume-left-behind":
        "A replaced claim's volume is still there: it is `Retain`, or its deleter ran on the lost node."
        => "Delete the PersistentVolume once the disk is gone for good.";
    VolumePinned "volume-pinned":
        "The pod's volume can be reached from no staying node, so the pod is down until its node is back. It is also \
         reported for a claimed local volume that no pod uses now."
        => "Move the data, or accept the outage.";
    VolumeStranded "volume-stranded":
        "The claim's data is on the disk of a node that no longer exists, so its pod cannot be scheduled."
        => "Bring the node back, or abandon the data with `decant volumes recover`.";
    WriteFailed "write-failed":
        "The API server keeps rejecting one of Decant's writes. It is a `warning` for the intent to evict: the pod \
         is then evicted without one, which is safe only while no other Decant process moves its siblings."
        => "Read its message: it names the permission, policy or webhook at fault.";
    WriteUndone "write-undone":
        "Decant has made the same write four times in a row, since something keeps undoing it. It now waits longer \
         before each further try, up to five minutes."
        => "Have the other controller leave that field alone.";
}

impl Code {
    pub fn is_an_outage(self) -> bool {
        matches!(self, Self::LastReadyPod | Self::LastEndpoint | Self::NoMajority)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.entry().name)
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Severity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// The object at fault, which need not be the pod that is held up.
    pub object: ObjectRef,
    pub message: String,
    pub remedy: Remedy,
}

impl Finding {
    pub fn new(
        code: Code,
        severity: Severity,
        object: ObjectRef,
        message: impl Into<String>,
        remedy: Remedy,
    ) -> Self {
        Self { code, severity, object, message: message.into(), remedy }
    }

    /// A finding with no better remedy than a look at the object.
    pub fn about(code: Code, severity: Severity, object: ObjectRef, message: impl Into<String>) -> Self {
        let remedy = Remedy::describe(&object);
        Self::new(code, severity, object, message, remedy)
    }

    pub fn at(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// With its remedy in this reader's terms.
    pub fn addressed(&self, reader: &Reader, cluster: &ClusterState) -> Self {
        Self { remedy: self.remedy.addressed(reader, cluster), ..self.clone() }
    }

    /// A loss of data that has been consented to, so that nothing is left to do about it.
    pub fn is_accepted(&self) -> bool {
        matches!(self.code, Code::PodEmptyDir) && !self.blocks()
    }

    pub fn blocks(&self) -> bool {
        self.severity == Severity::Blocking
    }
}

/// Spells their remedies for this reader.
pub fn address<'f>(
    findings: impl IntoIterator<Item = &'f mut Finding>,
    reader: &Reader,
    cluster: &ClusterState,
) {
    for finding in findings {
        finding.remedy = finding.remedy.addressed(reader, cluster);
    }
}

/// The findings once each, gravest first.
pub fn ranked<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut seen = std::collections::HashSet::new();
    let mut unique: Vec<_> = findings.into_iter().filter(|finding| seen.insert(*finding)).cloned().collect();
    unique.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    unique
}
