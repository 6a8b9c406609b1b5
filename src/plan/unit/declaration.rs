//! The first task: which spec and account hold for this pass, and whether the release is to stay.

use std::sync::Arc;

use super::{
    Decision, Facts, Read, Role, Trigger, Unfinished, context::Unit, departures, gates, inherit, need,
    render::Occasion, task::Task,
};
use crate::{
    config::ServiceAccount,
    plan::{Declared, Failure, KeepsInventory, Part, Removal, RenderState, Suspension, Target},
    release::{Prune, Release, Spec},
};

pub(super) fn start(unit: &mut Unit, facts: &Facts) -> Decision {
    if unit.memory.state_in_doubt {
        need(facts.state_is_loaded, || Read::State)?;
        unit.memory.state_in_doubt = false;
    }
    super::takeover::begin_shadow(unit);
    let (round, declared) = (unit.round(), &unit.inputs.declared);
    let node = round.tree.nodes.get(&unit.name().release());
    unit.outcome.translated = node.or(unit.stored.record.spec.translated.as_ref()).cloned();
    let (pinned, stored) = (round.policy.service_account.clone(), unit.stored.record.account.clone());
    // In a tree, the stored account is one that the repository's may impersonate, and has no more rights.
    unit.run.account =
        if unit.stored.record.spec.translated.is_some() { stored.or(pinned) } else { pinned.or(stored) };
    if let Declared::Present { release, target } = declared {
        let of_fleet = fleet_suspension(unit, facts)?;
        take_spec(unit, release, target)?;
        if !unit.stored.exists() {
            unit.stored.record.suspension = of_fleet.or_else(|| unit.inputs.blanket_suspension.clone());
        }
    }
    let record = &unit.stored.record;
    // An override may write only what the daemon leaves alone.
    if round.layout.is_override && unit.writes() && record.suspension.is_none() && !record.spec.suspend {
        unit.run.role = Role::Preview;
    }
    if !round.layout.is_override && declared.is_present() {
        remember_spec(unit);
    }
    if matches!(unit.stored.record.removal, Some(Removal::Asked { .. })) {
        return Ok(vec![Task::Uninstall]);
    }
    Ok(match declared {
        Declared::Present { .. } => {
            let first = Occasion::First;
            let tasks = [
                Task::CheckRequirements(first),
                Task::RecordRequirements,
                Task::Render(first),
                Task::TakeOver,
                Task::CheckGates,
            ];
            inherit::begin(unit).into_iter().chain([Task::NoteFirstRollout]).chain(tasks).collect()
        }
        Declared::Removed => vec![Task::UninstallAfterParent],
        Declared::Broken(error) => without_git(unit, RenderState::Unknown, Some(error)),
        Declared::Unknown => {
            unit.outcome.gate = round.tree.undetermined.get(unit.name()).map(|above| {
                let why = "it has not rendered, so what git says of this release is unknown".to_owned();
                crate::plan::Gate::Dependency { on: round.tree.shown(above), why }
            });
            without_git(unit, RenderState::Known, round.problems.first().map(String::as_str))
        }
    })
}

fn take_spec(unit: &mut Unit, release: &Release, target: &Target) -> Result<(), Failure> {
    let recorded = &unit.stored.record.spec;
    unit.run.spec =
        if **recorded == release.spec { recorded.clone() } else { Arc::new(release.spec.clone()) };
    // A fingerprint says that an object matched under the rules of that time.
    let has_lost_rule = recorded.drift.ignore.iter().any(|rule| !release.spec.drift.ignore.contains(rule));
    if has_lost_rule && unit.run.trigger == Trigger::Round {
        unit.run.trigger = Trigger::FullCheck;
    }
    if let Some(translated) = &release.spec.translated {
        unit.run.account.clone_from(&translated.account);
        return Ok(());
    }
    let pinned = &unit.round().policy.service_account;
    let named = release
        .spec
        .service_account
        .clone()
        .map(|name| ServiceAccount { namespace: target.namespace.clone(), name });
    if let Some((pinned, named)) =
        pinned.as_ref().zip(named.as_ref()).filter(|(pinned, named)| pinned != named)
    {
        let message =
            format!("serviceAccount {named} is refused: the config pins this repository to {pinned}");
        return Err(Failure::permanent(Part::Render, message));
    }
    unit.run.account = pinned.clone().or(named);
    Ok(())
}

/// For a cluster that joins a fleet while that is suspended as a whole.
fn fleet_suspension(unit: &Unit, facts: &Facts) -> Result<Option<Suspension>, Unfinished> {
    let Some(own) = unit.in_fleet().filter(|_| !unit.stored.exists()) else { return Ok(None) };
    let members = facts.members()?;
    let records = own.fleet.units().filter_map(|name| members.get(name)?.published.record.as_ref());
    let suspensions: Option<Vec<_>> =
        records.map(|record| record.suspension.clone().filter(|it| it.of_fleet)).collect();
    Ok(suspensions.and_then(|mut all| all.pop()))
}

/// For the passes that have no git.
fn remember_spec(unit: &mut Unit) {
    let mut spec = unit.run.spec.clone();
    // It stays until `record_blanket_holds` has held what leaves with it, which this pass may not get to.
    if departures::stops_confirming(unit) {
        spec = Arc::new(Spec { prune: Prune::Confirm, ..(*spec).clone() });
    }
    let record = &mut unit.stored.record;
    if unit.run.role == Role::Write {
        (record.spec, record.account) = (spec, unit.run.account.clone());
    }
    if unit.run.role != Role::NotSelected && record.removal == Some(Removal::LeftGit) {
        record.call_off_removal(unit.now);
    }
}

/// Git was not read or cannot say, so the release carries on with what is stored.
fn without_git(unit: &mut Unit, render: RenderState, error: Option<&str>) -> Vec<Task> {
    unit.declare(None, KeepsInventory::Yes, render);
    if let Some(error) = error {
        unit.outcome.fail(Failure::permanent(Part::Render, error));
    }
    unit.outcome.gate = gates::suspension(unit).or_else(|| gates::pin(&unit.stored.record, None));
    if let Some(pin) = unit.stored.record.pin.as_ref().filter(|pin| pin.lifted) {
        let warning = format!("revision {} stays until the next sync deploys what git says", pin.revision);
        unit.outcome.warnings.push(warning);
    }
    vec![match (&unit.stored.record.removal, error) {
        (Some(_), _) => Task::Uninstall,
        (None, None) if unit.run.role != Role::NotSelected => Task::FollowHeld,
        (None, _) => Task::KeepInForce,
    }]
}
