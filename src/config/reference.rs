//! What to follow in a git repository or a registry.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::range::{InvalidRange, VersionRange};

#[derive(Debug, thiserror::Error)]
pub enum InvalidReference {
    #[error(transparent)]
    Range(#[from] InvalidRange),
    #[error("{0:?} is not a ref: give a branch, a tag, a commit, a digest, refs/... or semver:RANGE")]
    Name(String),
}

/// What to follow: a branch, tag, commit, digest, `refs/...` or `semver:RANGE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub enum Reference {
    /// Only the source can tell a branch from a tag or a commit.
    Name(String),
    Range(VersionRange),
}

impl FromStr for Reference {
    type Err = InvalidReference;
    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        if let Some(range) = text.strip_prefix("semver:") {
            return Ok(Self::Range(range.parse()?));
        }
        let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || "*?[\\".contains(c);
        if text.is_empty() || text.starts_with('-') || text.contains("..") || text.contains(is_forbidden) {
            return Err(InvalidReference::Name(text.to_owned()));
        }
        Ok(Self::Name(text.to_owned()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Range(range) => write!(f, "semver:{range}"),
        }
    }
}

written_as_string!(Reference);
