//! Logins and keys for the URLs under a prefix.

use std::path::PathBuf;

use serde::Deserialize;

use super::Secret;

/// How to reach the URLs under a prefix. Where several prefixes match, the longest counts.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Credential {
    pub prefix: String,
    pub username: Option<String>,
    /// With `ssh_key`, this is the key's passphrase.
    pub password: Option<Secret>,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    pub ssh_key: Option<Secret>,
    /// Used in place of the user's own `known_hosts`.
    pub known_hosts: Option<PathBuf>,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}
