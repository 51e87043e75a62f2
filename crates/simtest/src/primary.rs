//! An app with a Service for its primary alone.

use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{EndpointSlice, Key, Meta, Object, Owner, Pod, Service};
use decant_model::state::ClusterState;

pub const ROLE: &str = "role";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primary {
    Stays,
    /// Its operator switches over once its node is cordoned.
    FollowsTheCordon,
}

impl Primary {
    /// The app's first pod is the primary.
    pub(crate) fn install(self, app: &str, workload: &Key, cluster: &mut ClusterState) {
        let first = format!("{app}-0");
        cluster.edit_pod(&first, |pod| pod.meta.labels = pod.meta.labels.with(ROLE, Some("primary".into())));
        let meta = meta(&format!("{app}-primary"), app);
        let selector = Some(labels(app).with(ROLE, Some("primary".into())).into());
        cluster.put(Service { meta: meta.clone(), selector, ..Service::default() });
        let labels = Labels::from_iter([(keys::SERVICE_NAME, meta.name.clone())]);
        cluster.put(EndpointSlice { meta: Meta { labels, ..meta }, serving: [first.into()].into() });

        if self == Self::FollowsTheCordon {
            let mut set =
                cluster.object(workload).and_then(Object::as_workload).expect("it was just put").clone();
            let operator =
                Owner { api_version: "example.com/v1".into(), kind: "Database".into(), ..set.as_owner() };
            set.meta.controller = Some(Arc::new(Owner { uid: "database".into(), ..operator }));
            cluster.put(set);
        }
    }
}

pub(crate) fn is_primary(pod: &Pod) -> bool {
    pod.meta.labels.is(ROLE, "primary")
}
