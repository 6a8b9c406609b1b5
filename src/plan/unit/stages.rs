//! A unit's turn in its fleet's rollout. The rules are in `plan/fleet/stage_wait.rs`.

use std::time::Duration;

use super::{Await, Change, Decision, Event, Facts, context::Unit, goal, task::Task};
use crate::{
    config::UnitName,
    plan::{
        Gate, InFleet, Member, Members, Milestone, Peer, ReleaseSelector, StageState, StageWait,
        fleet::{earlier_stages, own_stage},
    },
};

/// The daemon gives the other units this long to render, before it says that it waits and turns to drift.
const SHORT_WAIT: Duration = Duration::from_millis(900);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    AfterEarlierStages,
    WithinStage,
}

/// Its place in the fleet, if it has a new revision that nothing but the rollout keeps out.
fn queued<'a>(unit: &Unit<'a>) -> Option<InFleet<'a>> {
    let applies = unit.outcome.gate.is_none()
        && unit.memory.refused.is_empty()
        && !unit.flags().overrides
        && !goal::is_in_force(unit);
    unit.in_fleet().filter(|_| applies)
}

pub(super) fn join_queue(unit: &mut Unit) -> Decision {
    let Some(own) = queued(unit) else { return Ok(Vec::new()) };
    unit.run.progress.stage = StageState::Queued;
    // A range or a `valuesFrom` can give one unit new content while the others still look done with the old.
    // In a new round all render at the same time.
    let inputs = unit.memory.candidate.iter().flatten().map(|candidate| candidate.inputs).next();
    if unit.writes() && inputs != unit.memory.inputs_at_round_start && own.fleet.units().count() > 1 {
        unit.outcome.gate = Some(Gate::Stage(StageWait::NewInputs));
        return Ok(vec![Task::of(Change::RequestRound)]);
    }
    Ok(vec![Task::AwaitTurn(Turn::AfterEarlierStages)])
}

/// Sets the gate if the turn does not come within this pass.
pub(super) fn await_turn(unit: &mut Unit, facts: &Facts, turn: Turn) -> Decision {
    let members = facts.members()?;
    // While it waited, the outcome said for what.
    if unit.run.awaits_turn {
        (unit.outcome.gate, unit.run.awaits_turn) = (None, false);
    }
    let Some(own) = queued(unit) else { return Ok(Vec::new()) };
    let Some(wait) = wait_for(unit, own, members, turn) else { return Ok(take_turn(unit, own, turn)) };
    // A unit that found room a moment ago gives it up.
    unit.run.progress.stage = StageState::Queued;

    let stages = if turn == Turn::WithinStage { std::slice::from_ref(own.stage()) } else { own.earlier() };
    let others = stages.iter().flat_map(|stage| &stage.units).filter(|name| *name != unit.name());
    let others: Vec<_> = others.filter_map(|name| members.get(name)).collect();
    let until = unit.is_daemon().then(|| unit.run.started + SHORT_WAIT);
    let active: Vec<_> = others.iter().filter(|other| may_change(unit, other, &wait)).collect();
    unit.outcome.gate = Some(Gate::Stage(wait));
    if active.is_empty() || until.is_some_and(|until| until <= unit.now) {
        for other in others {
            unit.restart_on(Event::Member(
                other.name().clone(),
                Milestone::StageOtherThan(other.progress.stage),
            ));
        }
        return Ok(Vec::new());
    }
    unit.run.awaits_turn = true;
    let known = active.iter().map(|other| (other.name().clone(), other.progress)).collect();
    let change =
        Await::Members { releases: ReleaseSelector::AnyOf(known), milestone: Milestone::Idle, until };
    Ok(vec![Task::of(change), Task::AwaitTurn(turn)])
}

fn wait_for(unit: &Unit, own: InFleet, members: &Members, turn: Turn) -> Option<StageWait> {
    let peer = |name: &UnitName| members.get(name).map(peer).unwrap_or_default();
    // An earlier stage may have failed while this unit waited for room in its own.
    let earlier = earlier_stages(own, peer);
    match turn {
        Turn::AfterEarlierStages => earlier,
        Turn::WithinStage => earlier.or_else(|| own_stage(own, unit.name(), peer)),
    }
}

fn peer(member: &Member) -> Peer<'_> {
    let desired_state = member.published.sibling.desired_state.as_ref();
    Peer {
        state: member.progress.stage,
        record: member.published.record.as_deref(),
        content: desired_state.map(|desired_state| desired_state.objects.digest),
    }
}

/// Whether waiting within this pass may help. A command waits for the others' passes, which end by their own
/// deadlines. The daemon comes back instead.
fn may_change(unit: &Unit, other: &Member, wait: &StageWait) -> bool {
    match (wait, other.progress.stage) {
        _ if other.progress.idle => false,
        (StageWait::Stopped { .. } | StageWait::Unreachable { .. }, _) => false,
        (_, StageState::Undecided) => true,
        (_, StageState::Queued | StageState::Updating | StageState::Soaking { .. }) => !unit.is_daemon(),
        _ => false,
    }
}

/// Two units may find room at the same moment. So each first says that it is updating, and then looks again.
fn take_turn(unit: &mut Unit, own: InFleet, turn: Turn) -> Vec<Task> {
    if turn == Turn::AfterEarlierStages || !unit.writes() {
        return Vec::new();
    }
    let has_said_so =
        std::mem::replace(&mut unit.run.progress.stage, StageState::Updating) == StageState::Updating;
    let looks_again = !has_said_so && own.stage().spec.max_parallel.is_some();
    looks_again.then_some(Task::AwaitTurn(turn)).into_iter().collect()
}
