//! Telling a fleet how far this unit has come, and keeping the time for which it has been Ready.

use std::{sync::Arc, time::Duration};

use super::{
    Await, Decision, Event, Facts,
    context::{Goal, LONGEST_DURATION, Unit},
    goal, health,
    task::Task,
};
use crate::plan::{
    DesiredObject, Gate, Health, InFleet, Milestone, Part, Phase, ReleaseSelector, RolloutState, StageState,
};

/// How soon a command that soaks notices that the later stages have given up.
const RECHECK: Duration = Duration::from_secs(2);

/// The rollout has ended. The next stage need not wait for the prune.
pub(super) fn note_rolled_out(unit: &mut Unit, goal: &Goal) {
    let Some(own) = unit.in_fleet() else { return };
    // `--no-wait` has not looked, and so does not let the next stage start.
    let is_healthy = unit.outcome.health == Health::Ready || !unit.run.spec.health.wait;
    if goal.is_from_git && is_healthy && unit.outcome.phase() == Phase::Ready {
        unit.stored.record.ready_since.get_or_insert(unit.now);
        unit.run.progress.stage = soaked(unit, own).unwrap_or_default();
    }
}

/// `None` if it is not Ready.
fn soaked(unit: &Unit, own: InFleet) -> Option<StageState> {
    let until = unit.stored.record.ready_since? + own.stage().spec.soak.min(LONGEST_DURATION);
    Some(if until > unit.now { StageState::Soaking { until } } else { StageState::Done })
}

/// A command stays to watch the soak, if that ends in time and a later stage waits for it.
pub(super) fn watch(unit: &mut Unit, facts: &Facts, objects: &Arc<[DesiredObject]>) -> Decision {
    let (Some(own), StageState::Soaking { until }) = (unit.in_fleet(), unit.run.progress.stage) else {
        return Ok(Vec::new());
    };
    if until <= unit.now {
        unit.run.progress.stage = StageState::Done;
        return Ok(Vec::new());
    }
    if unit.is_daemon() || until > unit.now + unit.timeout() {
        return Ok(Vec::new());
    }
    let later = ReleaseSelector::Named(own.later_units().cloned().collect());
    let members =
        facts.members_after(later, Milestone::StageOtherThan(StageState::Undecided), Some(until))?;
    let mut later = own.later_units().filter_map(|name| members.get(name)).map(|member| member.progress);
    if !later.any(|progress| progress.stage == StageState::Queued && !progress.idle) {
        return Ok(Vec::new());
    }
    let (cluster, until) = (unit.name().cluster(), until.min(unit.now + RECHECK));
    // The time is stored first, so that a command which is killed meanwhile does not start the soak afresh.
    let mut tasks = vec![Task::Save];
    if unit.run.spec.health.wait {
        let change = Await::ObjectChange { cluster, objects: objects.to_vec(), until };
        tasks.extend([Task::of(change), health::judge_once(objects.to_vec()), Task::AllHealthy]);
    } else {
        tasks.push(Task::of(Await::Pause((until - unit.now).to_std().unwrap_or_default())));
    }
    tasks.push(Task::WatchSoak(objects.clone()));
    Ok(tasks)
}

/// At the end of a pass that was not interrupted.
pub(super) fn conclude(unit: &mut Unit) {
    let Some(own) = unit.in_fleet() else { return };
    let state = state(unit, own);
    unit.run.progress.stage = state;
    if let StageState::Soaking { until } = state {
        unit.outcome.soaks_until = Some(until);
        unit.wake_on(Event::Time(until));
    }
    if !unit.writes() {
        return;
    }
    let record = &mut unit.stored.record;
    if matches!(state, StageState::Degraded | StageState::Failed) {
        record.ready_since = None;
    }
    if let Some(Ok(candidate)) = &unit.memory.candidate {
        record.is_behind = record.revisions.last().is_some_and(|newest| !newest.is(&candidate.desired_state));
    }
}

fn state(unit: &Unit, own: InFleet) -> StageState {
    let (outcome, record, is_in_force) = (&*unit.outcome, &unit.stored.record, goal::is_in_force(unit));
    let is_left_behind = match (&unit.memory.candidate, record.revisions.last()) {
        (Some(Ok(candidate)), Some(newest)) => !newest.is(&candidate.desired_state),
        _ => false,
    };
    let is_rolled_back = record.pin.as_ref().is_some_and(|pin| !pin.lifted) && !is_in_force;
    let has_failed = (record.rollout.state == RolloutState::Failed || is_rolled_back) && !is_left_behind;
    let is_unreachable = outcome.errors.iter().any(|error| error.part == Part::Cluster && error.transient);
    let renders_nothing =
        unit.memory.candidate.iter().flatten().any(|it| it.desired_state.objects.is_empty());
    let is_unhealthy = matches!(outcome.health, Health::Waiting(_) | Health::Failed(_));
    match &outcome.gate {
        _ if outcome.removing => StageState::Blocked,
        _ if !unit.inputs.declared.is_present() => StageState::Invalid,
        Some(Gate::Unfit(_)) => StageState::Done,
        _ if has_failed => StageState::Failed,
        _ if is_unreachable => StageState::Unreachable,
        Some(Gate::Stage(_)) => StageState::Queued,
        _ if !is_in_force && !outcome.errors.is_empty() => StageState::Invalid,
        _ if record.revisions.is_empty() && renders_nothing => StageState::Done,
        _ if !is_in_force => StageState::Blocked,
        None if outcome.rolling && !outcome.holds_write() => StageState::Updating,
        _ if is_unhealthy => StageState::Degraded,
        // Only a pass that has looked at its health ends a soak.
        _ => match (unit.run.progress.stage, soaked(unit, own)) {
            (soaking @ StageState::Soaking { .. }, Some(_)) if outcome.gate.is_none() => soaking,
            (_, soaked) => soaked.unwrap_or(StageState::Blocked),
        },
    }
}
