//! Decides again from fresh reads, just before a write that cannot be taken back.

use decant_engine::action::{Action, Recheck};
use decant_engine::moves::Ending;
use decant_model::objects::{Key, Kind};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_rules::stranded::may_delete;

use crate::api::{self, Api, ApiError};

pub async fn holds(api: &Api, action: &Action, recheck: &Recheck) -> Result<bool, ApiError> {
    let (mut cluster, namespace) = (ClusterState::default(), &action.key.namespace);
    match recheck {
        Recheck::Ending { deployment, selector, ending } => {
            let deployment =
                Key { kind: Kind::Deployment, namespace: namespace.clone(), name: deployment.clone() };
            api.object(&deployment).await?.into_iter().for_each(|object| drop(cluster.apply(object)));
            let selector = api::escape(&selector.to_string());
            for kind in [Kind::ReplicaSet, Kind::Pod] {
                let query =
                    format!("{}labelSelector={selector}&", api::query(&(kind, Scope::namespace(namespace))));
                read_into(&mut cluster, api, kind, &query).await?;
            }
            Ok(Ending::in_cluster(&cluster, &action.key, Timestamp::now()) == Some(*ending))
        }
        Recheck::Guards(authority) => {
            for source in authority.sources(namespace) {
                read_into(&mut cluster, api, source.0, &api::query(&source)).await?;
                cluster.coverage.record(source, Ok(()));
            }
            Ok(may_delete(&cluster, &action.uid, *authority, Timestamp::now()))
        }
    }
}

async fn read_into(cluster: &mut ClusterState, api: &Api, kind: Kind, query: &str) -> Result<(), ApiError> {
    api.list(kind, query, |page| page.into_iter().for_each(|object| drop(cluster.apply(object))))
        .await
        .map(drop)
}
