//! What moorline keeps in the cluster: inventories, revisions and Leases.

mod buckets;
mod catalog;
mod envelope;
mod lease;
mod loaded;
mod store;

pub use catalog::read_catalog;
pub use lease::{Holder, Lease, LeaseGuard, LeaseView, WaitPolicy};
pub use loaded::{ReleaseState, RepositoryState};
pub use store::{Deletion, Store};

use crate::{
    cluster,
    config::Namespace,
    plan::{Failure, Part, Stop},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(cluster::Error),
    #[error("cannot use moorline's state: {0}")]
    Refused(cluster::Error),
    #[error(
        "the Secret {secret} has state format {found}, which is newer than this moorline; upgrade moorline"
    )]
    NewerFormat { secret: String, found: String },
    #[error(
        "moorline's state is damaged or newer: {0}; if a later moorline has run here, use that one, \
         and otherwise restore the state namespace from a backup"
    )]
    Damaged(String),
    #[error(
        "moorline's state is damaged or newer: the Secret {secret} cannot be read. If a later moorline has run here, \
         use that one. Otherwise restore it, or `kubectl delete secret {secret} --namespace {namespace}`: it holds \
         only the repository's origin and a `suspend --all`, and the releases keep their own state"
    )]
    DamagedRepository { secret: String, namespace: Namespace },
    #[error(
        "{holder} holds the Lease {lease} and is the repository's one writer; push to git, \
         or for an incident `moorline suspend` the release and use `sync --override`"
    )]
    LeaseGuard { lease: String, holder: String },
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        if error.refusal().is_some() { Self::Refused(error) } else { Self::Cluster(error) }
    }
}

impl Error {
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused(error) if error.has_code(403))
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Cluster(error) | Self::Refused(error) if error.is_transient())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::permanent(Part::State, &error).transient_if(error.is_transient())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}
