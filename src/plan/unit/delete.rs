//! Carrying the prune's decisions out, stage by stage.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

use super::{
    Await, Change, Decision, Facts, RemoveHow, RemoveRequest, Removed, Role, Stop, context::Unit, need,
    prune::Context, task::Task,
};
use crate::{
    manifest::Live,
    plan::{
        Entry, EntryState, Failure, ObjectRef, Part, PruneDecision, Stale, StaleWait, Wait, removal_order,
        scrub_values,
    },
};

/// The daemon waits this long for a stage to be gone, and is then woken by a watch.
const SHORT_WAIT: Duration = Duration::from_secs(2);
const MOST_ATTEMPTS: u32 = 5;

type Judged = (Stale, PruneDecision);

pub(super) struct Removing {
    context: Arc<Context>,
    /// The objects of the present stage that are still to be written.
    stage: Vec<Judged>,
    later_stages: VecDeque<Vec<Judged>>,
    /// Namespaces and CRDs, which are judged once the rest has gone.
    containers: Vec<ObjectRef>,
    attempts: u32,
    earlier_errors: usize,
    terminating: VecDeque<Stale>,
    until: Option<DateTime<Utc>>,
}

pub(super) fn begin(
    unit: &mut Unit,
    context: Arc<Context>,
    judged: Vec<Judged>,
    containers: Vec<ObjectRef>,
) -> Vec<Task> {
    let mut later_stages = VecDeque::<Vec<Judged>>::new();
    for going in record_decisions(unit, &context, judged) {
        match later_stages.back_mut().filter(|stage| order(&stage[0].0) == order(&going.0)) {
            Some(stage) => stage.push(going),
            None => later_stages.push_back(vec![going]),
        }
    }
    // A hold that depends on what is about to go must outlive a crash.
    let saves = !later_stages.is_empty() && !unit.stored.record.holds.is_empty();
    let removing = Box::new(Removing {
        context,
        stage: Vec::new(),
        later_stages,
        containers,
        attempts: 0,
        earlier_errors: unit.outcome.errors.len(),
        terminating: VecDeque::new(),
        until: None,
    });
    saves.then_some(Task::Save).into_iter().chain(next_stage(unit, removing)).collect()
}

fn order(stale: &Stale) -> impl Ord + use<> {
    removal_order(&stale.object_ref.id.kind, stale.entry.wave)
}

/// Takes note of all that needs no request, and gives back the rest in the order of its removal.
pub(super) fn record_decisions(unit: &mut Unit, context: &Context, mut judged: Vec<Judged>) -> Vec<Judged> {
    let is_preview = unit.run.role == Role::Preview;
    judged.sort_by_key(|(stale, _)| order(stale));
    let mut going = Vec::new();
    for (stale, decision) in judged {
        let object_ref = &stale.object_ref;
        if is_preview || matches!(decision, PruneDecision::Hold(_)) {
            unit.outcome.steps.extend(stale.step(&decision));
        }
        match &decision {
            PruneDecision::Wait(why) => record_wait(unit, context, object_ref, why),
            _ if is_preview => {}
            PruneDecision::Forget => forget(unit, object_ref),
            PruneDecision::Hold(hold) => {
                unit.memory.judged.insert(object_ref.clone());
                unit.stored.record.holds.insert(object_ref.clone(), hold.clone());
            }
            PruneDecision::RetainHook => {
                unit.stored.record.holds.remove(object_ref);
                unit.stored.set(
                    object_ref,
                    Some(Entry { entry_state: EntryState::KeptHook, ..stale.entry.clone() }),
                );
            }
            PruneDecision::Keep
            | PruneDecision::LeaveHook
            | PruneDecision::Relabel(_)
            | PruneDecision::Delete => {
                going.push((stale, decision));
            }
        }
    }
    going
}

fn record_wait(unit: &mut Unit, context: &Context, object_ref: &ObjectRef, why: &StaleWait) {
    let is_wanted_elsewhere = context.siblings.wanting(object_ref).next().is_some();
    match unit.run.role {
        // The next owner's own preview shows it as a move.
        Role::Preview if is_wanted_elsewhere && matches!(why, StaleWait::HandOver(_)) => return,
        Role::Write if is_wanted_elsewhere => {
            unit.stored.record.holds.remove(object_ref);
        }
        _ => {}
    }
    match unit.outcome.waits.last_mut() {
        Some(Wait::Stale { object_refs, why: same }) if same == why => object_refs.push(object_ref.clone()),
        _ => unit.outcome.waits.push(Wait::Stale { object_refs: vec![object_ref.clone()], why: why.clone() }),
    }
}

/// It leaves the inventory.
pub(super) fn forget(unit: &mut Unit, object_ref: &ObjectRef) {
    if unit.writes() {
        unit.stored.set(object_ref, None);
        unit.stored.record.holds.remove(object_ref);
        unit.memory.judged.remove(object_ref);
    }
}

fn next_stage(unit: &mut Unit, mut removing: Box<Removing>) -> Option<Task> {
    if let Some(stage) = removing.later_stages.pop_front() {
        (removing.stage, removing.attempts, removing.until) = (stage, 0, None);
        return Some(Task::Remove(Some(removing)));
    }
    unit.run.progress.pruned = true;
    let Removing { context, containers, .. } = *removing;
    (!containers.is_empty()).then(|| Task::PruneContainers(context, containers))
}

