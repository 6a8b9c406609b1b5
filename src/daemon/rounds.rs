//! Running a repository: a round for each new commit, change of settings, or request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    Assignment, Daemon, Repository,
    alarm::{Alarm, Sound},
    backoff::Backoff,
    feed::{self, Reading},
    fetches::Fetches,
    headline::{self, Headline},
    lane::Lane,
    requests::Taken,
    sightings::Sighting,
    tenure::Error,
};
use crate::{
    cluster::Fence,
    config::ReleaseName,
    source::Snapshot,
    state::mailbox::Ticket,
    sync::{self, Options, Round, Session},
};

/// After this long without a first fetch, the stored revisions are kept up in the meantime.
const FIRST_FETCH: Duration = Duration::from_secs(3);

pub struct Rounds {
    pub daemon: Arc<Daemon>,
    pub session: Arc<Session>,
    pub stop: CancellationToken,
    /// These end by themselves once `stop` is cancelled, and are never dropped midway.
    pub tasks: JoinSet<()>,
    pub lanes: BTreeMap<ReleaseName, Arc<Lane>>,
    /// How many rounds have begun.
    pub count: u64,
    pub tickets: BTreeSet<Ticket>,
    pub taken: mpsc::UnboundedSender<Taken>,
    pub current: Option<Current>,
    pub fetches: Fetches,
    pub(super) repository: Arc<Repository>,
    headline: watch::Sender<Headline>,
    reading: Option<Reading>,
    /// Resolves once every release's status speaks of the current round.
    reported: Option<BoxFuture<'static, ()>>,
    retry: Option<Instant>,
    backoff: Backoff,
    alarm: Alarm,
}

pub struct Current {
    pub round: Arc<Round>,
    assignment: Arc<Assignment>,
    snapshot: Option<Arc<Snapshot>>,
    /// When a fetch last gave that snapshot.
    fetched: DateTime<Utc>,
}

/// Until `stop`. Without a fence it is a dry run.
pub async fn run(
    daemon: Arc<Daemon>,
    repository: Arc<Repository>,
    fence: Option<Fence>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let sightings = daemon.sightings.subscribe(&repository.name);
    let opening = Session::open(&daemon.services, &repository.name, fence.as_ref());
    let Some(session) = stop.run_until_cancelled(opening).await.transpose()? else { return Ok(()) };
    daemon.contact.note(true);
    daemon.overview.update(&repository.name, |view| {
        (view.fence, view.session) = (fence.clone().unwrap_or_default(), Some(session.clone()))
    });
    let (taken, takings) = mpsc::unbounded_channel();
    let mut rounds = Rounds {
        alarm: Alarm::new(session.board.repository().status.problem()),
        daemon,
        session,
        stop,
        tasks: JoinSet::new(),
        lanes: BTreeMap::new(),
        count: 0,
        tickets: BTreeSet::new(),
        taken,
        current: None,
        fetches: Fetches::default(),
        repository,
        headline: watch::Sender::default(),
        reading: None,
        reported: None,
        retry: Some(Instant::now() + FIRST_FETCH),
        backoff: Backoff::default(),
    };
    let mut ended = rounds.follow(sightings, takings).await;
    rounds.stop.cancel();
    while let Some(task) = rounds.tasks.join_next().await {
        ended = ended.and(task.map_err(Error::Panic));
    }
    // What a panic has left in memory is not to be stored.
    if ended.is_ok() && fence.is_some_and(|fence| fence.is_open()) {
        rounds.session.flush().await;
    }
    ended
}

