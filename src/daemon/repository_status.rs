//! Keeping a repository's status object up to date.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use tokio::sync::watch;

use super::Repository;
use crate::{config::Backoff, release::Commit, status::Problem, sync::Session};

#[derive(Clone, Default)]
pub struct FetchStatus {
    /// The newest commit that every release has reported on, and when it was last fetched.
    pub fetched: Option<(Commit, DateTime<Utc>)>,
    /// What is wrong with that commit.
    pub commit_problem: Option<String>,
    /// Why no newer commit could be fetched.
    pub fetch_problem: Option<String>,
    /// With `fetch_problem`: the commit that was fetched, and could not be read.
    pub unreadable_commit: Option<Commit>,
    /// The `Repository` object was deleted, and must be written whole.
    pub was_deleted: bool,
}

/// Writes the `Repository` object whenever the status changes, and retries failed writes. Never returns.
pub async fn publish(
    session: Arc<Session>,
    repository: Arc<Repository>,
    fetch_status: watch::Sender<FetchStatus>,
) {
    let (mut changes, mut backoff) = (fetch_status.subscribe(), Backoff::default());
    changes.changed().await.ok();
    loop {
        changes.mark_unchanged();
        let mut now = FetchStatus::default();
        fetch_status.send_if_modified(|fetch_status| {
            now = fetch_status.clone();
            fetch_status.was_deleted = false;
            false
        });
        if now.was_deleted {
            session.status_writer.note_deleted(None);
        }
        let config = repository.config();
        let (identity, reference) = (&config.identity, config.policy.reference.as_ref());
        let fetched = now.fetched.as_ref().map(|(commit, time)| (commit, *time));
        let problem = match (&now.fetch_problem, &now.commit_problem) {
            (Some(message), _) => Some(Problem { message, commit: now.unreadable_commit.as_ref() }),
            (None, Some(message)) => Some(Problem { message, commit: fetched.map(|(commit, _)| commit) }),
            (None, None) => None,
        };
        match session.status_writer.publish_repository(identity, reference, fetched, problem, true).await {
            Ok(()) => {
                backoff.reset();
                changes.changed().await.ok();
            }
            Err(error) => {
                tracing::warn!(repository = %session.name, %error, "cannot write the Repository object");
                tokio::time::sleep(backoff.next()).await;
            }
        }
    }
}
