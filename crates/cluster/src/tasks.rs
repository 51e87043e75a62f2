//! Keeps running exactly the calls that the engine's last step has listed.

use std::collections::BTreeMap;

use tokio::task::{AbortHandle, JoinSet};

/// Dropping it cuts them all off.
pub struct Tasks<Call, End> {
    started: BTreeMap<Call, AbortHandle>,
    running: JoinSet<(Call, End)>,
}

impl<Call, End> Default for Tasks<Call, End> {
    fn default() -> Self {
        Self { started: BTreeMap::new(), running: JoinSet::new() }
    }
}

impl<Call: Clone + Ord + Send + 'static, End: Send + 'static> Tasks<Call, End> {
    /// Starts those that are new, and cuts off any other.
    pub fn keep_running<F>(&mut self, calls: &[Call], start: impl Fn(Call) -> F)
    where
        F: Future<Output = End> + Send + 'static,
    {
        for (_, task) in self.started.extract_if(.., |call, _| !calls.contains(call)) {
            task.abort();
        }
        for call in calls {
            self.started.entry(call.clone()).or_insert_with(|| {
                let (call, end) = (call.clone(), start(call.clone()));
                self.running.spawn(async move { (call, end.await) })
            });
        }
    }

    /// It never returns while none is running.
    pub async fn next_end(&mut self) -> (Call, End) {
        loop {
            match self.running.join_next().await {
                Some(Ok(ended)) => return ended,
                Some(Err(_)) => {}
                None => std::future::pending().await,
            }
        }
    }
}
