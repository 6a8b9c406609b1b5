//! Where `status` reads: in the cluster, or with `--server` from a daemon.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{outages::outages, overview};
use crate::{
    cli::{Error, names::Place, server::Server},
    config::RepositoryName,
    report::Overview,
    status::{Outage, Releases, Repositories, StatusObject, Watcher, list_releases, list_repositories},
    sync::Services,
};

/// A daemon answers from memory.
const POLL: Duration = Duration::from_secs(1);

pub enum Reader<'a> {
    Cluster(&'a Arc<Services>),
    Server(&'a Server<'a>),
}

impl Reader<'_> {
    pub fn place(&self) -> Place<'_> {
        match self {
            Self::Cluster(services) => Place::StateNamespace(&services.instance),
            Self::Server(_) => Place::Server,
        }
    }

    pub async fn overview(&self) -> Result<Overview, Error> {
        match self {
            Self::Cluster(services) => Ok(overview::read(services).await?),
            Self::Server(server) => server.overview(None).await,
        }
    }

    pub async fn repositories(&self) -> Result<Repositories, Error> {
        if let Self::Cluster(services) = self {
            return Ok(list_repositories(&services.home, &services.instance).await?);
        }
        let views = self.overview().await?.repositories.into_iter();
        Ok(views.map(|view| (view.name, StatusObject::new(view.summary, view.status))).collect())
    }

    /// Of one repository, or of all.
    pub async fn releases(&self, repository: Option<&RepositoryName>) -> Result<Releases, Error> {
        if let Self::Cluster(services) = self {
            return Ok(list_releases(&services.home, &services.instance, repository).await?);
        }
        let views = self.overview().await?.releases.into_iter();
        let views = views.filter(|view| repository.is_none_or(|name| view.id.repository == *name));
        Ok(views.map(|view| (view.id, StatusObject::new(view.summary, view.status))).collect())
    }

    /// Empty if the user may not find out.
    pub async fn outages(&self) -> Result<BTreeMap<RepositoryName, Outage>, Error> {
        if let Self::Cluster(services) = self {
            let all = self.repositories().await?;
            return Ok(outages(&services.home, &services.instance, &all).await?.unwrap_or_default());
        }
        let views = self.overview().await?.repositories.into_iter();
        Ok(views.filter_map(|view| Some((view.name, view.outage?))).collect())
    }

    /// Calls `check` until it has a result: after each change, and after `recheck` without one.
    pub async fn wait_for_releases<T>(
        &self,
        recheck: Duration,
        mut check: impl AsyncFnMut(&Releases) -> Option<T>,
    ) -> Result<T, Error> {
        if let Self::Cluster(services) = self {
            return Ok(Watcher::releases(&services.home, &services.instance)
                .wait_until(recheck, check)
                .await?);
        }
        loop {
            if let Some(all) = unless_transient(self.releases(None).await)?
                && let Some(result) = check(&all).await
            {
                return Ok(result);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// As [`Self::wait_for_releases`].
    pub async fn wait_for_repositories<T>(
        &self,
        recheck: Duration,
        mut check: impl AsyncFnMut(&Repositories) -> Option<T>,
    ) -> Result<T, Error> {
        if let Self::Cluster(services) = self {
            return Ok(Watcher::repositories(&services.home, &services.instance)
                .wait_until(recheck, check)
                .await?);
        }
        // Each check may ask a git server, so it is not made at every poll.
        let mut checked: Option<(Vec<_>, tokio::time::Instant)> = None;
        loop {
            if let Some(all) = unless_transient(self.repositories().await)? {
                let statuses: Vec<_> = all.values().map(|it| it.status.clone()).collect();
                if checked.as_ref().is_none_or(|(known, at)| *known != statuses || at.elapsed() >= recheck) {
                    checked = Some((statuses, tokio::time::Instant::now()));
                    if let Some(result) = check(&all).await {
                        return Ok(result);
                    }
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// A wait outlasts a daemon's restart.
fn unless_transient<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    match read {
        Err(error) if error.is_transient() => Ok(None),
        read => read.map(Some),
    }
}
