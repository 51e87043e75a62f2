//! A Job that may be retried only so often.

use std::sync::Arc;

use decant_fixtures::*;
use decant_model::objects::{Job, Owner, Pod};
use decant_model::state::ClusterState;

pub const JOB: &str = "batch";

#[derive(Clone, Debug)]
pub struct Batch {
    /// The node of each pod.
    pub nodes: Vec<&'static str>,
    pub backoff_limit: i32,
}

impl Batch {
    pub(crate) fn install(&self, cluster: &mut ClusterState) {
        let backoff_limit = Some(self.backoff_limit);
        cluster.put(Job { meta: meta(JOB, JOB), is_running: true, backoff_limit, ..Job::default() });
        let like_a_job = workload("Job", JOB, JOB, 1);
        let owner = Arc::new(Owner { api_version: "batch/v1".into(), ..like_a_job.as_owner() });
        for (number, node) in self.nodes.iter().enumerate() {
            let mut pod = ready_pod(&format!("{JOB}-{number}"), node, &like_a_job);
            pod.meta.controller = Some(Arc::clone(&owner));
            cluster.put(pod);
        }
    }
}

pub(crate) fn is_of_the_job(pod: &Pod) -> bool {
    pod.meta.labels.is("app", JOB)
}
