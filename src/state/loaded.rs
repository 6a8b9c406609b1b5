//! State as it is held in memory, with what the cluster has of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    manifest::Digest,
    plan::{Record, RepositoryRecord, Stored, Unsaved},
};

#[derive(Default)]
pub struct RepositoryState {
    pub record: RepositoryRecord,
    /// The record as the cluster has it, and its Secret's resourceVersion.
    pub(super) saved: Option<(RepositoryRecord, String)>,
}

#[derive(Default)]
pub struct ReleaseState {
    pub stored: Stored,
    pub(super) inventory_buckets: Vec<Digest>,
    pub(super) hold_buckets: Vec<Digest>,
    /// The record as the cluster has it, and the head's resourceVersion.
    pub(super) saved: Option<(Record, String)>,
    /// The Secrets that hold each bucket.
    pub(super) pieces: BTreeMap<String, Vec<String>>,
}

impl RepositoryState {
    pub fn exists(&self) -> bool {
        self.saved.is_some()
    }
}

impl ReleaseState {
    pub fn exists(&self) -> bool {
        self.stored.exists()
    }

    /// Not even a bucket that a crash left behind.
    pub fn is_absent(&self) -> bool {
        !self.exists() && self.pieces.is_empty()
    }

    /// The buckets that its head names.
    pub(super) fn referenced(&self) -> BTreeSet<String> {
        let revisions = self.stored.record.stored_revisions().flat_map(|revision| &revision.buckets);
        revisions.chain(&self.inventory_buckets).chain(&self.hold_buckets).map(Digest::to_string).collect()
    }

    pub(super) fn is_saved(&self) -> bool {
        self.stored.unsaved < Unsaved::Entries
            && self.saved.as_ref().is_some_and(|(record, _)| *record == self.stored.record)
    }

    /// The head has just been written or read, at this resourceVersion.
    pub(super) fn note_saved(&mut self, version: String) {
        self.saved = Some((self.stored.record.clone(), version));
        (self.stored.unsaved, self.stored.is_in_cluster) = (Unsaved::Nothing, true);
    }
}
