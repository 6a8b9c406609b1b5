//! Taking a release over from Flux or Argo CD, and only watching while that tool is still active.

use std::time::Duration;

use super::{Decision, Event, Facts, Read, Role, Trigger, context::Unit, departures, gates, need, tree};
use crate::{
    manifest::{HelmOperation, KEPT_BY, Live, ObjectId, PruneMarker},
    plan::{DesiredState, Entry, EntryState, Gate, Suspension},
    release::is_tool_object,
};

/// The old tool applies a commit a little after moorline has seen it, and no watch covers its objects.
const COMPARE_AGAIN: Duration = Duration::from_secs(300);
/// For at least this long after a takeover, the daemon keeps the chart version that the old tool had deployed.
const VERSION_KEPT: Duration = Duration::from_secs(3600);

/// What the old tool has left of a release.
#[derive(Default)]
pub struct Previous {
    /// The live object, itself or a source, that someone has suspended.
    pub suspended: Option<ObjectId>,
    pub was_ready: bool,
    /// The commits or chart versions that Argo CD last synced.
    pub synced: Vec<String>,
    /// Read only for Argo CD: the cluster has the tool's objects in this release as git has them.
    pub has_declarations_in_sync: bool,
    /// What its inventory or Helm's record lists, git lacks, and still has its marks.
    pub dropped: Vec<(ObjectId, Live)>,
}

/// Until its first revision, a release reads what the old tool knows of it.
pub(super) fn take_over(unit: &mut Unit, facts: &Facts) -> Decision {
    let is_due = unit.stored.record.revisions.is_empty()
        && unit.run.role != Role::NotSelected
        && (unit.run.trigger != Trigger::Watch
            || unit.round().active_tool.is_some()
            || !unit.stored.exists());
    let (Some(translated), Some(Ok(candidate)), true) =
        (tree::translated(unit), &unit.memory.candidate, is_due)
    else {
        return Ok(Vec::new());
    };
    let wanted: DesiredState = candidate.desired_state.clone();
    let previous = need(facts.previous.as_ref(), || Read::Previous(wanted.clone()))?;
    let is_ours = |(id, live): &&(ObjectId, Live)| {
        let is_protected = live.prune_marker() == PruneMarker::Never || live.annotation(KEPT_BY).is_some();
        live.owner().is_none() && !is_protected && !is_tool_object(translated.tool, &id.kind, &live.0)
    };
    let dropped: Vec<_> =
        previous.dropped.iter().filter(is_ours).filter(|_| !departures::keeps_all(unit)).collect();
    if !dropped.is_empty() {
        let siblings = unit.siblings_on(facts.members_all_rendered()?, &wanted.target.cluster);
        for (id, live) in dropped {
            let object_ref = wanted.target.object_ref(id.clone());
            if siblings.wanting(&object_ref).next().is_none() {
                unit.stored.set(&object_ref, Some(left_by_tool(live)));
            }
        }
    }
    if let Some(id) =
        previous.suspended.as_ref().filter(|_| !unit.stored.exists() && gates::suspension(unit).is_none())
    {
        let reason = Some(format!("{id} is suspended in the cluster"));
        unit.stored.record.suspension = Some(Suspension::carried_over(reason, unit.now));
    }
    unit.memory.was_ready_under_tool = previous.was_ready;
    unit.memory.has_declarations_in_sync = previous.has_declarations_in_sync;
    unit.memory.was_synced_by_tool = super::sync_state::has_synced_without_healing(unit, &previous.synced);
    Ok(Vec::new())
}

fn left_by_tool(live: &Live) -> Entry {
    Entry {
        api_version: live.0["apiVersion"].as_str().unwrap_or_default().into(),
        entry_state: EntryState::Leaving,
        prune: PruneMarker::Unset,
        wave: 0,
        decrypted: false,
        created_by: None,
        from_crds_folder: false,
        is_left_by_tool: true,
    }
}

/// A takeover upgrades nothing, not even a moment later.
pub(super) fn keeps_version(unit: &Unit) -> bool {
    let first = unit
        .stored
        .record
        .revisions
        .first()
        .filter(|it| it.number == 1 && it.operation == HelmOperation::Upgrade);
    let kept =
        unit.run.spec.source.as_ref().map_or(VERSION_KEPT, |source| source.interval().max(VERSION_KEPT));
    unit.run.spec.translated.is_some()
        && !unit.memory.was_refreshed
        && first.is_some_and(|first| (unit.now - first.time).to_std().is_ok_and(|age| age < kept))
}

/// While the old tool is active, a pass is a preview. What that changes in memory must not reach the takeover.
pub(super) fn begin_shadow(unit: &mut Unit) {
    if unit.round().active_tool.is_some() && unit.run.role != Role::NotSelected {
        unit.run.role = Role::Preview;
        unit.run.before_shadow.get_or_insert_with(|| unit.stored.clone());
    }
}

pub(super) fn report_shadow(unit: &mut Unit) {
    let Some(active) = unit.round().active_tool.as_ref().filter(|_| !unit.flags().preview) else { return };
    let prunes =
        unit.outcome.steps.iter().filter(|step| step.after.is_none() && step.before.is_some()).count();
    let differing = unit.outcome.drift.len() + prunes;
    if unit.outcome.phase() != crate::plan::Phase::Suspended {
        unit.outcome.gate = Some(Gate::Shadowing { tool: active.tool(), differing });
    }
    if differing > 0 {
        unit.wake_on(Event::Time(unit.now + COMPARE_AGAIN));
    }
}

pub(super) fn end_shadow(unit: &mut Unit) {
    if let Some(stored) = unit.run.before_shadow.take() {
        *unit.stored = stored;
        unit.memory.comparisons.clear();
    }
}
