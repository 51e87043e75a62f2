//! Keeps one source current: list, watch, and start over when the watch cannot resume.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use decant_model::objects::{Key, Kind};
use decant_model::state::Source;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, marks};
use decant_rules::workload::WorkloadPods;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::shared::Shared;
use crate::api::{self, ApiError};
use crate::owners::{self, Resolver};
use crate::wire::{Codec, Metadata};

/// A quiet watch looks like a dead one. So the server is asked to end each after this many seconds, which it
/// does with a bookmark to resume from, for every kind but Events.
const WATCH_SECONDS: Range<u32> = 15..20;
/// A watch that has neither spoken nor ended for this long is dead.
const SILENCE: Period = Period::seconds(23);
/// How often to ask again for what was denied, and to re-read what cannot be watched.
const POLL: Duration = Duration::from_secs(15);

/// Longer than an API server takes to restart.
const STALE_AFTER: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: Name,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Bookmark {
    metadata: Metadata,
}

/// What one watch leaves for the next.
#[derive(Default)]
struct Resume {
    /// `None` if a list has to come first.
    version: Option<Name>,
    was_silent: bool,
    access: Access,
}

/// What the API server has said to reading the source.
#[derive(Clone, Copy, Default, PartialEq)]
enum Access {
    #[default]
    Unknown,
    Granted,
    /// A list alone does not lift this, since the watch may be denied again.
    Denied,
}

pub(super) struct Feed {
    pub shared: Arc<Shared>,
    pub source: Source,
}

impl Feed {
    pub async fn run(self) {
        let mut resume = Resume::default();
        let mut failures = 0;
        let mut failing_since = None;
        loop {
            let started = Instant::now();
            let result = match self.source.0 {
                Kind::CustomOwner => self.poll_owners().await,
                _ => self.follow(&mut resume).await,
            };
            // Even a watch that ends cleanly must not be reopened in a tight loop.
            failures = if started.elapsed() > Duration::from_secs(5) { 0 } else { failures + 1 };
            let mut pause = match (&result, failures) {
                (Ok(()), 0) => Duration::ZERO,
                _ => Period::millis(50)
                    .backed_off(failures, Period::seconds(2))
                    .0
                    .mul_f32(0.5 + fastrand::f32()),
            };
            if !self.shared.lock().behind.contains_key(&self.source) {
                failing_since = None;
            }
            if let Err(error) = result {
                // 410 Gone, and the 504 of a server whose storage is behind our version, both need a new list.
                if error.is_denial()
                    || matches!(error.code(), Some(410 | 504))
                    || matches!(error, ApiError::Malformed(_))
                {
                    resume.version = None;
                }
                let is_lasting = STALE_AFTER < failing_since.get_or_insert(Instant::now()).elapsed();
                let is_refused = error.is_denial() && (is_lasting || !self.may_be_restarting(resume.access));
                if is_refused {
                    resume.access = Access::Denied;
                    pause = POLL;
                }
                self.shared.update(|state| {
                    let has_changed = if is_refused {
                        state.refuse(&self.source, &error)
                    } else {
                        state.fail(&self.source, error)
                    };
                    has_changed | state.cluster.coverage.set_stale(&self.source, is_lasting)
                });
            }
            sleep(pause).await;
        }
    }

    /// An API server that has just started denies everything, until it has loaded its roles.
    fn may_be_restarting(&self, access: Access) -> bool {
        match access {
            Access::Granted => true,
            Access::Denied => false,
            Access::Unknown => self.shared.lock().is_failing_besides(&self.source),
        }
    }

