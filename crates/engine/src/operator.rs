//! The operator's controllers, as one. Each is there only if it is turned on.

use decant_rules::view::ClusterView;

use crate::controller::{Context, Controller};
use crate::disruption::Disruption;
use crate::idle::Idle;
use crate::moves::{MoveProgress, Orders};
use crate::node_drain::NodeDrains;
use crate::outbox::Outbox;
use crate::policies::Policies;
use crate::surge::{Protect, SurgeController};
use crate::volumes::Volumes;

#[derive(Default)]
pub struct Controllers {
    pub surge: Option<SurgeController>,
    pub drains: Option<NodeDrains>,
    pub volumes: Option<Volumes>,
    pub idle: Option<Idle>,
    pub policies: Option<Policies>,
    pub protect: Option<Protect>,
    pub disruption: Option<Disruption>,
    pub only_observes: bool,
}

impl Controllers {
    /// The pods on leaving nodes that need a person, whoever is draining them. One may come twice.
    pub fn blocked_pods(&self) -> impl Iterator<Item = &MoveProgress> {
        let in_node_drains = self.drains.iter().flat_map(NodeDrains::blocked_pods);
        self.surge.iter().flat_map(SurgeController::blocked_pods).chain(in_node_drains)
    }

    fn running(&mut self) -> impl Iterator<Item = &mut dyn Controller> {
        fn if_on(controller: &mut Option<impl Controller>) -> Option<&mut dyn Controller> {
            Some(controller.as_mut()?)
        }
        let Self { surge, drains, volumes, idle, policies, protect, disruption, only_observes: _ } = self;
        let all = [
            if_on(surge),
            if_on(drains),
            if_on(volumes),
            if_on(idle),
            if_on(policies),
            if_on(protect),
            if_on(disruption),
        ];
        all.into_iter().flatten()
    }
}

impl Controller for Controllers {
    fn only_observes(&self) -> bool {
        self.only_observes
    }

    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        for controller in self.running() {
            controller.order_moves(view, orders);
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        for controller in self.running() {
            controller.reconcile(context, outbox);
        }
    }
}
