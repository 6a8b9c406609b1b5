//! Deciding when to notify that a whole repository cannot be deployed, and that it has recovered.

use crate::{
    config::NotificationEvent::{Deployed, Failed},
    status::StateChange,
};

/// How many fetches must fail in a row. With the default back-off, that takes half a minute.
const FAILURES_BEFORE_NOTIFYING: u32 = 4;

pub struct ProblemTracker {
    failed_fetches: u32,
    /// The problem in the last notification.
    notified: Option<String>,
    commit: Option<String>,
}

pub enum ProblemChange {
    New(StateChange),
    /// The same problem at a new commit. It sets that commit's status, and notifies no person.
    Repeated(StateChange),
}

impl ProblemTracker {
    /// `published_problem` is the one in the repository's status, which was notified before a restart.
    pub fn new(published_problem: Option<&str>) -> Self {
        Self { failed_fetches: 0, notified: published_problem.map(str::to_owned), commit: None }
    }

    pub fn fetch_failed(&mut self, problem: &str) -> Option<ProblemChange> {
        self.failed_fetches = self.failed_fetches.saturating_add(1);
        if self.failed_fetches != FAILURES_BEFORE_NOTIFYING || self.notified.as_deref() == Some(problem) {
            return None;
        }
        self.notified = Some(problem.to_owned());
        Some(ProblemChange::New(StateChange::new(Failed, problem, None)))
    }

    /// `problem` is what is wrong with that commit as a whole.
    pub fn fetched(&mut self, commit: &String, problem: Option<&str>) -> Option<ProblemChange> {
        let notified = std::mem::replace(&mut self.notified, problem.map(str::to_owned));
        let is_new_commit = self.commit.replace(commit.clone()).is_some_and(|before| before != *commit);
        let commit = Some(commit).filter(|id| !id.is_empty());
        self.failed_fetches = 0;
        match problem {
            Some(problem) if notified.as_deref() != Some(problem) => {
                Some(ProblemChange::New(StateChange::new(Failed, problem, commit)))
            }
            Some(problem) => {
                is_new_commit.then(|| ProblemChange::Repeated(StateChange::new(Failed, problem, commit)))
            }
            None => notified.map(|_| {
                ProblemChange::New(StateChange::new(Deployed, "the repository can be read again", commit))
            }),
        }
    }
}