    async fn follow(&self, resume: &mut Resume) -> Result<(), ApiError> {
        let version = match &mut resume.version {
            Some(version) => version,
            None => resume.version.insert(self.list(resume.access).await?),
        };
        if version.is_empty() {
            // The kind is not installed, but may be later.
            self.shared.update(|state| state.grant(&self.source) | state.catch_up(&self.source));
            sleep(POLL / 3).await;
            resume.version = None;
            return Ok(());
        }
        // Whatever swallowed the last watch may still let one open. This one then has to end to show that it works.
        let lifetime = if resume.was_silent { 1 } else { fastrand::u32(WATCH_SECONDS) };
        let query = api::query(&self.source);
        let path = format!(
            "{query}watch=1&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={version}"
        );
        let api = &self.shared.api;
        let connections = api.connections();
        let silent = |_| {
            api.drop_connections(connections);
            api.unreachable(&std::io::Error::other(format!("the watch was silent for {SILENCE}")))
        };
        let open =
            || async { timeout(SILENCE.0, api.open(http::Method::GET, &path, None)).await.map_err(silent)? };
        let mut body = api.with_retries(open).await?.into_body();
        resume.access = Access::Granted;
        self.shared.update(|state| state.grant(&self.source));
        if !resume.was_silent {
            self.shared.update(|state| state.catch_up(&self.source));
        }

        let mut pending = Vec::new();
        loop {
            let next = timeout(SILENCE.0, body.frame()).await;
            resume.was_silent = next.is_err();
            let Some(frame) = next.map_err(silent)? else { return Ok(()) };
            let Ok(data) = frame.map_err(|error| api.unreachable(&error))?.into_data() else { continue };
            for part in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    *version = self.handle(&std::mem::take(&mut pending))?;
                }
            }
        }
    }

    async fn list(&self, access: Access) -> Result<Name, ApiError> {
        let Self { shared, source } = self;
        shared.lock().begin_list(source);
        let on_page = |page| shared.update(|state| state.apply_page(source, page));
        let version = shared.api.list(source.0, &api::query(source), on_page).await?;
        shared.update(|state| state.end_list(source) | (access != Access::Denied && state.grant(source)));
        Ok(version)
    }

    /// Applies one line of a watch, and returns the version to resume from.
    fn handle(&self, line: &[u8]) -> Result<Name, ApiError> {
        let event: Event<'_> = serde_json::from_slice(line)?;
        let (source, json) = (&self.source, event.object.get());
        match event.r#type.as_str() {
            "ERROR" => Err(ApiError::refusal(500, None, json)),
            "BOOKMARK" => Ok(serde_json::from_str::<Bookmark>(json)?.metadata.resource_version),
            change => {
                let object = (Codec::of(source.0).object)(source.0, json)?;
                let version = object.meta().version.0.clone();
                self.shared.update(|state| {
                    let has_changed = match change {
                        "DELETED" => state.delete(source, &object.key()),
                        _ => state.apply(source, object),
                    };
                    state.events.seen += 1;
                    state.events.ignored += u64::from(!has_changed);
                    has_changed
                });
                Ok(version)
            }
        }
    }

    /// `/scale` cannot be watched. Owners are read when their pods come or go, while they surge, and now and then.
    async fn poll_owners(&self) -> Result<(), ApiError> {
        let (shared, source) = (&self.shared, &self.source);
        let (mut resolver, mut tried, mut failure) = (Resolver::default(), HashMap::new(), None);
        let started = Instant::now();
        while started.elapsed() < POLL {
            let referenced = owners::referenced(&shared.lock().cluster, &source.1);
            for (uid, (namespace, owner)) in referenced {
                let key = Key { kind: source.0, namespace: namespace.clone(), name: uid };
                let (is_surging, pods) = {
                    let cluster = &shared.lock().cluster;
                    (
                        cluster.object(&key).is_some_and(|it| marks::is_marked(it.meta())),
                        WorkloadPods::under(cluster, &namespace, &owner, Timestamp::MIN).active(),
                    )
                };
                if tried.insert(key.clone(), pods) != Some(pods) || is_surging {
                    // One owner that cannot be read must not hide the others.
                    let error = shared.read_owner(&mut resolver, &namespace, &owner).await.err();
                    if error.as_ref().is_some_and(|error| error.code().is_some()) {
                        shared.update(|state| state.delete(source, &key));
                    }
                    failure = error.or(failure);
                }
            }
            shared.update(|state| match failure.clone() {
                None => {
                    state.keep_only(source, |key| tried.contains_key(key))
                        | state.grant(source)
                        | state.catch_up(source)
                }
                Some(error) => state.fail(source, error),
            });
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}
