//! Settling each desired object's identity, and finding those that may differ from the cluster.

use std::{collections::HashMap, sync::Arc};

use super::{
    Decision, Facts, Read, Stop, Trigger,
    compare::{Job, Purpose, ToCompare},
    context::{Goal, Unit},
    hooks, inherit, need,
    task::Task,
};
use crate::{
    manifest::{GroupKind, HelmOperation, Object, ObjectId},
    plan::{
        Activity, DesiredObject, Entry, EntryState, Failure, Milestone, ObservedObject, Part,
        ReleaseSelector, RolloutState, ServedKinds, Siblings, crd_scope, is_from_crds_folder,
    },
    release::DriftMode,
};

pub(super) fn resolve(unit: &mut Unit, facts: &Facts, goal: &Arc<Goal>, purpose: Purpose) -> Decision {
    let mut phases = Vec::new();
    match purpose {
        Purpose::Hooks(phase) => phases.push(phase),
        Purpose::Report => {}
        _ => {
            let record = &unit.stored.record;
            // Only a preview works towards what git says while a pin stands. It shows what lifting that will do.
            let starts = goal.new_revision.is_some() || (record.pin.is_some() && goal.is_from_git);
            unit.outcome.rolling = starts || record.rollout.state != RolloutState::Done;
            if starts || (unit.outcome.rolling && record.pin.is_none()) {
                phases.extend(hooks::ROLLOUT_PHASES);
            }
            // A first install has no status yet that could pass for Ready.
            let is_upgrade = goal.new_revision.is_some() && !record.revisions.is_empty();
            unit.run.activity = is_upgrade.then_some(Activity::AskingCluster);
        }
    }
    let (cluster, mut siblings) = (goal.cluster(), Siblings::default());
    let mut kinds = need(facts.kinds.as_ref(), || Read::Kinds(cluster.clone()))?;
    if goal.desired_state.objects.iter().any(|object| !kinds.serves(&object.kind, &object.api_version)) {
        let members = facts.members_after(
            ReleaseSelector::OnCluster(cluster.clone()),
            Milestone::RenderEnded,
            unit.grace(),
        )?;
        kinds = need(facts.fresh_kinds.as_ref(), || Read::FreshKinds(cluster.clone()))?;
        siblings = unit.siblings_on(members, cluster);
    }
    let mut objects = with_scopes(unit, goal, &**kinds, &siblings)?;
    if purpose == Purpose::Report {
        // What a rollout has not reached differs too, and is no drift.
        let applied = |it: &DesiredObject| unit.stored.inventory.get(&it.object_ref)?.entry_state.digest();
        objects.retain(|desired| applied(desired) == Some(desired.object.digest));
        let objects: Arc<[DesiredObject]> = objects.into();
        let list = Task::of(Read::List(cluster.clone(), objects.clone()));
        return Ok(vec![list, Task::SelectDrifted(Job::new(goal, objects, phases, purpose))]);
    }
    if purpose != Purpose::Revision {
        let is_due = |hook: &&DesiredObject| !hooks::due(unit, goal, hook, &phases).is_empty();
        let due = objects.iter().filter(is_due).cloned().collect();
        return Ok(vec![Task::DryRun(
            Job::new(goal, objects.into(), phases, purpose),
            ToCompare::new(unit, due),
        )]);
    }
    if goal.is_from_git {
        unit.memory.taken_over.clear();
    }
    objects.retain(|desired| !unit.memory.taken_over.contains(&desired.object_ref));
    let objects: Arc<[DesiredObject]> = objects.into();
    let list = Task::of(Read::List(cluster.clone(), objects.clone()));
    Ok(vec![list, Task::SelectToCompare(Job::new(goal, objects, phases, purpose))])
}

fn with_scopes(
    unit: &Unit,
    goal: &Goal,
    kinds: &dyn ServedKinds,
    siblings: &Siblings,
) -> Result<Vec<DesiredObject>, Failure> {
    let desired_state = &goal.desired_state;
    let default: Arc<str> = (*desired_state.target.namespace).into();
    let mut scopes = HashMap::new();
    let mut objects = Vec::<DesiredObject>::with_capacity(desired_state.objects.len());
    for object in desired_state.objects.iter() {
        let namespaced = *scopes.entry(&object.kind).or_insert_with(|| match kinds.describe(&object.kind) {
            Some(served) => served.namespaced,
            None => will_be_namespaced(unit, &object.kind, goal, siblings),
        });
        let id = object.id_in(&default);
        let object_ref =
            desired_state.target.object_ref(if namespaced { id } else { ObjectId { namespace: None, ..id } });
        let permitted = unit.run.spec.translated.as_ref().and_then(|it| it.permitted.as_ref());
        if let Some(Err(message)) = permitted.filter(|_| goal.is_from_git).map(|it| it.check(&object_ref.id))
        {
            return Err(Failure::permanent(Part::Render, message).at(&object_ref, Some(&object.origin)));
        }
        // Only the scope could show that these are one object.
        let is_ordinary = |object: &Object| object.markers.hook.is_none();
        let twin = objects.last().filter(|last| last.object_ref == object_ref && is_ordinary(&last.object));
        if let Some(twin) = twin.filter(|_| is_ordinary(object)) {
            let message = format!(
                "it is also declared at {}, with another namespace, but its kind has none",
                twin.object.origin
            );
            return Err(Failure::permanent(Part::Render, message).at(&object_ref, Some(&object.origin)));
        }
        objects.push(DesiredObject { object: object.clone(), object_ref });
    }
    Ok(objects)
}

