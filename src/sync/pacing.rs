//! Time in a pass: waiting, saying so, and deciding when the daemon runs the next one.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::{BoxFuture, select_all};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Progress, Round, dependencies,
    pass::{Pass, Role, Stop},
    round::{Declared, Wants},
};
use crate::{
    config::Schedule,
    manifest::Digest,
    plan::{Action, Step},
    state::{Failure, Gate, Health, Part, Phase, ReleaseSummary, RolloutState},
};

/// A pass that ends sooner writes its status once, and not twice.
pub(super) const FIRST_REPORT: Duration = Duration::from_secs(1);
const LATER_REPORTS: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trigger {
    /// A new round, or a timer: everything is tried again.
    Round,
    /// Some object changed. What failed stays failed until its timer.
    Watch,
    /// No fingerprint is trusted.
    FullCheck,
}

#[derive(Default)]
pub(super) struct Timers {
    round: u64,
    failures: u32,
    retry: Option<Instant>,
    resolve: Option<Instant>,
    check: Option<(Schedule, Instant)>,
    /// The last pass waited for something outside, which may also change what it renders.
    waited: bool,
}

impl Timers {
    pub fn trigger(&mut self, round: &Round) -> Trigger {
        let now = Instant::now();
        let is_new = std::mem::replace(&mut self.round, round.number) != round.number;
        let due = [self.retry.take_if(|at| *at <= now), self.resolve.take_if(|at| *at <= now)];
        if is_new {
            (self.failures, self.retry) = (0, None);
        }
        if self.check.take_if(|(_, at)| *at <= now).is_some() || round.options.full {
            Trigger::FullCheck
        } else if is_new || self.waited || due.iter().any(Option::is_some) {
            Trigger::Round
        } else {
            Trigger::Watch
        }
    }
}

pub(super) fn instant_of(time: DateTime<Utc>) -> Instant {
    // A little late, so that the wall clock has surely passed it.
    Instant::now()
        + (time - Utc::now()).to_std().map_or(Duration::ZERO, |left| left + Duration::from_millis(50))
}

