//! A cache of all status objects, whichever replica writes them. They are watched only while it is in use.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    status::{Cache, ReleaseObject, RepositoryObject, Watcher},
    sync::Services,
};

/// How long the watches stay open after the last request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct StatusCache {
    /// `None` while nothing is watched.
    active: Arc<Mutex<Option<Active>>>,
}

struct Active {
    caches: Arc<Caches>,
    last_used: Instant,
}

#[derive(Default)]
pub struct Caches {
    pub releases: watch::Sender<Cache<ReleaseObject>>,
    pub repositories: watch::Sender<Cache<RepositoryObject>>,
}

impl StatusCache {
    /// Starts the watches if they are not running, and waits briefly for their first lists.
    pub async fn get(&self, services: &Services) -> Arc<Caches> {
        let caches = {
            let mut active = self.active.lock();
            let active = active.get_or_insert_with(|| self.start(services));
            active.last_used = Instant::now();
            active.caches.clone()
        };
        let answered = async {
            drop(caches.releases.subscribe().wait_for(|cache| cache.has_answer).await);
            drop(caches.repositories.subscribe().wait_for(|cache| cache.has_answer).await);
        };
        // After a timeout, each cache's `problem` says that the cluster has not answered.
        timeout(FIRST_LIST_TIMEOUT, answered).await.ok();
        caches
    }

    fn start(&self, services: &Services) -> Active {
        let caches = Arc::new(Caches::default());
        let (client, namespace) = (services.home.clone(), services.instance.clone());
        let (filled, active) = (caches.clone(), self.active.clone());
        tokio::spawn(async move {
            let releases = Watcher::releases(&client, &namespace);
            let repositories = Watcher::repositories(&client, &namespace);
            tokio::select! {
                () = releases.fill_cache(&filled.releases) => {}
                () = repositories.fill_cache(&filled.repositories) => {}
                () = expire_when_idle(&active) => {}
            }
        });
        Active { caches, last_used: Instant::now() }
    }
}

/// Clears `active` and returns once no request has used it for `IDLE_TIMEOUT`.
async fn expire_when_idle(active: &Mutex<Option<Active>>) {
    loop {
        let expiry = {
            let mut active = active.lock();
            active.take_if(|active| active.last_used.elapsed() >= IDLE_TIMEOUT);
            active.as_ref().map(|active| active.last_used + IDLE_TIMEOUT)
        };
        let Some(expiry) = expiry else { return };
        sleep_until(expiry).await;
    }
}
