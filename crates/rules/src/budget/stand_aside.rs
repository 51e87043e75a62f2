//! Whether the operator's own budget is all that keeps one of its replicas on a leaving node.

use decant_model::objects::{Budget, Node, Pod};

use crate::view::ClusterView;

/// The pod's own readiness does not come into it, or standing aside would end the reason for it.
pub fn holds_up_a_drain<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let keeps_it = |budget: &'a Budget| {
        let counted = view.budget(budget);
        budget.always_allows_unhealthy && counted.ready_besides(pod) < counted.status().desired_healthy
    };
    let is_skipped = view.cluster.node_of(pod).is_some_and(Node::is_skipped);
    view.is_on_leaving_node(pod) && !is_skipped && view.cluster.budgets_of(pod).into_iter().any(keeps_it)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;

    use super::*;

    #[test]
    fn a_replica_holds_up_a_drain_only_while_its_budget_needs_it() {
        for (nodes, is_cordoned, unready, expected) in [
            (&["a", "b"][..], true, &["decant-1"][..], true),
            (&["a", "b"], true, &["decant-0", "decant-1"], true),
            (&["a", "b"], true, &[], false),
            (&["a", "b"], false, &["decant-1"], false),
            (&["a"], true, &[], false),
            (&["a", "b", "b"], true, &["decant-1"], true),
        ] {
            let mut cluster = cluster(&["b"]);
            cluster.put(Node { cordoned: is_cordoned, ..node("a") });
            cluster.deployment("decant", nodes);
            for name in unready {
                cluster.edit_pod(name, |pod| pod.ready_since = None);
            }
            let budget = cluster.budget("decant", "max 1");
            cluster.put(Budget { always_allows_unhealthy: true, ..budget });
            let holds = holds_up_a_drain(&ClusterView::new(&cluster, NOW), cluster.pod("decant-0"));
            assert_eq!(holds, expected, "{nodes:?} {is_cordoned} {unready:?}");
        }
    }
}
