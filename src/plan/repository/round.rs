//! What one commit says of each release, and the settings that all its passes share.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::Layout;
use crate::{
    config::{self, ClusterName, ReleaseName, Schedule},
    plan::{Failure, Part, Record, Target, some_of},
    release::{Commit, DriftMode, Found, Release},
};

#[derive(Default)]
pub struct RoundInputs {
    /// Counts the rounds of this process.
    pub number: u64,
    pub mode: Mode,
    /// `None` works from the stored revisions alone.
    pub commit: Option<Commit>,
    /// Files that are broken and name no release.
    pub problems: Vec<String>,
    pub layout: Layout,
    pub policy: config::Repository,
    pub flags: Flags,
    /// The config's, for all releases.
    pub health_checks: Arc<[config::HealthCheck]>,
    /// The releases that have left git. A new one may be one of these under another name.
    pub removed: Vec<(ReleaseName, Arc<Record>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// One pass for each release, which waits for what it needs.
    #[default]
    Command,
    /// A pass says what it waits for, and another follows when that comes.
    Daemon,
}

/// What the command line asks for.
#[derive(Clone, Default)]
pub struct Flags {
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
    /// For releases that name no schedule.
    pub drift_schedule: Option<Schedule>,
}

#[derive(Clone)]
pub enum Declared {
    Present {
        release: Arc<Release>,
        target: Target,
    },
    /// Its Release cannot be read.
    Broken(Arc<str>),
    Removed,
    /// Git was not read, or cannot say.
    Unknown,
}

impl Declared {
    pub fn is_present(&self) -> bool {
        matches!(self, Self::Present { .. })
    }

    pub fn is_removed(&self) -> bool {
        matches!(self, Self::Removed)
    }
}

pub fn target_of(policy: &config::Repository, release: &Release) -> Target {
    Target {
        cluster: release.spec.cluster.clone().or_else(|| policy.cluster.clone()),
        namespace: release.spec.namespace.clone().or_else(|| policy.namespace.clone()).unwrap_or_default(),
    }
}

/// What git says of every release that it has or that is `known` otherwise, and the errors that name no release.
///
/// A release has left git only if all that could declare it was read.
pub fn declarations(
    policy: &config::Repository,
    found: Option<&Found>,
    known: impl Iterator<Item = ReleaseName>,
) -> (BTreeMap<ReleaseName, Declared>, Vec<String>) {
    let (mut declared, mut problems) = (BTreeMap::new(), Vec::new());
    for release in found.iter().flat_map(|found| &found.releases) {
        let present = Declared::Present { release: release.clone(), target: target_of(policy, release) };
        declared.insert(release.name.clone(), present);
    }
    for broken in found.iter().flat_map(|found| &found.broken) {
        match &broken.name {
            Some(name) => {
                declared.insert(name.clone(), Declared::Broken(broken.error.as_str().into()));
            }
            None => problems.push(broken.error.clone()),
        }
    }
    let absent = if found.is_some() && problems.is_empty() { Declared::Removed } else { Declared::Unknown };
    for name in known {
        declared.entry(name).or_insert_with(|| absent.clone());
    }
    (declared, problems)
}

pub fn check_cluster_allowed(
    policy: &config::Repository,
    cluster: &Option<ClusterName>,
) -> Result<(), Failure> {
    let Some(allowed) = &policy.allowed_clusters else { return Ok(()) };
    let refused = match cluster {
        Some(name) if allowed.contains(name) => return Ok(()),
        Some(name) => format!("cluster {name}"),
        None => "the cluster that holds the state".to_owned(),
    };
    let message = format!(
        "{refused} is not among this repository's allowedClusters; set `cluster` to one of: {}",
        some_of(allowed)
    );
    Err(Failure::permanent(Part::Cluster, message))
}
