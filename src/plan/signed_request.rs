//! Who asked what of a release. This is a stored format.

use std::fmt;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use super::Request;
use crate::config::Username;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RequestKind {
    Approve,
    Suspend,
    Resume,
    Rollback,
    Refresh,
    Uninstall,
}

/// A signed-in user's request, as the history, Events and notifications show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedRequest {
    pub action: RequestKind,
    pub by: Username,
    pub time: DateTime<Utc>,
    /// The one that a rollback goes to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
}

impl RequestKind {
    pub const ALL: [Self; 6] =
        [Self::Approve, Self::Suspend, Self::Resume, Self::Rollback, Self::Refresh, Self::Uninstall];
}

/// The command's name.
impl fmt::Display for RequestKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl SignedRequest {
    /// `None` for a request to none of a fleet's units.
    pub fn new(request: &Request, by: &Username, now: DateTime<Utc>) -> Option<Self> {
        let (by, time) = (by.clone(), now.trunc_subsecs(0));
        let of = |action| Self { action, by: by.clone(), time, revision: None, reason: None, keep: false };
        Some(match request {
            Request::Approve { keep, .. } => Self { keep: *keep, ..of(RequestKind::Approve) },
            Request::Suspend { reason, .. } => Self { reason: reason.clone(), ..of(RequestKind::Suspend) },
            Request::Resume { .. } => of(RequestKind::Resume),
            Request::Rollback { revision, .. } => Self { revision: *revision, ..of(RequestKind::Rollback) },
            Request::Uninstall { keep, .. } => Self { keep: *keep, ..of(RequestKind::Uninstall) },
            Request::Refresh { .. } => of(RequestKind::Refresh),
            // Each unit has revision numbers of its own.
            Request::Each { requests, .. } => {
                Self { revision: None, ..Self::new(requests.first()?, &by, now)? }
            }
        })
    }

    /// The command that does the same, such as `rollback 3`.
    pub fn command(&self) -> String {
        let revision = self.revision.map(|number| format!(" {number}")).unwrap_or_default();
        format!("{}{revision}{}", self.action, if self.keep { " --keep" } else { "" })
    }
}

impl fmt::Display for SignedRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} asked for `{}`", self.by, self.command())?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Memory, Record};

    #[test]
    fn a_record_keeps_the_newest_requests_of_signed_in_users_and_no_trace_of_others() {
        let (id, alice) = ("deploy/shop".parse().unwrap(), Username::from("alice".to_owned()));
        let mut record = Record::default();
        let mut suspend = |reason: usize, by| {
            let request = Request::Suspend { release: "shop".parse().ok(), reason: Some(reason.to_string()) };
            request.edit(&id, &mut record, &mut Memory::default(), None, by, DateTime::UNIX_EPOCH).unwrap();
            record.clone()
        };
        let stored = serde_json::to_string(&suspend(0, None)).unwrap();
        assert!(!stored.contains("\"by\"") && !stored.contains("requests"), "{stored}");

        let last = (1..=30).map(|number| suspend(number, Some(&alice))).collect::<Vec<_>>().pop().unwrap();
        assert_eq!(last.suspension.unwrap().by, Some(alice.clone()));
        assert_eq!(last.requests.len(), 20);
        assert_eq!(last.requests[19].to_string(), "alice asked for `suspend`: 30");
    }
}
