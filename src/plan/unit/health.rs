//! Whether a revision is healthy, has failed, or has time left.

use std::{collections::BTreeSet, time::Duration};

use chrono::{DateTime, Utc};

use super::{
    Await, Cluster, Decision, Event, Facts, Read, Stop, Trigger, Unfinished, context::Unit, need, soak,
    task::Task,
};
use crate::{
    health::{Resume, Verdict},
    plan::{
        Action, DesiredObject, Entry, EntryState, Health, ObjectRef, RolloutState, ServedKinds, Unhealthy,
        scrub,
    },
    release::DriftMode,
};

/// How long a custom resource's controller has to write a first status, before it is taken to have none.
const FIRST_STATUS: Duration = Duration::from_secs(10);
const FIRST_POD_CHECK: Duration = Duration::from_secs(8);
const LATER_POD_CHECKS: Duration = Duration::from_secs(15);
/// For objects that cannot be watched.
const POLL: Duration = Duration::from_secs(2);
/// For those, while they are paused.
const PAUSED_POLL: Duration = Duration::from_secs(30);
/// For the end of `FIRST_STATUS`, which is no event.
const FAST_POLL: Duration = Duration::from_millis(250);
const MOST_POD_CHECKS: usize = 5;
const MOST_REPLANS: u32 = 3;

#[derive(Default)]
pub(super) struct Waiting {
    cluster: Cluster,
    pending: Vec<DesiredObject>,
    /// What this pass has just made, and a controller may not have seen yet.
    created: BTreeSet<ObjectRef>,
    deadline: DateTime<Utc>,
    next_pod_check: DateTime<Utc>,
}

/// The verdict is `None` if the object should be there and is not.
type Judged = (DesiredObject, Option<Verdict>);

pub(super) fn begin(unit: &mut Unit, objects: &mut Vec<DesiredObject>) -> Decision {
    let pending = std::mem::take(objects);
    let Some(cluster) = pending.first().map(|desired| desired.object_ref.cluster.clone()) else {
        return Ok(all_ready(unit));
    };
    // Kinds that this pass itself made the cluster serve had no list to begin with.
    let unseen = pending.iter().filter(|desired| unit.observed.get(&desired.object_ref.id).is_none());
    let list = Task::of(Read::ListMore(cluster.clone(), unseen.cloned().collect()));
    let (created, deadline) = (just_created(unit, &pending), unit.deadline());
    let waiting = Waiting { cluster, pending, created, deadline, next_pod_check: unit.now + FIRST_POD_CHECK };
    Ok(vec![list, Task::JudgeHealth(Box::new(waiting))])
}

/// Judges the objects as they are now, with no time to recover.
pub(super) fn judge_once(pending: Vec<DesiredObject>) -> Task {
    let cluster = pending.first().and_then(|desired| desired.object_ref.cluster.clone());
    Task::JudgeHealth(Box::new(Waiting { cluster, pending, ..Waiting::default() }))
}

/// Earlier waves have been waited for already.
fn just_created(unit: &Unit, pending: &[DesiredObject]) -> BTreeSet<ObjectRef> {
    let creates =
        unit.outcome.steps.iter().filter(|step| matches!(step.action, Action::Create | Action::Replace));
    let created: BTreeSet<_> = creates.map(|step| &step.object_ref).collect();
    let last_wave = pending.iter().map(|desired| desired.object.markers.wave).max();
    let is_new =
        |it: &&DesiredObject| Some(it.object.markers.wave) == last_wave && created.contains(&it.object_ref);
    pending.iter().filter(is_new).map(|desired| desired.object_ref.clone()).collect()
}

