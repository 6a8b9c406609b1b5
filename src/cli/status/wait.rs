//! `status --wait`: first for the commit to arrive, and then for the releases to settle.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blocker::blocker,
    commit::{CommitCheck, missing_repository_note},
    outages::outages,
    overview::{self, Releases, Repositories},
    watch::until,
};
use crate::{
    cli::{Error, names},
    config::{ReleaseId, RepositoryName},
    manifest::Live,
    plan::some_of,
    report::is_settled,
    state,
    status::{Outage, StatusObject, release_resource, repository_resource},
    sync::Services,
};

/// Each look may ask a git server.
const LOOK_FOR_COMMIT: Duration = Duration::from_secs(15);
const LOOK_FOR_DAEMON: Duration = Duration::from_secs(3);

pub struct WaitTarget<'a> {
    pub release: Option<&'a str>,
    pub commit: Option<&'a str>,
}

#[derive(Default)]
pub struct WaitResult {
    /// Those that have the commit. `None` means all.
    pub repositories: Option<BTreeSet<RepositoryName>>,
    /// Why the goal was not reached.
    pub unmet: Option<String>,
}

impl WaitTarget<'_> {
    pub async fn wait(&self, services: &Services, limit: Duration) -> Result<WaitResult, Error> {
        // A cluster that cannot be reached at all is an error now, and no timeout later.
        let known = overview::repositories(&services.home, &services.instance).await?;
        let mut waited =
            WaitResult { unmet: Some("the cluster's answer".to_owned()), ..WaitResult::default() };
        match tokio::time::timeout(limit, self.pursue(services, &known, &mut waited)).await {
            Ok(result) => waited.unmet = result?,
            Err(_) => {
                let limit = humantime::format_duration(limit);
                waited.unmet = waited.unmet.map(|what| format!("after {limit}, still waiting for {what}"));
            }
        }
        Ok(waited)
    }

    /// Keeps in `so_far` what it is waiting for.
    async fn pursue(
        &self,
        services: &Services,
        known: &Repositories,
        so_far: &mut WaitResult,
    ) -> Result<Option<String>, Error> {
        if let Some(commit) = self.commit {
            let mut commit_check = CommitCheck::new(services, commit, self.release);
            let with_commit = async |all: &Repositories| match commit_check.check(all).await {
                Ok(Ok(with_commit)) => Some(Ok(with_commit)),
                Ok(Err(awaited)) => {
                    so_far.unmet = Some(awaited);
                    None
                }
                Err(error) if error.is_transient() => None,
                Err(error) => Some(Err(error)),
            };
            let read = |live: Live| Some((live.name().parse().ok()?, StatusObject::read(&live)));
            so_far.repositories =
                Some(until(services, &repository_resource(), LOOK_FOR_COMMIT, read, with_commit).await??);
        }
        let scope = so_far.repositories.clone();
        let in_scope = |name: &RepositoryName| scope.as_ref().is_none_or(|names| names.contains(name));
        // Listed only now, so that no status from before the commit is taken for its result.
        let settled = async |all: &Releases| {
            let selected = |id: &ReleaseId| {
                in_scope(&id.repository) && self.release.is_none_or(|it| names::matches_name(id, it))
            };
            let releases: Vec<_> = all.iter().filter(|(id, _)| selected(id)).collect();
            let open: Vec<_> = releases.iter().filter(|(_, release)| !is_settled(&release.status)).collect();
            if let Some(blocker) = open.iter().find_map(|(id, _)| blocker(all, id)) {
                return Some(Ok(Err(format!("waiting will not help {blocker}"))));
            }
            let awaited: Vec<_> =
                open.iter().map(|(id, it)| format!("{id} ({})", it.status.message)).collect();
            so_far.unmet = Some(match self.release {
                _ if !open.is_empty() => some_of(&awaited),
                Some(typed) => format!("release {typed} to appear{}", missing_repository_note(known, typed)),
                None => "a release to appear".to_owned(),
            });
            let repositories: BTreeSet<_> = releases.iter().map(|(id, _)| id.repository.clone()).collect();
            if !open.is_empty() || (releases.is_empty() && scope.is_none()) {
                return None;
            }
            // A daemon that restarts or has lent its Lease comes back, so its absence does not end the wait.
            so_far.unmet = Some("the cluster's answer".to_owned());
            match missing_daemon(services, &repositories).await {
                Ok(None) => return Some(Ok(Ok(repositories))),
                Ok(Some(outage)) => so_far.unmet = Some(format!("a daemon: {}", outage.message)),
                Err(error) if error.is_transient() => {}
                Err(error) => return Some(Err(error)),
            }
            None
        };
        let read =
            |live: Live| Some((live.name().replacen('.', "/", 1).parse().ok()?, StatusObject::read(&live)));
        let concerned = match until(services, &release_resource(), LOOK_FOR_DAEMON, read, settled).await?? {
            Ok(concerned) => concerned,
            Err(unmet) => return Ok(Some(unmet)),
        };
        // Releases stay Ready at their last good revision when a commit cannot be read at all.
        let all = overview::repositories(&services.home, &services.instance).await?;
        let mut selected = all
            .iter()
            .filter(|(name, _)| in_scope(name) && (self.release.is_none() || concerned.contains(name)));
        Ok(selected.find_map(|(name, repository)| Some(format!("{name}: {}", repository.status.problem()?))))
    }
}

async fn missing_daemon(
    services: &Services,
    names: &BTreeSet<RepositoryName>,
) -> Result<Option<Outage>, state::Error> {
    let all = overview::repositories(&services.home, &services.instance).await?;
    let mut outages = outages(&services.home, &services.instance, &all).await?.unwrap_or_default();
    Ok(names.iter().find_map(|name| outages.remove(name)))
}
