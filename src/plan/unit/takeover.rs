//! Taking a release over from Flux or Argo CD, and only watching while that tool is still active.

use std::{collections::BTreeSet, time::Duration};

use chrono::{DateTime, Utc};

use super::{Decision, Event, Facts, Read, Role, Trigger, context::Unit, departures, need, tree};
use crate::{
    config::Tool,
    manifest::{HelmOperation, KEPT_BY, Live, ObjectId, PruneMarker},
    plan::{Action, DesiredState, Entry, EntryState, Gate, Outcome, Phase, Record, Suspension, Wait},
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
            if !wanted.wants(&object_ref) && siblings.wanting(&object_ref).next().is_none() {
                unit.stored.set(&object_ref, Some(left_by_tool(live)));
            }
        }
    }
    if let Some(id) = &previous.suspended {
        carry_suspension(&mut unit.stored.record, id, unit.run.spec.suspend, unit.now);
    }
    unit.memory.was_ready_under_tool = previous.was_ready;
    unit.memory.has_declarations_in_sync = previous.has_declarations_in_sync;
    unit.memory.was_synced_by_tool = super::sync_state::has_synced_without_healing(unit, &previous.synced);
    Ok(Vec::new())
}

/// One that git has too ends with a commit. The end of a `suspend --all` must not lift it.
fn carry_suspension(record: &mut Record, suspended: &ObjectId, is_in_git: bool, now: DateTime<Utc>) {
    let is_new = !std::mem::replace(&mut record.was_suspended_in_tool, true);
    if is_new && !is_in_git && record.suspension.as_ref().is_none_or(|own| !own.by_name) {
        let reason = format!("{suspended} is suspended in the cluster");
        record.suspension = Some(Suspension::carried_over(Some(reason), now));
    }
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
    if show_as_shadow(unit.outcome, active.tool()) > 0 {
        unit.wake_on(Event::Time(unit.now + COMPARE_AGAIN));
    }
}

/// Takes the steps out, as statuses and notifications would report them as done or held. Gives how many objects differ.
fn show_as_shadow(outcome: &mut Outcome, tool: Tool) -> usize {
    let mut steps = std::mem::take(&mut outcome.steps);
    if outcome.phase() == Phase::Suspended {
        outcome.drift.clear();
        return 0;
    }
    // The drift has the fields of an object that exists, and the steps have the rest.
    outcome.drift.retain(|drift| !drift.fields.is_empty());
    steps.retain(|step| {
        matches!(
            step.action,
            Action::Create | Action::Replace | Action::Delete | Action::Hold(_) | Action::Hook(_)
        )
    });
    outcome.waits.extend(steps.iter().map(|step| Wait::Takeover(step.to_string())));
    let changed = outcome.drift.iter().map(|drift| &drift.object_ref);
    let differing = changed.chain(steps.iter().map(|step| &step.object_ref)).collect::<BTreeSet<_>>().len();
    outcome.gate = Some(Gate::Shadowing { tool, differing });
    differing
}

pub(super) fn end_shadow(unit: &mut Unit) {
    if let Some(stored) = unit.run.before_shadow.take() {
        *unit.stored = stored;
        unit.memory.comparisons.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::ReleaseId,
        manifest::GroupKind,
        plan::{Drift, HoldReason, ObjectRef, Step},
    };

    fn id(name: &str) -> ObjectId {
        ObjectId::new(GroupKind::new("", "ConfigMap"), Some("shop"), name)
    }

    fn carry(record: &mut Record, is_in_git: bool) -> Option<bool> {
        carry_suspension(record, &id("apps"), is_in_git, DateTime::default());
        record.suspension.as_ref().map(|suspension| suspension.by_name)
    }

    #[test]
    fn a_suspension_is_carried_over_once_and_outlasts_a_suspend_all() {
        let of_all = Suspension { by_name: false, ..Suspension::carried_over(None, DateTime::default()) };
        let mut record = Record { suspension: Some(of_all), ..Record::default() };
        assert_eq!(carry(&mut record, false), Some(true));

        record.suspension = None;
        assert_eq!(carry(&mut record, false), None);
    }

    #[test]
    fn a_suspension_that_came_from_git_ends_with_a_commit() {
        let mut record = Record::default();
        assert_eq!([carry(&mut record, true), carry(&mut record, false)], [None, None]);
    }

    #[test]
    fn a_shadow_pass_reports_no_step_as_taken() {
        let object_ref = |name| ObjectRef { cluster: None, id: id(name) };
        let step = |action, name| Step::new(action, object_ref(name), "v1".into());
        let release = ReleaseId { repository: "deploy".parse().unwrap(), name: "shop".parse().unwrap() };
        let mut outcome = Outcome {
            steps: vec![
                step(Action::Adopt, "same"),
                step(Action::Create, "new"),
                step(Action::Hold(HoldReason::LeftByTool), "dropped"),
            ],
            drift: vec![Drift { object_ref: object_ref("new"), fields: Vec::new() }],
            ..Outcome::new(release, None)
        };

        assert_eq!(show_as_shadow(&mut outcome, Tool::Flux), 2);

        assert!(outcome.steps.is_empty() && outcome.drift.is_empty());
        assert_eq!((outcome.phase(), outcome.waits.len()), (Phase::Waiting, 2));
    }
}
