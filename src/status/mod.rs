//! The `Release` and `Repository` status objects, and Events: writing, reading and watching them.

mod answer;
mod changes;
mod definitions;
mod degradation;
mod kinds;
mod object_health;
mod objects;
mod outage;
mod read;
mod watch;
mod writer;

pub use answer::Answer;
pub use changes::StateChange;
pub use definitions::{Missing, definitions, prepare_cluster};
pub use kinds::{
    ReleaseObject, RepositoryObject, StatusObject, release_object_name, release_resource, repository_resource,
};
pub use object_health::ObjectHealth;
pub use objects::{
    DeclaredBy, Problem, ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary, StageSummary,
};
pub use outage::Outage;
pub use read::{Releases, Repositories, list_releases, list_repositories, read_release};
pub use watch::{Cache, WatchEvent, Watcher};
pub use writer::StatusWriter;

use crate::{cluster, config::Namespace};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(cluster::Error),
    #[error("cannot use moorline's state: {0}")]
    Refused(cluster::Error),
    #[error(
        "cannot set up the cluster: {cause}. An administrator must run \
         `moorline install --crds --state-namespace {namespace} | kubectl apply --server-side -f -`"
    )]
    Setup { namespace: Namespace, cause: cluster::Error },
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        if error.refusal().is_some() { Self::Refused(error) } else { Self::Cluster(error) }
    }
}

impl Error {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Cluster(error) | Self::Refused(error) if error.is_transient())
    }
}
