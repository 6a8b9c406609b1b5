//! What the planner remembers of a unit from one pass to the next. Losing it costs only requests.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};

use super::{pauses::Pauses, schedule::Timers};
use crate::{
    config::UnitName,
    manifest::{Digest, Objects},
    plan::{
        Candidate, Comparison, Failure, ObjectRef, Pin, Record, RepairBackoff, Rollout, RolloutState, Stored,
    },
};

#[derive(Default)]
pub struct Memory {
    /// A save failed and may have landed, or the state could not be read. It is read before the next pass.
    pub state_in_doubt: bool,
    /// The last pass met stored state that cannot be read.
    pub state_is_damaged: bool,
    pub(super) candidate: Option<Result<Candidate, Failure>>,
    /// Why the server last refused the candidate.
    pub(super) refused: Vec<Failure>,
    /// The objects of stored revisions, by their digest.
    pub(super) revisions: HashMap<Digest, Objects>,
    /// For objects that differ and are left so: held, drifted and only reported, or in a wave yet to come.
    pub(super) comparisons: HashMap<ObjectRef, (Digest, Comparison)>,
    /// Objects of the revision in force that another release has now.
    pub(super) taken_over: BTreeSet<ObjectRef>,
    /// What the Pods of an unhealthy workload last said.
    pub(super) pod_problems: HashMap<ObjectRef, String>,
    /// Pending volume claims, each with its class, that are bound only once a Pod needs them.
    pub(super) claims_awaiting_pods: BTreeSet<(ObjectRef, String)>,
    pub(super) pauses: Pauses,
    pub(super) repairs: RepairBackoff,
    pub(super) last_write: Option<DateTime<Utc>>,
    /// The pin and the rollout to go back to, until the server has accepted the dry runs of a rollback.
    pub(super) before_rollback: Option<(Option<Pin>, Rollout)>,
    /// Held objects that this process has read and judged. A blanket hold is recorded before that.
    pub(super) judged: BTreeSet<ObjectRef>,
    /// It has no stored revision, and yet its objects show that it was installed before.
    pub(super) was_installed: bool,
    /// The unit whose labels it has found on its objects, and whose history it is to carry on.
    pub(super) predecessor: Option<UnitName>,
    /// Of what it rendered in its first pass of this round.
    pub(super) inputs_at_round_start: Option<Digest>,
    pub(super) timers: Timers,
    /// The old tool last reported it as Ready.
    pub(super) was_ready_under_tool: bool,
    /// Argo CD has synced this very commit and heals no drift, so what differs now was changed by hand.
    pub(super) was_synced_by_tool: bool,
    /// The cluster has every Application and project that it declares, as git has them.
    pub(super) has_declarations_in_sync: bool,
    /// Someone has asked this process to resolve its ranges again.
    pub was_refreshed: bool,
}

impl Memory {
    pub fn new(stored: &Stored, now: DateTime<Utc>) -> Self {
        // When a rollout that is under way last wrote is not stored, so it gets its whole time again.
        let is_rolling = stored.exists() && stored.record.rollout.state == RolloutState::Running;
        Self { state_in_doubt: stored.is_damaged, last_write: is_rolling.then_some(now), ..Self::default() }
    }

    /// Every set of objects that it has, whether rendered or read.
    pub fn known_objects(&self) -> impl Iterator<Item = &Objects> {
        let rendered = self.candidate.iter().flatten().map(|candidate| &candidate.desired_state.objects);
        rendered.chain(self.revisions.values())
    }

    /// Pins the release. That is undone if the pass that follows gets no further than its dry runs.
    pub(in crate::plan) fn roll_back(
        &mut self,
        record: &mut Record,
        revision: u32,
        after_failure: Option<String>,
        now: DateTime<Utc>,
    ) {
        self.before_rollback.get_or_insert_with(|| (record.pin.clone(), record.rollout.clone()));
        self.taken_over.clear();
        record.roll_back(revision, after_failure, now);
    }

    /// After a request, everything that was left alone is looked at again.
    pub(in crate::plan) fn forget_comparisons(&mut self) {
        self.comparisons.clear();
        self.repairs = RepairBackoff::default();
    }
}
