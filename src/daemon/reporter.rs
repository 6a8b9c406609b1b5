//! Turning what passes do into logs, metrics, notifications and the overview.

use std::{sync::Arc, time::Duration};

use chrono::{SubsecRound, Utc};

use super::{
    Overview,
    metrics::Metrics,
    notify::{Audience, Notice, Notifier},
    overview::Repair,
};
use crate::{
    config::{NotificationEvent, ReleaseId, RepositoryName, UnitName},
    plan::{Action, Cause, Outcome, Part, Phase, Step},
    report::merge_repeats,
    status::StateChange,
    sync::Progress,
};

pub struct Reporter {
    pub metrics: Metrics,
    pub notifier: Notifier,
    overview: Arc<Overview>,
    is_dry_run: bool,
}

impl Reporter {
    pub fn new(overview: Arc<Overview>, notifier: Notifier, is_dry_run: bool) -> Self {
        Self { metrics: Metrics::default(), notifier, overview, is_dry_run }
    }

    pub fn observe(&self, release: &ReleaseId, progress: Progress) {
        match progress {
            Progress::Done(step) => self.done(release, step),
            Progress::Waiting(why) => {
                tracing::info!(%release, "waiting {why}");
                self.overview.notify_changed();
            }
            Progress::StateChange(change, outcome) => self.notify(change, &release.repository, Some(outcome)),
            Progress::Planned { .. } | Progress::Finished(_) => {}
        }
    }

    fn done(&self, release: &ReleaseId, step: &Step) {
        tracing::info!(%release, action = step.action.name(), "{step}");
        self.metrics.count_step(&release.repository, step);
        if step.cause == Cause::Drift {
            let step = Step { before: None, after: None, ..step.clone() };
            let repair = Repair { time: Utc::now(), release: release.name.clone(), step };
            self.overview.record_repair(&release.repository, repair);
        }
    }

    /// Notifies people and sets commit statuses. Without an `outcome`, the change is of the whole repository.
    pub fn notify(&self, change: &StateChange, repository: &RepositoryName, outcome: Option<&Outcome>) {
        self.notify_forges(change, repository, outcome);
        if !change.awaits_stage {
            self.notifier.send(self.notice(change, repository, outcome));
        }
    }

    /// Without a `release`, the request is for the whole repository.
    pub fn notify_request(
        &self,
        change: &StateChange,
        repository: &RepositoryName,
        release: Option<&UnitName>,
    ) {
        self.notifier.send(Notice { release: release.cloned(), ..self.notice(change, repository, None) });
    }

    pub fn notify_forges(
        &self,
        change: &StateChange,
        repository: &RepositoryName,
        outcome: Option<&Outcome>,
    ) {
        for commit in change.status_commits.iter().cloned().map(Some) {
            self.notifier.send(Notice {
                commit,
                audience: Audience::Forges,
                ..self.notice(change, repository, outcome)
            });
        }
    }

    fn notice(&self, change: &StateChange, repository: &RepositoryName, outcome: Option<&Outcome>) -> Notice {
        let origin = self.overview.read(|views| Some(views.get(repository)?.identity.origin.clone()));
        Notice {
            event: change.kind,
            repository: repository.clone(),
            release: outcome.map(|outcome| outcome.release.name.clone()),
            origin: origin.unwrap_or_default(),
            commit: change.commit.clone(),
            revision: outcome.and_then(|outcome| outcome.revision),
            message: change.message.clone(),
            by: change.by.clone(),
            time: Utc::now().trunc_subsecs(0),
            audience: Audience::People,
            awaits_stage: change.awaits_stage,
        }
    }

    /// When a new commit has the same error as the last, marks that commit as failed without notifying people
    /// again.
    fn fail_new_commit(&self, earlier: &Outcome, outcome: &Outcome) {
        let blocks = outcome
            .errors
            .iter()
            .any(|error| matches!(error.part, Part::Source | Part::Render | Part::DryRun));
        if blocks && earlier.commit != outcome.commit && earlier.message() == outcome.message() {
            let change =
                StateChange::new(NotificationEvent::Failed, outcome.message(), outcome.commit.as_ref());
            self.notify_forges(&change, &outcome.release.repository, Some(outcome));
        }
    }

    /// Records a finished pass, and logs only what differs from the pass before.
    pub fn finish(&self, mut outcome: Outcome, took: Duration) {
        self.metrics.count_pass(&outcome, took);
        let is_done = |step: &&mut Step| !self.is_dry_run && !matches!(step.action, Action::Hold(_));
        for step in outcome.steps.iter_mut().filter(is_done) {
            (step.before, step.after) = (None, None);
        }
        let outcome = Arc::new(outcome);
        let id = &outcome.release;
        let earlier = self
            .overview
            .update(&id.repository, |view| view.outcomes.insert(id.name.clone(), outcome.clone()));
        let earlier = earlier.flatten();
        if let Some(earlier) = &earlier {
            self.fail_new_commit(earlier, &outcome);
        }
        let is_known = |warning: &&String| earlier.as_ref().is_some_and(|it| it.warnings.contains(warning));
        let new = outcome.warnings.iter().filter(|warning| !is_known(warning));
        for (id, warning) in merge_repeats(new.map(|warning| (id, warning.as_str()))) {
            tracing::warn!(release = %id, "{warning}");
        }
        let (phase, lines) = self.summary(&outcome);
        if earlier.is_none_or(|earlier| self.summary(&earlier) != (phase, lines.clone())) {
            for line in lines {
                match phase {
                    Phase::Failed => tracing::error!(release = %id, %phase, "{line}"),
                    Phase::Degraded | Phase::RolledBack => tracing::warn!(release = %id, %phase, "{line}"),
                    _ if self.is_dry_run => tracing::info!(release = %id, "{line}"),
                    _ => tracing::info!(release = %id, %phase, "{line}"),
                }
            }
        }
    }

    fn summary(&self, outcome: &Outcome) -> (Phase, Vec<String>) {
        let lines = if !outcome.errors.is_empty() {
            outcome.errors.iter().map(ToString::to_string).collect()
        } else if !self.is_dry_run {
            vec![outcome.message()]
        } else if outcome.steps.is_empty() {
            vec!["would change nothing".to_owned()]
        } else {
            let steps = outcome.steps.iter().map(|step| format!("would {step}"));
            outcome.gate.iter().map(ToString::to_string).chain(steps).collect()
        };
        (outcome.phase(), lines)
    }

    /// Records the repository's problem, and logs it if it has changed.
    pub fn set_problem(&self, name: &RepositoryName, problem: Option<String>) {
        if self.overview.read(|views| views.get(name).is_some_and(|view| view.problem == problem)) {
            return;
        }
        match &problem {
            Some(problem) => tracing::error!(repository = %name, "{problem}"),
            None => tracing::info!(repository = %name, "recovered"),
        }
        self.overview.update(name, |view| view.problem = problem);
    }
}