/// Stops if something has failed, the time has run out, or all that is left is paused. The outcome's health then
/// says what.
pub(super) fn judge(unit: &mut Unit, facts: &mut Facts, waiting: &mut Waiting) -> Decision {
    let unready = find_unready(unit, facts, waiting)?;
    let (paused, others): (Vec<Judged>, Vec<Judged>) =
        unready.iter().cloned().partition(|(_, verdict)| matches!(verdict, Some(Verdict::Paused(..))));
    // This changes nothing when the task is decided a second time.
    let paused_refs = paused.iter().map(|(desired, _)| desired.object_ref.clone()).collect();
    if unit.memory.pauses.note(&waiting.pending, paused_refs, others.len(), unit.now) {
        waiting.deadline = unit.deadline();
    }
    if unready.is_empty() {
        return Ok(all_ready(unit));
    }
    soak::note_unready(unit);
    if unready.iter().any(|(_, verdict)| verdict.is_none()) && unit.run.replans < MOST_REPLANS {
        return Err(Stop::Replan.into());
    }
    if others.is_empty() {
        stand_still(unit, &paused, waiting.deadline)?;
        return Ok(await_change(unit, waiting, &unready, waiting.deadline));
    }
    let failed: Vec<Judged> =
        unready.iter().filter(|(_, it)| matches!(it, Some(Verdict::Failed(_)))).cloned().collect();
    let is_over = !failed.is_empty() || unit.now >= waiting.deadline;
    let to_report = if failed.is_empty() { &others } else { &failed };

    if (is_over && needs_explaining(unit)) || unit.now >= waiting.next_pod_check {
        let troubles = need(facts.pod_problems.take(), || {
            Read::PodProblems(waiting.cluster.clone(), workloads(to_report))
        })?;
        unit.memory.pod_problems = troubles.into_iter().collect();
        waiting.next_pod_check = unit.now + LATER_POD_CHECKS;
    }
    let timed_out = (is_over && failed.is_empty() && unit.outcome.rolling).then(|| unit.timeout());
    let unhealthy = to_report.iter().map(|judged| explain(unit, judged, timed_out)).collect();
    let has_failed = timed_out.is_some() || !failed.is_empty();
    unit.outcome.health = if has_failed { Health::Failed(unhealthy) } else { Health::Waiting(unhealthy) };
    if is_over {
        failed.iter().for_each(|(desired, _)| remember_failed_job(unit, desired));
        return Err(Stop::AlreadyReported.into());
    }

    Ok(await_change(unit, waiting, &unready, waiting.deadline.min(waiting.next_pod_check)))
}

fn find_unready(unit: &mut Unit, facts: &Facts, waiting: &Waiting) -> Result<Vec<Judged>, Unfinished> {
    let kinds = need(facts.kinds.as_ref(), || Read::Kinds(waiting.cluster.clone()))?;
    let mut unready: Vec<Judged> = (waiting.pending.iter())
        .map(|desired| (desired, verdict(unit, &**kinds, desired, &waiting.created)))
        .filter(|(_, verdict)| *verdict != Some(Verdict::Ready))
        .map(|(desired, verdict)| (desired.clone(), verdict))
        .collect();
    let class_of = |(desired, verdict): &Judged| match verdict {
        Some(Verdict::Unbound { class }) => Some((desired.object_ref.clone(), class.clone())),
        _ => None,
    };
    let known = &mut unit.memory.claims_awaiting_pods;
    let unknown: Vec<_> =
        unready.iter().filter_map(class_of).filter(|claim| !known.contains(claim)).collect();
    if !unknown.is_empty() {
        let read = || Read::ClaimsAwaitingPods(waiting.cluster.clone(), unknown);
        known.extend(need(facts.claims_awaiting_pods.clone(), read)?);
    }
    unready.retain(|judged| class_of(judged).is_none_or(|claim| !known.contains(&claim)));
    Ok(unready)
}

/// Ends the pass with nothing failed, so that the next one carries on. Only a command waits, and only for pauses
/// that end by themselves.
fn stand_still(unit: &mut Unit, paused: &[Judged], deadline: DateTime<Utc>) -> Result<(), Stop> {
    let is_timed = |(_, verdict): &Judged| matches!(verdict, Some(Verdict::Paused(_, Resume::ByItself)));
    let goes_on = unit.outcome.rolling && paused.iter().all(is_timed);
    let objects = paused.iter().map(|judged| explain(unit, judged, None)).collect();
    unit.outcome.health = if goes_on { Health::Waiting(objects) } else { Health::Paused(objects) };
    // It had timed out, and has got this far after all.
    let rollout = &mut unit.stored.record.rollout;
    if rollout.state == RolloutState::Failed {
        rollout.state = RolloutState::Running;
    }
    if goes_on && !unit.is_daemon() && unit.now < deadline {
        return Ok(());
    }
    if poll_interval(unit, paused).is_some() {
        unit.wake_on(Event::Time(unit.now + PAUSED_POLL));
    }
    Err(Stop::AlreadyReported)
}

fn await_change(unit: &Unit, waiting: &mut Waiting, unready: &[Judged], latest: DateTime<Utc>) -> Vec<Task> {
    let until = poll_interval(unit, unready).map_or(latest, |interval| latest.min(unit.now + interval));
    waiting.pending = unready.iter().map(|(desired, _)| desired.clone()).collect();
    let change =
        Await::ObjectChange { cluster: waiting.cluster.clone(), objects: waiting.pending.clone(), until };
    vec![Task::of(change), Task::JudgeHealth(Box::new(std::mem::take(waiting)))]
}

