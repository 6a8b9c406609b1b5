//! The order of a rollout: hooks, waves and health.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Change, Decision, Facts, Stop, apply,
    context::{Goal, Unit},
    departures, failure, gates, hooks, intent,
    prune::Selection,
    soak,
    task::Task,
};
use crate::{
    manifest::HookPhase,
    plan::{
        Action, Cause, DesiredObject, Gate, Health, HoldReason, ObjectRef, Phase, Plan, RolloutState, Timing,
        Wait, Write, some_of,
    },
    release::{PostHooks, Prune},
};

/// From this many writes on, the status says "applying" before they start.
const WORTH_ANNOUNCING: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Completeness {
    Whole,
    SomeHeld,
}

#[derive(Clone)]
pub(super) struct Ending {
    pub goal: Arc<Goal>,
    /// How many errors the outcome had before the rollout.
    pub earlier_errors: usize,
    /// A hold, a hook or an earlier wave may keep some of the writes from being tried.
    pub may_stop_short: bool,
    /// Helm's post-install and post-upgrade hooks that start only once all is healthy.
    late_helm_hooks: Vec<ObjectRef>,
}

pub(super) fn roll_out(
    unit: &mut Unit,
    goal: &Arc<Goal>,
    objects: &Arc<[DesiredObject]>,
    plan: &mut Plan,
) -> Decision {
    let plan = std::mem::take(plan);
    let may_stop_short = plan.may_stop_short(&goal.desired_state);
    // Otherwise an object stands as it was applied until its turn, so that it can be repaired if that never comes.
    if !may_stop_short {
        intent::intend(unit, &plan.writes);
        departures::mark_leaving(unit, goal, |_| true);
    }
    unit.outcome.steps.extend(plan.held.iter().map(|(step, _)| step.clone()));
    if plan.writes.is_empty() && plan.held.iter().any(|(_, hold)| hold.reason == HoldReason::Undeclared) {
        return Ok(vec![Task::Save]);
    }
    let mut tasks = Vec::new();
    if !plan.writes.is_empty() {
        tasks.push(Task::of(Change::AnnouncePlan { steps: plan.writes.len() }));
    }
    let late_helm_hooks = (plan.writes.iter())
        .filter(|write| is_helm_post_hook(write) && post_hooks(unit) == PostHooks::AfterHealthy)
        .map(|write| write.desired.object_ref.clone())
        .collect();
    let earlier_errors = unit.outcome.errors.len();
    let ending = Ending { goal: goal.clone(), earlier_errors, may_stop_short, late_helm_hooks };
    let soak = unit.in_fleet().map(|_| Task::WatchSoak(to_judge(objects, &plan).into()));
    match plan.waits_with.clone() {
        Some(held) => {
            unit.outcome.waits.push(Wait::HeldAdoption(held));
            let repairs = plan.writes.into_iter().filter(|write| write.step.cause == Cause::Drift).collect();
            tasks.extend([apply::task(repairs, Timing::AsPlanned), Task::StopAlreadyReported]);
        }
        None => tasks.extend(in_order(unit, &ending, objects, plan)),
    }
    tasks.push(Task::EndRollout(ending));
    tasks.extend(soak);
    // If this save fails, the rollout has not begun, and so has not failed.
    Ok(vec![Task::Save, Task::Group(tasks)])
}