pub(super) fn remove(unit: &mut Unit, facts: &mut Facts, slot: &mut Option<Box<Removing>>) -> Decision {
    let Some(Removing { context, stage, .. }) = slot.as_deref() else { return Ok(Vec::new()) };
    let results = need(facts.removed.take(), || {
        Change::Remove(context.cluster.clone(), stage.iter().map(request).collect())
    })?;
    let Some(mut removing) = slot.take() else { return Ok(Vec::new()) };
    let mut is_interrupted = false;
    for ((stale, decision), result) in std::mem::take(&mut removing.stage).into_iter().zip(results) {
        let was_under_way =
            decision == PruneDecision::Delete && stale.live.as_ref().is_some_and(Live::is_terminating);
        if matches!(result, Removed::Gone | Removed::Terminating) && !(was_under_way && unit.is_daemon()) {
            unit.outcome.steps.extend(stale.step(&decision));
        }
        match result {
            Removed::Gone => forget(unit, &stale.object_ref),
            Removed::Terminating => removing.terminating.push_back(stale),
            Removed::Changed => removing.stage.push((stale, decision)),
            Removed::Interrupted => is_interrupted = true,
            Removed::Failed(failure) => unit.outcome.fail(without_values(failure, &stale)),
        }
    }
    if is_interrupted {
        return Err(Stop::Interrupted.into());
    }
    removing.attempts += 1;
    Ok(vec![if removing.stage.is_empty() {
        Task::AwaitDeletion(Some(removing))
    } else {
        Task::JudgeAgain(Some(removing))
    }])
}

fn request((stale, decision): &Judged) -> RemoveRequest {
    let live = stale.live.as_ref();
    let how = match decision {
        PruneDecision::Delete if live.is_some_and(Live::is_terminating) => RemoveHow::Nothing,
        PruneDecision::Delete => RemoveHow::Delete,
        PruneDecision::Relabel(next_owner) => RemoveHow::Relabel(next_owner.clone()),
        PruneDecision::LeaveHook => RemoveHow::Unlabel,
        _ => RemoveHow::Keep,
    };
    RemoveRequest {
        object_ref: stale.object_ref.clone(),
        uid: live.map(Live::uid).unwrap_or_default().to_owned(),
        resource_version: live.map(Live::resource_version).unwrap_or_default().to_owned(),
        how,
        step: stale.step(decision),
    }
}

/// An admission policy may quote the live object.
fn without_values(mut failure: Failure, stale: &Stale) -> Failure {
    if let Some(live) =
        stale.live.as_ref().filter(|_| stale.object_ref.id.kind.is_secret() || stale.entry.decrypted)
    {
        failure.message = scrub_values(&failure.message, &live.0);
    }
    failure
}

/// An object that has changed since it was read goes only if it is judged the same again.
pub(super) fn judge_again(unit: &mut Unit, facts: &mut Facts, slot: &mut Option<Box<Removing>>) -> Decision {
    let Some(Removing { context, stage, .. }) = slot.as_deref() else { return Ok(Vec::new()) };
    let changed: Vec<_> = stage.iter().map(|(stale, _)| stale.object_ref.clone()).collect();
    let again = context.judge_again(unit, facts, &changed)?;
    let Some(mut removing) = slot.take() else { return Ok(Vec::new()) };
    for ((before, earlier), (stale, decision)) in std::mem::take(&mut removing.stage).into_iter().zip(again) {
        if decision == PruneDecision::Forget {
            unit.outcome.steps.extend(before.step(&earlier));
            forget(unit, &stale.object_ref);
        } else if decision == earlier && removing.attempts < MOST_ATTEMPTS {
            removing.stage.push((stale, decision));
        } else {
            let message = "it changed while it was being pruned, and was left for the next pass";
            unit.outcome.fail(Failure::transient(Part::Prune, message).at(&stale.object_ref, None));
        }
    }
    Ok(vec![if removing.stage.is_empty() {
        Task::AwaitDeletion(Some(removing))
    } else {
        Task::Remove(Some(removing))
    }])
}

/// The next stage starts only once this one has gone.
pub(super) fn await_deletion(
    unit: &mut Unit,
    facts: &mut Facts,
    slot: &mut Option<Box<Removing>>,
) -> Decision {
    let Some(removing) = slot.as_mut() else { return Ok(Vec::new()) };
    if unit.outcome.errors.len() > removing.earlier_errors {
        return Err(Stop::AlreadyReported.into());
    }
    let Some(Stale { object_ref, live: Some(live), .. }) = removing.terminating.front() else {
        return Ok(slot.take().and_then(|removing| next_stage(unit, removing)).into_iter().collect());
    };
    let until =
        *removing.until.get_or_insert(unit.now + if unit.is_daemon() { SHORT_WAIT } else { unit.timeout() });
    let wait = |finalizers| Wait::Terminating { object_ref: object_ref.clone(), finalizers };
    let remaining = need(facts.finalizers.take(), || {
        unit.outcome.waits.push(wait(live.finalizers()));
        Await::Deletion {
            object_ref: object_ref.clone(),
            uid: live.uid().to_owned(),
            finalizers: live.finalizers(),
            until,
        }
    })?;
    unit.outcome.waits.pop();
    if let Some(finalizers) = remaining {
        unit.outcome.waits.push(wait(finalizers));
        unit.run.progress.pruned = true;
        return Ok(Vec::new());
    }
    forget(unit, object_ref);
    removing.terminating.pop_front();
    Ok(vec![Task::AwaitDeletion(slot.take())])
}
