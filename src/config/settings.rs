//! What the config file holds. Commands given a SOURCE build the same types from their flags.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{ClusterName, Namespace, Reference, RepositoryName};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub repositories: Vec<Repository>,
    pub credentials: Vec<Credential>,
    pub clusters: Vec<Cluster>,
    pub notifications: Vec<Notification>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Repository {
    /// Derived from the URL and path when absent.
    pub name: Option<RepositoryName>,
    /// A git URL or a folder.
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: Option<Reference>,
    pub path: Option<String>,
    /// For releases that name none.
    pub namespace: Option<Namespace>,
    #[serde(with = "humantime_serde")]
    pub poll: Option<Duration>,
    pub labels: BTreeMap<String, String>,
    pub webhook_secret: Option<Secret>,
    pub trusted_keys: Vec<PathBuf>,
    pub sops_age_key: Option<Secret>,
    pub cluster: Option<ClusterName>,
    pub allowed_clusters: Option<Vec<ClusterName>>,
    pub allowed_urls: Option<Vec<String>>,
    pub service_account: Option<ServiceAccount>,
}

/// Written `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceAccount {
    pub namespace: Namespace,
    pub name: String,
}

/// Where a secret is kept. It is read at each use, so a rotated one takes effect at once.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Secret {
    File(PathBuf),
    Env(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Credential {
    pub prefix: String,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: ClusterName,
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Notification {}
