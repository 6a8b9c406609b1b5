//! Telling a fleet how far this unit has come, and keeping the time for which it has been Ready.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

use super::{
    Await, Decision, Event, Facts,
    context::{Goal, LONGEST_DURATION, Unit},
    goal, health,
    task::Task,
};
use crate::plan::{
    DesiredObject, Failure, Gate, Health, InFleet, Milestone, Part, Phase, ReleaseSelector, RolloutState,
    StageState,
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

/// Its soak starts afresh, even if it recovers within this pass.
pub(super) fn note_unready(unit: &mut Unit) {
    unit.stored.record.ready_since = None;
    if matches!(unit.run.progress.stage, StageState::Soaking { .. } | StageState::Done) {
        unit.run.progress.stage = StageState::Undecided;
    }
}

/// For a new revision that something other than the rollout keeps out.
pub(super) fn kept_out(unit: &Unit) -> StageState {
    match unit.run.dependency_is_unreachable {
        // Otherwise its stage would go on for as long as its rollback takes.
        _ if has_failed(unit) => StageState::Failed,
        true => StageState::Unreachable,
        false => StageState::Blocked,
    }
}

/// With what git says now.
fn has_failed(unit: &Unit) -> bool {
    let record = &unit.stored.record;
    let is_left_behind = match (&unit.memory.candidate, record.revisions.last()) {
        (Some(Ok(candidate)), Some(newest)) => !newest.is(candidate),
        _ => false,
    };
    let is_rolled_back = record.pin.as_ref().is_some_and(|pin| !pin.lifted) && !goal::is_in_force(unit);
    (record.rollout.state == RolloutState::Failed || is_rolled_back) && !is_left_behind
}

/// `None` if it is not Ready.
fn soak_end(unit: &Unit, own: InFleet) -> Option<DateTime<Utc>> {
    Some(unit.stored.record.ready_since? + own.stage().spec.soak.min(LONGEST_DURATION))
}

fn soaked(unit: &Unit, own: InFleet) -> Option<StageState> {
    let until = soak_end(unit, own)?;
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
    let Some(own) = unit.in_fleet() else {
        // The unit of a fleet that depends on it may be tolerated for that.
        unit.run.progress.stage =
            if is_unreachable(unit) { StageState::Unreachable } else { StageState::Undecided };
        return;
    };
    let state = state(unit, own);
    unit.run.progress.stage = state;
    if let StageState::Soaking { until } = state {
        unit.outcome.soaks_until = Some(until);
        unit.wake_on(Event::Time(until));
    }
    if unit.writes() && matches!(state, StageState::Degraded | StageState::Failed) {
        unit.stored.record.ready_since = None;
    }
}

fn is_unreachable(unit: &Unit) -> bool {
    let is_outage = |error: &Failure| error.part == Part::Cluster && error.transient;
    unit.run.dependency_is_unreachable || unit.outcome.errors.iter().any(is_outage)
}

fn state(unit: &Unit, own: InFleet) -> StageState {
    let (outcome, record, is_in_force) = (&*unit.outcome, &unit.stored.record, goal::is_in_force(unit));
    let renders_nothing =
        unit.memory.candidate.iter().flatten().any(|it| it.desired_state.objects.is_empty());
    let is_unhealthy = matches!(outcome.health, Health::Waiting(_) | Health::Failed(_));
    match &outcome.gate {
        _ if outcome.removing => StageState::Blocked,
        _ if !unit.inputs.declared.is_present() => StageState::Invalid,
        Some(Gate::Unfit(_)) => StageState::Done,
        _ if has_failed(unit) => StageState::Failed,
        _ if is_unreachable(unit) => StageState::Unreachable,
        Some(Gate::Stage(_)) => StageState::Queued,
        _ if !is_in_force && !outcome.errors.is_empty() => StageState::Invalid,
        _ if record.revisions.is_empty() && renders_nothing => StageState::Done,
        _ if !is_in_force => StageState::Blocked,
        None if outcome.rolling && !outcome.holds_write() => StageState::Updating,
        _ if is_unhealthy => StageState::Degraded,
        _ => soak_end(unit, own).and_then(|until| soak_state(unit, until)).unwrap_or(StageState::Blocked),
    }
}

/// For a unit that has what git says, and was Ready when it was last looked at. `None` if that proves too little.
fn soak_state(unit: &Unit, until: DateTime<Utc>) -> Option<StageState> {
    // A prune that fails takes nothing from what is deployed.
    let progress = unit.run.progress;
    let has_error = !(unit.outcome.errors.is_empty() || (progress.ready && progress.applied));
    match &unit.outcome.gate {
        _ if has_error => None,
        // Nobody looks at the health of a suspended unit.
        Some(Gate::Suspended { .. } | Gate::SuspendedInGit) => {
            let suspension = unit.stored.record.suspension.as_ref()?;
            (until <= suspension.since).then_some(StageState::Done)
        }
        _ if until > unit.now => Some(StageState::Soaking { until }),
        // Of the passes that write, only one that has found it healthy ends a soak.
        _ if progress.stage == StageState::Done || !unit.writes() => Some(StageState::Done),
        // The soak has ended during this pass, so one more follows at once. That one has no such excuse.
        _ => (until > unit.run.started).then_some(StageState::Soaking { until }),
    }
}
