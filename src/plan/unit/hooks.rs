//! Hooks: which are due, their order, what follows from their result, and their clean-up.

use std::{collections::BTreeSet, sync::Arc};

use chrono::{DateTime, Utc};

use super::{
    Await, Change, Decision, Facts, HookEnd, StartedHook, Stop,
    apply::{self, Retries},
    compare::Purpose,
    context::{Goal, Unit},
    hook_run, intent, need,
    task::Task,
};
use crate::{
    manifest::{HookCleanup, HookPhase, Live, Object, PruneMarker},
    plan::{Action, DesiredObject, Health, ObjectRef, Stage, Unhealthy, Write, holds_data, scrub},
};

pub(super) const ROLLOUT_PHASES: [HookPhase; 3] = [HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync];

pub(super) struct Starting {
    phase: HookPhase,
    hook: Write,
    earlier_health: Health,
    retries: Retries,
}

pub(super) struct Running {
    phase: HookPhase,
    hook: Write,
    earlier_health: Health,
    live: Arc<Live>,
    until: DateTime<Utc>,
}

/// The phases among `phases` in which this hook has yet to run.
pub(super) fn due(unit: &Unit, goal: &Goal, desired: &DesiredObject, phases: &[HookPhase]) -> Vec<HookPhase> {
    let (Some(hook), record) = (&desired.object.markers.hook, &unit.stored.record) else { return Vec::new() };
    // A chart may declare an object twice, as a hook too, so that it exists early. Once is enough.
    let is_applied =
        unit.stored.inventory.get(&desired.object_ref).is_some_and(|it| it.entry_state.digest().is_some());
    if is_applied && goal.desired_state.wants_as_ordinary(&desired.object_ref) {
        return Vec::new();
    }
    let revision = if goal.is_from_git { record.revisions.last() } else { record.in_force() };
    let is_due = |phase: &HookPhase| match &goal.new_revision {
        Some(candidate) => hook.runs(*phase, candidate.operation),
        None => {
            revision.is_some_and(|revision| hook.runs(*phase, revision.operation))
                && !record.hooks.finished.contains(phase)
                && !record.hooks.done.contains(&(*phase, desired.object_ref.clone()))
        }
    };
    phases.iter().copied().filter(is_due).collect()
}

pub(super) fn runs_in(object: &Object, phase: HookPhase) -> bool {
    object.markers.hook.as_ref().is_some_and(|hook| hook.has_phase(phase))
}

/// Plans and runs a phase that is no part of a rollout's own plan, if the goal has hooks for it.
pub(super) fn run_phase(goal: &Arc<Goal>, phase: HookPhase) -> Option<Task> {
    let has_hooks = goal.desired_state.objects.iter().any(|object| runs_in(object, phase));
    has_hooks.then(|| Task::Resolve(goal.clone(), Purpose::Hooks(phase)))
}

/// Those of `hooks` that belong to `phase`, and to `wave` if one is given. They run one at a time.
pub(super) fn in_order(hooks: &[Write], phase: HookPhase, wave: Option<i32>) -> Vec<Task> {
    let belongs = |hook: &&Write| {
        hook.step.action == Action::Hook(phase)
            && wave.is_none_or(|wave| wave == hook.desired.object.markers.wave)
    };
    let mut own: Vec<_> = hooks.iter().filter(belongs).collect();
    own.sort_by_key(|hook| {
        let object = &hook.desired.object;
        (object.markers.wave, object.kind.runs_to_completion(), Stage::of(&object.kind))
    });
    own.into_iter().map(|hook| Task::BeginHook(phase, Box::new(hook.clone()))).collect()
}

