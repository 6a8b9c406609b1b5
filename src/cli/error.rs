//! Why a command failed.

use std::io;

use crate::desired::OfflineError;

use crate::{cluster, config, control::mailbox, source, state, sync, web};

/// Each of these ends a command with exit code 2.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for makes no sense, or names something that is not there.
    #[error("{0}")]
    Usage(String),
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot use the terminal or write the output: {0}")]
    Stream(io::Error),
    #[error("interrupted")]
    Interrupted,
    #[error("stopped waiting for the daemon, which may have begun the work; see `moorline status`")]
    Unanswered,
    #[error(
        "no daemon runs {0}, and to do this without one takes the rights of `sync`, \
         also to the Secrets of the state namespace"
    )]
    NeedsDaemon(config::RepositoryName),
    /// The daemon of `--server` cannot be reached, or cannot answer just now.
    #[error("{0}")]
    ServerUnavailable(String),
    #[error("cannot render the base {base}: {cause}")]
    Base { base: String, cause: Box<OfflineError> },
    #[error(transparent)]
    Offline(#[from] OfflineError),
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Mailbox(#[from] mailbox::Error),
    #[error(transparent)]
    Web(#[from] web::Error),
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Sync(#[from] sync::Error),
}

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::State(error) => error.is_transient(),
            _ => matches!(self, Self::ServerUnavailable(_)),
        }
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::State(error.into())
    }
}
