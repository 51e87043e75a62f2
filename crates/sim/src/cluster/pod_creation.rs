//! New pods, and their admission. A new pod is an existing one, brought up to date with its template.

use std::borrow::Cow;
use std::sync::Arc;

use decant_model::objects::{Meta, Owner, Phase, Pod, Quota};
use decant_model::quantity::Quantity;
use decant_model::{Name, keys};
use decant_rules::comeback::admission;
use decant_rules::fit::Old;
use decant_rules::room::quota;
use decant_rules::view::ClusterView;
use decant_rules::workload::next_pod;

use super::creations::Setback;
use super::store::SimCluster;

/// Of those that replace none. It keeps an absurd `spec.replicas` from running away with the simulation.
const MOST_ADDED_PODS_PER_OWNER: usize = 2_000;

impl SimCluster {
    /// From now on this owner's pods start, but never become ready.
    pub fn fail_new_pods_of(&mut self, owner_uid: &Name, reason: &str) {
        self.creations.of(owner_uid).start_failure = Some(reason.into());
    }

    /// From now on admission refuses this owner's pods.
    pub fn refuse_new_pods_of(&mut self, owner_uid: &Name, message: &str) {
        self.creations.of(owner_uid).refusal = Some(message.into());
    }

    /// What befell the latest copy of this pod, if it does not run.
    pub fn setback_of(&self, pod: &Pod) -> Option<&Setback> {
        self.creations.setbacks.get(&pod.meta.uid)
    }

    /// The UID of the pod in whose place this one was created.
    pub fn original_of(&self, pod: &Pod) -> Option<&Name> {
        self.creations.originals.get(&pod.meta.uid)
    }

    /// Creates a pod like `original`, or says why admission refuses it. Without a name, it is given one.
    pub(super) fn create_pod(
        &mut self,
        owner: &Arc<Owner>,
        original: &Pod,
        name: Option<Name>,
    ) -> Result<(), String> {
        let number = self.creations.of(&owner.uid).created + 1;
        let uid = Name::from(format!("{}-new-{number}", owner.uid));
        let is_made_up = name.is_none();
        let name = name.unwrap_or_else(|| format!("{}-new-{number}", owner.name).into());
        let pod = Pod { is_made_up, ..self.copy_for(owner, original, name, uid) };
        if let Some(refusal) = self.admission_refusal(owner, &pod) {
            self.creations.setbacks.insert(original.meta.uid.clone(), Setback::Refused(refusal.clone()));
            return Err(refusal);
        }
        self.creations.setbacks.remove(&original.meta.uid);
        self.creations.originals.insert(pod.meta.uid.clone(), original.meta.uid.clone());
        if self.is_a_standby(original) {
            self.creations.standbys.insert(pod.meta.uid.clone());
        }
        let record = self.creations.of(&owner.uid);
        record.created = number;
        match record.vacancies.iter().position(|vacancy| vacancy.meta.uid == original.meta.uid) {
            Some(place) => drop(record.vacancies.remove(place)),
            None => record.added += 1,
        }
        self.charge_quotas(&pod, Quantity::plus);
        self.put(pod);
        Ok(())
    }

    fn copy_for(&self, owner: &Arc<Owner>, original: &Pod, name: Name, uid: Name) -> Pod {
        let namespace = original.meta.namespace.clone();
        let workload = self.state.owner(&namespace, owner);
        let next =
            workload.map_or(Cow::Borrowed(original), |it| next_pod::created_by(&self.state, it, original));
        // Labels that someone added to the original by hand are not in the template.
        let template_labels = workload.and_then(|it| it.template_labels.clone());
        let is_same_member = original.meta.name == name;
        let labels = template_labels.filter(|_| !is_same_member).unwrap_or_else(|| next.meta.labels.clone());
        let is_from_the_template = |(key, _): &&(Name, Name)| {
            keys::SET_BY_USERS.iter().any(|it| it.key == key) || keys::VPA_MARKS.contains(&key.as_str())
        };
        let annotations = original.meta.annotations.iter().filter(is_from_the_template).cloned().collect();
        let meta = Meta {
            name,
            namespace,
            uid,
            created: self.now,
            labels,
            annotations,
            controller: Some(Arc::clone(owner)),
            ..Meta::default()
        };
        Pod {
            meta,
            node: None,
            phase: Phase::Pending,
            ready_since: None,
            is_withdrawn: false,
            trouble: None,
            targeted_since: None,
            started: Some(self.now),
            finalizers: Box::default(),
            represents: None,
            ..next.into_owned()
        }
    }

    fn admission_refusal(&self, owner: &Owner, pod: &Pod) -> Option<String> {
        let record = self.creations.owners.get(&owner.uid)?;
        if let Some(refusal) = &record.refusal {
            return Some(refusal.to_string());
        }
        if record.added >= MOST_ADDED_PODS_PER_OWNER && record.vacancies.is_empty() {
            return Some(format!(
                "the simulation adds at most {MOST_ADDED_PODS_PER_OWNER} pods to one owner"
            ));
        }
        let view = ClusterView::new(&self.state, self.now);
        let over_quota = || quota::exceeded(&view, pod, Old::Running, &[]);
        admission::refusal(&view, pod)
            .or_else(|| over_quota().map(|it| format!("exceeded quota: {}, {}", it.object.name, it.message)))
    }

    /// Adds the pod's usage to its namespace's quotas, or takes it off.
    pub(super) fn charge_quotas(&mut self, pod: &Pod, charge: fn(Quantity, Quantity) -> Quantity) {
        let quotas =
            self.state.all_in::<Quota>(&pod.meta.namespace).filter(|quota| quota::counts(quota, pod));
        for mut quota in quotas.cloned().collect::<Vec<_>>() {
            for resource in quota.hard.0.keys() {
                let used = charge(quota.used.get(resource), quota::usage(pod, resource));
                quota.used.0.insert(resource.clone(), used);
            }
            self.put(quota);
        }
    }
}
