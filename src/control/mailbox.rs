//! How a command asks the daemon that holds the Lease: by annotations on the `Repository` object.

mod annotation;
mod error;
mod strict;

use std::time::Duration;

use chrono::Utc;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use self::annotation::{RequestAnnotation, expiry};
pub use self::{
    annotation::{Incoming, Internal},
    error::Error,
};
use crate::{
    cluster::{self, Client, OrAbsent},
    config::{Namespace, RepositoryName, Username},
    manifest::{Live, ObjectId},
    state::Lease,
    status::{Answer, Watcher, repository_resource},
};

const REQUEST: &str = "request.moorline.dev/";
const ANSWER: &str = "answer.moorline.dev/";
/// The sender renews a request while it waits. This leaves room for clocks that differ.
const LIFETIME: Duration = Duration::from_secs(90);
const LEASE_CHECK: Duration = Duration::from_secs(2);
/// The poll interval for a user who may not watch the `Repository` object.
const POLL: Duration = Duration::from_millis(250);
const CHECKS_PER_RENEWAL: u32 = 5;
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(5);

/// Identifies a request and its answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(String);

pub enum Reply {
    Answered(Answer),
    NoDaemon,
    /// The sender stopped waiting. The daemon may have begun the work.
    GaveUp,
}

pub struct Mailbox {
    client: Client,
    namespace: Namespace,
    repository: RepositoryName,
    id: ObjectId,
    by: Option<Username>,
}

/// The requests on a `Repository` object that are neither answered nor expired. A request in progress is
/// included until its answer is written, so the caller must remember which IDs it has taken.
pub fn requests<R: Serialize + DeserializeOwned>(repository: &Live) -> Vec<(RequestId, Incoming<R>)> {
    let request_ids =
        keys(repository).filter_map(|key| Some(RequestId(key.strip_prefix(REQUEST)?.to_owned())));
    let open = |request_id: &RequestId| {
        repository.annotation(&request_id.key(ANSWER)).is_none() && request_id.is_awaited(repository)
    };
    let read = |request_id: RequestId| {
        Some((request_id.clone(), Incoming::read(repository.annotation(&request_id.key(REQUEST))?)))
    };
    request_ids.filter(open).filter_map(read).collect()
}

fn keys(repository: &Live) -> impl Iterator<Item = &String> {
    repository.metadata()["annotations"].as_object().into_iter().flat_map(Map::keys)
}

impl RequestId {
    fn key(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.0)
    }

    /// A request without an expiry lasts as long as the answer that refuses it.
    fn is_awaited(&self, repository: &Live) -> bool {
        let Some(request) = repository.annotation(&self.key(REQUEST)) else { return false };
        let expires = expiry(request).or_else(|| expiry(repository.annotation(&self.key(ANSWER))?));
        expires.is_none_or(|expires| Utc::now() < expires)
    }
}

impl Mailbox {
    pub fn new(client: &Client, namespace: &Namespace, repository: &RepositoryName) -> Self {
        Self {
            client: client.unfenced(),
            namespace: namespace.clone(),
            repository: repository.clone(),
            id: repository_resource().id(namespace, repository),
            by: None,
        }
    }

    pub fn on_behalf_of(self, user: &Username) -> Self {
        Self { by: Some(user.clone()), ..self }
    }

    /// Whether the sender still waits. A watch that lags shows requests that were withdrawn since.
    pub async fn is_awaited(&self, request_id: &RequestId) -> Result<bool, Error> {
        let live = self.client.get(&repository_resource(), &self.id).await?;
        Ok(live.is_some_and(|live| request_id.is_awaited(&live)))
    }

    /// Writes the answer, and removes the annotations left by senders that were killed.
    pub async fn answer(&self, request_id: &RequestId, answer: &Answer) -> Result<(), Error> {
        let Some(live) = self.client.get(&repository_resource(), &self.id).await? else { return Ok(()) };
        let is_awaited = |request_id: &RequestId| request_id.is_awaited(&live);
        let is_abandoned = |key: &&String| {
            let request_id = key.strip_prefix(REQUEST).or(key.strip_prefix(ANSWER));
            request_id.is_some_and(|request_id| !is_awaited(&RequestId(request_id.to_owned())))
        };
        let mut patch: Map<_, _> =
            keys(&live).filter(is_abandoned).map(|key| (key.clone(), Value::Null)).collect();
        if is_awaited(request_id) {
            let mut answer = json!(answer.shortened());
            answer["expires"] = json!(Utc::now() + LIFETIME);
            patch.insert(request_id.key(ANSWER), answer.to_string().into());
        }
        Ok(self.annotate(patch.into()).await?)
    }

