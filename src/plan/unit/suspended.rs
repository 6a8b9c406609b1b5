//! Reporting the drift of a suspended release, which nothing repairs.

use std::sync::Arc;

use super::{
    Decision, Facts, Stop,
    compare::Purpose,
    context::{Goal, Unit},
    task::Task,
};
use crate::{plan::DesiredState, release::DriftMode};

/// A command ends at once, since `diff` shows the same.
pub(super) fn begin(unit: &Unit) -> Vec<Task> {
    let reports = unit.is_daemon() && unit.writes() && unit.drift_mode() != DriftMode::Ignore;
    if reports { vec![Task::FindDrift, Task::EndFindDrift] } else { Vec::new() }
}

pub(super) fn find_drift(unit: &mut Unit) -> Decision {
    let Some(revision) = unit.stored.record.in_force() else { return Ok(Vec::new()) };
    let desired_state = DesiredState { target: revision.target.clone(), objects: unit.objects_of(revision)? };
    Ok(vec![Task::Resolve(Arc::new(Goal::stored(desired_state)), Purpose::Report)])
}

/// People suspend a release whose cluster is in trouble, so a read that fails leaves it Suspended.
pub(super) fn end(unit: &mut Unit, facts: &mut Facts) -> Decision {
    if let Some(Stop::Failed(failure)) = facts.stop.take() {
        unit.outcome.warnings.push(format!("cannot look for drift: {failure}"));
    }
    Ok(Vec::new())
}
