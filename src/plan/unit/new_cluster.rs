//! A cluster that joins a fleet gets what its stage has been given, though what git says has not come that far.

use std::sync::Arc;

use super::{
    Decision, Facts, Read,
    compare::Purpose,
    context::{Goal, Unit},
    need, render,
    task::Task,
};
use crate::plan::{Candidate, Declared, Gate, RenderRequest, StageWait};

/// Lifts the gate if the stage has what git says. Otherwise it may install an earlier commit behind the gate.
pub(super) fn install_given(unit: &mut Unit, facts: &mut Facts, otherwise: Task) -> Decision {
    let is_kept_out = match &unit.outcome.gate {
        Some(Gate::Stage(StageWait::MaxParallel { .. } | StageWait::NewInputs)) => false,
        Some(Gate::Stage(_) | Gate::Approval { .. }) => unit.stored.record.revisions.is_empty(),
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
