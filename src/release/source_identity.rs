//! Which source a release was read from, and at which version. Part of this is a stored format.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::config::RepositoryName;

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub name: RepositoryName,
    /// `HOST/PATH`, the same for HTTPS and SSH. A checkout has its remote's, or else its absolute path.
    pub origin: String,
    /// From the repository's root; empty for the root.
    pub path: String,
    pub is_folder: bool,
    /// What to watch for changes: the folder, or a local repository's git directory.
    pub local: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commit {
    /// The full SHA. For a folder: its checkout's HEAD, or empty.
    pub id: String,
    pub author: String,
    pub subject: String,
    pub time: Option<DateTime<Utc>>,
    /// The files were read from a checkout that differed from this commit.
    #[serde(default, rename = "uncommittedEdits", skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted_edits: bool,
}

/// Ignores uncommitted edits, or editing a file that no release reads would look like a new commit.
impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        let Self { id, author, subject, time, uncommitted_edits: _ } = self;
        (id, author, subject, time) == (&other.id, &other.author, &other.subject, &other.time)
    }
}

/// What a ref or a version range resolved to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    /// A tag, a chart's version or a ref's full name.
    pub version: String,
    /// A commit's SHA, or `sha256:...`.
    pub digest: String,
}
