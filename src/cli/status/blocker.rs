//! What ends a wait at once, because only a person can change it.

use std::collections::BTreeSet;

use chrono::Utc;

use crate::{
    config::{ReleaseId, Window},
    plan::{Phase, dependency_units},
    status::{ReleaseObject, Releases, StatusObject},
};

/// Describes what blocks the release or one of its dependencies.
pub fn blocker(all: &Releases, id: &ReleaseId) -> Option<String> {
    let release = all.get(id)?;
    // A rollout in progress may declare again an object whose delete was held for an earlier commit.
    let is_rolling = matches!(release.status.phase, Phase::Installing | Phase::Upgrading);
    if is_blocked(release) || (release.status.held > 0 && !is_rolling) {
        return Some(format!("{id} ({})", release.status.message));
    }
    let (mut queue, mut seen) = (vec![(id, release)], BTreeSet::from([id]));
    while let Some((own, waiting)) = queue.pop() {
        if waiting.status.phase != Phase::Waiting {
            continue;
        }
        for (other, dependency) in awaited(all, own, waiting).filter(|(other, _)| seen.insert(other)) {
            if is_blocked(dependency) {
                return Some(format!("{id}, which waits for {other} ({})", dependency.status.message));
            }
            queue.push((other, dependency));
        }
    }
    None
}

/// The units of its dependencies, and of the earlier stages of its fleet.
fn awaited<'a>(
    all: &'a Releases,
    id: &'a ReleaseId,
    release: &'a ReleaseObject,
) -> impl Iterator<Item = (&'a ReleaseId, &'a ReleaseObject)> {
    let dependencies = release.summary.depends_on.iter().flat_map(move |named| {
        let units =
            all.keys().filter(|unit| unit.repository == named.repository && named.name.covers(&unit.name));
        let units = dependency_units(units.map(|unit| unit.name.clone()).collect(), &release.summary.cluster);
        let unit = move |name| all.get_key_value(&ReleaseId { repository: named.repository.clone(), name });
        units.into_iter().filter_map(unit)
    });
    let earlier = all.iter().filter(move |(other, object)| {
        let stages = object.summary.stage.as_ref().zip(release.summary.stage.as_ref());
        other.repository == id.repository
            && other.name.shares_release_with(&id.name)
            && stages.is_some_and(|(theirs, own)| theirs.index < own.index)
    });
    dependencies.chain(earlier)
}

/// Held deletes do not count, as they leave a release Ready for its dependants.
fn is_blocked(StatusObject { summary, status, .. }: &ReleaseObject) -> bool {
    let is_outage =
        || status.conditions.iter().any(|it| matches!(&*it.reason, "ClusterFailed" | "StateFailed"));
    match status.phase {
        Phase::Held | Phase::Paused | Phase::Suspended | Phase::RolledBack => true,
        Phase::Failed => !is_outage(),
        Phase::Waiting => Window::closed(&summary.windows, summary.time_zone, Utc::now()).is_some(),
        _ => false,
    }
}
