//! What the config file holds. Commands given a SOURCE build the same types from their flags.

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Access, ClusterName, ClustersFrom, Credential, HealthCheck, KeyService, Namespace, Notification,
    Reference, RepositoryName, Secret, SignatureRule,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub repositories: Vec<Repository>,
    pub credentials: Vec<Credential>,
    pub signatures: Vec<SignatureRule>,
    pub clusters: Vec<Cluster>,
    pub clusters_from: Vec<ClustersFrom>,
    pub notifications: Vec<Notification>,
    /// For every release. A Release's own check for a kind comes first.
    pub health_checks: Vec<HealthCheck>,
    pub access: Option<Access>,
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
    /// The default for releases that name no namespace.
    pub namespace: Option<Namespace>,
    #[serde(with = "humantime_serde")]
    pub poll: Option<Duration>,
    pub labels: BTreeMap<String, String>,
    pub webhook_secret: Option<Secret>,
    pub trusted_keys: Vec<PathBuf>,
    pub sops_age_key: Option<Secret>,
    pub sops_key_services: Vec<KeyService>,
    pub cluster: Option<ClusterName>,
    pub allowed_clusters: Option<Vec<ClusterName>>,
    pub allowed_urls: Option<Vec<String>>,
    pub service_account: Option<ServiceAccount>,
    /// The tool that it was written for.
    pub from: Option<super::Tool>,
    pub aliases: Vec<super::Alias>,
    /// Files with objects that were made outside git.
    pub assume: Vec<PathBuf>,
    pub plugins: BTreeMap<String, super::Plugin>,
    pub waive: Vec<super::Waiver>,
}

impl Repository {
    pub fn has_tool_settings_without_tool(&self) -> bool {
        let has_none = self.aliases.is_empty() && self.plugins.is_empty() && self.waive.is_empty();
        self.from.is_none() && !has_none
    }
}

/// Tells a path from a URL as git does: `host:path` has a colon before its first slash.
pub fn is_local_path(url: &str) -> bool {
    !url.split('/').next().is_some_and(|first| first.contains(':'))
}

/// Written `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ServiceAccount {
    pub namespace: Namespace,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a service account: write NAMESPACE/NAME, such as team-a/deployer")]
pub struct InvalidServiceAccount(String);

impl FromStr for ServiceAccount {
    type Err = InvalidServiceAccount;
    fn from_str(text: &str) -> Result<Self, InvalidServiceAccount> {
        let is_subdomain =
            |name: &str| name.len() <= 253 && name.split('.').all(|label| label.parse::<Namespace>().is_ok());
        text.split_once('/')
            .filter(|(_, name)| is_subdomain(name))
            .and_then(|(namespace, name)| {
                Some(Self { namespace: namespace.parse().ok()?, name: name.into() })
            })
            .ok_or_else(|| InvalidServiceAccount(text.to_owned()))
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

written_as_string!(ServiceAccount);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: ClusterName,
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub vars: BTreeMap<String, serde_json::Value>,
}

/// What a release may go by when it chooses a cluster and is rendered for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterFacts {
    pub labels: BTreeMap<String, String>,
    pub vars: BTreeMap<String, serde_json::Value>,
}

pub type KnownClusters = BTreeMap<ClusterName, ClusterFacts>;

impl Cluster {
    pub fn facts(&self) -> ClusterFacts {
        ClusterFacts { labels: self.labels.clone(), vars: self.vars.clone() }
    }
}
