//! Why a request or its answer did not get through.

use crate::{cluster, state};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The Lease or the `Repository` object cannot be read or written.
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(
        "the daemon's answer cannot be read, so it is of another version; see `moorline status` for what it did"
    )]
    UnreadableAnswer,
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::State(error.into())
    }
}

impl Error {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::State(error) if error.is_transient())
    }
}
