//! `dependsOn`: releases of this repository first, then the rest as they are listed.

use std::{collections::VecDeque, time::Duration};

use super::{
    Await, Cluster, Decision, Event, ExternalDependency, Facts, Fetched, Read, Trigger, Unfinished,
    context::Unit, gates, need, render::Occasion, task::Task,
};
use crate::{
    config::{ReleaseId, ReleaseName, UnitName},
    plan::{
        Declared, Gate, Member, Milestone, ReleaseSelector, StageState, dependency::NOT_READY,
        dependency_units,
    },
    release::Dependency,
};

/// The daemon waits this long before it says so and turns to drift. Most dependencies are already Ready.
pub(super) const WAY_OUT: &str = "; `sync --override` does not wait";
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(900);
/// How often the daemon asks whether another repository's daemon is back.
const RECHECK: Duration = Duration::from_secs(10);

/// What stands between a candidate and its rollout.
#[derive(Clone)]
pub(super) struct Gates {
    pub gate: Option<Gate>,
    pub awaits_dependencies: bool,
}

#[derive(Default)]
pub(super) struct Remaining {
    dependencies: VecDeque<Awaited>,
    manual_gate: Option<Gate>,
    /// Nothing else keeps the revision out, so it starts once these are ready.
    is_last_gate: bool,
    /// The first of `dependencies` is being checked a second time.
    is_recheck: bool,
}

enum Awaited {
    /// The release that declares this one.
    Parent(ReleaseName),
    EarlierWaves,
    Sibling(UnitName),
    /// A release of this repository whose `clusters` select none.
    NoCluster(ReleaseName),
    External(ExternalDependency),
}

pub(super) fn await_all(unit: &mut Unit, manual_gate: Option<Gate>) -> Task {
    let repository = &unit.inputs.owner.release.repository;
    let (mut dependencies, mut external) = (VecDeque::new(), VecDeque::new());
    dependencies.extend(super::tree::awaited_parent(unit).map(Awaited::Parent));
    let has_earlier_waves = unit.run.spec.translated.as_ref().is_some_and(|it| !it.starts_after.is_empty());
    dependencies.extend((has_earlier_waves && unit.writes()).then_some(Awaited::EarlierWaves));
    for dependency in &unit.run.spec.depends_on {
        match (dependency, &unit.inputs.declared) {
            (Dependency::Release(named), _) => match named.repository.as_ref().filter(|it| *it != repository)
            {
                None => dependencies.extend(sibling_units(unit, &named.name)),
                Some(other) => {
                    let id = ReleaseId { repository: other.clone(), name: (&named.name).into() };
                    external.push_back(Awaited::External(ExternalDependency::Release(id, own_cluster(unit))));
                }
            },
            (Dependency::Object(object), Declared::Present { target, .. }) => {
                external
                    .push_back(Awaited::External(ExternalDependency::Object(target.clone(), object.clone())));
            }
            (Dependency::Object(_), _) => {}
        }
    }
    dependencies.append(&mut external);
    let is_last_gate = manual_gate.is_none() && gates::window(unit).is_none();
    Task::AwaitDependency(Remaining { dependencies, manual_gate, is_last_gate, is_recheck: false })
}

fn own_cluster(unit: &Unit) -> Cluster {
    unit.inputs.declared.target().and_then(|target| target.cluster.clone())
}

fn sibling_units(unit: &Unit, release: &ReleaseName) -> Vec<Awaited> {
    let Some(fleet) = unit.round().fleets.get(release) else {
        return vec![Awaited::Sibling(UnitName::new(release, None))];
    };
    let units = dependency_units(fleet.units().cloned().collect(), &own_cluster(unit));
    if units.is_empty() {
        return vec![Awaited::NoCluster(release.clone())];
    }
    units.into_iter().map(Awaited::Sibling).collect()
}

pub(super) fn await_next(unit: &mut Unit, facts: &Facts, remaining: &mut Remaining) -> Decision {
    let deploys = remaining.is_last_gate && unit.writes();
    let unmet = match remaining.dependencies.front() {
        None => return Ok(all_ready(unit, remaining.manual_gate.take())),
        Some(Awaited::Sibling(name)) => unmet_sibling(unit, facts, name)?,
        Some(Awaited::Parent(name)) => super::tree::unmet_parent(unit, facts, name)?,
        Some(Awaited::EarlierWaves) => super::tree::await_earlier_waves(unit, facts).map(|()| None)?,
        Some(Awaited::NoCluster(name)) => Some(gate(format!("release {name}"), "it selects no cluster")),
        Some(Awaited::External(dependency)) if deploys => unmet_before_deploy(unit, facts, dependency)?,
        Some(Awaited::External(dependency)) => unmet_now(unit, facts, dependency)?,
    };
    // While it waited, the outcome said for what.
    unit.outcome.gate = None;
    let mut remaining = std::mem::take(remaining);
    // It was not Ready at first, so its repository has yet to be fetched.
    let is_unfetched = facts.has_arrived == Some(true) && facts.fetched.is_none();
    let is_release =
        matches!(remaining.dependencies.front(), Some(Awaited::External(ExternalDependency::Release(..))));
    remaining.is_recheck = is_release && is_unfetched && !remaining.is_recheck;
    if remaining.is_recheck {
        return Ok(vec![Task::AwaitDependency(remaining)]);
    }
    remaining.dependencies.pop_front();
    Ok(vec![match unmet {
        None => Task::AwaitDependency(remaining),
        Some(unmet) => {
            let gate = remaining.manual_gate.or(remaining.is_last_gate.then_some(unmet));
            Task::ChooseGoal(Gates { gate, awaits_dependencies: true })
        }
    }])
}

