//! Whether the Services that select a pod show it serving.

use decant_model::Name;
use decant_model::labels::Labels;
use decant_model::objects::{EndpointSlice, Pod, Service};
use decant_model::state::ClusterState;
use foldhash::{HashMap, HashSet};

/// As many as a slice holds by default. For more pods than this, reading every slice once beats searching them all for each.
const MOST_SEARCHES: usize = 100;

/// Answers for the pods of one workload, and keeps what it has looked up.
pub(crate) struct Services<'a> {
    cluster: &'a ClusterState,
    pods: usize,
    /// For the labels that were last asked about, which a ReplicaSet's pods share.
    selecting: Option<(Labels, Vec<&'a Service>)>,
    /// By the Service's name, since each member of a StatefulSet has labels of its own.
    endpoints: HashMap<&'a Name, Endpoints<'a>>,
}

impl<'a> Services<'a> {
    /// `pods` is how many will be asked about.
    pub fn new(cluster: &'a ClusterState, pods: usize) -> Self {
        Self { cluster, pods, selecting: None, endpoints: HashMap::default() }
    }

    /// A Service that selects the pod, and whose EndpointSlices do not show it serving.
    pub fn awaiting(&mut self, pod: &Pod) -> Option<&'a Service> {
        self.selecting.take_if(|(labels, _)| *labels != pod.meta.labels);
        let (_, services) = self.selecting.get_or_insert_with(|| {
            let mut services = self.cluster.services_of(pod);
            // A deleted Service that a load balancer's finalizer holds gets no more updates to wait for.
            services.retain(|service| service.meta.deleted.is_none());
            (pod.meta.labels.clone(), services)
        });
        services.iter().copied().find(|service| {
            let endpoints = self.endpoints.entry(&service.meta.name);
            let endpoints = endpoints.or_insert_with(|| Endpoints::of(self.cluster, service, self.pods));
            !endpoints.serves(&pod.meta.uid)
        })
    }
}

enum Endpoints<'a> {
    InSlices(Vec<&'a EndpointSlice>),
    /// The UIDs of all that serve.
    Gathered(HashSet<&'a Name>),
}

impl<'a> Endpoints<'a> {
    fn of(cluster: &'a ClusterState, service: &Service, pods: usize) -> Self {
        let slices = cluster.slices_of(service);
        if pods > MOST_SEARCHES {
            Self::Gathered(slices.into_iter().flat_map(|slice| &slice.serving).collect())
        } else {
            Self::InSlices(slices)
        }
    }

    fn serves(&self, pod_uid: &Name) -> bool {
        match self {
            Self::InSlices(slices) => slices.iter().any(|slice| slice.serves(pod_uid)),
            Self::Gathered(uids) => uids.contains(pod_uid),
        }
    }
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::keys;

    use super::*;

    fn add_service(cluster: &mut ClusterState, name: &str, selector: &str, slices: &[&str]) {
        let selector = Some(selector.parse().unwrap());
        cluster.apply(Service { meta: meta(name, ""), selector, ..Service::default() }.into());
        for &uid in slices {
            let mut slice =
                EndpointSlice { meta: meta(&format!("{name}-{uid}"), ""), serving: [uid.into()].into() };
            slice.meta.labels = Labels::from_iter([(keys::SERVICE_NAME, name)]);
            cluster.apply(slice.into());
        }
    }

    #[test]
    fn each_member_is_awaited_by_its_own_services_however_many_there_are() {
        let mut cluster = ClusterState::default();
        add_service(&mut cluster, "all", "app=db", &["db-0", "db-1"]);
        add_service(&mut cluster, "second", "member=db-1", &[]);
        add_service(&mut cluster, "third", "member=db-2", &["db-2"]);
        let members = ["db-0", "db-1", "db-2"].map(|name| {
            let mut pod = Pod { meta: meta(name, "db"), ..Pod::default() };
            pod.meta.labels = Labels::from_iter([("app", "db"), ("member", name)]);
            pod
        });

        for pods in [members.len(), MOST_SEARCHES + 1] {
            let mut services = Services::new(&cluster, pods);
            let awaiting = members.each_ref().map(|pod| Some(services.awaiting(pod)?.meta.name.as_str()));
            assert_eq!(awaiting, [None, Some("second"), Some("all")], "among {pods}");
        }
    }
}