fn all_ready(unit: &mut Unit) -> Vec<Task> {
    unit.outcome.health = Health::NotChecked;
    unit.memory.pod_problems.clear();
    Vec::new()
}

fn verdict(
    unit: &Unit,
    kinds: &dyn ServedKinds,
    desired: &DesiredObject,
    created: &BTreeSet<ObjectRef>,
) -> Option<Verdict> {
    let DesiredObject { object, object_ref } = desired;
    let Some(observed) = unit.observed.get(&object_ref.id) else { return verdict_of_missing(unit, desired) };
    Some(match observed.health(&object.kind, unit.checks()) {
        Verdict::Unreported => {
            let expects_status = kinds.describe(&object.kind).is_some_and(|kind| kind.has_status);
            let is_recent =
                unit.memory.last_write.is_some_and(|at| unit.now < at + FIRST_STATUS.min(unit.timeout() / 2));
            let may_still_come =
                expects_status && is_recent && created.contains(object_ref) && unit.outcome.rolling;
            if may_still_come { Verdict::Unreported } else { Verdict::Ready }
        }
        verdict => verdict,
    })
}

fn verdict_of_missing(unit: &Unit, desired: &DesiredObject) -> Option<Verdict> {
    let entry = unit.stored.inventory.get(&desired.object_ref);
    if entry.is_some_and(|entry| matches!(entry.entry_state, EntryState::Failed { .. })) {
        return Some(Verdict::Failed("it failed, and its TTL has removed it".to_owned()));
    }
    let is_left_so = unit.drift_mode() != DriftMode::Correct
        || unit.outcome.drift.iter().any(|it| it.object_ref == desired.object_ref);
    (is_left_so || desired.removes_itself()).then_some(Verdict::Ready)
}

/// Pods are not listed again at every event, nor just after a repair.
fn needs_explaining(unit: &Unit) -> bool {
    let rolling = unit.outcome.rolling;
    let is_new = unit.run.trigger != Trigger::Watch || (rolling && unit.memory.pod_problems.is_empty());
    is_new && (rolling || unit.memory.last_write.is_none_or(|at| at < unit.run.started))
}

/// A workload only says that it is not available. Its Pods say why.
fn workloads(judged: &[Judged]) -> Vec<DesiredObject> {
    let workloads =
        judged.iter().filter(|(desired, _)| matches!(&*desired.object.kind.group, "apps" | "batch"));
    workloads.take(MOST_POD_CHECKS).map(|(desired, _)| desired.clone()).collect()
}

fn explain(unit: &Unit, (desired, verdict): &Judged, timed_out: Option<Duration>) -> Unhealthy {
    let mut message = match verdict {
        Some(Verdict::Paused(why, Resume::ByHand)) => {
            format!("paused until it is promoted or resumed: {why}")
        }
        Some(Verdict::Paused(why, Resume::ByItself)) => format!("at a step that ends by itself: {why}"),
        Some(verdict) => verdict.why().unwrap_or_default().to_owned(),
        None => "it is missing".to_owned(),
    };
    if let Some(timeout) = timed_out {
        message = format!("not ready after {}: {message}", humantime::format_duration(timeout));
    }
    if let Some(trouble) = unit.memory.pod_problems.get(&desired.object_ref) {
        message = format!("{message}; {trouble}");
    }
    Unhealthy {
        object_ref: desired.object_ref.clone(),
        origin: Some(desired.object.origin.clone()),
        message: scrub(&message, &desired.object),
    }
}

/// So that its removal by a TTL does not pass for success.
fn remember_failed_job(unit: &mut Unit, desired: &DesiredObject) {
    if desired.removes_itself() {
        let entry = Entry::new(&desired.object, EntryState::Failed { digest: desired.object.digest });
        unit.stored.set(&desired.object_ref, Some(entry));
    }
}

fn poll_interval(unit: &Unit, unready: &[Judged]) -> Option<Duration> {
    if unready.iter().any(|(_, verdict)| *verdict == Some(Verdict::Unreported)) {
        return Some(FAST_POLL);
    }
    unready.iter().any(|(desired, _)| !unit.observed.is_watchable(&desired.object_ref.id)).then_some(POLL)
}
