//! A GitHub App's installation, as a login.

use serde::{Deserialize, Serialize};

use super::Secret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitHubApp {
    pub id: GitHubAppId,
    pub installation: u64,
    /// The app's RSA private key, in PEM.
    pub key: Secret,
}

/// GitHub takes either as the issuer of the app's JSON Web Token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`id` is the app's ID or its client ID")]
pub enum GitHubAppId {
    App(u64),
    Client(String),
}