/// A hook that has failed does not run again by itself, so that a migration is not repeated unasked.
pub(super) fn begin(unit: &mut Unit, phase: HookPhase, hook: &Write) -> Decision {
    let mut failed = unit.stored.record.hooks.failed.iter();
    if let Some((.., message)) =
        failed.find(|(own, failed, _)| *own == phase && *failed == hook.desired.object_ref)
    {
        unit.outcome.health = Health::Failed(unhealthy(hook, message.clone()));
        return Err(Stop::AlreadyReported.into());
    }
    intent::intend(unit, std::slice::from_ref(hook));
    let running = Health::Waiting(unhealthy(hook, format!("the {phase} hook is running")));
    let earlier_health = std::mem::replace(&mut unit.outcome.health, running);
    let starting = Starting {
        phase,
        hook: hook.clone(),
        earlier_health,
        retries: Retries::until(unit.now + unit.timeout()),
    };
    Ok(vec![Task::Save, Task::StartHook(Some(Box::new(starting)))])
}

pub(super) fn start(unit: &mut Unit, facts: &Facts, slot: &mut Option<Box<Starting>>) -> Decision {
    let Some(starting) = slot.as_mut() else { return Ok(Vec::new()) };
    let Starting { phase, hook, retries, earlier_health } = &mut **starting;
    let run = format!("{:08x}-{phase}", unit.stored.record.hooks.run);
    let start = || Change::StartHook { hook: Box::new(hook.clone()), run, attempt: retries.attempt };
    let StartedHook { live, is_new } = match need(facts.started_hook.as_ref(), start)? {
        Ok(started) => started,
        Err(error) if unit.now >= retries.give_up_time(unit, facts, hook, error)? => {
            return Err(apply::failure(hook, error).into());
        }
        Err(_) => return Ok(vec![retries.pause(unit.now), Task::StartHook(slot.take())]),
    };
    if *is_new || !unit.is_daemon() {
        unit.outcome.steps.push(hook.step.clone());
    }
    unit.memory.pauses.resume_hook(&hook.desired, unit.now);
    let until =
        if ROLLOUT_PHASES.contains(phase) && !is_new { unit.deadline() } else { unit.now + unit.timeout() };
    let running = Running {
        phase: *phase,
        hook: hook.clone(),
        earlier_health: earlier_health.clone(),
        live: live.clone(),
        until,
    };
    Ok(vec![Task::AwaitHook(Box::new(running))])
}

pub(super) fn await_end(unit: &mut Unit, facts: &Facts, running: &Running) -> Decision {
    let Running { phase, hook, earlier_health, live, until } = running;
    let DesiredObject { object, object_ref } = &hook.desired;
    let mut end = &HookEnd::Succeeded;
    if hook_run::is_awaited(object, unit.checks().find(&object.kind)) {
        end = need(facts.hook_end.as_ref(), || Await::Hook {
            hook: hook.desired.clone(),
            started: live.clone(),
            until: *until,
        })?;
    }
    match end {
        HookEnd::Succeeded => {
            unit.outcome.health = earlier_health.clone();
            unit.stored.record.hooks.done.insert((*phase, object_ref.clone()));
            unit.memory.last_write = Some(unit.now);
            Ok(vec![Task::of(Change::AnnounceDone(Box::new(hook.step.clone())))])
        }
        HookEnd::Failed { why, log } => {
            let message = scrub(
                &format!("the {phase} hook failed: {why}; {}{log}", next_step_hint(unit, *phase)),
                object,
            );
            unit.stored.record.hooks.failed.push((*phase, object_ref.clone(), message.clone()));
            unit.outcome.health = Health::Failed(unhealthy(hook, message));
            let deletes = matches!(cleanup(object), HookCleanup::Policy { on_failure: true, .. });
            let delete = deletes.then(|| Task::DeleteHook(object_ref.clone()));
            Ok([Task::Save].into_iter().chain(delete).chain([Task::StopAlreadyReported]).collect())
        }
        HookEnd::Paused(why) => {
            unit.memory.pauses.note(&[], BTreeSet::from([object_ref.clone()]), 0, unit.now);
            let message = scrub(&format!("the {phase} hook is paused until it is resumed: {why}"), object);
            unit.outcome.health = Health::Paused(unhealthy(hook, message));
            Err(Stop::AlreadyReported.into())
        }
        // It is left running, and counts if it still succeeds.
        HookEnd::Running { problem } => {
            let trouble = problem.as_ref().map(|trouble| format!("; {trouble}")).unwrap_or_default();
            let timeout = humantime::format_duration(unit.timeout());
            let message =
                scrub(&format!("the {phase} hook has not finished after {timeout}{trouble}"), object);
            unit.outcome.health = Health::Failed(unhealthy(hook, message));
            Err(Stop::AlreadyReported.into())
        }
    }
}

