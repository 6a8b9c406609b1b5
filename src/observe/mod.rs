//! The observed state: from lists, watches and dry runs, or from the render of a base commit.

mod active_tool;
mod base;
#[cfg(test)]
mod corpus;
mod dependency;
mod dry_run;
mod immutable;
mod index;
mod other_tools;
mod pods;
mod previous;
mod release_pods;
mod scopes;
mod stale;
mod storage_class;
mod table;
mod tool_objects;
mod uids;
mod users;
mod volume_claims;

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};

pub use active_tool::{active_tool, watch_tool};
pub use base::{BaseCluster, BaseRelease};
pub use dependency::ObjectWait;
pub use dry_run::DryRunner;
pub use index::{Informers, Observed, kinds_of};
pub use other_tools::OtherToolsCache;
pub use pods::{failed_hook_log, pod_problem, pod_problems};
pub use previous::PreviousReader;
pub use release_pods::ReleasePods;
pub use stale::StaleReader;
pub use storage_class::awaits_first_consumer;
pub use tool_objects::tool_objects;
pub use uids::{cluster_uid, uids};
pub use users::users;
pub use volume_claims::may_own_claims;

use crate::{
    cluster::{self, Discovery},
    manifest::GroupKind,
    plan::{Failure, Part, ServedKind, ServedKinds, Stop},
};

/// Runs `work` for each index below `count`, `window` at a time, and gives the results in order.
pub async fn concurrently<F: Future>(
    count: usize,
    window: usize,
    work: impl Fn(usize) -> F,
) -> Vec<F::Output> {
    let numbered = |index| futures::future::join(std::future::ready(index), work(index));
    let mut results: Vec<_> = stream::iter(0..count).map(numbered).buffer_unordered(window).collect().await;
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl ServedKinds for Discovery {
    fn serves(&self, kind: &GroupKind, api_version: &Arc<str>) -> bool {
        self.resource(kind, api_version).is_ok()
    }

    fn describe(&self, kind: &GroupKind) -> Option<ServedKind> {
        self.preferred(kind)
            .map(|resource| ServedKind { namespaced: resource.namespaced, has_status: resource.has_status })
    }

    fn kubernetes_version(&self) -> &str {
        &self.version
    }

    fn apis(&self) -> BTreeSet<String> {
        Discovery::apis(self)
    }
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        Self::permanent(Part::Cluster, &error).transient_if(error.is_transient())
    }
}

impl From<cluster::Error> for Stop {
    fn from(error: cluster::Error) -> Self {
        Self::Failed(error.into())
    }
}
