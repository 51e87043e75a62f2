//! Which pods a Service's EndpointSlices show serving.

use decant_model::Name;
use decant_model::objects::{EndpointSlice, Service};
use decant_model::state::ClusterState;
use foldhash::HashSet;

/// As many as a slice holds by default. For more pods than this, reading every slice once beats searching them all for each.
const MOST_SEARCHES: usize = 100;

pub(crate) enum Endpoints<'a> {
    InSlices(Vec<&'a EndpointSlice>),
    /// The UIDs of all that serve.
    Gathered(HashSet<&'a Name>),
}

impl<'a> Endpoints<'a> {
    /// `pods` is how many will be asked about.
    pub fn of(cluster: &'a ClusterState, service: &Service, pods: usize) -> Self {
        let slices = cluster.slices_of(service);
        if pods > MOST_SEARCHES {
            Self::Gathered(slices.into_iter().flat_map(|slice| &slice.serving).collect())
        } else {
            Self::InSlices(slices)
        }
    }

    pub fn serves(&self, pod_uid: &Name) -> bool {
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
    use decant_model::labels::Labels;

    use super::*;

    #[test]
    fn many_pods_get_the_same_answers_as_few() {
        let mut cluster = ClusterState::default();
        for (name, service, uid) in [("web-1", "web", "a"), ("web-2", "web", "b"), ("api-1", "api", "c")] {
            let mut slice = EndpointSlice { meta: meta(name, ""), serving: [uid.into()].into() };
            slice.meta.labels = Labels::from_iter([(keys::SERVICE_NAME, service)]);
            cluster.apply(slice.into());
        }
        let service = Service { meta: meta("web", ""), ..Service::default() };
        for pods in [1, MOST_SEARCHES + 1] {
            let endpoints = Endpoints::of(&cluster, &service, pods);
            assert_eq!(["a", "b", "c"].map(|uid| endpoints.serves(&uid.into())), [true, true, false]);
        }
    }
}
