//! The releases of a repository that was written for Flux or Argo CD. Rendering one may declare more.

mod catalog;
mod contents;
mod listed_secrets;
mod outside;
mod result;
mod view;
mod walk;

use std::{collections::BTreeSet, time::Duration};

pub use listed_secrets::ListedSecrets;
pub use result::ReleaseTree;
use tokio::sync::OnceCell;

use self::{catalog::Catalog, contents::ContentsCache, outside::Outside, walk::Walk};
use super::{Assumed, Surroundings};
use crate::{
    cluster::Clusters,
    compat::Build,
    config::{self, ReleaseName, RepositoryName, Tool},
    render::SharedRenders,
    source::{self, OwnNames, Snapshot, Sources},
};

/// A setting may come from a release that is rendered after those that use it. They are then translated again.
const MOST_WALKS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    Assumed(#[from] super::assumed::Error),
    #[error("the settings of {0} change with what it renders, and never settle")]
    Unsettled(String),
}

/// Kept between commits, it renders only what has changed.
pub struct TreeResolver {
    contents: ContentsCache,
    own_names: OnceCell<OwnNames>,
}

pub struct TreeRequest<'a> {
    pub tool: Tool,
    pub repository: &'a RepositoryName,
    pub policy: &'a config::Repository,
    pub sources: &'a Sources,
    pub snapshot: &'a Snapshot,
    pub clusters: Option<&'a Clusters>,
    /// Set for a result that is only shown, which decrypts nothing.
    pub surroundings: Option<&'a Surroundings>,
    pub deploys: bool,
    /// No cached answer about a source that is older than this is used.
    pub max_age: Duration,
    /// Otherwise a source's `interval` is left to a later request, so that a commit does not wait for it.
    pub follows_intervals: bool,
    /// Once no render has ended for this long, those still under way count as unknown.
    pub patience: Option<Duration>,
    /// These are neither fetched nor rendered, and count as declaring nothing.
    pub skips: &'a (dyn Fn(&ReleaseName, &Build) -> bool + Sync),
}

impl TreeResolver {
    /// The releases' own renderers find its results in `shared`.
    pub fn new(shared: SharedRenders) -> Self {
        Self { contents: ContentsCache::new(shared), own_names: OnceCell::new() }
    }

    /// The base of a comparison goes by the head's branches.
    pub fn knowing(self, own_names: OwnNames) -> Self {
        Self { own_names: OnceCell::new_with(Some(own_names)), ..self }
    }
    pub async fn own_names(
        &self,
        sources: &Sources,
        policy: &config::Repository,
    ) -> Result<&OwnNames, Error> {
        Ok(self.own_names.get_or_try_init(|| sources.own_names(policy)).await?)
    }

    pub async fn resolve(&self, request: &TreeRequest<'_>) -> Result<ReleaseTree, Error> {
        let own_names = self.own_names(request.sources, request.policy).await?.with(request.policy);
        let mut outside = Outside::new(request, Assumed::read(&request.policy.assume)?, own_names).await;
        let (mut earlier, mut stalled, mut unsettled) = (Catalog::default(), BTreeSet::new(), String::new());
        for _ in 0..MOST_WALKS {
            let mut walk = Walk::new(request, &self.contents, &mut outside, earlier, stalled);
            walk.run().await;
            let Some(shown) = walk.first_unsettled() else {
                self.contents.retain(|name| walk.nodes.contains_key(name) || **name == **request.repository);
                let (nodes, warnings) = (walk.nodes, walk.warnings);
                let (watched_lists, interval) = (outside.watched_lists(), outside.interval());
                let tree = ReleaseTree::new(request, nodes, warnings, outside.into_watched());
                let interval = interval.into_iter().chain(tree.interval).min();
                return Ok(ReleaseTree { watched_lists, interval, ..tree });
            };
            (earlier, stalled, unsettled) = (walk.catalog, walk.stalled, shown);
        }
        Err(Error::Unsettled(unsettled))
    }
}
