//! A release's place in a tree: waiting for its parent's revision, and for the children that it awaits.

use std::{sync::Arc, time::Duration};

use super::{
    Decision, Event, ExternalDependency, Facts, Unfinished,
    context::{Goal, Unit},
    dependencies, goal,
    prune::Selection,
    task::Task,
};
use crate::{
    config::{ReleaseName, UnitName},
    plan::{Gate, Milestone, Phase, ReleaseSelector, RolloutState},
    release::{Dependency, Prune, Sequence, Spec, Translated},
};

/// How long the daemon's first pass of a round waits for another release's. Most have nothing to do.
const WAIT_FOR_PASS: Duration = Duration::from_secs(10);
/// An earlier wave may itself be waiting for what a later one installs.
const WAIT_FOR_WAVE: Duration = Duration::from_secs(30);

pub(super) fn translated(unit: &Unit) -> Option<Arc<Translated>> {
    unit.run.spec.translated.clone()
}

/// Its children's new declarations count once its own revision with them has been applied.
pub(super) fn note_declarations(unit: &mut Unit) {
    let is_applied =
        unit.run.progress.declares_in_force || unit.stored.record.rollout.state == RolloutState::Done;
    unit.run.progress.declares_in_force = is_applied && goal::is_in_force(unit);
}

/// The parent, if what that says of this release is new. A change to the release's own files waits for no parent.
pub(super) fn awaited_parent(unit: &Unit) -> Option<ReleaseName> {
    let translated = unit.run.spec.translated.as_ref()?;
    translated.parent.clone().filter(|_| unit.stored.record.declaration != Some(translated.declaration))
}

/// An Application's new spec counts once its parent has synced, even if it changes no object: it may turn on prune.
pub(super) fn has_new_sync_policy(unit: &Unit) -> bool {
    awaited_parent(unit).is_some() && unit.run.spec.translated.as_ref().is_some_and(|it| it.is_argo_cds())
}

/// The sync wave in which its parent has it.
fn wave(unit: &Unit) -> Option<i32> {
    match unit.run.spec.translated.as_ref()?.sequence {
        Sequence::Wave(wave) => Some(wave),
        Sequence::None | Sequence::RollingSync => None,
    }
}

/// Waves order the changes to a parent's objects, and a change to a child's own files is none of those.
pub(super) fn is_past_its_wave(unit: &Unit) -> bool {
    wave(unit).is_some() && awaited_parent(unit).is_none()
}

/// An object of a later wave may need what a child installs, so a child does not wait for those.
pub(super) fn reach_wave(unit: &mut Unit, wave: i32) -> Decision {
    unit.run.progress.wave = goal::is_in_force(unit).then_some(wave);
    Ok(Vec::new())
}

/// This only sets the order: Argo CD goes on to the next wave whatever becomes of an Application.
pub(super) fn await_earlier_waves(unit: &Unit, facts: &Facts) -> Result<(), Unfinished> {
    let earlier = unit.run.spec.translated.iter().flat_map(|translated| &translated.starts_after);
    let releases = ReleaseSelector::Named(earlier.map(|name| UnitName::new(name, None)).collect());
    facts.members_after(releases, Milestone::AppliedOrIdle, Some(unit.now + WAIT_FOR_WAVE)).map(drop)
}

pub(super) fn unmet_parent(
    unit: &mut Unit,
    facts: &Facts,
    parent: &ReleaseName,
) -> Result<Option<Gate>, Unfinished> {
    let why = "it declares this release, and its own revision must be applied first".to_owned();
    let gate = Gate::Dependency { on: unit.round().tree.shown(parent), why };
    unit.outcome.gate = Some(gate.clone());
    let (name, until) =
        (UnitName::new(parent, None), unit.is_daemon().then(|| unit.now + dependencies::SHORT_WAIT));
    let wave = wave(unit).filter(|_| unit.inputs.declared.is_present());
    let (releases, declared) = (ReleaseSelector::Named(vec![name.clone()]), Milestone::Declared(wave));
    let members = facts.members_after(releases, Milestone::DeclaredOrIdle(wave), until)?;
    if members.get(&name).is_none_or(|member| declared.is_reached(&member.progress)) {
        return Ok(None);
    }
    unit.restart_on(Event::Member(name, declared));
    Ok(Some(gate))
}

