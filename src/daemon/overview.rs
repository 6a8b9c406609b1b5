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
    config::{self, RepositoryName, UnitName},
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
    /// Open while this replica holds the Lease. It is never open in a dry run.
    pub fence: Fence,
    /// Present while this replica runs it.
    pub session: Option<Arc<Session>>,
    /// The current round, with the settings that it began with.
    pub round: Option<(Arc<Round>, Arc<config::Repository>)>,
    /// The current commit, and when it was last fetched.
    pub fetched: Option<(Commit, DateTime<Utc>)>,
    /// What keeps it from being read or run.
    pub problem: Option<String>,
    /// Each release's last outcome. Only held steps, and the steps of a dry run, keep `before` and `after`.
    pub outcomes: BTreeMap<UnitName, Arc<Outcome>>,
    /// The newest first.
    pub repairs: VecDeque<Arc<Repair>>,
}

/// Drift that was undone.
pub struct Repair {
    pub time: DateTime<Utc>,
    pub release: UnitName,
    /// Without `before` and `after`. Its `drifted` says who changed what.
    pub step: Step,
}

impl Overview {
    /// `reader` runs under a lock that passes need, so it should copy what it wants and return.
    pub fn read<T>(&self, reader: impl FnOnce(&BTreeMap<RepositoryName, RepositoryView>) -> T) -> T {
        reader(&self.repositories.lock())
    }

    /// Changes whenever a view, or a status that a session publishes, may have changed.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    pub(super) fn notify_changed(&self) {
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
        self.notify_changed();
    }

    pub(super) fn remove(&self, name: &RepositoryName) {
        self.repositories.lock().remove(name);
        self.notify_changed();
    }

    pub(super) fn update<T>(
        &self,
        name: &RepositoryName,
        change: impl FnOnce(&mut RepositoryView) -> T,
    ) -> Option<T> {
        let result = self.repositories.lock().get_mut(name).map(change);
        self.notify_changed();
        result
    }

    /// Signals a change only if the commit is new.
    pub(super) fn record_fetch(&self, name: &RepositoryName, commit: Commit, time: DateTime<Utc>) {
        let mut repositories = self.repositories.lock();
        let before = repositories.get_mut(name).and_then(|view| view.fetched.replace((commit.clone(), time)));
        if before.is_none_or(|(known, _)| known != commit) {
            self.notify_changed();
        }
    }

    pub(super) fn record_repair(&self, name: &RepositoryName, repair: Repair) {
        self.update(name, |view| {
            view.repairs.push_front(Arc::new(repair));
            view.repairs.truncate(MAX_REPAIRS);
        });
    }

    /// Called when this replica stops running the repository.
    pub(super) fn clear_session(&self, name: &RepositoryName) {
        self.update(name, |view| {
            (view.fence, view.session, view.round, view.fetched) = Default::default();
            view.outcomes.clear();
        });
    }
}
