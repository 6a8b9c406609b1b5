//! A cluster that joins a fleet gets what its stage has been given, though what git says has not come that far.

use std::sync::Arc;

use super::{
    Decision, Facts, Read,
    compare::Purpose,
    context::{Goal, Unit},
    dependencies::Gates,
    gates, need, render,
    task::Task,
};
use crate::plan::{Candidate, Declared, Gate, RenderRequest, StageWait};

/// Tells a first install from a cluster that joins. It is stored at once, as the stage may soon have been given
/// a revision.
pub(super) fn note_first_rollout(unit: &mut Unit, facts: &Facts) -> Decision {
    let Some(own) = unit.in_fleet().filter(|_| unit.writes() && may_have_joined(unit)) else {
        return Ok(Vec::new());
    };
    let members = facts.members()?;
    if own.given_revision(|name| members.get(name)?.at_start.record.as_ref()).is_some() {
        return Ok(Vec::new());
    }
    unit.stored.record.awaits_first_rollout = true;
    Ok(vec![Task::Save])
}

fn may_have_joined(unit: &Unit) -> bool {
    unit.stored.record.revisions.is_empty() && !unit.stored.record.awaits_first_rollout
}

/// Lifts the gate if the stage has what git says. Otherwise it may install an earlier commit behind the gate.
pub(super) fn install_given(unit: &mut Unit, facts: &mut Facts, gates: &Gates) -> Decision {
    let otherwise = Task::FollowGitOrKeep(gates.clone());
    let is_kept_out = match &unit.outcome.gate {
        Some(Gate::Stage(StageWait::MaxParallel { .. } | StageWait::NewInputs)) => false,
        // An approval is asked for ahead of dependencies and windows, which hold for a new cluster too.
        Some(Gate::Stage(_) | Gate::Approval { .. }) => {
            may_have_joined(unit) && gates.gate.is_none() && gates::window(unit).is_none()
        }
        _ => false,
    };
    let (Some(own), Declared::Present { release, target }, true) =
        (unit.in_fleet(), &unit.inputs.declared, is_kept_out)
    else {
        return Ok(vec![otherwise]);
    };
    let members = facts.members()?;
    let given = own.given_revision(|name| members.get(name)?.published.record.as_ref());
    // Files that were never committed cannot be read again.
    let Some(given) = given.filter(|it| !it.commit.id.is_empty() && !it.commit.uncommitted_edits).cloned()
    else {
        return Ok(vec![otherwise]);
    };
    let request =
        || RenderRequest { recorded: given.source.clone(), ..render::request(unit, release, target) };
    let candidate =
        match need(facts.candidate.take(), || Read::RenderAt(Box::new((given.commit.clone(), request()))))? {
            Ok(candidate) => candidate,
            Err(failure) => {
                let commit = &given.commit.id;
                unit.outcome.warnings.push(format!(
                    "it cannot be installed from commit {commit:.7}, as its stage is: {failure}"
                ));
                return Ok(vec![otherwise]);
            }
        };
    let is_same = |git: &Candidate| {
        git.desired_state.target == candidate.desired_state.target
            && (git.inputs == candidate.inputs
                || git.desired_state.objects.digest == candidate.desired_state.objects.digest)
    };
    if unit.memory.candidate.iter().flatten().any(is_same) {
        unit.outcome.gate = None;
    }
    if unit.outcome.gate.is_none() || !unit.writes() || candidate.desired_state.objects.is_empty() {
        return Ok(vec![otherwise]);
    }
    Ok(vec![Task::Resolve(Arc::new(Goal::of_commit(candidate, given.commit)), Purpose::Revision)])
}
