//! What the daemon knows of each repository, for the dashboard and the metrics.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::{
    config::{self, ReleaseName, RepositoryName},
    plan::Step,
    source::{Commit, Identity},
    state::Outcome,
    sync::{Round, Session},
};

const MOST_REPAIRS: usize = 50;

#[derive(Default)]
pub struct Overview {
    repositories: Mutex<BTreeMap<RepositoryName, RepositoryView>>,
}

#[derive(Clone)]
pub struct RepositoryView {
    pub identity: Identity,
    /// This replica has its Lease. A dry run never has.
    pub is_held: bool,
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

    pub(super) fn add(&self, identity: &Identity) {
        let fresh = || RepositoryView {
            identity: identity.clone(),
            is_held: false,
            session: None,
            round: None,
            fetched: None,
            problem: None,
            outcomes: BTreeMap::new(),
            repairs: VecDeque::new(),
        };
        self.repositories.lock().entry(identity.name.clone()).or_insert_with(fresh).identity =
            identity.clone();
    }

    pub(super) fn remove(&self, name: &RepositoryName) {
        self.repositories.lock().remove(name);
    }

    pub(super) fn update<T>(
        &self,
        name: &RepositoryName,
        change: impl FnOnce(&mut RepositoryView) -> T,
    ) -> Option<T> {
        self.repositories.lock().get_mut(name).map(change)
    }

    pub(super) fn note_fetch(&self, name: &RepositoryName, commit: Commit, time: DateTime<Utc>) {
        self.update(name, |view| view.fetched = Some((commit, time)));
    }

    pub(super) fn note_repair(&self, name: &RepositoryName, repair: Repair) {
        self.update(name, |view| {
            view.repairs.push_front(Arc::new(repair));
            view.repairs.truncate(MOST_REPAIRS);
        });
    }

    /// This replica has stopped running it.
    pub(super) fn vacate(&self, name: &RepositoryName) {
        self.update(name, |view| {
            (view.is_held, view.session, view.round, view.fetched) = (false, None, None, None);
            view.outcomes.clear();
        });
    }
}