impl Rounds {
    async fn follow(
        &mut self,
        mut sightings: mpsc::UnboundedReceiver<Sighting>,
        mut takings: mpsc::UnboundedReceiver<Taken>,
    ) -> Result<(), Error> {
        let (sender, mut readings) = watch::channel(None);
        let (daemon, repository) = (self.daemon.clone(), self.repository.clone());
        self.spawn_until_stop(async move { feed::run(&daemon, &repository, sender).await });
        if !self.daemon.options.preview {
            let (session, repository) = (self.session.clone(), self.repository.clone());
            self.spawn_until_stop(headline::publish(session, repository, self.headline.clone()));
            self.spawn_until_stop(self.session.clone().keep_state_stored());
        }
        let mut outages = self.daemon.services.outage_changes();
        loop {
            let reported = futures::future::OptionFuture::from(self.reported.as_mut());
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return Ok(()),
                Some(task) = self.tasks.join_next() => task?,
                Some(()) = reported => {
                    self.reported = None;
                    self.announce_commit();
                    self.fetches.note_reported();
                }
                // A release on a cluster that has gone silent gets no event that would start a pass.
                Ok(()) = outages.changed() => {
                    let releases = self.session.board.releases();
                    let elsewhere = releases.iter().filter(|(_, listing)| listing.summary.cluster.is_some());
                    elsewhere.for_each(|(release, _)| self.session.nudge(release));
                }
                Some(sighting) = sightings.recv() => self.note(sighting),
                Some(taken) = takings.recv() => self.carry_out(taken).await,
                Ok(()) = readings.changed() => {
                    self.reading = readings.borrow_and_update().clone();
                    self.catch_up().await;
                }
                () = sleep_until(self.retry.unwrap_or_else(Instant::now)), if self.retry.is_some() => {
                    self.catch_up().await;
                }
            }
        }
    }

    /// For work that may be dropped at any point.
    pub fn spawn_until_stop(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(work).map(drop));
    }

    async fn catch_up(&mut self) {
        let problem = self.follow_reading().await;
        if let Some(started) = self.reading.as_ref().map(|reading| reading.started) {
            self.answer_fetches(started, problem.as_deref());
        }
        if self.reported.is_none() {
            self.fetches.note_reported();
        }
    }

    /// Begins a round on the latest reading if that is new. On any failure, which it gives, the last good one
    /// stays in force.
    async fn follow_reading(&mut self) -> Option<String> {
        self.retry = None;
        let (assignment, problem) = match self.reading.clone() {
            None => (self.repository.assignment(), None),
            Some(Reading { assignment, snapshot: Err(error), .. }) => {
                self.sound(|alarm| alarm.fetch_failed(&error.to_string()));
                (assignment, Some(error.to_string()))
            }
            Some(Reading { assignment, snapshot: Ok(snapshot), time, .. }) => {
                let commit = snapshot.commit.id.clone();
                match self.take_up(&assignment, snapshot, time).await {
                    Ok(()) => {
                        let problem =
                            self.current.as_ref().and_then(|current| current.round.problems.first().cloned());
                        self.sound(|alarm| alarm.fetched(&commit, problem.as_deref()));
                        self.backoff.reset();
                        return None;
                    }
                    Err(error) => {
                        if matches!(error, sync::Error::State(_) | sync::Error::Cluster(_)) {
                            self.retry = Some(Instant::now() + self.backoff.next());
                        } else {
                            self.sound(|alarm| alarm.fetched(&commit, Some(&error.to_string())));
                        }
                        (assignment, Some(error.to_string()))
                    }
                }
            }
        };
        // New settings may narrow what the repository is allowed, so they do not wait for git.
        if self.current.as_ref().is_none_or(|current| !Arc::ptr_eq(&current.assignment, &assignment)) {
            self.begin_from_stored(assignment).await;
        }
        if problem.is_some() {
            self.daemon.reporter.set_problem(&self.session.name, problem.clone());
        }
        self.headline.send_modify(|headline| headline.failure.clone_from(&problem));
        problem
    }

    fn sound(&mut self, judge: impl FnOnce(&mut Alarm) -> Option<Sound>) {
        let (reporter, name) = (&self.daemon.reporter, &self.session.name);
        match judge(&mut self.alarm) {
            Some(Sound::News(news)) => reporter.notify(&news, name, None),
            Some(Sound::Repeat(news)) => reporter.notify_forges(&news, name, None),
            None => {}
        }
    }

    async fn take_up(
        &mut self,
        assignment: &Arc<Assignment>,
        snapshot: Arc<Snapshot>,
        time: DateTime<Utc>,
    ) -> Result<(), sync::Error> {
        let (name, commit) = (self.session.name.clone(), snapshot.commit.clone());
        let known = self.current.as_ref().and_then(|current| current.snapshot.as_ref());
        if known.is_none_or(|known| !Arc::ptr_eq(known, &snapshot)) {
            let round = self.begin(assignment.clone(), Some(snapshot)).await?;
            tracing::info!(repository = %name, commit = commit.id, subject = commit.subject, "read the source");
            round.warnings.iter().for_each(|warning| tracing::warn!(repository = %name, "{warning}"));
        }
        if let Some(current) = &mut self.current {
            current.fetched = time;
            self.daemon.reporter.set_problem(&name, current.round.problems.first().cloned());
        }
        self.daemon.overview.note_fetch(&name, commit, time);
        self.headline.send_if_modified(|headline| headline.failure.take().is_some());
        if self.reported.is_none() {
            self.announce_commit();
        }
        Ok(())
    }

    fn announce_commit(&self) {
        if let Some(Current { round, snapshot: Some(snapshot), fetched, .. }) = &self.current {
            self.headline.send_modify(|headline| {
                headline.fetched = Some((snapshot.commit.clone(), *fetched));
                headline.broken = round.problems.first().cloned();
            });
        }
    }

    /// A new round on what is in force, for a request to take effect in.
    pub async fn begin_again(&mut self) {
        let Some(Current { assignment, snapshot, .. }) = &self.current else {
            return self.begin_from_stored(self.repository.assignment()).await;
        };
        let (assignment, snapshot) = (assignment.clone(), snapshot.clone());
        if let Err(error) = self.begin(assignment.clone(), snapshot).await {
            tracing::debug!(%error, "cannot read the commit in force again");
            self.begin_from_stored(assignment).await;
            self.retry = Some(Instant::now() + self.backoff.next());
        }
    }

    async fn begin_from_stored(&mut self, assignment: Arc<Assignment>) {
        if let Err(error) = self.begin(assignment, None).await {
            tracing::debug!(%error, "cannot work from the stored revisions");
        }
    }

    async fn begin(
        &mut self,
        assignment: Arc<Assignment>,
        snapshot: Option<Arc<Snapshot>>,
    ) -> Result<Arc<Round>, sync::Error> {
        let (daemon, name) = (self.daemon.clone(), &self.repository.name);
        // Whoever really deploys has moved the stored state on since a dry run read it.
        let session = match self.current {
            Some(_) if daemon.options.preview => Session::open(&daemon.services, name, None).await?,
            _ => self.session.clone(),
        };
        let options = Options { stop: self.stop.clone(), ..daemon.options.clone() };
        let round = session.begin(&assignment.policy, snapshot.as_deref().cloned(), options).await?;
        let fetched = self.current.take().map_or_else(Utc::now, |before| {
            before.round.superseded.cancel();
            before.fetched
        });
        self.count += 1;
        let mut before = std::mem::take(&mut self.lanes);
        for release in round.releases() {
            let lane = before.remove(release).unwrap_or_else(|| Lane::new(release));
            self.tasks.spawn(lane.clone().run(daemon.clone(), session.clone(), round.clone(), self.count));
            self.lanes.insert(release.clone(), lane);
        }
        daemon.overview.update(name, |view| {
            view.session = Some(session.clone());
            view.round = Some((round.clone(), Arc::new(assignment.policy.clone())));
            view.outcomes.retain(|release, _| self.lanes.contains_key(release));
        });
        let watched = round.clone();
        self.reported = Some(Box::pin(async move { watched.reported().await }));
        self.current = Some(Current { round: round.clone(), assignment, snapshot, fetched });
        self.session = session;
        Ok(round)
    }

    fn note(&mut self, sighting: Sighting) {
        match sighting {
            Sighting::Repository(Some(live)) => self.take_requests(&live),
            Sighting::Repository(None) if self.current.is_none() => {}
            Sighting::Repository(None) => self.headline.send_modify(|headline| headline.was_deleted = true),
            Sighting::ReleaseGone(release) => {
                self.lanes.get(&release).into_iter().for_each(|lane| lane.restore_status(&self.session))
            }
            Sighting::Releases(listed) => {
                let missing = self.lanes.iter().filter(|(release, _)| !listed.contains(release));
                missing.for_each(|(_, lane)| lane.restore_status(&self.session));
            }
        }
    }
}