    /// Writes the request and waits for its answer, for as long as a daemon holds `lease`. Then removes both.
    pub async fn ask(
        &self,
        request: &impl Serialize,
        lease: &Lease,
        give_up: impl Future<Output = ()>,
    ) -> Result<Reply, Error> {
        if !lease.has_daemon().await? {
            return Ok(Reply::NoDaemon);
        }
        let request_id = RequestId(format!("{:016x}", fastrand::u64(..)));
        self.post(&request_id, request).await?;
        let reply = tokio::select! {
            biased;
            answer = self.await_answer(&request_id) => answer.map(Reply::Answered),
            gone = self.renew(&request_id, request, lease) => gone.map(|()| Reply::NoDaemon),
            () = give_up => Ok(Reply::GaveUp),
        };
        let withdrawal = self.annotate(json!({request_id.key(REQUEST): null, request_id.key(ANSWER): null}));
        if !matches!(timeout(WITHDRAW_TIMEOUT, withdrawal).await, Ok(Ok(()))) {
            tracing::warn!(repository = %self.id.name, "cannot withdraw the request; it expires by itself");
        }
        reply
    }

    /// Asks the repository's daemon to fetch now. The answer is `Done` once every release has published its
    /// status for the fetched commit, and otherwise `Error`, with the reason in the JSON's `errors`.
    pub async fn ask_to_fetch(
        &self,
        lease: &Lease,
        give_up: impl Future<Output = ()>,
    ) -> Result<Reply, Error> {
        self.ask(&Internal::<()>::Fetch {}, lease, give_up).await
    }

    async fn await_answer(&self, request_id: &RequestId) -> Result<Answer, Error> {
        let key = request_id.key(ANSWER);
        let watcher = Watcher::repositories(&self.client, &self.namespace);
        let text = match watcher.wait_for_annotation(&self.repository, &key).await {
            Err(error) if error.has_code(403) => self.poll_for_annotation(&key).await?,
            watched => watched?,
        };
        serde_json::from_str(&text).map_err(|_| Error::UnreadableAnswer)
    }

    async fn poll_for_annotation(&self, key: &str) -> Result<String, cluster::Error> {
        loop {
            let live = match self.client.get(&repository_resource(), &self.id).await {
                Err(error) if error.is_transient() => None,
                read => read?,
            };
            if let Some(value) = live.as_ref().and_then(|live| live.annotation(key)) {
                return Ok(value.to_owned());
            }
            sleep(POLL).await;
        }
    }

    /// Keeps the request from expiring. Returns when no daemon holds the Lease any more.
    async fn renew(
        &self,
        request_id: &RequestId,
        request: &impl Serialize,
        lease: &Lease,
    ) -> Result<(), Error> {
        for check in 1u32.. {
            sleep(LEASE_CHECK).await;
            let renewal = async {
                if check.is_multiple_of(CHECKS_PER_RENEWAL) {
                    self.post(request_id, request).await?;
                }
                Ok::<_, Error>(lease.has_daemon().await?)
            };
            match renewal.await {
                Ok(false) => break,
                Err(error) if !error.is_transient() => return Err(error),
                Ok(true) | Err(_) => {}
            }
        }
        Ok(())
    }

    async fn post(&self, request_id: &RequestId, request: &impl Serialize) -> Result<(), cluster::Error> {
        let annotation = RequestAnnotation { expires: Utc::now() + LIFETIME, request, by: self.by.clone() };
        self.annotate(json!({request_id.key(REQUEST): serde_json::to_string(&annotation)?})).await
    }

    /// The daemon restores a `Repository` object that was deleted, and the next renewal finds it.
    async fn annotate(&self, annotations: Value) -> Result<(), cluster::Error> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.client.merge_patch(&repository_resource(), &self.id, &patch).await.or_absent().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_that_someone_still_waits_for_are_offered() {
        let annotation =
            |request: &str, expires| json!(RequestAnnotation { expires, request, by: None }).to_string();
        let (past, future) = (Utc::now() - LEASE_CHECK, Utc::now() + LIFETIME);
        let repository = Live(json!({"metadata": {"annotations": {
            "request.moorline.dev/1": annotation("open", future),
            "request.moorline.dev/2": annotation("expired", past),
            "request.moorline.dev/3": annotation("answered", future),
            "answer.moorline.dev/3": "{}",
            "request.moorline.dev/4": "not JSON",
        }}}));
        let offered = requests::<String>(&repository);
        assert_eq!(offered[0], (RequestId("1".to_owned()), Incoming::Request("open".to_owned(), None)));
        assert!(matches!(&offered[1..], [(RequestId(id), Incoming::NotUnderstood(_))] if id == "4"));
    }
}