/// A release leaves git with its parent's revision, so it stays while a gate keeps that out.
pub(super) fn uninstall_after_parent(unit: &mut Unit, facts: &Facts) -> Decision {
    let Some(translated) = translated(unit) else { return Ok(vec![Task::Uninstall]) };
    if let Some(parent) = translated.parent.as_ref().filter(|_| unit.writes() && !unit.flags().overrides) {
        // The parent's prune may be waiting to know what this release wants.
        unit.declare(None, crate::plan::KeepsInventory::No, crate::plan::RenderState::Known);
        if unmet_parent(unit, facts, parent)?.is_some() {
            return Ok(vec![Task::KeepInForce]);
        }
    }
    let tree = &unit.round().tree;
    let has_left =
        |name: &Option<ReleaseName>| name.as_ref().is_some_and(|name| !tree.nodes.contains_key(name));
    let prune = match unit.run.spec.prune {
        _ if has_left(&translated.kept_with) => Prune::Never,
        _ if has_left(&translated.confirmed_with) || tree.unconfirmed.contains(unit.name()) => Prune::Confirm,
        Prune::Never if translated.deletes_on_removal => Prune::AfterHealthy,
        prune => prune,
    };
    // Flux lets go of what a suspended release has, where moorline would wait for a person.
    unit.run.spec = Arc::new(Spec { prune, suspend: false, ..(*unit.run.spec).clone() });
    Ok(vec![Task::Uninstall])
}

/// Its objects are ready. It is Ready, and prunes, once those that it awaits are too.
pub(super) fn await_others(unit: &mut Unit, facts: &Facts, goal: &Arc<Goal>, index: usize) -> Decision {
    let translated = translated(unit);
    let Some(awaited) = translated.as_ref().and_then(|translated| translated.awaits.get(index)) else {
        unit.run.progress.ready = unit.outcome.phase() == Phase::Ready;
        return Ok(vec![Task::Prune(goal.clone(), Selection::All)]);
    };
    let unmet = match awaited {
        Dependency::Release(other) => unmet_child(unit, facts, &other.name)?,
        Dependency::Object(object) => {
            let dependency = ExternalDependency::Object(goal.desired_state.target.clone(), object.clone());
            dependencies::unmet_before_deploy(unit, facts, &dependency)?.map(|gate| match gate {
                Gate::Dependency { on, why } => {
                    Gate::Dependency { on, why: why.replace(dependencies::WAY_OUT, "") }
                }
                other => other,
            })
        }
    };
    unit.outcome.gate = unmet;
    Ok(unit.outcome.gate.is_none().then(|| Task::AwaitOthers(goal.clone(), index + 1)).into_iter().collect())
}

fn unmet_child(unit: &mut Unit, facts: &Facts, child: &ReleaseName) -> Result<Option<Gate>, Unfinished> {
    let gate = Gate::Dependency { on: unit.round().tree.shown(child), why: "it is not Ready".to_owned() };
    unit.outcome.gate = Some(gate.clone());
    let wait = match unit.is_daemon() {
        true if unit.run.is_first_of_round => WAIT_FOR_PASS,
        true => Duration::ZERO,
        false => unit.timeout(),
    };
    let name = UnitName::new(child, None);
    let releases = ReleaseSelector::Named(vec![name.clone()]);
    let members = facts.members_after(releases, Milestone::ReadyOrIdle, Some(unit.now + wait))?;
    let is_ready = members.get(&name).is_some_and(|member| member.progress.ready);
    if members.get(&name).is_some() {
        unit.wake_on(Event::Member(name, if is_ready { Milestone::Unready } else { Milestone::Ready }));
    }
    Ok((!is_ready).then_some(gate))
}