impl Pass<'_> {
    pub fn timeout(&self) -> Duration {
        self.round.options.timeout.unwrap_or(self.spec.health.timeout).min(Duration::from_secs(365 * 86400))
    }

    /// A command waits from now. The daemon counts from when the revision began, across passes.
    pub fn deadline(&self) -> Instant {
        let rollout = &self.worker.state.record.rollout;
        match rollout.state {
            _ if !self.is_daemon() => Instant::now() + self.timeout(),
            RolloutState::Running => {
                let spent = (Utc::now() - rollout.since).to_std().unwrap_or_default();
                // Time that the daemon was down, or applying, is not held against what it has just written.
                let after_write = self.worker.last_write.map(|written| written + self.timeout());
                (Instant::now() + self.timeout().saturating_sub(spent))
                    .max(after_write.unwrap_or(self.started))
            }
            RolloutState::Failed | RolloutState::Done => Instant::now(),
        }
    }

    /// For reads, which can be dropped at any point.
    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        self.halt.run_until_cancelled(work).await.ok_or(Stop::Interrupted)
    }

    pub fn is_interrupted(&self) -> bool {
        self.halt.is_cancelled() || self.round.superseded.is_cancelled()
    }

    /// Waits for `event`, and meanwhile publishes the outcome so far. `None` at the deadline.
    pub async fn wait<T>(
        &mut self,
        deadline: Option<Instant>,
        event: impl Future<Output = T>,
    ) -> Result<Option<T>, Stop> {
        let mut event = std::pin::pin!(event);
        loop {
            tokio::select! {
                                        biased;
                                        result = &mut event => return Ok(Some(result)),
                                        () = self.halt.cancelled() => return Err(Stop::Interrupted),
                                        () = self.round.superseded.cancelled() => return Err(Stop::Interrupted),
                                        () = sleep_until(deadline.unwrap_or(self.started)), if deadline.is_some() => return Ok(None),
                                        // With nothing to say, the status would claim Ready for a commit that is still undecided.
                                        () = sleep_until(self.next_report), if self.role == Role::Write && self.outcome.phase() != Phase::Ready => {
                                            self.next_report = Instant::now() + LATER_REPORTS;
                                            let outcome = &self.outcome;
            let is_explained = outcome.gate.is_some() || outcome.health != Health::NotChecked || !outcome.waits.is_empty();
            let why = if is_explained { outcome.message() } else { "the other releases".to_owned() };
                        self.tell(Progress::Waiting(why.strip_prefix("waiting ").unwrap_or(&format!("on {why}"))));
                                            self.publish().await;
                                        }
                                    }
        }
    }

    pub fn wake_on(&self, event: impl Future<Output = ()> + Send + 'static) {
        if self.is_daemon() {
            self.wakes.lock().push(Box::pin(event));
        }
    }

    /// Completes the outcome, publishes it, and lets go of whoever waits for this release.
    pub async fn conclude(&mut self, interrupted: bool) {
        if interrupted && !self.is_daemon() {
            self.outcome.fail(Failure::new(Part::Apply, "interrupted; run it again to finish", true));
        }
        if self.round.layout.foreign && self.role == Role::Preview && !self.round.options.preview {
            self.refuse_override();
        }
        if self.role == Role::Write {
            self.list_recorded_holds();
        }
        self.outcome.revision = self.worker.state.record.in_force().map(|revision| revision.number);
        self.outcome.warnings.sort();
        self.outcome.warnings.dedup();
        if !interrupted && (self.role == Role::Write || self.is_daemon()) {
            self.publish().await;
        }
        let ready = self.outcome.phase() == Phase::Ready && !interrupted;
        let writes = self.role == Role::Write;
        self.member.reach(|milestones| {
            if milestones.wants == Wants::Pending {
                milestones.wants = Wants::Unknown;
            }
            // A prune that fails or waits takes nothing from what is deployed.
            milestones.ready =
                if writes { ready || (milestones.ready && milestones.applied) } else { milestones.ready };
            (milestones.applied, milestones.emptied, milestones.idle) = (true, true, true);
            milestones.reported |= !interrupted;
        });
    }

    fn refuse_override(&mut self) {
        if !std::mem::take(&mut self.outcome.steps).is_empty() {
            let message = format!(
                "a daemon runs this release and would undo the change; first `moorline suspend {}`",
                self.owner.release
            );
            self.outcome.fail(Failure::new(Part::Apply, message, false));
        }
    }

    /// Holds that this pass had no reason to look at again are held all the same.
    fn list_recorded_holds(&mut self) {
        let listed: std::collections::BTreeSet<_> =
            self.outcome.held().map(|step| step.place.clone()).collect();
        for (place, hold) in self
            .worker
            .state
            .record
            .holds
            .iter()
            .filter(|(place, hold)| hold.approval.is_none() && !listed.contains(place))
        {
            self.outcome.steps.push(Step::new(
                Action::Hold(hold.reason.clone()),
                place.clone(),
                hold.api_version.clone(),
            ));
        }
    }

    pub async fn publish(&mut self) {
        let (board, state) = (&self.session.board, &self.worker.state);
        self.outcome.revision = state.record.in_force().map(|revision| revision.number);
        let is_in_git = matches!(self.member.declared, Declared::Present(_) | Declared::Broken(_));
        let published = if state.exists() || is_in_git || !self.outcome.errors.is_empty() {
            let target = state.record.in_force().map(|revision| &revision.target);
            let summary = ReleaseSummary {
                cluster: target.and_then(|target| target.cluster.clone()),
                namespace: target.map(|target| target.namespace.clone()),
                depends_on: dependencies::releases(&self.session.name, &self.spec).collect(),
                drift_schedule: self.drift_schedule(),
                windows: self.spec.windows.clone(),
                time_zone: self.spec.time_zone,
            };
            let (news, written) = board.publish(&self.outcome, state, summary).await;
            news.iter().for_each(|news| self.tell(Progress::News(news, &self.outcome)));
            written
        } else if self.outcome.removed {
            board.withdraw(Some(self.name())).await
        } else {
            Ok(())
        };
        if let Err(error) = published {
            self.outcome.warnings.push(format!("cannot write its Release object: {error}"));
            self.wake_on(sleep(if error.is_passing() { LATER_REPORTS } else { LONGEST_BACKOFF }));
        }
        self.member.reach(|milestones| milestones.reported = true);
    }

    fn drift_schedule(&self) -> Option<Schedule> {
        let spread = || {
            format!("{} * * * *", Digest::of(self.owner.release.to_string()).as_ref()[0] % 60).parse().ok()
        };
        let chosen = self.spec.drift.schedule.as_ref().or(self.round.options.drift_schedule.as_ref());
        self.is_daemon().then(|| chosen.cloned().or_else(spread)).flatten()
    }

    /// What the daemon waits for before the next pass of this round.
    pub fn schedule(&mut self, interrupted: bool) -> BoxFuture<'static, ()> {
        let (schedule, outcome, now) = (self.drift_schedule(), &self.outcome, Instant::now());
        let timers = &mut self.worker.timers;
        timers.waited = interrupted || matches!(outcome.gate, Some(Gate::Dependency { .. } | Gate::Unfit(_)));
        // Only a commit mends a manifest that does not parse. An administrator may mend what is forbidden.
        let first_pause = match &outcome.errors {
            errors if errors.iter().any(|error| error.passing) => Some(1),
            errors if errors.iter().any(|error| error.part != Part::Render) => Some(30),
            _ if matches!(outcome.health, Health::Waiting(_) | Health::Failed(_)) => Some(15),
            _ => None,
        };
        match first_pause {
            None => (timers.failures, timers.retry) = (0, None),
            Some(seconds) => {
                let cap = if seconds == 1 { Duration::from_secs(30) } else { LONGEST_BACKOFF };
                let pause = cap.min(Duration::from_secs(seconds << timers.failures.min(10)));
                let at = now + pause.mul_f64(0.75 + fastrand::f64() / 4.0);
                timers.failures += u32::from(timers.retry.is_none());
                timers.retry = Some(timers.retry.map_or(at, |earlier| earlier.min(at)));
            }
        }
        let interval = self.spec.source.as_ref().and_then(|source| now.checked_add(source.interval()));
        timers.resolve = interval.map(|at| timers.resolve.map_or(at, |earlier| earlier.min(at)));
        timers.check =
            schedule.and_then(|schedule| match timers.check.take().filter(|(known, _)| *known == schedule) {
                Some(running) => Some(running),
                None => schedule
                    .next_after(Utc::now(), self.spec.time_zone)
                    .map(|time| (schedule, instant_of(time))),
            });
        let timer = [timers.retry, timers.resolve, timers.check.as_ref().map(|(_, at)| *at)]
            .into_iter()
            .flatten()
            .min();
        let mut wakes = std::mem::take(&mut *self.wakes.lock());
        let mut bell = self.bell.clone();
        wakes.push(Box::pin(async move { drop(bell.changed().await) }));
        wakes.extend(timer.map(|at| Box::pin(sleep_until(at)) as BoxFuture<()>));
        Box::pin(async move { drop(select_all(wakes).await) })
    }
}
