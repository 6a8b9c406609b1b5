//! Turning what passes do into logs, metrics, notifications and the overview.

use std::{sync::Arc, time::Duration};

use chrono::Utc;

use super::{
    Overview,
    metrics::Metrics,
    notify::{Notice, Notifier},
    overview::Repair,
};
use crate::{
    config::{NotificationEvent, ReleaseId, RepositoryName},
    plan::{Action, Cause, Step},
    state::{News, Outcome, Phase},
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
                self.overview.tick();
            }
            Progress::News(news, outcome) => self.notify(news, outcome),
            Progress::Planned { .. } | Progress::Finished(_) => {}
        }
    }

    fn done(&self, release: &ReleaseId, step: &Step) {
        tracing::info!(%release, action = step.action.name(), "{step}");
        self.metrics.count_step(&release.repository, step);
        if step.cause == Cause::Drift {
            let step = Step { before: None, after: None, ..step.clone() };
            let repair = Repair { time: Utc::now(), release: release.name.clone(), step };
            self.overview.note_repair(&release.repository, repair);
        }
    }

    fn notify(&self, news: &News, outcome: &Outcome) {
        let release = outcome.release.clone();
        let (origin, session) = self.overview.read(|views| {
            let view = views.get(&release.repository);
            view.map(|view| (view.identity.origin.clone(), view.session.clone())).unwrap_or_default()
        });
        let record = session.and_then(|session| session.record(&release.name));
        let newest = record.and_then(|record| Some(record.revisions.last()?.commit.id.clone()));
        let given_up = newest.filter(|id| news.kind == NotificationEvent::RolledBack && !id.is_empty());
        self.notifier.send(Notice {
            event: news.kind,
            release,
            origin,
            commit: given_up.or_else(|| outcome.commit.clone()),
            revision: outcome.revision,
            message: news.message.clone(),
            time: Utc::now(),
        });
    }

    /// Logs only what differs from the pass before.
    pub fn finish(&self, mut outcome: Outcome, took: Duration) {
        self.metrics.count_pass(&outcome, took);
        let is_done = |step: &&mut Step| !self.is_dry_run && !matches!(step.action, Action::Hold(_));
        outcome.steps.iter_mut().filter(is_done).for_each(|step| (step.before, step.after) = (None, None));
        let outcome = Arc::new(outcome);
        let id = &outcome.release;
        let earlier = self
            .overview
            .update(&id.repository, |view| view.outcomes.insert(id.name.clone(), outcome.clone()));
        let earlier = earlier.flatten();
        let is_known = |warning: &&String| earlier.as_ref().is_some_and(|it| it.warnings.contains(warning));
        for warning in outcome.warnings.iter().filter(|warning| !is_known(warning)) {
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

    /// Logs it if it is new.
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
