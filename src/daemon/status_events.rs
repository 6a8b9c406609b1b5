//! One watch on all `Repository` objects and one on all `Release` objects, for requests and deletions.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use super::Daemon;
use crate::{
    cluster::{self, Change, OrAbsent, Query},
    config::{ReleaseId, ReleaseName, RepositoryName},
    manifest::Live,
    status::{release_resource, repository_resource},
};

/// A new value asks the replica that holds the Lease to fetch.
const PROMPT: &str = "moorline.dev/fetch";

pub enum StatusEvent {
    /// Its metadata, or `None` if it is not there.
    Repository(Option<Live>),
    ReleaseGone(ReleaseName),
    /// All of the repository's that are there.
    Releases(BTreeSet<ReleaseName>),
}

#[derive(Default)]
pub struct StatusEvents(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    repositories: BTreeMap<RepositoryName, Live>,
    listeners: BTreeMap<RepositoryName, mpsc::UnboundedSender<StatusEvent>>,
}

impl StatusEvents {
    /// Starts with the `Repository` object as last seen, which may hold a request already.
    pub fn subscribe(&self, name: &RepositoryName) -> mpsc::UnboundedReceiver<StatusEvent> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut seen = self.0.lock();
        seen.listeners.retain(|_, listener| !listener.is_closed());
        seen.listeners.insert(name.clone(), sender);
        if let Some(live) = seen.repositories.get(name) {
            seen.tell(name, StatusEvent::Repository(Some(live.clone())));
        }
        receiver
    }
}

impl Seen {
    fn tell(&self, name: &RepositoryName, event: StatusEvent) {
        if let Some(listener) = self.listeners.get(name) {
            listener.send(event).ok();
        }
    }

    fn put_repository(&mut self, daemon: &Daemon, live: Live) {
        let Ok(name) = live.name().parse() else { return };
        let before = self.repositories.insert(RepositoryName::clone(&name), live.clone());
        let is_prompted = before.is_some_and(|before| before.annotation(PROMPT) != live.annotation(PROMPT));
        let is_ours = self.listeners.get(&name).is_some_and(|listener| !listener.is_closed());
        if let Some(repository) = daemon.repository(&name).filter(|_| is_prompted && is_ours) {
            repository.fetch_trigger.notify_one();
        }
        self.tell(&name, StatusEvent::Repository(Some(live)));
    }

    fn keep_repositories(&mut self, exists: impl Fn(&RepositoryName) -> bool) {
        self.repositories.retain(|name, _| exists(name));
        for name in self.listeners.keys().filter(|name| !exists(name)) {
            self.tell(name, StatusEvent::Repository(None));
        }
    }

    fn list_releases(&self, listed: &[Option<ReleaseId>]) {
        for name in self.listeners.keys() {
            let own = listed.iter().flatten().filter(|id| id.repository == *name);
            self.tell(name, StatusEvent::Releases(own.map(|id| id.name.clone()).collect()));
        }
    }
}

/// Never ends.
pub async fn follow(daemon: &Daemon) {
    let (home, seen, unserved) = (&daemon.services.home, &daemon.status_events.0, Notify::new());
    let query = |resource| Query::new(&resource, Some(&daemon.services.instance)).metadata_only();
    let (repositories, releases) = (query(repository_resource()), query(release_resource()));
    let failed = |error: cluster::Error| match error.refusal().map(|refusal| refusal.code) {
        Some(404) => unserved.notify_one(),
        Some(403) => tracing::warn!(%error, "cannot watch the status objects, so commands go unheard"),
        _ => tracing::debug!(%error, "cannot watch the status objects"),
    };
    let on_repository = |change: Change<Live>| {
        let mut seen = seen.lock();
        match change {
            Change::Listed(listed, _) => {
                seen.keep_repositories(|name| listed.iter().any(|live| live.name() == &**name));
                listed.into_iter().for_each(|live| seen.put_repository(daemon, live));
            }
            Change::Put(live) => seen.put_repository(daemon, live),
            Change::Gone(live) => seen.keep_repositories(|name| live.name() != &**name),
            Change::Failed(error) => failed(error),
        }
        ControlFlow::<()>::Continue(())
    };
    let on_release = |change: Change<Option<ReleaseId>>| {
        match change {
            Change::Listed(listed, _) => seen.lock().list_releases(&listed),
            Change::Gone(Some(id)) => seen.lock().tell(&id.repository, StatusEvent::ReleaseGone(id.name)),
            Change::Put(_) | Change::Gone(None) => {}
            Change::Failed(error) => failed(error),
        }
        ControlFlow::<()>::Continue(())
    };
    let restore_crds = async {
        loop {
            unserved.notified().await;
            if let Err(error) = daemon.prepare(Some(Instant::now())).await {
                tracing::warn!(%error, "cannot restore the CRDs of the status objects");
            }
        }
    };
    tokio::select! {
        () = home.follow(&repositories, None, |live| live, on_repository) => {}
        () = home.follow(&releases, None, |live| live.name().replacen('.', "/", 1).parse().ok(), on_release) => {}
        () = restore_crds => {}
    }
}

pub async fn forward_fetch_trigger(daemon: &Daemon, name: &RepositoryName) -> Result<(), cluster::Error> {
    let (resource, client) = (repository_resource(), daemon.services.home.unfenced());
    let patch = json!({"metadata": {"annotations": {PROMPT: format!("{:016x}", fastrand::u64(..))}}});
    let id = resource.id(&daemon.services.instance, name);
    client.merge_patch(&resource, &id, &patch).await.or_absent().map(drop)
}
