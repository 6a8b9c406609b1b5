//! Telling people when a whole repository cannot be deployed, and when it can again.

use crate::{
    config::NotificationEvent::{Deployed, Failed},
    status::StateChange,
};

/// Fetches that must fail in a row. With the default pauses between them that is half a minute.
const OUTAGE: u32 = 4;

pub struct Alarm {
    failed_fetches: u32,
    /// The problem that was last told.
    told: Option<String>,
    commit: Option<String>,
}

pub enum Sound {
    StateChange(StateChange),
    /// People know already, but the commit is another.
    Repeat(StateChange),
}

impl Alarm {
    /// `standing` is the problem that the repository's status names, and so was told before a restart.
    pub fn new(standing: Option<&str>) -> Self {
        Self { failed_fetches: 0, told: standing.map(str::to_owned), commit: None }
    }

    pub fn fetch_failed(&mut self, problem: &str) -> Option<Sound> {
        self.failed_fetches = self.failed_fetches.saturating_add(1);
        let is_news = self.failed_fetches == OUTAGE
            && self.told.replace(problem.to_owned()).as_deref() != Some(problem);
        is_news.then(|| Sound::StateChange(StateChange::new(Failed, problem, None)))
    }

    /// `problem` is what is wrong with that commit as a whole.
    pub fn fetched(&mut self, commit: &String, problem: Option<&str>) -> Option<Sound> {
        let told = std::mem::replace(&mut self.told, problem.map(str::to_owned));
        let has_moved = self.commit.replace(commit.clone()).is_some_and(|before| before != *commit);
        let commit = Some(commit).filter(|id| !id.is_empty());
        self.failed_fetches = 0;
        match problem {
            Some(problem) if told.as_deref() != Some(problem) => {
                Some(Sound::StateChange(StateChange::new(Failed, problem, commit)))
            }
            Some(problem) => has_moved.then(|| Sound::Repeat(StateChange::new(Failed, problem, commit))),
            None => told.map(|_| {
                Sound::StateChange(StateChange::new(Deployed, "the repository can be read again", commit))
            }),
        }
    }
}
