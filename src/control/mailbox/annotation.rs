//! What the annotation of a request holds.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::strict;
use crate::config::{UnitName, Username};

/// A reason quotes the request, which can be of any length.
const LONGEST_REASON: usize = 500;

#[derive(Serialize, Deserialize)]
pub(super) struct RequestAnnotation<R> {
    pub expires: DateTime<Utc>,
    pub request: R,
    /// Set by a daemon that passes on a signed-in user's request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Username>,
}

/// What moorline itself asks of a daemon. None of these edits a record.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Internal<R> {
    /// See [`super::Mailbox::ask_to_fetch`].
    Fetch {},
    /// What a command needs of a release's record, for a user who may not read Secrets.
    /// The answer lists as many holds as fit, after the first `skip`.
    Describe { release: UnitName, skip: usize },
    /// The steps that the request would take, for the same user.
    Preview(R),
}

#[derive(Debug, PartialEq)]
pub enum Incoming<R> {
    Request(R, Option<Username>),
    Internal(Internal<R>),
    /// With the reason. Acting on only the understood part could do something that the sender excluded.
    NotUnderstood(String),
}

impl<R: Serialize + DeserializeOwned> Incoming<R> {
    pub(super) fn read(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|reason| {
            Self::NotUnderstood(format!(
                "the daemon (moorline {}) does not understand the request, and did nothing: {}; \
                 use a command of the daemon's version, or upgrade the daemon",
                env!("CARGO_PKG_VERSION"),
                &reason[..reason.floor_char_boundary(LONGEST_REASON)]
            ))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
        if ["fetch", "describe", "preview"].iter().any(|verb| json["request"].get(verb).is_some()) {
            strict::parse(&json).map(|annotation: RequestAnnotation<_>| Self::Internal(annotation.request))
        } else {
            strict::parse(&json)
                .map(|annotation: RequestAnnotation<_>| Self::Request(annotation.request, annotation.by))
        }
    }
}

/// The time in a request's or an answer's `expires`, whatever else it holds.
pub(super) fn expiry(text: &str) -> Option<DateTime<Utc>> {
    serde_json::from_str::<Value>(text).ok()?.get("expires")?.as_str()?.parse().ok()
}
