//! Which member of a set leads it. Each time that one leaves, writers wait for an election.

use decant_model::labels::Selector;
use decant_model::objects::{Pod, Service, Workload};
use decant_model::{Name, keys, programs};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::{next_pod, roles};

pub fn is_leader<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    role_labels(view, pod).is_some()
}

/// The keys of the labels by which the pod is known to lead. Its owner's word comes first, and a Service's last.
pub fn role_labels<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Vec<Name>> {
    if !pod.is_active() || pod.belongs_to_node() {
        return None;
    }
    let keys_of = |selector: &Selector| selector.mentioned_labels().map(|(key, _)| key.clone()).collect();
    if let Some(Ok(Some(selector))) = view.cluster.workload_of(pod).map(selector) {
        return selector.matches(&pod.meta.labels).then(|| keys_of(&selector));
    }
    if let Some(key) = well_known_label(view, pod) {
        return Some(vec![key.into()]);
    }
    let service = roles::service_of(view, pod).filter(|service| !is_for_followers(service))?;
    let another_leads =
        view.workload_pods(pod).pods.iter().any(|other| well_known_label(view, other).is_some());
    service.selector.as_ref().filter(|_| !another_leads).map(keys_of)
}

/// Whether it leads, and some other pod could. Some operators give each member a workload of its own.
pub fn can_step_down<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    is_leader(view, pod) && (view.workload_pods(pod).pods.len() > 1 || roles::has_an_operator(view, pod))
}

/// The workload's [`keys::LEADER_SELECTOR`], if it has one.
pub fn selector(workload: &Workload) -> Result<Option<Selector>, Finding> {
    let Some(text) = workload.meta.annotations.get(keys::LEADER_SELECTOR) else { return Ok(None) };
    match text.parse::<Selector>() {
        Ok(selector) if !selector.is_empty() => Ok(Some(selector)),
        _ => {
            let message =
                format!("its annotation {} is {text:?}, but must be a label selector", keys::LEADER_SELECTOR);
            let object = workload.reference();
            let remedy = Remedy::edit(&object);
            Err(Finding::new(Code::BadAnnotation, Severity::Warning, object, message, remedy))
        }
    }
}

/// A label that every member has is no role. Elasticsearch's charts call a whole tier `master`.
fn well_known_label<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<&'static str> {
    let &(key, value) = programs::LEADER_LABELS.iter().find(|(key, value)| pod.meta.labels.is(key, value))?;
    let all_have_it = match next_pod::creator(view.cluster, pod).and_then(|it| it.template_labels.as_ref()) {
        Some(template) => template.is(key, value),
        None => {
            let replicas = view.workload_pods(pod);
            !replicas.is_replicated
                || (replicas.pods.len() > 1 && replicas.pods.iter().all(|it| it.meta.labels.is(key, value)))
        }
    };
    (!all_have_it).then_some(key)
}

fn is_for_followers(service: &Service) -> bool {
    let mut labels = service.selector.iter().flat_map(Selector::mentioned_labels);
    labels.any(|(_, value)| programs::FOLLOWER_ROLES.contains(&value.as_str()))
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::labels::Labels;

    use super::*;

    type Label = (&'static str, &'static str);

    #[derive(Default)]
    struct Set {
        /// Of `db-0` and `db-1`.
        roles: [Option<Label>; 2],
        in_template: Option<Label>,
        service: Option<Label>,
        selector: Option<&'static str>,
    }

    fn leaders(set: Set) -> Vec<String> {
        let with = |labels: &Labels, label: Option<Label>| {
            label.map_or(labels.clone(), |(key, value)| labels.with(key, Some(value.into())))
        };
        let mut cluster = cluster(&["a"]);
        cluster.stateful_set("db", &["a"; 3]);
        let mut owner = workload("StatefulSet", "db", "db", 3);
        owner.template_labels = Some(with(&labels("db"), set.in_template));
        owner.meta.annotations = with(&Labels::default(), set.selector.map(|it| (keys::LEADER_SELECTOR, it)));
        cluster.put(owner);
        for (name, role) in ["db-0", "db-1"].into_iter().zip(set.roles) {
            cluster.edit_pod(name, |pod| pod.meta.labels = with(&pod.meta.labels, role));
        }
        let service = cluster.service("db", "db", &[]);
        cluster.put(Service { selector: Some(with(&labels("db"), set.service).into()), ..service });
        let view = ClusterView::new(&cluster, NOW);
        cluster
            .all::<Pod>()
            .filter(|pod| is_leader(&view, pod))
            .map(|pod| pod.meta.name.to_string())
            .collect()
    }

    #[test]
    fn a_leader_is_known_by_its_owners_selector_by_its_label_or_by_its_service() {
        let (boss, primary) = (Some(("rank", "boss")), Some(("role", "primary")));
        let replica = Some(("rank", "replica"));
        for (case, set, expected) in [
            ("no sign", Set { roles: [boss, None], ..Set::default() }, &[][..]),
            ("a well-known label", Set { roles: [None, primary], ..Set::default() }, &["db-1"]),
            (
                "a label of the template",
                Set { roles: [primary; 2], in_template: primary, ..Set::default() },
                &[],
            ),
            ("a Service", Set { roles: [boss, None], service: boss, ..Set::default() }, &["db-0"]),
            ("a Service for two", Set { roles: [boss; 2], service: boss, ..Set::default() }, &[]),
            ("the only replica", Set { roles: [replica, None], service: replica, ..Set::default() }, &[]),
            (
                "a label and a Service",
                Set { roles: [boss, primary], service: boss, ..Set::default() },
                &["db-1"],
            ),
            (
                "a selector",
                Set { roles: [boss, primary], selector: Some("rank=boss"), ..Set::default() },
                &["db-0"],
            ),
            (
                "a broken selector",
                Set { roles: [boss, primary], selector: Some("a b"), ..Set::default() },
                &["db-1"],
            ),
        ] {
            assert_eq!(leaders(set), expected, "{case}");
        }
    }
}
