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
    release::{Dependency, Prune, Spec, Translated},
};

/// How long the daemon's first pass of a round waits for another release's. Most have nothing to do.
const WAIT_FOR_PASS: Duration = Duration::from_secs(10);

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
    let members =
        facts.members_after(ReleaseSelector::Named(vec![name.clone()]), Milestone::DeclaredOrIdle, until)?;
    if members.get(&name).is_none_or(|member| member.progress.declares_in_force) {
        return Ok(None);
    }
    unit.restart_on(Event::Member(name, Milestone::Declared));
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
    let is_kept =
        translated.kept_with.as_ref().is_some_and(|name| !unit.round().tree.nodes.contains_key(name));
    let prune = match unit.run.spec.prune {
        _ if is_kept => Prune::Never,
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
