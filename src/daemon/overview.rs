//! What the daemon knows of each repository, for the dashboard and the metrics.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    cluster::Fence,
    config::{self, ReleaseName, RepositoryName},
    plan::{Outcome, Step},
    release::{Commit, Identity},
    sync::{Round, Session},
};

const MAX_REPAIRS: usize = 50;

#[derive(Default)]
pub struct Overview {
    repositories: Mutex<BTreeMap<RepositoryName, RepositoryView>>,
    changes: watch::Sender<u64>,
}

#[derive(Clone)]
pub struct RepositoryView {
    pub identity: Identity,
    /// Open while this replica has its Lease. A dry run never has.
    pub fence: Fence,
    /// Present while this replica runs it.
    pub session: Option<Arc<Session>>,
    /// The round in force, with the settings that it began with.
    pub round: Option<(Arc<Round>, Arc<config::Repository>)>,
    /// The commit in force, and the last fetch that gave it.
    pub fetched: Option<(Commit, DateTime<Utc>)>,
    /// What keeps it from being read or run.
    pub problem: Option<String>,
    /// The last pass that ended. Only steps that are held, or those of a dry run, have `before` and `after`.
    pub outcomes: BTreeMap<ReleaseName, Arc<Outcome>>,
    /// The newest first.
    pub repairs: VecDeque<Arc<Repair>>,
}

/// Drift that was undone.
pub struct Repair {
    pub time: DateTime<Utc>,
    pub release: ReleaseName,
    /// Without `before` and `after`. Its `drifted` says who changed what.
    pub step: Step,
}

impl Overview {
    /// `look` holds a lock that passes need, so it should copy what it wants and return.
    pub fn read<T>(&self, look: impl FnOnce(&BTreeMap<RepositoryName, RepositoryView>) -> T) -> T {
        look(&self.repositories.lock())
    }

    /// Ticks whenever a view, or a session's board, may have changed.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    pub(super) fn tick(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub(super) fn add(&self, identity: &Identity) {
        let fresh = || RepositoryView {
            identity: identity.clone(),
            fence: Fence::default(),
            session: None,
            round: None,
            fetched: None,
            problem: None,
            outcomes: BTreeMap::new(),
            repairs: VecDeque::new(),
        };
        self.repositories.lock().entry(identity.name.clone()).or_insert_with(fresh).identity =
            identity.clone();
        self.tick();
    }

    pub(super) fn remove(&self, name: &RepositoryName) {
        self.repositories.lock().remove(name);
        self.tick();
    }

    pub(super) fn update<T>(
        &self,
        name: &RepositoryName,
        change: impl FnOnce(&mut RepositoryView) -> T,
    ) -> Option<T> {
        let result = self.repositories.lock().get_mut(name).map(change);
        self.tick();
        result
    }

    /// A poll that finds nothing new is no change.
    pub(super) fn record_fetch(&self, name: &RepositoryName, commit: Commit, time: DateTime<Utc>) {
        let mut repositories = self.repositories.lock();
        let before = repositories.get_mut(name).and_then(|view| view.fetched.replace((commit.clone(), time)));
        if before.is_none_or(|(known, _)| known != commit) {
            self.tick();
        }
    }

    pub(super) fn record_repair(&self, name: &RepositoryName, repair: Repair) {
        self.update(name, |view| {
            view.repairs.push_front(Arc::new(repair));
            view.repairs.truncate(MAX_REPAIRS);
        });
    }

    /// This replica has stopped running it.
    pub(super) fn clear_session(&self, name: &RepositoryName) {
        self.update(name, |view| {
            (view.fence, view.session, view.round, view.fetched) = Default::default();
            view.outcomes.clear();
        });
    }
}
