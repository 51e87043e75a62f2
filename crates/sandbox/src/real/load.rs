//! An open-loop load: requests start at a steady rate, however the earlier ones fare.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::http::{self, Connection, Target};
use super::network;
use super::tally::{Count, Tally, Way};

/// It ends by itself after this long.
const LONGEST: Duration = Duration::from_secs(300);
/// One request in this many takes a second or two, so that some are under way when a pod stops.
const SLOW_ONE_IN: u64 = 25;

/// The requests to one app in one way.
pub(super) struct Stream {
    pub way: Way,
    pub target: Target,
}

/// It stops when dropped.
pub struct Load {
    running: watch::Sender<()>,
    thread: JoinHandle<Tally>,
}

impl Load {
    /// The requests come from the network namespace that this file stands for.
    pub(super) fn start(namespace: PathBuf, streams: Vec<Stream>, rate: u32) -> Self {
        let (running, stopped) = watch::channel(());
        let thread = std::thread::spawn(move || {
            network::enter(&namespace).expect("the client's network namespace");
            // On this thread alone, since only it is in the namespace.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime starts").block_on(send_all(&streams, rate, stopped))
        });
        Self { running, thread }
    }

    /// Starts no more requests, and waits for those under way.
    pub fn stop(self) -> Tally {
        drop(self.running);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

async fn send_all(streams: &[Stream], rate: u32, stopped: watch::Receiver<()>) -> Tally {
    let gap = Duration::from_secs(1) / rate;
    let sending = streams.iter().map(async |stream| {
        let count = send(stream, gap, stopped.clone()).await;
        ((stream.target.host.clone(), stream.way), count)
    });
    futures::future::join_all(sending).await.into_iter().collect()
}

async fn send(stream: &Stream, gap: Duration, stopped: watch::Receiver<()>) -> Count {
    let started = Instant::now();
    let mut ticks = tokio::time::interval_at(started + gap.mul_f64(fastrand::f64()), gap);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut count = Count::default();
    let mut idle = VecDeque::<Connection>::new();
    let mut under_way = JoinSet::new();

    while stopped.has_changed().is_ok() && started.elapsed() < LONGEST {
        ticks.tick().await;
        while let Some(result) = under_way.try_join_next() {
            let connection = count.add(result.expect("a request does not panic"));
            idle.extend(connection.filter(|_| stream.way.keeps_alive()));
        }
        // A server may close an idle connection, and that fails no request.
        idle.retain(|connection| !connection.is_closed());
        let connection = idle.pop_front();
        let millis = if fastrand::u64(..SLOW_ONE_IN) == 0 { fastrand::u64(1_000..2_000) } else { 0 };
        let target = stream.target.clone();
        under_way.spawn(async move {
            let sent_at = Timestamp::now();
            (sent_at, http::post(&target, &format!("/work/{millis}"), connection).await)
        });
    }
    for result in under_way.join_all().await {
        count.add(result);
    }
    count
}
