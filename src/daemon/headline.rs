//! Keeping a repository's status object up to date.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use tokio::sync::watch;

use super::{Repository, backoff::Backoff};
use crate::{source::Commit, sync::Session};

#[derive(Clone, Default)]
pub struct Headline {
    /// The newest commit that every release has reported on, and when a fetch last gave it.
    pub fetched: Option<(Commit, DateTime<Utc>)>,
    /// What is wrong with that commit.
    pub broken: Option<String>,
    /// Why no newer one can be had.
    pub failure: Option<String>,
    pub was_deleted: bool,
}

/// Never ends. A headline that says nothing new costs no request.
pub async fn publish(session: Arc<Session>, repository: Arc<Repository>, headline: watch::Sender<Headline>) {
    let (mut changes, mut backoff) = (headline.subscribe(), Backoff::default());
    changes.changed().await.ok();
    loop {
        changes.mark_unchanged();
        let mut now = Headline::default();
        headline.send_if_modified(|headline| {
            now = headline.clone();
            headline.was_deleted = false;
            false
        });
        if now.was_deleted {
            session.board.note_deleted(None);
        }
        let (assignment, problem) = (repository.assignment(), now.failure.or(now.broken));
        let (identity, reference) = (&assignment.identity, assignment.policy.reference.as_ref());
        let fetched = now.fetched.as_ref().map(|(commit, time)| (commit, *time));
        match session.board.publish_repository(identity, reference, fetched, problem.as_deref(), true).await {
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
