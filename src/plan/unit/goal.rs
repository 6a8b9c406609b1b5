//! Choosing what a pass works towards: what git says, or else the revision in force.

use std::sync::Arc;

use super::{
    Decision, Role, Stop, approval,
    compare::Purpose,
    context::{Goal, Unit},
    dependencies::{self, Gates},
    gates, soak,
    stages::{self, Turn},
    suspended,
    task::Task,
};
use crate::plan::{ApprovalScope, Candidate, DesiredState, Failure, Gate, Phase, RolloutState};

pub(super) fn check_gates(unit: &mut Unit) -> Decision {
    if !unit.writes() {
        unit.run.progress.ready = is_in_force(unit) && is_rolled_out(unit);
    }
    super::tree::note_declarations(unit);
    if unit.run.role == Role::NotSelected {
        return Ok(Vec::new());
    }
    let unfit = unit.run.unfit.clone()?;
    let candidate = unit.memory.candidate.as_ref().and_then(|candidate| candidate.as_ref().ok());
    let manual_gate = match gates::suspension(unit) {
        Some(_) if unit.flags().overrides => None,
        suspension => suspension.or_else(|| gates::pin(&unit.stored.record, candidate)),
    };
    // What a dependency installs may be what a chart, `varsFrom` or `requires` is missing. Nothing else is fixed by waiting.
    let is_broken = matches!(&unit.memory.candidate, Some(Err(failure)) if !failure.transient);
    let reads_cluster = unit.run.spec.helm.is_some() || !unit.run.spec.vars_from.is_empty();
    let fails_regardless = is_broken && unfit.is_none() && !reads_cluster;
    let has_none = unit.run.spec.depends_on.is_empty() && super::tree::awaited_parent(unit).is_none();
    let is_exempt = has_none || super::tree::is_past_its_wave(unit) || unit.flags().overrides;
    let is_current = is_in_force(unit) && !super::tree::has_new_sync_policy(unit);
    if is_exempt || fails_regardless || is_current {
        return Ok(vec![Task::ChooseGoal(Gates { gate: manual_gate, awaits_dependencies: false })]);
    }
    Ok(vec![dependencies::await_all(unit, manual_gate)])
}

pub(super) fn choose(unit: &mut Unit, gates: &Gates) -> Decision {
    let Gates { gate, awaits_dependencies } = gates.clone();
    let is_preview = unit.run.role == Role::Preview;
    if let Some(why) = unit.run.unfit.clone()?.filter(|_| !(awaits_dependencies && is_preview)) {
        unit.outcome.gate = gate.or(Some(Gate::Unfit(why)));
        return Ok(Vec::new());
    }
    let Some(candidate) = unit.memory.candidate.clone() else { return Ok(vec![Task::KeepInForce]) };
    stages::note_wanted(unit);
    unit.outcome.gate = match gate {
        None if !is_in_force(unit) && candidate.is_ok() => gates::window(unit),
        gate => gate,
    };
    match candidate {
        Err(failure) if awaits_dependencies && failure.transient => {
            unit.outcome.warnings.push(failure.to_string())
        }
        Err(failure) => unit.outcome.fail(with_layout_hint(unit, failure)),
        Ok(_) => {
            return Ok(vec![
                Task::CheckApproval(ApprovalScope::Release),
                Task::JoinQueue,
                Task::CheckApproval(ApprovalScope::Stage),
                Task::AwaitTurn(Turn::WithinStage),
                Task::InstallGiven(gates.clone()),
            ]);
        }
    }
    Ok(vec![Task::KeepInForce])
}

