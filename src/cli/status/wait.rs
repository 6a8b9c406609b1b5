//! `status --wait`: first for the commit to be deployed, and then for the releases to settle.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blocker::blocker,
    commit::{CommitCheck, CommitState, missing_repository_note},
    outages::outages,
};
use crate::{
    cli::{Error, names},
    config::{ReleaseId, RepositoryName},
    plan::some_of,
    report::is_settled,
    state,
    status::{Outage, Releases, Repositories, Watcher, list_repositories},
    sync::Services,
};

/// Each check may ask a git server.
const COMMIT_RECHECK: Duration = Duration::from_secs(15);
/// The watch does not report changes to Leases.
const DAEMON_RECHECK: Duration = Duration::from_secs(3);
const CLUSTER_ANSWER: &str = "the cluster's answer";

type Names = BTreeSet<RepositoryName>;

pub struct WaitTarget<'a> {
    pub release: Option<&'a str>,
    pub commit: Option<&'a str>,
}

pub struct WaitResult {
    /// The repositories that have the commit. `None` means all.
    pub repositories: Option<Names>,
    /// Why the target was not reached.
    pub unmet: Option<String>,
}

/// A wait in progress.
struct Wait<'a> {
    target: &'a WaitTarget<'a>,
    services: &'a Services,
    /// The repositories that existed when the wait began.
    known: Repositories,
    /// The repositories that have the commit. `None` means all.
    scope: Option<Names>,
    /// What to name if the time runs out.
    waiting_for: String,
}

enum ReleasesState {
    /// With the repositories of the releases.
    Settled(Names),
    /// With the release that needs a person, and why.
    Blocked(String),
}

impl WaitTarget<'_> {
    pub async fn wait(&self, services: &Services, limit: Duration) -> Result<WaitResult, Error> {
        // An unreachable cluster fails here at once, instead of at the timeout.
        let known = list_repositories(&services.home, &services.instance).await?;
        let mut wait =
            Wait { target: self, services, known, scope: None, waiting_for: CLUSTER_ANSWER.to_owned() };
        let unmet = match tokio::time::timeout(limit, wait.run()).await {
            Ok(unmet) => unmet?,
            Err(_) => {
                let limit = humantime::format_duration(limit);
                Some(format!("after {limit}, still waiting for {}", wait.waiting_for))
            }
        };
        Ok(WaitResult { repositories: wait.scope, unmet })
    }
}

impl Wait<'_> {
    /// Returns why the target cannot be reached, or `None` once it is.
    async fn run(&mut self) -> Result<Option<String>, Error> {
        if let Some(commit) = self.target.commit {
            self.scope = Some(self.wait_for_commit(commit).await?);
        }
        // Releases are listed only now, so that no status from before the commit is taken for its result.
        let watcher = Watcher::releases(&self.services.home, &self.services.instance);
        let check = async |all: &Releases| self.check_releases(all).await.transpose();
        match watcher.wait_until(DAEMON_RECHECK, check).await?? {
            ReleasesState::Settled(repositories) => self.repository_problem(&repositories).await,
            ReleasesState::Blocked(blocker) => Ok(Some(format!("waiting will not help {blocker}"))),
        }
    }

    async fn wait_for_commit(&mut self, commit: &str) -> Result<Names, Error> {
        let watcher = Watcher::repositories(&self.services.home, &self.services.instance);
        let mut commit_check = CommitCheck::new(self.services, commit, self.target.release);
        let check = async |all: &Repositories| match commit_check.check(all).await {
            Ok(CommitState::Reached(repositories)) => Some(Ok(repositories)),
            Ok(CommitState::Pending(what)) => {
                self.waiting_for = what;
                None
            }
            Err(error) if error.is_transient() => None,
            Err(error) => Some(Err(error)),
        };
        Ok(watcher.wait_until(COMMIT_RECHECK, check).await??)
    }

    /// Returns `None` if the wait goes on.
    async fn check_releases(&mut self, all: &Releases) -> Result<Option<ReleasesState>, state::Error> {
        let selected: Vec<_> = all.iter().filter(|(id, _)| self.selects(id)).collect();
        let unsettled: Vec<_> = selected.iter().filter(|(_, release)| !is_settled(&release.status)).collect();
        if let Some(blocker) = unsettled.iter().find_map(|(id, _)| blocker(all, id)) {
            return Ok(Some(ReleasesState::Blocked(blocker)));
        }
        if !unsettled.is_empty() {
            let messages: Vec<_> =
                unsettled.iter().map(|(id, release)| format!("{id} ({})", release.status.message)).collect();
            self.waiting_for = some_of(&messages);
            return Ok(None);
        }
        if selected.is_empty() && self.scope.is_none() {
            self.waiting_for = match self.target.release {
                Some(typed) => {
                    format!("release {typed} to appear{}", missing_repository_note(&self.known, typed))
                }
                None => "a release to appear".to_owned(),
            };
            return Ok(None);
        }
        let repositories = selected.iter().map(|(id, _)| id.repository.clone()).collect();
        // A daemon that restarts or has lent its Lease comes back, so a missing one does not end the wait.
        self.waiting_for = CLUSTER_ANSWER.to_owned();
        match missing_daemon(self.services, &repositories).await {
            Ok(None) => return Ok(Some(ReleasesState::Settled(repositories))),
            Ok(Some(outage)) => self.waiting_for = format!("a daemon: {}", outage.message),
            Err(error) if error.is_transient() => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Releases stay Ready at their last good revision when a commit cannot be read, so this is checked too.
    async fn repository_problem(&self, of_releases: &Names) -> Result<Option<String>, Error> {
        let mut all = list_repositories(&self.services.home, &self.services.instance).await?;
        all.retain(|name, _| {
            self.is_in_scope(name) && (self.target.release.is_none() || of_releases.contains(name))
        });
        Ok(all
            .iter()
            .find_map(|(name, repository)| Some(format!("{name}: {}", repository.status.problem()?))))
    }

    fn is_in_scope(&self, name: &RepositoryName) -> bool {
        self.scope.as_ref().is_none_or(|names| names.contains(name))
    }

    fn selects(&self, id: &ReleaseId) -> bool {
        self.is_in_scope(&id.repository)
            && self.target.release.is_none_or(|typed| names::matches_name(id, typed))
    }
}

async fn missing_daemon(services: &Services, names: &Names) -> Result<Option<Outage>, state::Error> {
    let all = list_repositories(&services.home, &services.instance).await?;
    let mut outages = outages(&services.home, &services.instance, &all).await?.unwrap_or_default();
    Ok(names.iter().find_map(|name| outages.remove(name)))
}