fn in_order(unit: &Unit, ending: &Ending, objects: &Arc<[DesiredObject]>, plan: Plan) -> Vec<Task> {
    let Ending { goal, may_stop_short, .. } = ending;
    let judged = to_judge(objects, &plan);
    let (mut hooks, mut writes): (Vec<_>, Vec<_>) =
        plan.writes.into_iter().partition(|write| matches!(write.step.action, Action::Hook(_)));
    let has_pre_sync = hooks.iter().any(|hook| hook.step.action == Action::Hook(HookPhase::PreSync));
    let (rolling, awaits_health) = (unit.outcome.rolling, unit.run.spec.health.wait && !unit.flags().no_wait);
    let intend =
        |writes: &[Write]| (*may_stop_short && !writes.is_empty()).then(|| Task::Intend(writes.to_vec()));

    let mut tasks = Vec::new();
    if rolling && writes.len() >= WORTH_ANNOUNCING {
        tasks.push(Task::of(Change::PublishProgress));
    }
    tasks.extend(plan.namespace.map(|step| Task::CreateNamespace(Box::new(step))));

    // A hook, or an earlier wave, may need a new Namespace or CRD. Repairs need not wait for a stuck rollout.
    let goes_first = |write: &mut Write| {
        let kind = &write.desired.object.kind;
        let is_namespace_or_crd = kind.is_namespace() || (kind.is_crd() && has_pre_sync);
        (write.step.action == Action::Create && is_namespace_or_crd)
            || (write.step.cause == Cause::Drift && goal.new_revision.is_none())
    };
    let first: Vec<_> = writes.extract_if(.., goes_first).collect();
    tasks.extend(intend(&first));
    tasks.push(apply::task(first, Timing::AsPlanned));

    tasks.extend(hooks::in_order(&hooks, HookPhase::PreSync, None));
    tasks.push(Task::FinishPhase(HookPhase::PreSync, objects.clone()));
    if unit.run.spec.prune == Prune::First {
        tasks.extend([Task::MarkLeaving(goal.clone()), Task::Prune(goal.clone(), Selection::All)]);
    }

    let mut timing = if has_pre_sync { Timing::Late } else { Timing::AsPlanned };
    let mut waves = waves(objects);
    while let Some(wave) = waves.pop_first() {
        let own: Vec<_> = writes.extract_if(.., |write| write.desired.object.markers.wave == wave).collect();
        if waves.is_empty() && *may_stop_short {
            tasks.push(Task::MarkLeaving(goal.clone()));
        }
        tasks.extend(unit.run.spec.translated.is_some().then_some(Task::ReachWave(wave)));
        tasks.extend(intend(&own));
        tasks.push(apply::task(own, std::mem::replace(&mut timing, Timing::Late)));
        tasks.extend(hooks::in_order(&hooks, HookPhase::Sync, Some(wave)));
        if rolling && awaits_health && !waves.is_empty() {
            let so_far = judged.iter().filter(|desired| desired.object.markers.wave <= wave);
            tasks.push(Task::AwaitHealth(so_far.cloned().collect()));
        }
    }
    if *may_stop_short {
        tasks.push(Task::MarkLeaving(goal.clone()));
    }
    tasks.push(Task::AllApplied(if plan.held.is_empty() {
        Completeness::Whole
    } else {
        Completeness::SomeHeld
    }));
    if post_hooks(unit) == PostHooks::AfterApply {
        let early: Vec<_> = hooks.extract_if(.., |hook| is_helm_post_hook(hook)).collect();
        tasks.extend(hooks::in_order(&early, HookPhase::PostSync, None));
        // The wait for health may be long, and a TTL may remove the Job that shows that the hook has run.
        tasks.extend((!early.is_empty()).then_some(Task::Save));
    }
    if awaits_health {
        tasks.extend([Task::AwaitHealth(judged), Task::AllHealthy]);
    }
    tasks.push(Task::FinishPhase(HookPhase::Sync, objects.clone()));
    tasks.extend(hooks::in_order(&hooks, HookPhase::PostSync, None));
    tasks.push(Task::FinishPhase(HookPhase::PostSync, objects.clone()));
    tasks
}

fn post_hooks(unit: &Unit) -> PostHooks {
    unit.run.spec.helm.as_ref().map_or(PostHooks::default(), |helm| helm.post_hooks)
}

fn is_helm_post_hook(write: &Write) -> bool {
    write.step.action == Action::Hook(HookPhase::PostSync)
        && write.desired.object.markers.hook.as_ref().is_some_and(|hook| hook.is_helm)
}

