//! Changes of a release's state. Each causes one Event and one notification.

use chrono::Utc;

use super::{ReleaseStatus, degradation};
use crate::{
    config::{
        NotificationEvent::{self, Deployed, Drifted, Failed, Held, Requested, RolledBack},
        Username,
    },
    plan::{Action, Cause, Gate, Outcome, Part, Phase, Record, RequestKind, SignedRequest, some_of},
};

const MAX_PENDING: usize = 20;
const UNINSTALLED: &str = "it is uninstalled";

#[derive(Clone, Debug, PartialEq)]
pub struct StateChange {
    pub kind: NotificationEvent,
    pub message: String,
    /// The commit that the change is about.
    pub commit: Option<String>,
    /// The commits whose status on a forge it sets.
    pub status_commits: Vec<String>,
    /// A commit waits for its stage. That is only told to forges.
    pub awaits_stage: bool,
    /// The signed-in user whose request led to it.
    pub by: Option<Username>,
}

impl StateChange {
    pub fn new(kind: NotificationEvent, message: impl Into<String>, commit: Option<&String>) -> Self {
        let status_commits = commit.cloned().into_iter().collect();
        Self {
            kind,
            message: message.into(),
            commit: commit.cloned(),
            status_commits,
            awaits_stage: false,
            by: None,
        }
    }

    pub fn of_request(request: &SignedRequest) -> Self {
        Self { by: Some(request.by.clone()), ..Self::new(Requested, request.to_string(), None) }
    }

    fn asked_by(self, by: Option<&Username>) -> Self {
        let suffix = by.map(|by| format!(", as {by} asked")).unwrap_or_default();
        Self { message: self.message + &suffix, by: by.cloned(), ..self }
    }

    /// Also sets the status of the commits that were waiting for an approval.
    fn include_pending(&mut self, pending: &[String]) {
        self.status_commits
            .extend(pending.iter().filter(|commit| self.commit.as_ref() != Some(commit)).cloned());
    }
}

/// The changes from `earlier` to `status`. Also notes in `status` what has been announced.
pub(super) fn since(
    earlier: &ReleaseStatus,
    status: &mut ReleaseStatus,
    outcome: &Outcome,
    record: &Record,
) -> Vec<StateChange> {
    let mut result = rollout_result(earlier, status, outcome, record);
    let mut pending = earlier.pending_commits.clone();
    let held = newly_held(earlier, status, outcome);
    if let Some(result) = result.as_mut().filter(|_| status.held == 0) {
        result.include_pending(&std::mem::take(&mut pending));
    }
    if let Some(commit) = held.as_ref().and_then(|held| held.commit.as_ref()) {
        // A pipeline that reads the status must not see it green in between.
        if let Some(result) = result.as_mut().filter(|result| result.kind == Deployed) {
            result.status_commits.retain(|own| own != commit);
        }
        if !pending.contains(commit) && pending.len() < MAX_PENDING {
            pending.push(commit.clone());
        }
    }
    // Half the room stays free for commits that wait for an approval.
    let queued = awaits_stage(outcome, record).filter(|change| {
        pending.len() < MAX_PENDING / 2
            && change.commit.as_ref().is_some_and(|commit| !pending.contains(commit))
    });
    pending.extend(queued.iter().filter_map(|change| change.commit.clone()));
    status.pending_commits = pending;
    status.degradation_announced = earlier.degradation_announced;
    let health = degradation::announce(status, Utc::now());
    [result, held, queued, drifted(earlier, status, outcome), health].into_iter().flatten().collect()
}

/// The last change of a release that has left git, and whose status object is deleted.
pub(super) fn uninstall_change(earlier: &ReleaseStatus, outcome: &Outcome) -> StateChange {
    let mut change =
        StateChange::new(Deployed, UNINSTALLED, earlier.pending_commits.first().or(outcome.commit.as_ref()));
    change.include_pending(&earlier.pending_commits);
    change
}

