//! Why a delete waits without being held, as data and in words.

use std::fmt;

use super::some_of;
use crate::config::{ReleaseId, UnitName};

#[derive(Clone, Debug, PartialEq)]
pub enum StaleWait {
    HandOver(UnitName),
    Unknown(String),
    /// As `Unknown`, but an approval of this release's deletes ends the wait.
    NeverRendered {
        releases: Vec<UnitName>,
        approve: ReleaseId,
    },
    /// A release that is new in git, and may be this one under another name, is not Ready.
    Successor(UnitName),
    /// A release that runs as an account needs this object to remove its own.
    Tenant(UnitName),
}

impl fmt::Display for StaleWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::HandOver(next_owner) => {
                write!(f, "it stays until release {next_owner} has applied its object of that name")
            }
            Self::Tenant(name) => {
                write!(f, "it stays until release {name}, whose account needs it, has removed its objects")
            }
            Self::Successor(name) => write!(
                f,
                "it stays until the new release {name}, which may replace it, is Ready; `prune: first` or \
                 `moorline uninstall` does not wait"
            ),
            Self::NeverRendered { releases, approve } => write!(
                f,
                "deletes wait while it is unknown what release {} wants, as it has never rendered; fix it, or let \
     them go with `moorline approve {approve}`",
                some_of(releases)
            ),
            Self::Unknown(broken) => write!(f, "deletes wait while it is unknown what {broken} wants"),
        }
    }
}
