//! `status --wait`: first for the commit to be deployed, and then for the releases to settle.

use std::{collections::BTreeSet, time::Duration};

use super::{
    blocker::blocker,
    commit::{CommitCheck, CommitState, missing_repository_note},
    reader::Reader,
};
use crate::{
    cli::{Error, names},
    config::{ReleaseId, RepositoryName},
    plan::some_of,
    report::is_settled,
    source::Sources,
    status::{Outage, Releases, Repositories},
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
    reader: &'a Reader<'a>,
    sources: &'a Sources,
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
    pub async fn wait(
        &self,
        reader: &Reader<'_>,
        sources: &Sources,
        limit: Duration,
    ) -> Result<WaitResult, Error> {
        // An unreachable cluster fails here at once, instead of at the timeout.
        let known = reader.repositories().await?;
        let mut wait = Wait {
            target: self,
            reader,
            sources,
            known,
            scope: None,
            waiting_for: CLUSTER_ANSWER.to_owned(),
        };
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
        let reader = self.reader;
        let check = async |all: &Releases| self.check_releases(all).await.transpose();
        match reader.wait_for_releases(DAEMON_RECHECK, check).await?? {
            ReleasesState::Settled(repositories) => self.repository_problem(&repositories).await,
            ReleasesState::Blocked(blocker) => Ok(Some(format!("waiting will not help {blocker}"))),
        }
    }

    async fn wait_for_commit(&mut self, commit: &str) -> Result<Names, Error> {
        let reader = self.reader;
        let mut commit_check = CommitCheck::new(reader, self.sources, commit, self.target.release);
        let check = async |all: &Repositories| match commit_check.check(all).await {
            Ok(CommitState::Reached(repositories)) => Some(Ok(repositories)),
            Ok(CommitState::Pending(what)) => {
                self.waiting_for = what;
                None
            }
            Err(error) if error.is_transient() => None,
            Err(error) => Some(Err(error)),
        };
        reader.wait_for_repositories(COMMIT_RECHECK, check).await?
    }

    /// Returns `None` if the wait goes on.
    async fn check_releases(&mut self, all: &Releases) -> Result<Option<ReleasesState>, Error> {
        let selected: Vec<_> = all.iter().filter(|(id, release)| self.selects(id, &release.status)).collect();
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
        match missing_daemon(self.reader, &repositories).await {
            Ok(None) => return Ok(Some(ReleasesState::Settled(repositories))),
            Ok(Some(outage)) => self.waiting_for = format!("a daemon: {}", outage.message),
            Err(error) if error.is_transient() => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Releases stay Ready at their last good revision when a commit cannot be read, so this is checked too.
    async fn repository_problem(&self, of_releases: &Names) -> Result<Option<String>, Error> {
        let mut all = self.reader.repositories().await?;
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

    fn selects(&self, id: &ReleaseId, status: &crate::status::ReleaseStatus) -> bool {
        self.is_in_scope(&id.repository)
            && self
                .target
                .release
                .is_none_or(|typed| names::matches_name(id, status.declared_by.as_ref(), typed))
    }
}

async fn missing_daemon(reader: &Reader<'_>, names: &Names) -> Result<Option<Outage>, Error> {
    let mut outages = reader.outages().await?;
    Ok(names.iter().find_map(|name| outages.remove(name)))
}
