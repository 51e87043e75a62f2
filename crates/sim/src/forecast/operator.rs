//! Decant's operator beside kubectl: its `surge` controller, and its gate.

use decant_engine::controller::Controller as _;
use decant_engine::moves::Orders;
use decant_engine::surge::gate::{self, Caller};
use decant_engine::surge::{SurgeController, SurgeOptions};
use decant_model::labels::Labels;
use decant_model::objects::{Budget, Kind, Meta, Namespace, Object, Pod, Scaler};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;

use super::options::ForecastOptions;
use crate::cluster::SimCluster;

pub(super) struct Operator {
    options: SurgeOptions,
    surge: SurgeController,
}

/// Adds the EvictionAutoScalers that the operator would make, and the namespaces that a dump lacks.
pub(super) fn install(cluster: &mut ClusterState) {
    let namespaces =
        cluster.namespaces_with(Kind::Pod).filter(|name| cluster.get::<Namespace>("", name).is_none());
    let namespaces =
        namespaces.map(|name| Namespace { meta: Meta { name: name.clone(), ..Meta::default() } });
    let has_scaler =
        |budget: &&Budget| cluster.get::<Scaler>(&budget.meta.namespace, &budget.meta.name).is_some();
    let scalers = cluster.all::<Budget>().filter(|budget| !has_scaler(budget)).map(|budget| {
        let annotations = Labels::from_iter([(keys::DISCOVERED, "")]);
        Scaler { meta: Meta { annotations, ..budget.meta.clone() }, ..Scaler::default() }
    });
    let missing: Vec<Object> = namespaces.map(Object::from).chain(scalers.map(Object::from)).collect();
    for object in missing {
        cluster.apply(object);
    }
}

impl Operator {
    pub fn new(forecast: &ForecastOptions) -> Self {
        let drain = &forecast.roll.drain;
        let options = SurgeOptions {
            all_namespaces: forecast.operator.all_namespaces,
            policy: Policy { node_returns: false, ..drain.policy },
            filters: forecast.operator.filters.clone(),
            max_extra_pods: drain.max_extra_pods,
            has_gate: forecast.operator.has_gate,
            own_namespace: Name::default(),
            taint_deadlines: Vec::new(),
        };
        Self { surge: SurgeController::new(options.clone()), options }
    }

    /// What else the controller does is to keep statuses, which move no pod.
    pub fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.surge.order_moves(view, orders);
    }

    /// Whether the gate refuses kubectl's eviction of the pod, in order to replace it first.
    pub fn holds(&self, cluster: &mut SimCluster, pod: &Pod) -> bool {
        let caller = Caller { name: "kubectl".into(), ..Caller::default() };
        let view = ClusterView::new(cluster.state(), cluster.now()).tolerating_gaps();
        let Some(hold) = gate::hold(&view, &self.options, pod, &caller) else { return false };
        if let Some(record) = &hold.record {
            cluster.write(record, None);
        }
        true
    }
}