/// Delete hooks come from the stored revision, so no commit fixes them.
fn next_step_hint(unit: &Unit, phase: HookPhase) -> String {
    let release = &unit.inputs.owner.release;
    match phase {
        HookPhase::PreDelete | HookPhase::PostDelete => {
            format!(
                "run it again with `moorline uninstall {release}`, or add --keep to skip it and delete nothing more"
            )
        }
        _ => format!("push a fix, or run it again with `moorline resume {release}`"),
    }
}

fn unhealthy(hook: &Write, message: String) -> Vec<Unhealthy> {
    vec![Unhealthy {
        object_ref: hook.desired.object_ref.clone(),
        origin: Some(hook.desired.object.origin.clone()),
        message,
    }]
}

/// Hooks are cleaned up together, as a later one may need an earlier one's account or configuration.
pub(super) fn finish_phase(unit: &mut Unit, phase: HookPhase, objects: &[DesiredObject]) -> Decision {
    let ledger = &unit.stored.record.hooks;
    if ledger.finished.contains(&phase) || !ledger.done.iter().any(|(own, _)| *own == phase) {
        return Ok(Vec::new());
    }
    let is_also_ordinary = |hook: &DesiredObject| {
        objects.iter().any(|it| it.object_ref == hook.object_ref && it.object.markers.hook.is_none())
    };
    let goes = |hook: &&DesiredObject| {
        ledger.done.contains(&(phase, hook.object_ref.clone()))
            && !stays_after_success(&hook.object, unit.has_chart())
            && !is_also_ordinary(hook)
    };
    let deletes = objects.iter().filter(goes).map(|hook| Task::DeleteHook(hook.object_ref.clone()));
    Ok([Task::Save].into_iter().chain(deletes).chain([Task::PhaseFinished(phase)]).collect())
}

pub(super) fn record_finished(unit: &mut Unit, phase: HookPhase) -> Decision {
    unit.stored.record.hooks.finished.insert(phase);
    Ok(Vec::new())
}

pub fn stays_after_success(hook: &Object, is_in_chart: bool) -> bool {
    // Helm leaves a finished Job until its next run, and a chart's Pods may wait to see it.
    let follows_helm = is_in_chart && hook.markers.hook.as_ref().is_some_and(|hook| hook.is_helm);
    let goes = match cleanup(hook) {
        HookCleanup::Unset => hook.kind.runs_to_completion() && !follows_helm,
        HookCleanup::Policy { on_success, .. } => on_success,
    };
    !goes || hook.markers.prune == PruneMarker::Never || holds_data(&hook.kind)
}

fn cleanup(object: &Object) -> HookCleanup {
    object.markers.hook.as_ref().map_or(HookCleanup::Unset, |hook| hook.cleanup)
}

/// A policy does not reach to what holds data. That stays until it leaves git, and is then held.
pub(super) fn delete(unit: &mut Unit, facts: &Facts, object_ref: &ObjectRef) -> Decision {
    if !holds_data(&object_ref.id.kind) && need(facts.is_gone, || Change::DeleteHook(object_ref.clone()))? {
        unit.stored.set(object_ref, None);
    }
    Ok(Vec::new())
}
