//! Time in a pass: waiting, saying so, and deciding when the daemon runs the next one.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{
    StreamExt,
    future::{BoxFuture, select_all},
};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    Progress, Round,
    pass::{Pass, Role, Stop},
};
use crate::{
    config::Schedule,
    manifest::Digest,
    state::{Activity, Gate, Health, Part, Phase, RolloutState},
};

/// A pass that ends sooner writes its status once, and not twice.
pub(super) const FIRST_REPORT: Duration = Duration::from_secs(1);
pub(super) const LATER_REPORTS: Duration = Duration::from_secs(10);
/// Most renders and dry runs end sooner, and cost no extra write of the status.
const SLOW_PREPARATION: Duration = Duration::from_secs(2);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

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
    pub waited: bool,
}

impl Timers {
    pub fn is_new(&self, round: &Round) -> bool {
        self.round != round.number
    }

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

    /// As `unless_halted`. If new inputs take long, the status says so and does not stay Ready.
    pub async fn prepare<T>(&self, activity: Activity, work: impl Future<Output = T>) -> Result<T, Stop> {
        let Some(since) = self.new_inputs_since.filter(|_| self.role == Role::Write) else {
            return self.unless_halted(work).await;
        };
        let mut work = std::pin::pin!(self.unless_halted(work));
        let due = (self.started + SLOW_PREPARATION).max(Instant::now() + SLOW_PREPARATION / 2);
        if let Ok(result) = timeout_at(due, &mut work).await {
            return result;
        }
        let gate = Gate::Preparing { activity, commit: self.outcome.commit.clone(), since };
        self.tell(Progress::Waiting(&format!("while {gate}")));
        let (result, published) = tokio::join!(work, self.session.board.publish_wait(self.name(), &gate));
        if let Err(error) = published {
            tracing::debug!(%error, "cannot write the Release object");
        }
        result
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
            // With nothing to say, the status would claim Ready for a commit that is still undecided.
            let reports = self.role == Role::Write && self.outcome.phase() != Phase::Ready;
            tokio::select! {
                biased;
                result = &mut event => return Ok(Some(result)),
                () = self.halt.cancelled() => return Err(Stop::Interrupted),
                () = self.round.superseded.cancelled() => return Err(Stop::Interrupted),
                Some(()) = self.restarts.get_mut().next() => {
                    self.must_restart = true;
                    return Err(Stop::Interrupted);
                }
                () = sleep_until(self.source_due.unwrap_or(self.started)), if self.source_due.is_some() => {
                    self.must_restart = true;
                    return Err(Stop::Interrupted);
                }
                () = sleep_until(deadline.unwrap_or(self.started)), if deadline.is_some() => return Ok(None),
                () = sleep_until(self.next_report), if reports => self.report_wait().await,
            }
        }
    }

    async fn report_wait(&mut self) {
        self.next_report = Instant::now() + LATER_REPORTS;
        let outcome = &self.outcome;
        let is_explained =
            outcome.gate.is_some() || outcome.health != Health::NotChecked || !outcome.waits.is_empty();
        let why = if is_explained { outcome.message() } else { "the other releases".to_owned() };
        self.tell(Progress::Waiting(why.strip_prefix("waiting ").unwrap_or(&format!("on {why}"))));
        self.publish_so_far().await;
    }

    pub fn wake_on(&self, event: impl Future<Output = ()> + Send + 'static) {
        if self.is_daemon() {
            self.wakes.lock().push(Box::pin(event));
        }
    }

    /// As `wake_on`, for an event that should not wait for an unhealthy revision's time to run out.
    pub fn restart_on(&self, event: impl Future<Output = ()> + Send + 'static) {
        if self.is_daemon() {
            self.restarts.lock().push(Box::pin(event));
        }
    }

    /// A source that is due to be resolved, or that could not be read, may have the fix for a bad rollout.
    pub fn restart_for_source(&mut self, has_failed: bool) {
        let interval =
            self.spec.source.as_ref().and_then(|source| self.started.checked_add(source.interval()));
        let due = if has_failed { Some(self.started) } else { self.worker.timers.resolve.or(interval) };
        // The pass has time to publish its status first.
        self.source_due = due.filter(|_| self.is_daemon()).map(|due| due.max(Instant::now() + LATER_REPORTS));
    }

    pub fn drift_schedule(&self) -> Option<Schedule> {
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
        wakes.extend(std::mem::take(self.restarts.get_mut()));
        if self.must_restart {
            wakes.push(Box::pin(std::future::ready(())));
        }
        let mut bell = self.bell.clone();
        wakes.push(Box::pin(async move { drop(bell.changed().await) }));
        wakes.extend(timer.map(|at| Box::pin(sleep_until(at)) as BoxFuture<()>));
        Box::pin(async move { drop(select_all(wakes).await) })
    }
}
