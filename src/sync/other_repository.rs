//! Whether a release of another repository is Ready at what its git says now.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Round, Services,
    pass::{Pass, Role, Stop},
    round::Milestones,
};
use crate::{
    config::{ReleaseId, ReleaseName, RepositoryName},
    control::mailbox::{self, Mailbox, Reply},
    plan::{Failure, Gate, Part, Phase},
    state::{self, Holder, Lease, Store},
    status::{ReleaseObject, Watcher, read_release},
};

const POLL: Duration = Duration::from_secs(5);
/// Longer than a daemon takes to give up on a fetch and on its releases' reports.
const FETCH: Duration = Duration::from_secs(90);

type Passes = BTreeMap<ReleaseName, watch::Receiver<Milestones>>;

/// The repositories that one command syncs side by side.
#[derive(Clone, Default)]
pub struct SideBySide(Arc<Mutex<BTreeMap<RepositoryName, watch::Receiver<Option<Passes>>>>>);

/// Dropped without a round, it tells the others that the repository could not be synced.
pub(super) struct Announcement(watch::Sender<Option<Passes>>);

impl SideBySide {
    pub(super) fn announce(&self, repository: &RepositoryName) -> Announcement {
        let (sender, receiver) = watch::channel(None);
        self.0.lock().insert(repository.clone(), receiver);
        Announcement(sender)
    }

    /// Whether its pass has made it Ready. `None` if this command has no pass over it.
    async fn result_of(&self, id: &ReleaseId) -> Option<bool> {
        let mut passes = self.0.lock().get(&id.repository)?.clone();
        let mut milestones = passes.wait_for(Option::is_some).await.ok()?.as_ref()?.get(&id.name)?.clone();
        Some(milestones.wait_for(|it| it.ready || it.idle).await.is_ok_and(|it| it.ready))
    }
}

impl Announcement {
    pub fn begin(self, round: &Round) {
        let passes = round.members.iter().map(|(name, member)| (name.clone(), member.milestones.subscribe()));
        self.0.send_replace(Some(passes.collect()));
    }
}

#[derive(Clone)]
struct Dependency {
    services: Arc<Services>,
    store: Store,
    id: ReleaseId,
}

impl Pass<'_> {
    /// With `waits`, the new revision starts if this gives no gate.
    pub async fn unmet_elsewhere(&mut self, id: &ReleaseId, waits: bool) -> Result<Option<Gate>, Stop> {
        let store = self.session.store.of(&id.repository);
        let dependency = Dependency { services: self.session.services.clone(), store, id: id.clone() };
        let deploys = waits && self.role == Role::Write;
        let deadline = Instant::now() + self.timeout();
        let gate = |why: &str| Some(super::dependencies::gate(format!("release {id}"), why));

        if deploys && !self.is_daemon() {
            self.outcome.gate = gate(NOT_READY);
            let result = self.wait(Some(deadline), self.round.options.side_by_side.result_of(id)).await?;
            self.outcome.gate = None;
            if let Some(is_ready) = result.unwrap_or(Some(false)) {
                return Ok(gate(NOT_READY).filter(|_| !is_ready));
            }
        }
        loop {
            let mut lacking = dependency.lacking().await?;
            if lacking.is_none() && deploys {
                self.outcome.gate = gate("its repository is being fetched");
                let answered = self.wait(None, dependency.has_caught_up()).await?;
                let unanswered = self.outcome.gate.take();
                if answered.transpose()? == Some(false) {
                    self.restart_on(sleep(POLL));
                    return Ok(unanswered);
                }
                lacking = dependency.lacking().await?;
            }
            let Some(why) = lacking else { return Ok(None) };
            self.outcome.gate = gate(why);
            let is_patient = deploys && !self.is_daemon();
            let arrived =
                is_patient && self.wait(Some(deadline), dependency.clone().arrival()).await?.is_some();
            let unmet = self.outcome.gate.take();
            if !arrived {
                self.restart_on(dependency.arrival());
                return Ok(unmet);
            }
        }
    }
}

const NOT_READY: &str = "it is not Ready";

impl Dependency {
    /// The stored state must say that it is deployed. Its status object can only add what has gone wrong since.
    async fn lacking(&self) -> Result<Option<&'static str>, state::Error> {
        let status = read_release(&self.services.home, &self.services.instance, &self.id).await?;
        if status.is_some_and(|status| !says_ready(&status)) {
            return Ok(Some(NOT_READY));
        }
        Ok(match self.store.load_release(&self.id.name).await {
            Ok(state) if !state.exists() => Some("it does not exist"),
            Ok(state) => (!state.record.is_deployed()).then_some(NOT_READY),
            Err(state::Error::Damaged(_)) => Some("its state cannot be read"),
            Err(error) => return Err(error),
        })
    }

    /// Its daemon may not have seen yet what was pushed a moment before this release's commit.
    async fn has_caught_up(&self) -> Result<bool, mailbox::Error> {
        let (home, instance, repository) =
            (&self.services.home, &self.services.instance, &self.id.repository);
        let lease = Lease::new(home, instance, repository, Holder::Command);
        Ok(match Mailbox::new(home, instance, repository).ask_to_fetch(&lease, sleep(FETCH)).await? {
            // Where git cannot be read, the last good commit stays in force, and is what counts.
            Reply::Answered(_) | Reply::NoDaemon => true,
            Reply::GaveUp => false,
        })
    }

    async fn arrival(self) {
        let watcher = Watcher::releases(&self.services.home, &self.services.instance);
        loop {
            watcher.wait_for_release(&self.id, says_ready).await.ok();
            if matches!(self.lacking().await, Ok(None)) {
                return;
            }
            sleep(POLL).await;
        }
    }
}

fn says_ready(release: &ReleaseObject) -> bool {
    release.status.phase == Phase::Ready
}

impl From<mailbox::Error> for Stop {
    fn from(error: mailbox::Error) -> Self {
        Self::Failed(Failure::new(Part::State, &error, error.is_transient()))
    }
}
