//! The commands that a workload wants run before one of its pods leaves, and what has come of them.

use std::fmt;

use decant_model::filters::Filters;
use decant_model::marks::{HookRun, HookStage};
use decant_model::objects::{Meta, ObjectRef, Phase, Pod};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::text::{join, shell_word};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use serde::Serialize;

use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::Consent;
use crate::remedy::{Remedy, Setting};
use crate::view::ClusterView;
use crate::workload::{WorkloadPods, leaders};

/// How long a success counts. After that, a checkpoint is old and a health check says little.
const SUCCESS_LIFETIME: Period = Period::seconds(600);

/// At least one of the two is set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_eviction: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Name>,
}

impl Hooks {
    /// As the pod's workload or Job sets them. The pod's own annotations never count.
    pub fn of(cluster: &ClusterState, pod: &Pod) -> Result<Option<Self>, Finding> {
        let owner = cluster.workload_of(pod).map(|it| &it.meta).or_else(|| Some(&cluster.job_of(pod)?.meta));
        let Some(owner) = owner else { return Ok(None) };
        Self::on(owner).map_err(|message| {
            let workload = WorkloadPods::object_of(cluster, pod);
            let remedy = Remedy::edit(&workload);
            Finding::new(Code::BadAnnotation, Severity::Blocking, workload, message, remedy)
        })
    }

    fn on(owner: &Meta) -> Result<Option<Self>, String> {
        let hooks = Self {
            health_check: command(owner, keys::HEALTH_CHECK)?,
            before_eviction: command(owner, keys::BEFORE_EVICTION)?,
            container: owner.annotations.get(keys::HOOK_CONTAINER).filter(|it| !it.is_empty()).cloned(),
        };
        Ok(hooks.if_any())
    }

    /// Those that this pod's eviction calls for. Nothing can run in a pod that has no running container, and a
    /// pod that is not ready may be the very reason why a health check fails.
    pub fn due(cluster: &ClusterState, pod: &Pod) -> Result<Option<Self>, Finding> {
        let is_running = pod.is_active() && pod.phase == Phase::Running && pod.trouble.is_none();
        let can_be_reached = || cluster.node_of(pod).is_some_and(|node| node.ready);
        match Self::of(cluster, pod) {
            Ok(None) => Ok(None),
            _ if !is_running || !can_be_reached() => Ok(None),
            Ok(Some(hooks)) if !pod.is_ready() => Ok(Self { health_check: None, ..hooks }.if_any()),
            hooks => hooks,
        }
    }

    fn if_any(self) -> Option<Self> {
        (self.health_check.is_some() || self.before_eviction.is_some()).then_some(self)
    }

    /// The pod's record, if it shows a success that still counts.
    pub fn success<'a>(&self, view: &ClusterView<'a>, pod: &'a Pod) -> Option<HookRun> {
        let run = HookRun::on(pod).filter(|run| run.stage == HookStage::Succeeded)?;
        let is_recent =
            run.at <= SUCCESS_LIFETIME.after(view.now) && view.now < SUCCESS_LIFETIME.after(run.at);
        let has_new_member = self.health_check.is_some() && last_ready(view, pod) > run.checked_until;
        let has_come_to_lead =
            self.before_eviction.is_some() && run.role.is_none() && leaders::can_step_down(view, pod);
        (is_recent && !has_new_member && !has_come_to_lead).then_some(run)
    }

    /// The finding for a drain that may not run them.
    pub fn not_allowed(&self, workload: &ObjectRef) -> Finding {
        let message = format!("it has hooks, and nobody has allowed them: {self}");
        let remedy = Remedy::set([Setting::Hooks]).note("it runs them in the workload's pods");
        Finding::new(Code::HooksNotAllowed, Severity::Blocking, workload.clone(), message, remedy)
    }
}

impl fmt::Display for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = [("health-check", &self.health_check), ("before-eviction", &self.before_eviction)];
        let described = named.into_iter().filter_map(|(name, command)| {
            Some(format!("{name} `{}`", join(command.as_ref()?.iter().map(|word| shell_word(word)), " ")))
        });
        f.write_str(&join(described, " and "))
    }
}

fn command(owner: &Meta, key: &str) -> Result<Option<Vec<String>>, String> {
    let Some(text) = owner.annotations.get(key) else { return Ok(None) };
    let fault = match serde_json::from_str::<Vec<String>>(text) {
        Ok(words) if words.first().is_some_and(|program| !program.is_empty()) => return Ok(Some(words)),
        Ok(_) => "it names no program".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!(r#"its annotation {key} must be a JSON array such as ["sh", "-c", "sync"]: {fault}"#))
}

/// Whether the pod has hooks that are due, and have yet to succeed.
pub fn are_outstanding<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    matches!(Hooks::due(view.cluster, pod), Ok(Some(hooks)) if hooks.success(view, pod).is_none())
}

/// The members in which the health check runs before this pod leaves.
pub fn to_check<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Vec<&'a Pod> {
    let replicas = view.workload_pods(pod);
    let is_checked = |other: &&Pod| {
        other.meta.uid != pod.meta.uid && other.is_ready() && !replicas.is_on_deleted_node(other)
    };
    replicas.pods.iter().copied().filter(is_checked).collect()
}

/// When the last of them became ready, by its kubelet's clock.
pub fn last_ready<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Timestamp> {
    to_check(view, pod).into_iter().filter_map(|member| member.ready_since).max()
}

/// Whether the pod leads, and has a hook that may pass its role on.
pub fn may_switch_over<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    matches!(Hooks::of(view.cluster, pod), Ok(Some(Hooks { before_eviction: Some(_), .. })))
        && leaders::can_step_down(view, pod)
}

/// Why the pod's hooks cannot run, if they cannot. It is a warning where the pod goes without them.
pub fn refusal(view: &ClusterView<'_>, pod: &Pod, filters: &Filters, policy: &Policy) -> Option<Finding> {
    let finding = match Hooks::due(view.cluster, pod).transpose()? {
        Ok(hooks) => {
            let workload = WorkloadPods::object_of(view.cluster, pod);
            (!filters.runs_hooks_of(&workload)).then(|| hooks.not_allowed(&workload))?
        }
        Err(fault) => fault,
    };
    let goes_regardless = Consent::standing(view.cluster, pod, policy).permits.last_resort;
    Some(finding.at(if goes_regardless { Severity::Warning } else { Severity::Blocking }))
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::labels::Labels;

    use super::*;

    #[test]
    fn a_command_is_a_json_array_that_names_a_program() {
        for (text, expected) in [
            (r#"["sh", "-c", "echo 'a b'"]"#, Some(r"before-eviction `sh -c 'echo '\''a b'\'''`")),
            ("[\"sync\"]\n", Some("before-eviction `sync`")),
            ("sync", None),
            ("['sync']", None),
            (r#"["sleep", 5]"#, None),
            ("[]", None),
            (r#"[""]"#, None),
            ("", None),
        ] {
            let owner =
                Meta { annotations: Labels::from_iter([(keys::BEFORE_EVICTION, text)]), ..Meta::default() };
            let read = Hooks::on(&owner).ok().map(|hooks| hooks.unwrap().to_string());
            assert_eq!(read.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_pods_own_annotation_runs_nothing() {
        let mut cluster = cluster(&["a"]);
        cluster.stateful_set("db", &["a"]);
        cluster.edit_pod("db-0", |pod| {
            pod.meta.annotations = Labels::from_iter([(keys::BEFORE_EVICTION, r#"["sync"]"#)])
        });
        assert_eq!(Hooks::of(&cluster, cluster.pod("db-0")), Ok(None));
    }
}
