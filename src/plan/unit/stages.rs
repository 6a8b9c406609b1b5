//! A unit's turn in its fleet's rollout. The rules are in `plan/fleet/stage_wait.rs`.

use std::time::Duration;

use super::{Await, Change, Decision, Event, Facts, Read, context::Unit, goal, need, task::Task};
use crate::{
    config::UnitName,
    plan::{
        Gate, InFleet, Member, Members, Milestone, Peer, Record, ReleaseSelector, Removal, StageState,
        StageWait, Wanted,
        fleet::{earlier_stages, own_stage},
    },
};

/// The daemon gives the other units this long to render, before it says that it waits and turns to drift.
const SHORT_WAIT: Duration = Duration::from_millis(900);
/// How often the daemon looks whether a deselected unit still has objects. That unit may itself be waiting for a
/// change in this one, so the two must not wake each other.
const RECHECK: Duration = Duration::from_secs(10);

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

/// Keeps the commit at which git first said what it says now, until that is a revision.
pub(super) fn note_wanted(unit: &mut Unit) {
    let (Some(Ok(candidate)), Some(commit), true) =
        (&unit.memory.candidate, &unit.round().commit, unit.writes())
    else {
        return;
    };
    let (is_in_fleet, record) = (unit.in_fleet().is_some(), &mut unit.stored.record);
    let is_begun = record.revisions.last().is_some_and(|newest| newest.is(candidate));
    let known =
        record.wanted.take().filter(|it| it.inputs == candidate.inputs && !it.commit.uncommitted_edits);
    if is_in_fleet && !is_begun {
        record.wanted =
            Some(known.unwrap_or_else(|| Wanted { inputs: candidate.inputs, commit: commit.clone() }));
    }
}

pub(super) fn join_queue(unit: &mut Unit, facts: &Facts) -> Decision {
    let Some(own) = queued(unit) else { return Ok(Vec::new()) };
    // It stays unreachable until its cluster answers, or each new try would hold up the others again.
    if unit.run.progress.stage == StageState::Unreachable {
        need(facts.fresh_kinds.as_ref(), || Read::FreshKinds(unit.name().cluster()))?;
    }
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
    let peer = |name: &UnitName| members.get(name).map(peer).unwrap_or_default();
    // An earlier stage may have failed while this unit waited for room in its own.
    let (wait, is_for_own_stage) = match earlier_stages(own, peer, &unapproved_deselections(unit, members)) {
        None if turn == Turn::WithinStage => (own_stage(own, unit.name(), peer), true),
        wait => (wait, false),
    };
    let Some(wait) = wait else { return Ok(take_turn(unit, own, turn)) };
    // A unit that found room a moment ago gives it up.
    unit.run.progress.stage = StageState::Queued;

    let stages = &own.fleet.stages[..own.index + usize::from(is_for_own_stage)];
    let others = stages.iter().flat_map(|stage| &stage.units).filter(|name| *name != unit.name());
    let others: Vec<_> = others.filter_map(|name| members.get(name)).collect();
    let until = unit.is_daemon().then(|| unit.run.started + SHORT_WAIT);
    let active: Vec<_> = others.iter().filter(|other| may_change(unit, own, other, &wait)).collect();
    if matches!(wait, StageWait::Deselected { .. }) {
        unit.wake_on(Event::Time(unit.now + RECHECK));
    }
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

fn unapproved_deselections(unit: &Unit, members: &Members) -> Vec<UnitName> {
    let is_approved = |record: &Record| {
        matches!(record.removal, Some(Removal::Asked { .. }))
            || record.holds.values().any(|hold| hold.approval.is_some())
    };
    let is_unapproved = |Member { published, .. }: &Member| {
        !published.sibling.inventory.is_empty() && !published.record.as_deref().is_some_and(is_approved)
    };
    let is_ours = |name: &&UnitName| name.shares_release_with(unit.name()) && name.cluster().is_some();
    let ours = unit.round().deselected.iter().filter(is_ours);
    ours.filter(|name| !unit.flags().approve && members.get(name).is_some_and(is_unapproved))
        .cloned()
        .collect()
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
fn may_change(unit: &Unit, own: InFleet, other: &Member, wait: &StageWait) -> bool {
    let is_in_own_stage = own.stage().units.contains(other.name());
    match (wait, other.progress.stage) {
        _ if other.progress.idle => false,
        (StageWait::Stopped { .. } | StageWait::Unreachable { .. } | StageWait::Deselected { .. }, _) => {
            false
        }
        (_, StageState::Undecided) => true,
        // These may be waiting for this unit.
        (_, StageState::Queued) if is_in_own_stage && other.name() > unit.name() => false,
        (_, StageState::Soaking { .. } | StageState::Blocked) if is_in_own_stage => false,
        // It may yet turn out to be unreachable, and so to be tolerated.
        (_, StageState::Blocked) => !unit.is_daemon(),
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
