//! What moorline keeps in the cluster: inventories, revisions, status objects and Leases.

mod board;
mod buckets;
mod catalog;
mod definitions;
mod description;
mod envelope;
mod lease;
mod loaded;
pub mod mailbox;
mod news;
mod outage;
mod outcome;
mod reasons;
mod record;
mod status;
mod store;

pub use board::{Board, Listing, release_resource, repository_resource};
pub use catalog::{Catalog, read_catalog};
pub use definitions::{Missing, definitions, prepare_cluster};
pub use description::{DescribedHold, Description};
pub use lease::{Held, Holder, Lease, LeaseView, Patience};
pub use loaded::{ReleaseState, RepositoryState};
pub use news::News;
pub use outage::Outage;
pub use outcome::{Health, Outcome, Phase, Severity};
pub use reasons::{Activity, Ailing, Failure, Gate, Part, Wait};
pub use record::{
    Follows, Pin, Record, Removal, RepositoryRecord, Revision, RevisionOutcome, Rollout, RolloutState,
    Suspension,
};
pub use status::{ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary};
pub use store::{Deletion, Store};

use crate::{cluster, config::Namespace};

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
        "cannot set up the cluster: {cause}. An administrator must run \
         `moorline install --crds --state-namespace {namespace} | kubectl apply --server-side -f -`"
    )]
    Setup { namespace: Namespace, cause: cluster::Error },
    #[error(
        "{holder} holds the Lease {lease} and is the repository's one writer; push to git, \
         or for an incident `moorline suspend` the release and use `sync --override`"
    )]
    Held { lease: String, holder: String },
    #[error(
        "the daemon's answer cannot be read, so it is of another version; see `moorline status` for what it did"
    )]
    UnreadableAnswer,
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

    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Cluster(error) | Self::Refused(error) if error.is_passing())
    }
}
