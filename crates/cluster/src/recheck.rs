//! Decides again from fresh reads, just before a write that cannot be taken back.

use decant_core::action::{Action, Recheck};
use decant_core::cluster::{Cluster, Scope};
use decant_core::model::{Key, Kind};
use decant_core::moves::Ending;
use decant_core::time::Timestamp;
use decant_core::volumes;

use crate::api::{self, Api, ApiError};

pub async fn holds(api: &Api, action: &Action, recheck: &Recheck) -> Result<bool, ApiError> {
    let (mut cluster, namespace) = (Cluster::default(), &action.key.namespace);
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
            Ok(volumes::may_delete(&cluster, &action.uid, *authority, Timestamp::now()))
        }
    }
}

async fn read_into(cluster: &mut Cluster, api: &Api, kind: Kind, query: &str) -> Result<(), ApiError> {
    api.list(kind, query, |page| page.into_iter().for_each(|object| drop(cluster.apply(object))))
        .await
        .map(drop)
}
