//! Changes of state that people may want to hear of: one Event, and one notification, for each.

use super::{Outcome, Phase, ReleaseStatus};
use crate::{
    config::NotificationEvent,
    plan::{Action, Cause, some_of},
};

#[derive(Clone, Debug, PartialEq)]
pub struct News {
    pub kind: NotificationEvent,
    pub message: String,
}

pub(super) fn since(earlier: &ReleaseStatus, status: &ReleaseStatus, outcome: &Outcome) -> Vec<News> {
    use NotificationEvent::{Deployed, Drifted, Failed, Held, RolledBack};
    let mut news = Vec::new();
    let mut tell = |kind, message: String| news.push(News { kind, message });
    let moved = earlier.phase != status.phase || earlier.revision != status.revision;
    let carries_on =
        matches!(earlier.phase, Phase::Degraded | Phase::Suspended) && earlier.revision == status.revision;
    let released = earlier.held > 0 && status.held == 0;
    // The wording of a passing error, such as a port number, may differ from one try to the next.
    let fails_otherwise =
        earlier.message != status.message && outcome.errors.iter().any(|error| !error.passing);
    match (status.phase, status.revision) {
        (Phase::Ready, Some(number)) if (moved && !carries_on) || released => {
            tell(Deployed, format!("revision {number} is deployed"))
        }
        (Phase::Failed, _) if moved || fails_otherwise => tell(Failed, status.message.clone()),
        (Phase::RolledBack, _) if moved => tell(RolledBack, status.message.clone()),
        _ => {}
    }
    if status.holds.iter().any(|hold| earlier.holds.iter().all(|old| old.place != hold.place)) {
        let held: Vec<_> = outcome.held().collect();
        tell(Held, format!("{}; see `moorline approve {}`", some_of(&held), outcome.release));
    }
    let repairs = outcome
        .steps
        .iter()
        .filter(|step| step.cause == Cause::Drift && !matches!(step.action, Action::Hold(_)));
    let found = status.drift.iter().filter(|drift| !earlier.drift.contains(drift));
    let drifted: Vec<_> = repairs.map(ToString::to_string).chain(found.map(ToString::to_string)).collect();
    if !drifted.is_empty() {
        tell(Drifted, some_of(&drifted));
    }
    news
}
