//! Reading and watching a dependency that is an object, or a release of another repository.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::UnitExecutor;
use crate::{
    config::ReleaseId,
    manifest::GroupKind,
    observe::ObjectWait,
    plan::{ExternalDependency, Failure, Fetched, NOT_READY, Phase, Stored, unready_release},
    state::{self, Store},
    status::{ReleaseObject, Watcher, read_release},
    sync::Services,
};

/// For a release whose status object says Ready before its stored state does.
const POLL: Duration = Duration::from_secs(5);

pub(super) enum Awaited {
    Object(Box<ObjectWait>),
    Release { services: Arc<Services>, store: Store, id: ReleaseId },
}

impl Awaited {
    pub fn new(unit: UnitExecutor, dependency: ExternalDependency) -> Result<Self, Failure> {
        let session = unit.executor.session;
        Ok(match dependency {
            ExternalDependency::Release(id) => Self::Release {
                services: session.services.clone(),
                store: session.store.of(&id.repository),
                id,
            },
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
        let (services, store, id) = match self {
            Self::Object(object) => return Ok(object.unready().await?),
            Self::Release { services, store, id } => (services, store, id),
        };
        // The stored state decides. The status object can only add that a pass is at work on a newer commit.
        let status =
            read_release(&services.home, &services.instance, id).await.map_err(state::Error::from)?;
        if status.is_some_and(|status| !says_ready(&status)) {
            return Ok(Some(NOT_READY.to_owned()));
        }
        let stored = match store.load_release(&id.name).await {
            Err(state::Error::Damaged(_)) => Stored { is_damaged: true, ..Stored::default() },
            state => state?.stored,
        };
        Ok(unready_release(&stored).map(str::to_owned))
    }

    pub async fn until_ready(self) {
        let (services, id) = match self {
            Self::Object(object) => return object.until_ready().await,
            Self::Release { ref services, ref id, .. } => (services, id),
        };
        let watcher = Watcher::releases(&services.home, &services.instance);
        loop {
            watcher.wait_for_release(id, says_ready).await.ok();
            if matches!(self.unready().await, Ok(None)) {
                return;
            }
            sleep(POLL).await;
        }
    }
}

fn says_ready(release: &ReleaseObject) -> bool {
    release.status.phase == Phase::Ready
}

pub(super) async fn fetch(unit: UnitExecutor<'_>, id: ReleaseId) -> Result<Fetched, Failure> {
    let services = &unit.executor.session.services;
    match (services.ask_to_fetch)(services, &id.repository).await? {
        Some(outage) => Ok(Fetched::NoDaemon(outage.message)),
        None => Ok(Fetched::Done(Awaited::new(unit, ExternalDependency::Release(id))?.unready().await?)),
    }
}
