//! List and watch: one list, then watches from its resourceVersion, and a new list if the server rejects that.

use std::{ops::ControlFlow, time::Duration};

use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{
    Client, Error, Query, Resource,
    client::{Request, with_deadline},
};
use crate::{
    config::Backoff,
    manifest::{Live, ObjectId, Refusal},
};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The server sends a bookmark about once a minute, so a longer silence is a dead connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(150);
/// A watch that lasted this long counts as a success, and resets the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(10);

pub enum Change<T> {
    /// A full list and its resourceVersion. Any object that is not in it no longer exists.
    Listed(Vec<T>, String),
    Put(T),
    /// Deleted, or no longer matching the query.
    Gone(T),
    /// The list or watch failed, and will be retried after a back-off.
    Failed(Error),
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Live,
}

impl Client {
    /// Passes each change to `sink` until that returns `Break`. Watches from `version`, or else lists first.
    pub async fn follow<T, B>(
        &self,
        query: &Query,
        mut version: Option<String>,
        reduce: impl Fn(Live) -> T,
        mut sink: impl FnMut(Change<T>) -> ControlFlow<B>,
    ) -> B {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let outcome = match &mut version {
                Some(version) => self.watch(query, version, &reduce, &mut sink).await,
                None => match self.list_reduced(query, &reduce).await {
                    Ok((items, listed)) => {
                        match sink(Change::Listed(items, version.insert(listed).clone())) {
                            ControlFlow::Break(result) => return result,
                            ControlFlow::Continue(()) => continue,
                        }
                    }
                    Err(error) => Err(error),
                },
            };
            let flow = outcome.unwrap_or_else(|error| {
                // List again: the resourceVersion may have expired, or be too new for a restored or
                // rebuilt cluster.
                if error.refusal().is_some() {
                    version = None;
                }
                if error.has_code(410) { ControlFlow::Continue(()) } else { sink(Change::Failed(error)) }
            });
            if let ControlFlow::Break(result) = flow {
                return result;
            }
            if started.elapsed() > STABLE_AFTER {
                backoff.reset();
            }
            sleep(backoff.next()).await;
        }
    }

    /// Waits until `check` has a result for the object, or for its absence. The caller sets the deadline.
    pub async fn wait_for<B>(
        &self,
        resource: &std::sync::Arc<Resource>,
        id: &ObjectId,
        check: impl FnMut(Option<&Live>) -> Option<B>,
    ) -> Result<B, Error> {
        self.wait_from(resource, id, None, check).await
    }

    /// As `wait_for`, but `check` sees every state after `known`, including the last one before a deletion.
    pub async fn wait_from<B>(
        &self,
        resource: &std::sync::Arc<Resource>,
        id: &ObjectId,
        known: Option<&Live>,
        mut check: impl FnMut(Option<&Live>) -> Option<B>,
    ) -> Result<B, Error> {
        let sink = |change: Change<Live>| {
            let result = match change {
                Change::Listed(items, _) => check(items.first()).map(Ok),
                Change::Put(live) => check(Some(&live)).map(Ok),
                Change::Gone(_) => check(None).map(Ok),
                Change::Failed(error) => (!error.is_transient()).then_some(Err(error)),
            };
            result.map_or(ControlFlow::Continue(()), ControlFlow::Break)
        };
        self.follow(
            &Query::one(resource, id),
            known.map(|live| live.resource_version().to_owned()),
            |live| live,
            sink,
        )
        .await
    }

    async fn watch<T, B>(
        &self,
        query: &Query,
        version: &mut String,
        reduce: &impl Fn(Live) -> T,
        sink: &mut impl FnMut(Change<T>) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Error> {
        let seconds = fastrand::u32(1200..2400).to_string();
        let mut request = Request::get(query.path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ]));
        if query.metadata_only {
            request.accept = METADATA;
        }
        let mut body = self.open(&request).await?.into_body();
        let connection = self.connection().await?;
        let mut pending = Vec::new();
        loop {
            let frame = match with_deadline(&connection, IDLE_TIMEOUT, async {
                body.frame().await.transpose()
            })
            .await
            {
                Ok(Some(frame)) => frame,
                Ok(None) | Err(Error::Deadline { .. }) => return Ok(ControlFlow::Continue(())),
                Err(error) => return Err(error),
            };
            for piece in frame.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if !piece.ends_with(b"\n") {
                    continue;
                }
                let Event { r#type, object } = serde_json::from_slice(&std::mem::take(&mut pending))?;
                if r#type == "ERROR" {
                    return Err(Error::Refused(Box::new(Refusal::deserialize(object.0)?)));
                }
                object.resource_version().clone_into(version);
                let flow = match r#type.as_str() {
                    "BOOKMARK" => continue,
                    "DELETED" => sink(Change::Gone(reduce(object))),
                    _ => sink(Change::Put(reduce(object))),
                };
                if flow.is_break() {
                    return Ok(flow);
                }
            }
        }
    }
}
