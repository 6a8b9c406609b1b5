//! What keeps a new revision out: a suspension, a pin, a closed window, or a cluster that does not fit.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::{Event, context::Unit};
use crate::{
    config::Window,
    plan::{Candidate, Gate, Record, ServedKinds},
    release::Requires,
};

pub(super) fn suspension(unit: &Unit) -> Option<Gate> {
    match &unit.stored.record.suspension {
        Some(suspension) => Some(Gate::suspended(suspension)),
        None => unit.run.spec.suspend.then_some(Gate::SuspendedInGit),
    }
}

/// An automatic pin ends when git says something other than what failed.
pub(super) fn pin(record: &Record, candidate: Option<&Candidate>) -> Option<Gate> {
    let has_changed = candidate.zip(record.revisions.last()).is_some_and(|(new, failed)| !failed.is(new));
    let pin =
        record.pin.as_ref().filter(|pin| !pin.lifted && (pin.after_failure.is_none() || !has_changed))?;
    Some(if pin.pending { Gate::RollingBack { revision: pin.revision } } else { Gate::pinned(pin) })
}

/// Also has the daemon come back when it opens.
pub(super) fn window(unit: &mut Unit) -> Option<Gate> {
    let closed = Window::closed(&unit.run.spec.windows, unit.run.spec.time_zone, unit.now);
    let opens = closed.filter(|_| !unit.flags().overrides)?.opens;
    unit.restart_on(Event::Time(opens.unwrap_or(unit.now + TimeDelta::hours(1))));
    Some(Gate::Window { opens })
}

pub(super) fn missing_labels(requires: &Requires, labels: &BTreeMap<String, String>) -> Vec<String> {
    let missing = requires.cluster_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
    missing.map(|(key, value)| format!("the cluster label {key}={value}")).collect()
}

pub(super) fn missing_apis(requires: &Requires, kinds: &dyn ServedKinds) -> Vec<String> {
    let (apis, version) = (kinds.apis(), kinds.kubernetes_version());
    let range = requires.kubernetes.as_ref().filter(|range| !range.matches_release(version));
    let version = range.map(|range| format!("Kubernetes {range} (the cluster runs {version})"));
    let apis = requires.apis.iter().filter(|api| !apis.contains(*api)).map(|api| format!("the API {api}"));
    version.into_iter().chain(apis).collect()
}
