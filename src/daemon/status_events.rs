//! Passing changes of the status objects to the repository that they concern: requests, and deletions.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use super::Daemon;
use crate::{
    cluster::{self, OrAbsent},
    config::{ReleaseId, RepositoryName, UnitName},
    manifest::Live,
    status::{WatchEvent, Watcher, repository_resource},
};

/// A new value of this annotation asks the replica that holds the Lease to fetch.
const FETCH_ANNOTATION: &str = "moorline.dev/fetch";

pub enum StatusEvent {
    /// With the object's metadata, whose annotations hold the requests.
    RepositoryChanged(Live),
    RepositoryMissing,
    ReleaseDeleted(UnitName),
    /// The repository's releases that have a `Release` object.
    ReleasesListed(BTreeSet<UnitName>),
}

#[derive(Default)]
pub struct StatusEvents(Mutex<Dispatcher>);

#[derive(Default)]
struct Dispatcher {
    /// The last observed metadata of each `Repository` object.
    repositories: BTreeMap<RepositoryName, Live>,
    subscribers: BTreeMap<RepositoryName, mpsc::UnboundedSender<StatusEvent>>,
}

impl StatusEvents {
    /// The first event is the `Repository` object as last observed, which may hold a request already.
    pub fn subscribe(&self, name: &RepositoryName) -> mpsc::UnboundedReceiver<StatusEvent> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut dispatcher = self.0.lock();
        dispatcher.subscribers.retain(|_, subscriber| !subscriber.is_closed());
        dispatcher.subscribers.insert(name.clone(), sender);
        if let Some(live) = dispatcher.repositories.get(name) {
            dispatcher.send(name, StatusEvent::RepositoryChanged(live.clone()));
        }
        receiver
    }
}

impl Dispatcher {
    fn send(&self, name: &RepositoryName, event: StatusEvent) {
        if let Some(subscriber) = self.subscribers.get(name) {
            subscriber.send(event).ok();
        }
    }

    fn repository_changed(&mut self, daemon: &Daemon, name: RepositoryName, live: Live) {
        let before = self.repositories.insert(name.clone(), live.clone());
        let asks_to_fetch = before
            .is_some_and(|before| before.annotation(FETCH_ANNOTATION) != live.annotation(FETCH_ANNOTATION));
        let runs_here = self.subscribers.get(&name).is_some_and(|subscriber| !subscriber.is_closed());
        if asks_to_fetch
            && runs_here
            && let Some(repository) = daemon.repository(&name)
        {
            repository.trigger_fetch();
        }
        self.send(&name, StatusEvent::RepositoryChanged(live));
    }

    fn retain_repositories(&mut self, exists: impl Fn(&RepositoryName) -> bool) {
        self.repositories.retain(|name, _| exists(name));
        for name in self.subscribers.keys().filter(|name| !exists(name)) {
            self.send(name, StatusEvent::RepositoryMissing);
        }
    }

    fn releases_listed(&self, listed: &BTreeMap<ReleaseId, ()>) {
        for name in self.subscribers.keys() {
            let own = listed.keys().filter(|id| id.repository == *name);
            self.send(name, StatusEvent::ReleasesListed(own.map(|id| id.name.clone()).collect()));
        }
    }
}

/// Runs one watch on all `Repository` objects and one on all `Release` objects. Never returns.
pub async fn follow(daemon: &Daemon) {
    let (dispatcher, crd_missing) = (&daemon.status_events.0, Notify::new());
    let on_error = |error: cluster::Error| match error.refusal().map(|refusal| refusal.code) {
        Some(404) => crd_missing.notify_one(),
        Some(403) => tracing::warn!(%error, "cannot watch the status objects, so commands go unheard"),
        _ => tracing::debug!(%error, "cannot watch the status objects"),
    };
    let on_repository = |event: WatchEvent<RepositoryName, Live>| {
        let mut dispatcher = dispatcher.lock();
        match event {
            WatchEvent::Listed(listed) => {
                dispatcher.retain_repositories(|name| listed.contains_key(name));
                for (name, live) in listed {
                    dispatcher.repository_changed(daemon, name, live);
                }
            }
            WatchEvent::Changed(name, live) => dispatcher.repository_changed(daemon, name, live),
            WatchEvent::Deleted(deleted) => dispatcher.retain_repositories(|name| *name != deleted),
            WatchEvent::Failed(error) => on_error(error),
        }
    };
    let on_release = |event: WatchEvent<ReleaseId, ()>| match event {
        WatchEvent::Listed(listed) => dispatcher.lock().releases_listed(&listed),
        WatchEvent::Changed(..) => {}
        WatchEvent::Deleted(id) => {
            dispatcher.lock().send(&id.repository, StatusEvent::ReleaseDeleted(id.name))
        }
        WatchEvent::Failed(error) => on_error(error),
    };
    let repositories = Watcher::repositories(&daemon.services.home, &daemon.services.instance);
    let releases = Watcher::releases(&daemon.services.home, &daemon.services.instance);
    tokio::select! {
        () = repositories.follow_metadata(|live| live, on_repository) => {}
        () = releases.follow_metadata(drop, on_release) => {}
        () = restore_crds(daemon, &crd_missing) => {}
    }
}

async fn restore_crds(daemon: &Daemon, crd_missing: &Notify) {
    loop {
        crd_missing.notified().await;
        if let Err(error) = daemon.prepare(Some(Instant::now())).await {
            tracing::warn!(%error, "cannot restore the CRDs of the status objects");
        }
    }
}

/// Asks the replica that holds the repository's Lease to fetch.
pub async fn forward_fetch_trigger(daemon: &Daemon, name: &RepositoryName) -> Result<(), cluster::Error> {
    let (resource, client) = (repository_resource(), daemon.services.home.unfenced());
    let patch =
        json!({"metadata": {"annotations": {FETCH_ANNOTATION: format!("{:016x}", fastrand::u64(..))}}});
    let id = resource.id(&daemon.services.instance, name);
    client.merge_patch(&resource, &id, &patch).await.or_absent().map(drop)
}
