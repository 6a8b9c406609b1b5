//! What people see with kubectl: the `Release` and `Repository` objects, and Events.

mod answer;
mod changes;
mod definitions;
mod objects;
mod outage;
mod writer;

pub use answer::Answer;
pub use changes::StateChange;
pub use definitions::{Missing, definitions, prepare_cluster};
pub use objects::{ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary};
pub use outage::Outage;
pub use writer::{StatusObject, StatusWriter, release_resource, repository_resource};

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
