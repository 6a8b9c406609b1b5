//! What a release may have put into a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    config::ClusterName,
    manifest::{Digest, Fingerprint, Object, ObjectId, PruneMarker},
};

/// An object's whole identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    /// `None` is the cluster that holds the state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    #[serde(flatten)]
    pub id: ObjectId,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.cluster {
            Some(cluster) => write!(f, "{} on {cluster}", self.id),
            None => self.id.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub api_version: Arc<str>,
    #[serde(rename = "standing")]
    pub entry_state: EntryState,
    /// What its last manifest said, which is no longer there to ask when it matters.
    #[serde(default, skip_serializing_if = "PruneMarker::is_unset")]
    pub prune: PruneMarker,
    #[serde(default)]
    pub wave: i32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decrypted: bool,
    /// The revision that made the object. `None` if it was there before, and was adopted or moved in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<u32>,
    /// A render has had it in a chart's `crds/`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_crds_folder: bool,
    /// The tool before applied it, and git had dropped it by the takeover. It has none of moorline's labels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_by_tool: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EntryState {
    /// About to be written; a crash may have come before or after.
    Intended,
    /// The wanted form, and the live object, when they last matched.
    Applied { digest: Digest, fingerprint: Fingerprint },
    /// A Job that was seen to fail, so that its removal by a TTL does not pass for success.
    Failed { digest: Digest },
    /// Comes and goes with its runs.
    Hook,
    /// A chart's hook that is no longer rendered. As under Helm, it stays until the release goes.
    KeptHook,
    /// It has left this release in git. Only git can tell whether another release wants it.
    Leaving,
}

impl EntryState {
    pub fn is_hook(&self) -> bool {
        matches!(self, Self::Hook | Self::KeptHook)
    }

    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Applied { digest, .. } | Self::Failed { digest } => Some(*digest),
            _ => None,
        }
    }
}

impl Entry {
    pub fn new(object: &Object, entry_state: EntryState) -> Self {
        Self {
            api_version: object.api_version.clone(),
            entry_state,
            prune: object.markers.prune,
            wave: object.markers.wave,
            decrypted: object.decrypted,
            created_by: None,
            from_crds_folder: false,
            is_left_by_tool: false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    entries: BTreeMap<ObjectRef, Entry>,
    /// Changed since the buckets were last written. Storing just these keeps a small change small.
    recent: BTreeSet<ObjectRef>,
}

impl Inventory {
    pub fn from_buckets(entries: impl IntoIterator<Item = (ObjectRef, Entry)>) -> Self {
        Self { entries: entries.into_iter().collect(), recent: BTreeSet::new() }
    }

    /// `None` removes the entry.
    pub fn set(&mut self, object_ref: ObjectRef, entry: Option<Entry>) {
        match entry {
            Some(entry) => self.entries.insert(object_ref.clone(), entry),
            None => self.entries.remove(&object_ref),
        };
        self.recent.insert(object_ref);
    }

    pub fn recent(&self) -> impl ExactSizeIterator<Item = (&ObjectRef, Option<&Entry>)> {
        self.recent.iter().map(|object_ref| (object_ref, self.entries.get(object_ref)))
    }

    pub fn clear_recent(&mut self) {
        self.recent.clear();
    }
}

impl std::ops::Deref for Inventory {
    type Target = BTreeMap<ObjectRef, Entry>;
    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}
