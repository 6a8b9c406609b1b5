//! From a commit to a release's desired state: fetching its source, rendering it, or reusing a revision.

mod candidate;
mod context;
mod data;
mod offline;
mod values_watch;

pub use candidate::{Rendering, StoredObjects};
pub use offline::{Error as OfflineError, Offline, OfflineRelease, render_offline};
pub use values_watch::{ValuesKey, ValuesWatch};
