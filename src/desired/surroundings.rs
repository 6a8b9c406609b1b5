//! What a render for display may draw on besides its repository.

use std::sync::Arc;

use super::Assumed;
use crate::{
    cluster::{Access, Clusters, Discovery},
    config::{self, ServiceAccount},
    plan::{Target, check_cluster_allowed},
    release::Spec,
};

pub struct Surroundings {
    pub downloads: Downloads,
    pub assumed: Assumed,
    /// Each is read if it answers.
    pub clusters: Option<Clusters>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Downloads {
    Allowed,
    Refused,
}

impl Surroundings {
    /// A release's cluster, within the limits of a deploy. An error says why it is not read.
    pub(super) async fn cluster(
        &self,
        policy: &config::Repository,
        spec: &Spec,
        target: &Target,
    ) -> Result<Option<(Access, Arc<Discovery>)>, String> {
        let Some(clusters) = &self.clusters else { return Ok(None) };
        check_cluster_allowed(policy, &target.cluster).map_err(|failure| failure.message)?;
        let own = |name| ServiceAccount { namespace: target.namespace.clone(), name };
        let account = policy.service_account.clone().or(spec.service_account.clone().map(own));
        let access = clusters.access(target.cluster.as_ref(), account.as_ref());
        let access = access.ok_or("its cluster is not in the config")?;
        let discovery = access.client.discovery().await.map_err(|error| error.to_string())?;
        Ok(Some((access, discovery)))
    }
}
