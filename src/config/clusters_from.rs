//! Where the config says to look for clusters that are kept as Secrets.

use serde::{Deserialize, Serialize};

use super::{Namespace, Selector};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClustersFrom {
    /// On the cluster that holds the state.
    pub namespace: Namespace,
    /// For the Secrets' labels. Default: all.
    #[serde(default)]
    pub selector: Selector,
}
