//! The shared vocabulary: file trees, objects, their identities, and what is observed of them.

mod digest;
mod identity;
mod live;
mod markers;
mod object;
mod tree;

pub use digest::{Digest, Hasher};
pub use identity::{GroupKind, ObjectId};
pub use live::{Fingerprint, Live, Owner, labels};
pub use markers::{Hook, HookCleanup, HookPhase, Markers, Occasion, PruneMarker};
pub use object::{Invalid, Object, Objects, Origin};
pub use tree::{Entry, EntryKind, Files, RepoPath, Tree};
