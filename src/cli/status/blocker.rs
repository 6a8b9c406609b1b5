//! What ends a wait at once, because only a person can change it.

use std::collections::BTreeSet;

use chrono::Utc;

use crate::{
    config::{ReleaseId, Window},
    plan::Phase,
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
    let (mut queue, mut seen) = (vec![release], BTreeSet::from([id]));
    while let Some(waiting) = queue.pop() {
        if waiting.status.phase != Phase::Waiting {
            continue;
        }
        let dependencies = waiting.summary.depends_on.iter().filter_map(|other| all.get_key_value(other));
        for (other, dependency) in dependencies.filter(|(other, _)| seen.insert(other)) {
            if is_blocked(dependency) {
                return Some(format!("{id}, which waits for {other} ({})", dependency.status.message));
            }
            queue.push(dependency);
        }
    }
    None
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