/// A dependency may have installed what the chart, or `requires`, was missing.
fn all_ready(unit: &Unit, manual_gate: Option<Gate>) -> Vec<Task> {
    let choose = Task::ChooseGoal(Gates { gate: manual_gate, awaits_dependencies: false });
    let is_final = matches!((&unit.run.unfit, &unit.memory.candidate), (Ok(None), Some(Ok(it))) if !it.has_chart)
        && unit.run.spec.vars_from.is_empty();
    match &unit.inputs.declared {
        Declared::Present { target, .. } if !is_final && unit.run.trigger != Trigger::Watch => vec![
            Task::of(Read::FreshKinds(target.cluster.clone())),
            Task::CheckRequirements(Occasion::AfterDependencies),
            Task::Render(Occasion::AfterDependencies),
            choose,
        ],
        _ => vec![choose],
    }
}

fn unmet_sibling(unit: &mut Unit, facts: &Facts, name: &UnitName) -> Result<Option<Gate>, Unfinished> {
    let on = match name.cluster() {
        Some(_) => format!("release {name}"),
        None => unit.round().tree.shown(&name.release()),
    };
    let gate = if unit.writes() {
        let id = ReleaseId { repository: unit.inputs.owner.release.repository.clone(), name: name.clone() };
        gate(on, &format!("it is not Ready at its current revision (see `moorline status {id}`)"))
    } else {
        Gate::Dependency { on, why: "it must be Ready first".to_owned() }
    };
    unit.outcome.gate = Some(gate.clone());
    // A command's passes each end by their own deadline.
    let until = unit.is_daemon().then(|| unit.now + SHORT_WAIT);
    let members =
        facts.members_after(ReleaseSelector::Named(vec![name.clone()]), Milestone::ReadyOrIdle, until)?;
    // A fleet whose Release is broken has units, and none under its bare name.
    let is_ready = match members.get(name) {
        Some(member) => member.progress.ready,
        None => members.units_of(&name.release()).next().is_none(),
    };
    if is_ready {
        return Ok(None);
    }
    unit.restart_on(Event::Member(name.clone(), Milestone::Ready));
    let is_here =
        |member: &&Member| member.declared.target().is_some_and(|it| it.cluster == own_cluster(unit));
    if let Some(member) = members.get(name).filter(is_here).filter(|_| unit.in_fleet().is_some()) {
        unit.run.dependency_is_unreachable = member.progress.stage == StageState::Unreachable;
        unit.restart_on(Event::Member(name.clone(), Milestone::StageOtherThan(member.progress.stage)));
    }
    Ok(Some(gate))
}

/// For a revision that would not start anyway, so nothing is waited for.
fn unmet_now(
    unit: &mut Unit,
    facts: &Facts,
    dependency: &ExternalDependency,
) -> Result<Option<Gate>, Unfinished> {
    let unready = need(facts.unready.as_ref(), || Read::Dependency(dependency.clone()))?;
    Ok(unready.as_ref().map(|why| {
        unit.restart_on(Event::Dependency(dependency.clone()));
        gate(describe(dependency), why)
    }))
}

pub(super) fn unmet_before_deploy(
    unit: &mut Unit,
    facts: &Facts,
    dependency: &ExternalDependency,
) -> Result<Option<Gate>, Unfinished> {
    let (on, until) = (describe(dependency), unit.now + unit.timeout());
    if let (ExternalDependency::Release(release, cluster), false) = (dependency, unit.is_daemon()) {
        unit.outcome.gate = Some(gate(on.clone(), NOT_READY));
        let synced = need(facts.synced_alongside, || Await::SyncedAlongside {
            release: release.clone(),
            cluster: cluster.clone(),
            until,
        })?;
        if let Some(is_ready) = synced {
            return Ok((!is_ready).then(|| gate(on, NOT_READY)));
        }
    }
    let mut unready = need(facts.unready.as_ref(), || Read::Dependency(dependency.clone()))?;
    // Its daemon may not have seen yet what was pushed there a moment before this commit.
    if let (ExternalDependency::Release(release, cluster), None) = (dependency, unready) {
        let fetching = gate(on.clone(), "its repository is being fetched");
        unit.outcome.gate = Some(fetching.clone());
        let until = (!unit.is_daemon()).then_some(until);
        match need(facts.fetched.as_ref(), || Await::Fetch {
            release: release.clone(),
            cluster: cluster.clone(),
            until,
        })? {
            Fetched::Done(by_now) => unready = by_now,
            Fetched::Unanswered => return Ok(Some(fetching)),
            Fetched::NoDaemon(why) => {
                unit.restart_on(Event::Time(unit.now + RECHECK));
                return Ok(Some(gate(on, why)));
            }
        }
    }
    let Some(why) = unready else { return Ok(None) };
    let unmet = gate(on, why);
    if unit.is_daemon() {
        unit.restart_on(Event::Dependency(dependency.clone()));
        return Ok(Some(unmet));
    }
    unit.outcome.gate = Some(unmet.clone());
    let has_arrived =
        need(facts.has_arrived, || Await::Dependency { dependency: dependency.clone(), until })?;
    Ok((!has_arrived).then_some(unmet))
}

fn describe(dependency: &ExternalDependency) -> String {
    match dependency {
        ExternalDependency::Release(id, _) => format!("release {id}"),
        ExternalDependency::Object(_, object) => format!("{}/{}", object.kind, object.name),
    }
}

fn gate(on: String, why: &str) -> Gate {
    Gate::Dependency { on, why: format!("{why}{WAY_OUT}") }
}
