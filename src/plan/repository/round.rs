//! What all the passes of a round share.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::Layout;
use crate::{
    config::{self, ClusterName, ReleaseName, Schedule, UnitName},
    plan::{Failure, Fleet, InFleet, Part, Record, some_of},
    release::{Commit, DriftMode},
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
    pub removed: Vec<(UnitName, Arc<Record>)>,
    pub fleets: BTreeMap<ReleaseName, Fleet>,
    /// See [`super::Declarations::deselected`].
    pub deselected: BTreeSet<UnitName>,
    pub tree: super::TreeFacts,
    pub active_tool: Option<super::ActiveTool>,
}

impl RoundInputs {
    pub fn in_fleet(&self, unit: &UnitName) -> Option<InFleet<'_>> {
        self.fleets.get(&unit.release())?.find(unit)
    }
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
    pub only: Vec<UnitName>,
    /// For releases that name no mode.
    pub drift: DriftMode,
    /// For releases that name no schedule.
    pub drift_schedule: Option<Schedule>,
}

impl Flags {
    pub fn selects(&self, unit: &UnitName) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name.covers(unit))
    }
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