/// Plain `helm install` does not wait, so a chart's workloads may need what such a hook does.
fn name_late_helm_hooks(unit: &mut Unit, hooks: &[ObjectRef]) {
    let Health::Failed(unhealthy) = &mut unit.outcome.health else { return };
    let Some(first) = unhealthy.first_mut().filter(|_| !hooks.is_empty()) else { return };
    if unit.stored.inventory.get(&first.object_ref).is_some_and(|entry| !entry.entry_state.is_hook()) {
        first.message += &format!(
            "; the chart's post-install or post-upgrade hooks ({}) start only once it is healthy, so if it needs \
             them, set `helm.postHooks: afterApply`",
            some_of(hooks)
        );
    }
}

/// The objects whose health counts.
fn to_judge(objects: &[DesiredObject], plan: &Plan) -> Vec<DesiredObject> {
    let left_out: BTreeSet<&ObjectRef> =
        plan.held.iter().map(|(step, _)| &step.object_ref).chain(&plan.taken_over).collect();
    let counts = |desired: &&DesiredObject| {
        desired.object.markers.hook.is_none() && !left_out.contains(&desired.object_ref)
    };
    objects.iter().filter(counts).cloned().collect()
}

/// Of the ordinary objects, and of the hooks that run among them.
fn waves(objects: &[DesiredObject]) -> BTreeSet<i32> {
    let markers = objects.iter().map(|desired| &desired.object.markers);
    let in_waves =
        markers.filter(|markers| markers.hook.as_ref().is_none_or(|hook| hook.has_phase(HookPhase::Sync)));
    in_waves.map(|markers| markers.wave).collect()
}

pub(super) fn record_applied(unit: &mut Unit, completeness: Completeness) -> Decision {
    if completeness == Completeness::Whole {
        unit.stored.record.finish_rollback();
        if matches!(unit.outcome.gate, Some(Gate::RollingBack { .. })) {
            unit.outcome.gate = gates::pin(&unit.stored.record, None);
        }
    }
    unit.publish();
    unit.run.progress.applied = true;
    unit.run.progress.declares_in_force = super::goal::is_in_force(unit);
    Ok(Vec::new())
}

pub(super) fn record_healthy(unit: &mut Unit) -> Decision {
    unit.outcome.health = Health::Ready;
    Ok(Vec::new())
}

pub(super) fn end(unit: &mut Unit, facts: &mut Facts, ending: &Ending) -> Decision {
    let Some(stop) = facts.stop.take() else {
        if std::mem::take(&mut unit.outcome.rolling) {
            unit.stored.record.end_rollout(RolloutState::Done);
        }
        let awaits_others = unit.run.spec.translated.as_ref().is_some_and(|it| !it.awaits.is_empty());
        if awaits_others && ending.goal.is_from_git && !unit.flags().no_wait {
            unit.run.progress.ready = false;
            return Ok(vec![Task::Save, Task::AwaitOthers(ending.goal.clone(), 0)]);
        }
        unit.run.progress.ready = unit.outcome.phase() == Phase::Ready;
        soak::note_rolled_out(unit, &ending.goal);
        return Ok(vec![Task::Prune(ending.goal.clone(), Selection::All)]);
    };
    if let Stop::Failed(failure) = stop {
        unit.outcome.fail(failure);
    }
    unit.run.progress.ready = false;
    name_late_helm_hooks(unit, &ending.late_helm_hooks);
    let is_final = matches!(unit.outcome.health, Health::Failed(_))
        || unit.outcome.errors[ending.earlier_errors..].iter().any(|error| !error.transient);
    // After a failed save, neither a `sync-failed` hook nor a rollback could be recorded.
    let gives_up = unit.outcome.rolling && is_final && !unit.memory.state_in_doubt;
    let mut tasks = if gives_up { failure::give_up(unit, &ending.goal) } else { Vec::new() };
    tasks.push(Task::AfterFailure(ending.clone()));
    Ok(tasks)
}
