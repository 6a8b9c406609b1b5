//! Settings, credentials, clusters and schedules.

mod name;
mod range;
mod schedule;
mod settings;

pub use name::{ClusterName, Namespace, ReleaseId, ReleaseName, RepositoryName};
pub use range::{Reference, VersionRange};
pub use schedule::{Schedule, TimeZone, Window};
pub use settings::*;
