//! Changes of state that people may want to hear of: one Event, and one notification, for each.

use super::{Outcome, Part, Phase, Record, ReleaseStatus};
use crate::{
    config::NotificationEvent::{self, Deployed, Drifted, Failed, Held, RolledBack},
    plan::{Action, Cause, some_of},
};

const MOST_PENDING: usize = 20;
const UNINSTALLED: &str = "it is uninstalled";

#[derive(Clone, Debug, PartialEq)]
pub struct News {
    pub kind: NotificationEvent,
    pub message: String,
    /// The commit that it befell.
    pub commit: Option<String>,
    /// The commits whose status on a forge it sets.
    pub judges: Vec<String>,
}

impl News {
    pub fn new(kind: NotificationEvent, message: impl Into<String>, commit: Option<&String>) -> Self {
        let judges = commit.cloned().into_iter().collect();
        Self { kind, message: message.into(), commit: commit.cloned(), judges }
    }

    /// Also decides the commits that were left waiting for an approval.
    fn settle(&mut self, pending: &[String]) {
        self.judges.extend(pending.iter().filter(|commit| self.commit.as_ref() != Some(commit)).cloned());
    }
}

/// Also brings the `pending_commits` of `status` up to date.
pub(super) fn since(
    earlier: &ReleaseStatus,
    status: &mut ReleaseStatus,
    outcome: &Outcome,
    record: &Record,
) -> Vec<News> {
    let (mut verdict, mut pending) =
        (verdict(earlier, status, outcome, record), earlier.pending_commits.clone());
    let held = newly_held(earlier, status, outcome);
    if let Some(verdict) = verdict.as_mut().filter(|_| status.held == 0) {
        verdict.settle(&std::mem::take(&mut pending));
    }
    if let Some(commit) = held.as_ref().and_then(|held| held.commit.as_ref()) {
        // A pipeline that reads the status must not see it green in between.
        verdict
            .iter_mut()
            .filter(|it| it.kind == Deployed)
            .for_each(|it| it.judges.retain(|own| own != commit));
        if !pending.contains(commit) && pending.len() < MOST_PENDING {
            pending.push(commit.clone());
        }
    }
    status.pending_commits = pending;
    [verdict, held, drifted(earlier, status, outcome)].into_iter().flatten().collect()
}

/// For a release that has left git, and whose status goes with it.
pub(super) fn farewell(earlier: &ReleaseStatus, outcome: &Outcome) -> News {
    let mut news =
        News::new(Deployed, UNINSTALLED, earlier.pending_commits.first().or(outcome.commit.as_ref()));
    news.settle(&earlier.pending_commits);
    news
}

/// How a rollout ends befalls the commit that made its revision, whatever has been pushed since.
fn verdict(
    earlier: &ReleaseStatus,
    status: &ReleaseStatus,
    outcome: &Outcome,
    record: &Record,
) -> Option<News> {
    let (head, of_revision) = (outcome.commit.as_ref(), status.commit.as_ref());
    let earlier_phase = earlier.phase_before.unwrap_or(earlier.phase);
    let moved = earlier_phase != status.phase || earlier.revision != status.revision;
    let carries_on =
        matches!(earlier_phase, Phase::Degraded | Phase::Suspended) && earlier.revision == status.revision;
    let released = status.held == 0 && (earlier.held > 0 || !earlier.pending_commits.is_empty());
    // The wording of a passing error, such as a port number, may differ from one try to the next.
    let fails_otherwise =
        earlier.message != status.message && outcome.errors.iter().any(|error| !error.passing);
    match (status.phase, status.revision) {
        (Phase::Ready, Some(number)) if (moved && !carries_on) || released => {
            let ends_rollout = earlier.revision != status.revision || earlier.rolling;
            let waited = earlier.pending_commits.first().filter(|_| !moved);
            let commit = of_revision.filter(|_| ends_rollout).or(waited).or(head);
            Some(News::new(Deployed, format!("revision {number} is deployed"), commit))
        }
        (Phase::Failed, _) if moved || fails_otherwise => {
            let in_rollout = status.rolling && outcome.errors.iter().all(|error| error.part == Part::Apply);
            Some(News::new(Failed, &status.message, of_revision.filter(|_| in_rollout).or(head)))
        }
        (Phase::RolledBack, _) if moved => {
            let given_up =
                record.revisions.last().map(|newest| &newest.commit.id).filter(|id| !id.is_empty());
            Some(News::new(RolledBack, &status.message, given_up))
        }
        (Phase::Uninstalled, _) if moved => {
            Some(News::new(Deployed, UNINSTALLED, earlier.pending_commits.first()))
        }
        _ => None,
    }
}

fn newly_held(earlier: &ReleaseStatus, status: &ReleaseStatus, outcome: &Outcome) -> Option<News> {
    status.holds.iter().find(|hold| earlier.holds.iter().all(|old| old.place != hold.place))?;
    let held: Vec<_> = outcome.held().collect();
    let message = format!("{}; see `moorline approve {}`", some_of(&held), outcome.release);
    Some(News::new(
        Held,
        message,
        status.commit.as_ref().filter(|_| !outcome.removing).or(outcome.commit.as_ref()),
    ))
}

/// Drift says nothing about a commit.
fn drifted(earlier: &ReleaseStatus, status: &ReleaseStatus, outcome: &Outcome) -> Option<News> {
    let repairs = outcome
        .steps
        .iter()
        .filter(|step| step.cause == Cause::Drift && !matches!(step.action, Action::Hold(_)));
    let found = status.drift.iter().filter(|drift| !earlier.drift.contains(drift));
    let drifted: Vec<_> = repairs.map(ToString::to_string).chain(found.map(ToString::to_string)).collect();
    let news =
        || News { judges: Vec::new(), ..News::new(Drifted, some_of(&drifted), outcome.commit.as_ref()) };
    (!drifted.is_empty()).then(news)
}
