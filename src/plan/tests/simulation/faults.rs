//! What goes wrong in one round. The default is an undisturbed round.

use fastrand::Rng;

use crate::config::UnitName;

#[derive(Default)]
pub struct Faults {
    /// Decides which release goes next and which requests fail. Without it, the first by name goes next.
    pub rng: Option<Rng>,
    /// The process dies once it has sent this many writes.
    pub crash_after_writes: Option<usize>,
    /// Some reads and writes fail, and some writes land and lose their response.
    pub flaky_requests: bool,
    /// Some objects are changed between the read that a delete is based on and the delete.
    pub racing_edits: bool,
    /// Every cluster but the one that holds the state.
    pub remote_unreachable: bool,
    /// As a chart's does. Plain manifests render without their cluster.
    pub render_needs_cluster: bool,
    /// A Deployment is unready after a write, until the planner waits for it or the next round begins.
    pub slow_workloads: bool,
    /// As by RBAC or a quota, so that trying again does not help.
    pub forbidden_saves: bool,
    pub git_unreadable: bool,
    pub broken_release_file: Option<UnitName>,
    pub failing_render: Option<UnitName>,
    pub failing_hook: Option<&'static str>,
}

impl Faults {
    pub(super) fn one_in(&mut self, count: u32) -> bool {
        self.rng.as_mut().is_some_and(|rng| rng.u32(..count) == 0)
    }
}
