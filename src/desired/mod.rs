//! From a commit to a release's desired state: fetching its source, rendering it, or reusing a revision.

mod assumed;
mod candidate;
mod context;
mod data;
mod offline;
mod offline_units;
mod surroundings;
mod values_watch;

pub use assumed::Assumed;
pub use candidate::{Rendering, StoredObjects};
pub use offline::{Error as OfflineError, Offline, OfflineRelease, render_offline};
pub use surroundings::{Downloads, Surroundings};
pub use values_watch::{ValuesKey, ValuesWatch};