/// Every gate has been asked. A preview lists the steps behind one too.
pub(super) fn follow_git_or_keep(unit: &mut Unit, gates: &Gates) -> Decision {
    let is_current = is_in_force(unit);
    // The window may have closed while it waited for its turn.
    if unit.outcome.gate.is_none() && !is_current && unit.in_fleet().is_some() {
        unit.outcome.gate = gates::window(unit);
    }
    let goes_ahead = unit.outcome.gate.is_none() && unit.writes();
    if !is_current && !goes_ahead && !matches!(unit.outcome.gate, Some(Gate::Stage(_))) {
        unit.run.progress.stage = soak::kept_out(unit);
    }
    if let Some(Ok(candidate)) = unit.memory.candidate.clone().filter(|_| goes_ahead || !unit.writes()) {
        if goes_ahead {
            approval::note_passed(unit, &candidate);
        }
        return Ok(follow_git(unit, candidate, gates.awaits_dependencies));
    }
    if is_current && unit.outcome.phase() == Phase::Suspended {
        (unit.run.progress.ready, unit.run.progress.applied) = (is_rolled_out(unit), true);
    }
    // As under the old tool, those that depend on it go by its last status.
    if unit.stored.record.revisions.is_empty() && unit.outcome.phase() == Phase::Suspended {
        (unit.run.progress.ready, unit.run.progress.applied) = (unit.memory.was_ready_under_tool, true);
    }
    Ok(vec![Task::KeepInForce])
}

fn follow_git(unit: &mut Unit, mut candidate: Candidate, awaits_dependencies: bool) -> Vec<Task> {
    unit.outcome.warnings.append(&mut candidate.warnings);
    let (writes, record) = (unit.writes(), &mut unit.stored.record);
    let declaration = unit.run.spec.translated.as_ref().map(|translated| translated.declaration);
    if record.revisions.is_empty() && candidate.desired_state.objects.is_empty() && declaration.is_none() {
        unit.outcome.warnings.push("it has no manifests".to_owned());
        return Vec::new();
    }
    let desired_state = candidate.desired_state.clone();
    let is_newest = record.revisions.last().is_some_and(|newest| newest.is(&candidate));
    if let Some(newest) = record.revisions.last_mut().filter(|_| is_newest && writes) {
        (newest.inputs, newest.source) = (candidate.inputs, candidate.source.clone());
        newest.tool_render.clone_from(&candidate.tool_render);
        record.declaration = declaration;
    }
    if is_newest && record.pin.take_if(|pin| pin.lifted || writes).is_some() {
        record.restart_rollout(unit.now);
    }
    // A revision that the server rejects is never recorded, so the one before stays in force.
    if !is_newest && !unit.memory.refused.is_empty() {
        unit.outcome.errors.clone_from(&unit.memory.refused);
        return vec![Task::KeepInForce];
    }
    let new_revision = (!is_newest).then_some(candidate);
    let goal = Goal { desired_state, new_revision, is_from_git: true, awaits_dependencies, commit: None };
    vec![Task::Resolve(Arc::new(goal), Purpose::Revision)]
}

/// The last good revision stays in force. After an error a command changes nothing, and the daemon repairs drift.
pub(super) fn keep_in_force(unit: &mut Unit) -> Decision {
    let record = &unit.stored.record;
    // A person's rollback goes ahead on a suspended release, unless the suspension came after it.
    let rolls_back = record.pin.as_ref().is_some_and(|pin| pin.after_failure.is_none())
        && record.rollout.state == RolloutState::Running
        && record.suspension.as_ref().is_none_or(|suspension| suspension.since < record.rollout.since);
    if gates::suspension(unit).is_some() && !rolls_back {
        return Ok(suspended::begin(unit).into_iter().chain([Task::StopAlreadyReported]).collect());
    }
    let changes_nothing =
        (!unit.outcome.errors.is_empty() && !unit.is_daemon()) || unit.run.role == Role::NotSelected;
    let revision = record.in_force().filter(|_| !changes_nothing).ok_or(Stop::AlreadyReported)?;
    let desired_state = DesiredState { target: revision.target.clone(), objects: unit.objects_of(revision)? };
    Ok(vec![Task::Resolve(Arc::new(Goal::stored(desired_state)), Purpose::Revision)])
}

/// Whether what git says is the revision in force.
pub(super) fn is_in_force(unit: &Unit) -> bool {
    match (&unit.memory.candidate, unit.stored.record.in_force()) {
        (Some(Ok(candidate)), Some(revision)) => revision.is(candidate),
        _ => false,
    }
}

fn is_rolled_out(unit: &Unit) -> bool {
    unit.stored.record.rollout.state == RolloutState::Done
}

fn with_layout_hint(unit: &Unit, mut failure: Failure) -> Failure {
    if unit.round().layout.undeclared {
        failure.message +=
            "\nThe last moorline.yaml is gone, so the whole repository was read as one release.";
    }
    failure
}
