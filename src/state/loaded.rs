//! State as it is held in memory, with what the cluster has of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Record, RepositoryRecord};
use crate::{
    manifest::Digest,
    plan::{Entry, Inventory, Place},
};

#[derive(Default)]
pub struct RepositoryState {
    pub record: RepositoryRecord,
    pub(super) stored: Option<(RepositoryRecord, String)>,
}

#[derive(Default)]
pub struct ReleaseState {
    pub record: Record,
    pub inventory: Arc<Inventory>,
    /// Its Secrets cannot be read, and all else here is empty in their place.
    pub is_damaged: bool,
    pub(super) inventory_buckets: Vec<Digest>,
    pub(super) hold_buckets: Vec<Digest>,
    pub(super) unsaved: Unsaved,
    /// The record as the cluster has it, and the head's resourceVersion.
    pub(super) stored: Option<(Record, String)>,
    /// The Secrets that hold each bucket.
    pub(super) pieces: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unsaved {
    #[default]
    Nothing,
    Fingerprints,
    Entries,
    /// Someone has deleted Secrets of it.
    Buckets,
}

impl RepositoryState {
    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }
}

impl ReleaseState {
    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// Not even a bucket that a crash left behind.
    pub fn is_absent(&self) -> bool {
        self.stored.is_none() && self.pieces.is_empty()
    }

    /// `None` removes the entry.
    pub fn set(&mut self, place: &Place, entry: Option<Entry>) {
        self.change(place, entry, Unsaved::Entries);
    }

    /// A newer fingerprint only saves work later, so it is stored along with the next change that matters.
    pub fn refresh(&mut self, place: &Place, entry: Entry) {
        self.change(place, Some(entry), Unsaved::Fingerprints);
    }

    /// Makes the next save store refreshed fingerprints too.
    pub fn flush(&mut self) {
        if self.unsaved == Unsaved::Fingerprints {
            self.unsaved = Unsaved::Entries;
        }
    }

    fn change(&mut self, place: &Place, mut entry: Option<Entry>, urgency: Unsaved) {
        let known = self.inventory.get(place);
        // A repair or a replacement does not change which revision brought the object in.
        if let Some((entry, known)) = entry.as_mut().zip(known) {
            entry.created_by = known.created_by;
        }
        if known != entry.as_ref() {
            Arc::make_mut(&mut self.inventory).set(place.clone(), entry);
            self.unsaved = self.unsaved.max(urgency);
        }
    }

    /// The buckets that its head names.
    pub(super) fn referenced(&self) -> BTreeSet<String> {
        let revisions = self.record.revisions.iter().flat_map(|revision| &revision.buckets);
        revisions.chain(&self.inventory_buckets).chain(&self.hold_buckets).map(Digest::to_string).collect()
    }

    pub(super) fn is_saved(&self) -> bool {
        self.unsaved < Unsaved::Entries
            && self.stored.as_ref().is_some_and(|(record, _)| *record == self.record)
    }
}
