//! A release's stored state, as the planner reads and edits it.

use std::sync::Arc;

use super::{Entry, Inventory, ObjectRef, Record};

#[derive(Clone, Default)]
pub struct Stored {
    pub record: Record,
    pub inventory: Arc<Inventory>,
    pub unsaved: Unsaved,
    /// The cluster has a head Secret for it.
    pub is_in_cluster: bool,
    /// Its Secrets cannot be read, and all else here is empty in their place.
    pub is_damaged: bool,
}

/// How the inventory differs from what the cluster has, from least to most urgent.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    #[default]
    Nothing,
    Fingerprints,
    Entries,
    /// Someone has deleted Secrets of it.
    Buckets,
}

impl Stored {
    pub fn exists(&self) -> bool {
        self.is_in_cluster
    }

    /// `None` removes the entry.
    pub fn set(&mut self, object_ref: &ObjectRef, entry: Option<Entry>) {
        self.change(object_ref, entry, Unsaved::Entries);
    }

    /// A newer fingerprint only saves work later, so it is stored along with the next change that matters.
    pub fn refresh(&mut self, object_ref: &ObjectRef, entry: Entry) {
        self.change(object_ref, Some(entry), Unsaved::Fingerprints);
    }

    /// Makes the next save store refreshed fingerprints too.
    pub fn flush(&mut self) {
        if self.unsaved == Unsaved::Fingerprints {
            self.unsaved = Unsaved::Entries;
        }
    }

    fn change(&mut self, object_ref: &ObjectRef, mut entry: Option<Entry>, urgency: Unsaved) {
        let known = self.inventory.get(object_ref);
        // A repair or a replacement does not change where the object came from.
        if let Some((entry, known)) = entry.as_mut().zip(known) {
            entry.created_by = known.created_by;
            entry.from_crds_folder |= known.from_crds_folder;
        }
        if known != entry.as_ref() {
            Arc::make_mut(&mut self.inventory).set(object_ref.clone(), entry);
            self.unsaved = self.unsaved.max(urgency);
        }
    }
}
