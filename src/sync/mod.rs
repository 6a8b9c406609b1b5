//! The pass: from a source to a cluster that equals it.
//!
//! A `Session` holds one repository's state. Each commit starts a `Round`, in which every release gets
//! its own `Pass`. Commands run each pass once; the daemon runs one again whenever it asks to be woken.

mod apply;
mod candidate;
mod conclusion;
mod departures;
mod dependencies;
mod earlier;
mod fights;
mod gates;
mod goal;
mod hooks;
mod index;
mod inspect;
mod intent;
mod lost_state;
mod naming;
mod observe;
mod offline;
mod once;
mod origin;
mod other_repository;
mod pacing;
mod pass;
mod probe;
mod prune;
mod prune_scope;
mod readiness;
mod removal;
mod request;
mod rollout;
mod round;
mod services;
mod session;
mod slot;
mod stale;
mod successors;
mod surroundings;
mod table;
mod teardown;
mod unadopted;
mod users;
mod values_watch;
mod write;

use std::time::Duration;

use futures::{StreamExt, stream};
pub use inspect::inspect;
pub use naming::Naming;
pub use offline::{Offline, OfflineRelease, Unrendered, render_offline};
pub use once::{carry_out, once};
pub use request::{Request, holds_digest};
pub use round::Round;
pub use services::{Progress, Services, Settings, default_concurrency};
pub use session::{Passed, Session};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster,
    config::{ReleaseId, ReleaseName, RepositoryName, Schedule},
    release::{self, DriftMode},
    source, state,
};

#[derive(Clone, Default)]
pub struct Options {
    /// Plan, and write nothing.
    pub preview: bool,
    pub approve: bool,
    /// Trust no fingerprint.
    pub full: bool,
    /// Resolve ranges afresh.
    pub refresh: bool,
    pub overrides: bool,
    pub no_wait: bool,
    pub timeout: Option<Duration>,
    /// Write only these releases; all are still read. Empty means all.
    pub only: Vec<ReleaseName>,
    /// For releases that name no mode.
    pub drift: DriftMode,
    /// For releases that name no schedule. Default: hourly, each at a minute of its own.
    pub drift_schedule: Option<Schedule>,
    /// Requests under way finish, and no new step starts.
    pub stop: CancellationToken,
    /// Shared by the clones of these options.
    pub side_by_side: other_repository::SideBySide,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    Find(#[from] release::Error),
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Status(#[from] crate::status::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(
        "the repository name {name} already belongs to {known}, and this is {found}; pass --name with a name of \
         its own, or `--name {name}` if it is the same repository at a new address"
    )]
    NameTaken { name: RepositoryName, known: String, found: String },
    #[error(
        "a daemon deploys {name} from {follows}, and this is another folder or ref; push to git, \
         or `moorline suspend` the releases to change and pass --override"
    )]
    Foreign { name: RepositoryName, follows: String },
    #[error("there is no release {0}")]
    NoSuchRelease(ReleaseId),
    #[error("there is no repository {0}")]
    NoSuchRepository(RepositoryName),
    /// A request that cannot be met, or a file that names no release, in words for the user.
    #[error("{0}")]
    Declined(String),
}

/// Runs `work` for each index below `count`, `window` at a time, and gives the results in order.
async fn concurrently<F: Future>(count: usize, window: usize, work: impl Fn(usize) -> F) -> Vec<F::Output> {
    let numbered = |index| futures::future::join(std::future::ready(index), work(index));
    let mut results: Vec<_> = stream::iter(0..count).map(numbered).buffer_unordered(window).collect().await;
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
