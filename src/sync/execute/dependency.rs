//! Reading and watching a dependency that is an object, or a release of another repository.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::UnitExecutor;
use crate::{
    config::ReleaseId,
    manifest::GroupKind,
    observe::ObjectWait,
    plan::{
        Cluster, ExternalDependency, Failure, Fetched, NOT_READY, Phase, Stored, dependency_units,
        unready_release,
    },
    state::{self, Store},
    status::{ReleaseObject, Watcher, read_release},
    sync::Services,
};

/// For a release whose status object says Ready before its stored state does.
const POLL: Duration = Duration::from_secs(5);
const RENAMED_POLL: Duration = Duration::from_secs(30);

pub(super) enum Awaited {
    Object(Box<ObjectWait>),
    Release(ReleaseWait),
}

pub(super) struct ReleaseWait {
    services: Arc<Services>,
    store: Store,
    id: ReleaseId,
    /// The dependant's.
    cluster: Cluster,
}

impl Awaited {
    pub fn new(unit: UnitExecutor, dependency: ExternalDependency) -> Result<Self, Failure> {
        let session = unit.executor.session;
        Ok(match dependency {
            ExternalDependency::Release(id, cluster) => {
                let (services, store) = (session.services.clone(), session.store.of(&id.repository));
                Self::Release(ReleaseWait { services, store, id, cluster })
            }
            ExternalDependency::Object(target, dependency) => {
                let (clusters, access) = (session.services.clusters.clone(), unit.access(&target.cluster)?);
                let kind = GroupKind::of(&dependency.api_version, &dependency.kind);
                let check = unit.planner.checks().find(&kind).cloned();
                Self::Object(Box::new(ObjectWait { clusters, access, target, dependency, check }))
            }
        })
    }

    /// Why it is not ready, if it is not.
    pub async fn unready(&self) -> Result<Option<String>, Failure> {
        match self {
            Self::Object(object) => Ok(object.unready().await?),
            Self::Release(release) => Ok(release.first_unready().await?.map(|(_, why)| why.to_owned())),
        }
    }

    pub async fn until_ready(self) {
        match self {
            Self::Object(object) => object.until_ready().await,
            Self::Release(release) => release.until_ready().await,
        }
    }
}

impl ReleaseWait {
    /// The first of the units waited for that is not Ready, and why.
    async fn first_unready(&self) -> Result<Option<(ReleaseId, &'static str)>, state::Error> {
        let stored = self.store.load_units(&self.id.name.release()).await?;
        if stored.is_empty() {
            return Ok(unready_release(&Stored::default()).map(|why| (self.id.clone(), why)));
        }
        for name in dependency_units(stored.keys().cloned().collect(), &self.cluster) {
            let why = stored.get(&name).and_then(unready_release);
            let id = ReleaseId { repository: self.id.repository.clone(), name };
            // The stored state decides. The status object can only add that a pass is at work on a newer commit.
            let status = read_release(&self.services.home, &self.services.instance, &id).await?;
            if let Some(why) = status.filter(|status| !says_ready(status)).map(|_| NOT_READY).or(why) {
                return Ok(Some((id, why)));
            }
        }
        Ok(None)
    }

    async fn until_ready(self) {
        let watcher = Watcher::releases(&self.services.home, &self.services.instance);
        loop {
            let unit = match self.first_unready().await {
                Ok(None) => return,
                Ok(Some((unit, _))) => unit,
                Err(_) => self.id.clone(),
            };
            // A release that is not stored yet may turn out to have units, whose status objects have other names.
            timeout(RENAMED_POLL, watcher.wait_for_release(&unit, says_ready)).await.ok();
            match self.first_unready().await {
                Ok(None) => return,
                _ => sleep(POLL).await,
            }
        }
    }
}

fn says_ready(release: &ReleaseObject) -> bool {
    release.status.phase == Phase::Ready
}

pub(super) async fn fetch(
    unit: UnitExecutor<'_>,
    id: ReleaseId,
    cluster: Cluster,
) -> Result<Fetched, Failure> {
    let services = &unit.executor.session.services;
    match (services.ask_to_fetch)(services, &id.repository).await? {
        Some(outage) => Ok(Fetched::NoDaemon(outage.message)),
        None => {
            Ok(Fetched::Done(Awaited::new(unit, ExternalDependency::Release(id, cluster))?.unready().await?))
        }
    }
}
