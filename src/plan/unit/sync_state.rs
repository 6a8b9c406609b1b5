//! What depends on whether Argo CD would call a release in sync: its first approval, and its hooks.

use super::{
    context::{Goal, Unit},
    dependencies::Gates,
    task::Task,
};
use crate::{
    plan::{ApprovalScope, RolloutState},
    release::{ApprovalMode, DriftMode},
};

/// To adopt what is in sync is no sync, and needs no approval. Only the dry runs tell whether it is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum DeferredApproval {
    #[default]
    No,
    UntilCompared,
    OutOfSync,
}

fn is_argo_cds(unit: &Unit) -> bool {
    unit.run.spec.translated.as_ref().is_some_and(|translated| translated.is_argo_cds())
}

/// For a revision that needs approval: whether to compare it first.
pub(super) fn defers_approval(unit: &mut Unit) -> bool {
    let record = &unit.stored.record;
    let defers = is_argo_cds(unit)
        && record.revisions.is_empty()
        && record.held_revision.is_none()
        && unit.memory.has_declarations_in_sync
        && unit.run.deferred_approval != DeferredApproval::OutOfSync
        && !unit.flags().approve;
    if defers {
        unit.run.deferred_approval = DeferredApproval::UntilCompared;
    }
    defers
}

/// The tasks that ask for a deferred approval after all, in place of the rollout.
pub(super) fn ask_unless_in_sync(unit: &mut Unit, goal: &Goal, is_in_sync: bool) -> Option<Vec<Task>> {
    if unit.run.deferred_approval != DeferredApproval::UntilCompared || is_in_sync {
        return None;
    }
    unit.run.deferred_approval = DeferredApproval::OutOfSync;
    (unit.outcome.rolling, unit.outcome.unchanged, unit.run.activity) = (false, 0, None);
    let gates = Gates { gate: None, awaits_dependencies: goal.awaits_dependencies };
    Some(vec![Task::CheckApproval(ApprovalScope::Release), Task::FollowGitOrKeep(gates)])
}

/// `synced` are the revisions of Argo CD's last sync. Without self-heal, it syncs each only once.
pub(super) fn has_synced_without_healing(unit: &Unit, synced: &[String]) -> bool {
    let candidate = unit.memory.candidate.as_ref().and_then(|candidate| candidate.as_ref().ok());
    let source = candidate.and_then(|candidate| candidate.source.as_ref());
    let is_current = |revision: &String| {
        unit.round().commit.as_ref().is_some_and(|commit| commit.id == *revision)
            || source.is_some_and(|source| [&source.version, &source.digest].contains(&revision))
    };
    unit.drift_mode() != DriftMode::Correct && !synced.is_empty() && synced.iter().all(is_current)
}

/// A sync by hand always runs its hooks, and so does a revision that follows one which did not finish.
pub(super) fn runs_hooks_only_with_changes(unit: &Unit, goal: &Goal) -> bool {
    let (record, inventory) = (&unit.stored.record, &unit.stored.inventory);
    let Some((new, last)) = goal.new_revision.as_ref().zip(record.revisions.last()) else { return false };
    is_argo_cds(unit)
        && unit.run.spec.approval == ApprovalMode::Automatic
        && record.rollout.state == RolloutState::Done
        && new.tool_render.declares == last.tool_render.declares
        && inventory
            .iter()
            .all(|(it, entry)| entry.entry_state.is_hook() || goal.wants(it) || record.holds.contains_key(it))
}