/// The scope of a kind that is not served: from its CRD in git, or from how it was applied before.
fn will_be_namespaced(unit: &Unit, kind: &GroupKind, goal: &Goal, siblings: &Siblings) -> bool {
    let mut on_cluster = std::iter::once(&goal.desired_state).chain(siblings.desired_states(goal.cluster()));
    match on_cluster.find_map(|desired_state| desired_state.definition(kind)) {
        Some(crd) => crd_scope(crd),
        None => unit
            .stored
            .inventory
            .keys()
            .find(|it| it.id.kind == *kind)
            .is_none_or(|it| it.id.namespace.is_some()),
    }
}

pub(super) fn select_to_compare(unit: &mut Unit, job: &mut Job) -> Decision {
    let is_labelled = |desired: &DesiredObject| {
        let observed = unit.observed.get(&desired.object_ref.id);
        observed.is_some_and(|observed| observed.release.as_deref() == Some(&unit.inputs.owner.release))
    };
    inherit::replan_if_labelled(unit, &job.objects)?;
    if is_first_install(unit, &job.goal) && job.objects.iter().any(is_labelled) {
        return Err(replan_as_upgrade(unit).into());
    }
    if unit.has_chart() && job.goal.is_from_git {
        note_crds_folder(unit, &job.objects);
    }
    let mut to_compare: Vec<_> =
        job.objects.iter().filter(|desired| may_differ(unit, desired)).cloned().collect();
    let ordinary = job.objects.iter().filter(|desired| desired.object.markers.hook.is_none());
    unit.outcome.unchanged = ordinary.count() - to_compare.len();
    let is_due = |hook: &&DesiredObject| !hooks::due(unit, &job.goal, hook, &job.phases).is_empty();
    to_compare.extend(job.objects.iter().filter(is_due).cloned());
    Ok(vec![Task::DryRun(job.take(), ToCompare::new(unit, to_compare))])
}

pub(super) fn is_first_install(unit: &Unit, goal: &Goal) -> bool {
    let installs = goal.new_revision.as_ref().is_some_and(|new| new.operation == HelmOperation::Install);
    installs && unit.stored.record.revisions.is_empty() && !unit.memory.was_installed
}

/// Its state was lost or forgotten. A chart that is installed already must not run its install hooks again.
pub(super) fn replan_as_upgrade(unit: &mut Unit) -> Stop {
    (unit.memory.was_installed, unit.memory.candidate) = (true, None);
    Stop::Replan
}

/// A file that only moves into `crds/` makes no new revision, so no stored revision would say where it is.
fn note_crds_folder(unit: &mut Unit, objects: &[DesiredObject]) {
    for DesiredObject { object_ref, .. } in objects.iter().filter(|it| is_from_crds_folder(&it.object.origin))
    {
        if let Some(entry) = unit.stored.inventory.get(object_ref).cloned() {
            unit.stored.refresh(object_ref, Entry { from_crds_folder: true, ..entry });
        }
    }
}

/// What stands in for a cluster in `diff --base` does not say whose labels an object has.
fn may_have_predecessors_labels(unit: &Unit, observed: &ObservedObject) -> bool {
    let predecessor = unit.stored.record.predecessor.as_ref();
    predecessor.is_some_and(|name| observed.release.as_ref().is_none_or(|owner| owner.name == *name))
}

/// If neither the manifest nor the live object has changed since they last matched, the object costs no request.
pub(super) fn may_differ(unit: &Unit, desired: &DesiredObject) -> bool {
    let DesiredObject { object, object_ref } = desired;
    if object.markers.hook.is_some() {
        return false;
    }
    let entry_state = unit.stored.inventory.get(object_ref).map(|entry| entry.entry_state);
    if entry_state.and_then(|state| state.digest()) != Some(object.digest) {
        return true;
    }
    match (entry_state, unit.observed.get(&object_ref.id).filter(|observed| !observed.gone)) {
        (_, Some(observed)) if may_have_predecessors_labels(unit, &observed) => true,
        _ if unit.drift_mode() == DriftMode::Ignore => false,
        _ if unit.run.trigger == Trigger::FullCheck => true,
        (Some(EntryState::Applied { fingerprint, .. }), Some(observed)) => {
            fingerprint != observed.fingerprint
        }
        (_, None) => !(desired.removes_itself() && unit.observed.is_watchable(&object_ref.id)),
        _ => true,
    }
}
