//! Reading a repository's source: at each poll, and at once when a webhook or a local change prompts it.

use std::{sync::Arc, time::Duration};

use ::notify::RecursiveMode;
use chrono::{DateTime, Utc};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Assignment, Daemon, Repository,
    backoff::{Backoff, jittered},
    files::{FileWatch, burst},
    folder::Traced,
};
use crate::{
    manifest::Tree,
    source::{self, Snapshot},
};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A ref moves in one step, so there is little to wait for.
const REF_BURST: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(100));
/// A save or a checkout takes many steps, and a file may be missing between two of them.
const FOLDER_BURST: (Duration, Duration) = (Duration::from_millis(60), Duration::from_secs(2));

#[derive(Clone)]
pub struct Reading {
    pub assignment: Arc<Assignment>,
    /// The same `Arc` for as long as neither the source nor the assignment changes.
    pub snapshot: Result<Arc<Snapshot>, source::Error>,
    pub started: Instant,
    pub time: DateTime<Utc>,
}

struct Feed<'a> {
    daemon: &'a Daemon,
    assignment: Arc<Assignment>,
    watch: Option<Arc<FileWatch>>,
    last: Option<(Arc<Snapshot>, Option<Arc<Traced>>)>,
}

/// Never ends. Only the newest reading is kept, so pushes that come faster than rounds collapse.
pub async fn run(daemon: &Daemon, repository: &Repository, readings: watch::Sender<Option<Reading>>) {
    let mut assignments = repository.assignment.subscribe();
    loop {
        let assignment = assignments.borrow_and_update().clone();
        let watch =
            assignment.identity.local.as_ref().map(|_| FileWatch::new(repository.prompt.clone()).into());
        tokio::select! {
            () = Feed { daemon, assignment, watch, last: None }.follow(repository, &readings) => {}
            _ = assignments.changed() => {}
        }
    }
}

impl Feed<'_> {
    async fn follow(mut self, repository: &Repository, readings: &watch::Sender<Option<Reading>>) {
        let poll = self.assignment.policy.poll.unwrap_or(self.daemon.poll);
        let mut backoff = Backoff::new(poll.min(FIRST_RETRY), LONGEST_RETRY);
        let (quiet, longest) = if self.assignment.identity.is_folder { FOLDER_BURST } else { REF_BURST };
        loop {
            let started = Instant::now();
            let snapshot = self.read().await;
            self.daemon.reporter.metrics.count_fetch(&repository.name, snapshot.is_ok());
            let pause = if snapshot.is_ok() {
                backoff.reset();
                jittered(poll)
            } else {
                backoff.next()
            };
            let assignment = self.assignment.clone();
            readings.send_replace(Some(Reading { assignment, snapshot, started, time: Utc::now() }));
            // A poll counts as a prompt, so that it too waits for the end of a burst.
            let tick = async {
                sleep(pause).await;
                repository.prompt.notify_one();
                std::future::pending().await
            };
            tokio::select! {
                () = burst(&repository.prompt, quiet, longest) => {}
                () = tick => {}
            }
        }
    }

    async fn read(&mut self) -> Result<Arc<Snapshot>, source::Error> {
        let Assignment { policy, identity } = &*self.assignment;
        if let (Some(watch), Some(git), false) = (&self.watch, &identity.local, identity.is_folder) {
            watch.add(git, RecursiveMode::NonRecursive);
            watch.add(&git.join("refs"), RecursiveMode::Recursive);
        }
        let mut fresh = self.daemon.services.sources.fetch(policy, None).await?;
        if let Some((last, traced)) = &self.last
            && (&last.commit, &last.resolved) == (&fresh.commit, &fresh.resolved)
            && !is_edited(traced, &fresh.tree).await
        {
            return Ok(last.clone());
        }
        let mut traced = None;
        if let Some(watch) = self.watch.clone().filter(|_| identity.is_folder) {
            let tree = traced.insert(Arc::new(Traced::new(fresh.tree, &self.assignment, watch)?));
            fresh.tree = Tree::new(tree.clone());
        }
        Ok(self.last.insert((Arc::new(fresh), traced)).0.clone())
    }
}

async fn is_edited(traced: &Option<Arc<Traced>>, fresh: &Tree) -> bool {
    let (Some(traced), fresh) = (traced.clone(), fresh.clone()) else { return false };
    tokio::task::spawn_blocking(move || traced.differs_from(&fresh)).await.unwrap_or(true)
}