/// A rollout's result belongs to the commit that made its revision, whatever has been pushed since.
fn rollout_result(
    earlier: &ReleaseStatus,
    status: &ReleaseStatus,
    outcome: &Outcome,
    record: &Record,
) -> Option<StateChange> {
    let (head, of_revision) = (outcome.commit.as_ref(), status.commit.as_ref());
    let earlier_phase = earlier.phase_before.unwrap_or(earlier.phase);
    let has_changed = earlier_phase != status.phase || earlier.revision != status.revision;
    let was_deployed = matches!(earlier_phase, Phase::Degraded | Phase::Suspended)
        || (earlier_phase == Phase::Paused && !earlier.rolling);
    let is_recovery = was_deployed && earlier.revision == status.revision;
    let holds_ended = status.held == 0 && (earlier.held > 0 || !earlier.pending_commits.is_empty());
    // The text of a transient error, such as a port number, may differ from one attempt to the next.
    let has_new_error =
        earlier.message != status.message && outcome.errors.iter().any(|error| !error.transient);
    match (status.phase, status.revision) {
        (Phase::Ready, Some(number)) if (has_changed && !is_recovery) || holds_ended => {
            let ends_rollout = earlier.revision != status.revision || earlier.rolling;
            let waited = earlier.pending_commits.first().filter(|_| !has_changed);
            let commit = of_revision.filter(|_| ends_rollout).or(waited).or(head);
            let approval =
                record.requests.last().filter(|it| holds_ended && it.action == RequestKind::Approve);
            let of_rollout = record.revision(number).filter(|_| ends_rollout).and_then(|it| it.by.as_ref());
            let by = of_rollout.or(approval.filter(|_| !ends_rollout).map(|it| &it.by));
            Some(StateChange::new(Deployed, format!("revision {number} is deployed"), commit).asked_by(by))
        }
        (Phase::Failed, _) if has_changed || has_new_error => {
            let in_rollout = status.rolling && outcome.errors.iter().all(|error| error.part == Part::Apply);
            Some(StateChange::new(Failed, &status.message, of_revision.filter(|_| in_rollout).or(head)))
        }
        (Phase::RolledBack, _) if has_changed => {
            let rolled_back =
                record.revisions.last().map(|newest| &newest.commit.id).filter(|id| !id.is_empty());
            let by = record.pin.as_ref().and_then(|pin| pin.by.clone());
            Some(StateChange { by, ..StateChange::new(RolledBack, &status.message, rolled_back) })
        }
        (Phase::Uninstalled, _) if has_changed => {
            let by = record.suspension.as_ref().and_then(|suspension| suspension.by.as_ref());
            Some(StateChange::new(Deployed, UNINSTALLED, earlier.pending_commits.first()).asked_by(by))
        }
        _ => None,
    }
}

fn newly_held(earlier: &ReleaseStatus, status: &ReleaseStatus, outcome: &Outcome) -> Option<StateChange> {
    if let Some(gate @ Gate::Approval { .. }) = &outcome.gate {
        let is_known = earlier.phase_before.unwrap_or(earlier.phase) == Phase::Held
            && outcome.commit.as_ref().is_none_or(|commit| earlier.pending_commits.contains(commit));
        let has_room = earlier.pending_commits.len() < MAX_PENDING;
        return (!is_known && has_room)
            .then(|| StateChange::new(Held, gate.to_string(), outcome.commit.as_ref()));
    }
    status.holds.iter().find(|hold| earlier.holds.iter().all(|old| old.object_ref != hold.object_ref))?;
    let held: Vec<_> = outcome.held().collect();
    let message = format!("{}; see `moorline approve {}`", some_of(&held), outcome.release);
    Some(StateChange::new(
        Held,
        message,
        status.commit.as_ref().filter(|_| !outcome.removing).or(outcome.commit.as_ref()),
    ))
}

/// Otherwise a commit would look green on its forge as soon as the first stage has it.
fn awaits_stage(outcome: &Outcome, record: &Record) -> Option<StateChange> {
    let is_queued = matches!(outcome.gate, Some(Gate::Stage(_))) && outcome.phase() == Phase::Waiting;
    let commit =
        record.wanted.as_ref().map(|wanted| &wanted.commit.id).filter(|id| is_queued && !id.is_empty())?;
    Some(StateChange { awaits_stage: true, ..StateChange::new(Held, "its turn has not come", Some(commit)) })
}

/// Drift sets no commit status.
fn drifted(earlier: &ReleaseStatus, status: &ReleaseStatus, outcome: &Outcome) -> Option<StateChange> {
    let repairs = outcome
        .steps
        .iter()
        .filter(|step| step.cause == Cause::Drift && !matches!(step.action, Action::Hold(_)));
    let found = status.drift.iter().filter(|drift| !earlier.drift.contains(drift));
    let drifted: Vec<_> = repairs.map(ToString::to_string).chain(found.map(ToString::to_string)).collect();
    let change = || StateChange {
        status_commits: Vec::new(),
        ..StateChange::new(Drifted, some_of(&drifted), outcome.commit.as_ref())
    };
    (!drifted.is_empty()).then(change)
}
