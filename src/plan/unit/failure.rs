//! What follows a rollout that has failed or is stuck: hooks, a rollback, and repairs of what it has not reached.

use std::sync::Arc;

use super::{
    Decision, Facts, Read, Stop, Unfinished,
    compare::{Job, Purpose, ToCompare},
    context::{Goal, Unit},
    departures, gates, hooks, observe,
    prune::Selection,
    rollout::Ending,
    task::Task,
};
use crate::{
    manifest::{HookPhase, Objects},
    plan::{DesiredObject, DesiredState, Failure, Gate, Health, Part, RolloutState, Wait},
    release::OnFailure,
};

/// The outcome as it was before the `sync-failed` hooks.
pub(super) struct Failed {
    why: String,
    health: Health,
    errors: usize,
}

/// The revision has failed. It can still turn Ready by itself, unless it is rolled back.
pub(super) fn give_up(unit: &mut Unit, goal: &Goal) -> Vec<Task> {
    unit.stored.record.end_rollout(RolloutState::Failed);
    let mut tasks = Vec::new();
    if unit.stored.record.pin.is_none() {
        let outcome = &unit.outcome;
        let failed =
            Failed { why: outcome.message(), health: outcome.health.clone(), errors: outcome.errors.len() };
        tasks.extend(hooks::run_phase(
            &Arc::new(Goal { new_revision: None, ..goal.clone() }),
            HookPhase::SyncFailed,
        ));
        tasks.push(Task::EndFailureHooks(Box::new(failed)));
    }
    vec![Task::Save, Task::Group(tasks)]
}

/// What goes wrong with those hooks is a warning, so that it does not hide the failure itself.
pub(super) fn end_hooks(unit: &mut Unit, facts: &mut Facts, failed: &Failed) -> Decision {
    let outcome = &mut *unit.outcome;
    match facts.stop.take() {
        // The state is read again before the next plan, which would drop a rollback's pin.
        Some(Stop::Failed(failure)) if unit.memory.state_in_doubt => return Err(failure.into()),
        Some(Stop::Failed(failure)) => outcome.warnings.push(format!("a sync-failed hook: {failure}")),
        Some(_) if outcome.errors.len() > failed.errors => {
            outcome.warnings.extend(outcome.errors.drain(failed.errors..).map(|error| error.to_string()));
        }
        Some(_) if outcome.health != failed.health => outcome.warnings.push(outcome.message()),
        _ => {}
    }
    outcome.health = failed.health.clone();
    let rolls_back = unit.run.spec.on_failure == OnFailure::Rollback && !unit.round().layout.is_override;
    match unit.stored.record.last_good().map(|good| good.number).filter(|_| rolls_back) {
        Some(revision) => {
            unit.memory.roll_back(&mut unit.stored.record, revision, Some(failed.why.clone()), unit.now);
            Err(Stop::Replan.into())
        }
        None => Ok(Vec::new()),
    }
}

pub(super) fn after(unit: &mut Unit, ending: &Ending) -> Decision {
    let goal = &ending.goal;
    // An earlier change's approved or waiting deletes do not depend on today's health.
    if !unit.outcome.rolling && unit.outcome.errors.len() == ending.earlier_errors {
        return Ok(vec![Task::Prune(goal.clone(), Selection::All)]);
    }
    let stored = &unit.stored;
    let stale = stored.inventory.iter().filter(|(object_ref, entry)| {
        !goal.wants(object_ref) && !entry.entry_state.is_hook() && !stored.record.is_held(object_ref)
    });
    let stale = stale.count();
    unit.outcome.waits.extend((stale > 0).then_some(Wait::PruneAfterHealthy(stale)));
    // An override on a suspended release must leave the edits that were made by hand.
    let repairs = unit.outcome.rolling && ending.may_stop_short && gates::suspension(unit).is_none();
    Ok(repairs.then(|| Task::RepairUnreached(goal.clone())).into_iter().collect())
}

/// Behind a failed hook or an unhealthy wave, what was applied before is still in force.
pub(super) fn repair_unreached(unit: &mut Unit, facts: &Facts, goal: &Goal) -> Decision {
    // What another release is to take over is no longer this one's to repair, or to roll back.
    let siblings = unit.siblings_on(facts.members()?, goal.cluster());
    departures::mark_leaving(unit, goal, |object_ref| siblings.wanting(object_ref).next().is_some());
    let unreached = unreached(unit, goal)?;
    if unreached.is_empty() {
        return Ok(Vec::new());
    }
    let objects = Objects::new(unreached.iter().map(|desired| desired.object.clone()).collect());
    let earlier = Goal::stored(DesiredState { target: goal.desired_state.target.clone(), objects });
    let job = Job::new(&Arc::new(earlier), unreached.clone().into(), Vec::new(), Purpose::Repair);
    Ok(vec![Task::of(Read::ListMore(goal.cluster().clone(), unreached)), Task::SelectDrifted(job)])
}

fn unreached(unit: &Unit, goal: &Goal) -> Result<Vec<DesiredObject>, Unfinished> {
    let mut unreached = Vec::new();
    for (object_ref, entry) in unit.stored.inventory.iter() {
        // To repair a Job of the old revision would be to run it beside the new one's.
        let is_repairable = object_ref.cluster == *goal.cluster() && !object_ref.id.kind.runs_to_completion();
        let Some(applied) = entry.entry_state.digest().filter(|_| is_repairable) else { continue };
        if goal.desired_state.objects.named(&object_ref.id.name).iter().all(|object| object.digest != applied)
        {
            let form = unit.stored_form(object_ref, |object| object.digest == applied)?;
            unreached
                .extend(form.map(|(object, _)| DesiredObject { object, object_ref: object_ref.clone() }));
        }
    }
    Ok(unreached)
}

pub(super) fn select_drifted(unit: &mut Unit, job: &mut Job) -> Decision {
    let to_compare =
        job.objects.iter().filter(|desired| observe::may_differ(unit, desired)).cloned().collect();
    Ok(vec![Task::DryRun(job.take(), ToCompare::new(unit, to_compare))])
}

/// A rollback whose pass has ended before its first write leaves no trace.
pub(super) fn call_off_rollback(unit: &mut Unit) {
    let Some((pin, rollout)) = unit.memory.before_rollback.take() else { return };
    let (record, outcome) = (&mut unit.stored.record, &mut *unit.outcome);
    let Some(refused) = std::mem::replace(&mut record.pin, pin) else { return };
    record.rollout = rollout;
    outcome.rolling = record.rollout.state != RolloutState::Done;
    let obstacle = outcome.gate.take().filter(|gate| !matches!(gate, Gate::RollingBack { .. }));
    outcome.gate = obstacle.or_else(|| gates::pin(record, None));
    let cause = refused.after_failure.map(|why| format!(", after: {why}")).unwrap_or_default();
    let failure = Failure::permanent(
        Part::Apply,
        format!("it was not rolled back to revision {}{cause}", refused.revision),
    );
    outcome.fail(failure.transient_if(outcome.errors.iter().any(|error| error.transient)));
}
