use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};

use crate::manifest::Refusal;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {place}: {cause}")]
    Kubeconfig { place: String, cause: String },
    #[error("cannot reach the cluster at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the cluster at {server} did not answer within {} s", .deadline.as_secs())]
    Deadline { server: String, deadline: Duration },
    #[error("the cluster at {server} has not answered since {}: {cause}", .since.to_rfc3339_opts(SecondsFormat::Secs, true))]
    Outage { server: String, since: DateTime<Utc>, cause: String },
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error("the API server's answer is not the JSON that was expected")]
    Malformed,
    #[error(
        "this process has lost the repository's Lease, or could not renew it in time, so it does not write"
    )]
    Fenced,
}

impl Error {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn has_code(&self, code: u16) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == code)
    }

    pub fn is_transient(&self) -> bool {
        self.refusal().is_none_or(Refusal::is_transient)
    }
}

/// Drops the parser's message, because it could quote a Secret.
impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}

pub trait OrAbsent<T> {
    /// Turns the server's NotFound for this object into `None`. Every other error stays an error.
    fn or_absent(self) -> Result<Option<T>, Error>;
}

impl<T> OrAbsent<T> for Result<T, Error> {
    fn or_absent(self) -> Result<Option<T>, Error> {
        match self {
            Err(Error::Refused(refusal)) if refusal.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }
}

/// The message of the innermost error in the chain.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
