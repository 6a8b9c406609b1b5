//! One repository's state, for as long as this process writes or previews it.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Error, Options, Services,
    pass::Pass,
    round::{Declared, Layout, Member, Round},
    slot::Slot,
};
use crate::{
    cluster::Fence,
    config::{self, ReleaseId, ReleaseName, RepositoryName},
    release::{Finder, Found},
    source::{Resolved, Snapshot},
    state::{Board, Outcome, Record, ReleaseState, RepositoryState, Store},
};

pub struct Session {
    pub name: RepositoryName,
    pub board: Board,
    pub(super) services: Arc<Services>,
    pub(super) fence: Fence,
    pub(super) store: Store,
    pub(super) repository: tokio::sync::Mutex<RepositoryState>,
    pub(super) slots: Mutex<BTreeMap<ReleaseName, Arc<Slot>>>,
    finder: Arc<Mutex<Finder>>,
    /// The current round's number and its `superseded`.
    current: Mutex<(u64, CancellationToken)>,
}

pub struct Passed {
    /// `None` if the pass was interrupted, or the release was only read.
    pub outcome: Option<Outcome>,
    /// Resolves when another pass in the same round has something to do.
    pub wake: BoxFuture<'static, ()>,
}

impl Session {
    /// With a fence, the caller holds the Lease. Without one, nothing can be written.
    pub async fn open(
        services: &Arc<Services>,
        name: &RepositoryName,
        fence: Option<&Fence>,
    ) -> Result<Arc<Self>, Error> {
        let client = services.home.fenced(fence.unwrap_or(&Fence::default()));
        let store = Store::new(client.clone(), services.instance.clone(), name.clone());
        let board = Board::new(client, services.instance.clone(), name.clone(), fence.is_some());
        let published = async {
            if fence.is_some()
                && let Err(error) = board.load().await
            {
                tracing::debug!(%error, "cannot read the status objects, so they will be written anew");
            }
            Ok(())
        };
        let discovery = async { Ok(services.home.discovery().await?) };
        let ((repository, releases), (), _) = tokio::try_join!(store.load(), published, discovery)?;
        let slots =
            releases.into_iter().map(|(release, state)| (release.clone(), Slot::new(name, &release, state)));
        Ok(Arc::new(Self {
            name: name.clone(),
            board,
            services: services.clone(),
            fence: fence.cloned().unwrap_or_default(),
            store,
            repository: repository.into(),
            slots: Mutex::new(slots.collect()),
            finder: Arc::default(),
            current: Mutex::default(),
        }))
    }

    /// What the repository's ref resolved to last time.
    pub async fn resolved(&self) -> Option<Resolved> {
        self.repository.lock().await.record.resolved.clone()
    }

    /// A release's record as last published by its pass.
    pub fn record(&self, release: &ReleaseName) -> Option<Arc<Record>> {
        self.slots.lock().get(release)?.shared.lock().record.clone()
    }

    pub(super) fn id(&self, name: &ReleaseName) -> ReleaseId {
        ReleaseId { repository: self.name.clone(), name: name.clone() }
    }

    /// Starts a round, and supersedes the one before. On an error that one stays in force.
    pub async fn begin(
        &self,
        policy: &config::Repository,
        snapshot: Option<Snapshot>,
        options: Options,
    ) -> Result<Arc<Round>, Error> {
        let (mut declared, mut layout, mut problems, mut warnings) =
            (BTreeMap::new(), Layout::default(), Vec::new(), Vec::new());
        if let Some(snapshot) = &snapshot {
            let found = self.find(snapshot).await?;
            // Checked first, so that a command that is refused has stored nothing.
            if let Some(name) = options.only.iter().find(|name| !self.may_have(name, &found)) {
                return Err(Error::NoSuchRelease(self.id(name)));
            }
            layout = self.take_note(policy, snapshot, &found, &options).await?;
            warnings = found.warnings;
            declared.extend(
                found.releases.into_iter().map(|release| (release.name.clone(), Declared::Present(release))),
            );
            for broken in found.broken {
                match broken.name {
                    Some(name) => drop(declared.insert(name, Declared::Broken(broken.error))),
                    None => problems.push(broken.error),
                }
            }
        }
        let mut slots = self.slots.lock();
        slots.retain(|name, slot| {
            declared.contains_key(name) || !slot.worker.try_lock().is_ok_and(|worker| worker.is_spent())
        });
        for name in slots.keys().cloned().chain(self.board.release_names()) {
            let can_tell = snapshot.is_some() && problems.is_empty();
            declared.entry(name).or_insert(if can_tell { Declared::Removed } else { Declared::Unknown });
        }
        if let Some(name) =
            options.only.iter().find(|name| !declared.contains_key(name)).filter(|_| problems.is_empty())
        {
            return Err(Error::NoSuchRelease(self.id(name)));
        }
        let member = |(name, declared): (ReleaseName, Declared)| {
            let slot = slots
                .entry(name.clone())
                .or_insert_with(|| Slot::new(&self.name, &name, ReleaseState::default()))
                .clone();
            let shared = slot.shared.lock().clone();
            let (inventory, held) = (shared.neighbour.inventory.clone(), shared.held());
            (name, Member { declared, slot, milestones: watch::Sender::default(), inventory, held })
        };
        let members = declared.into_iter().map(member).collect();
        let mut current = self.current.lock();
        current.1.cancel();
        *current = (current.0 + 1, options.stop.child_token());
        let (number, superseded) = current.clone();
        let policy = policy.clone();
        Ok(Arc::new(Round {
            snapshot,
            problems,
            warnings,
            superseded,
            number,
            policy,
            options,
            layout,
            members,
            mass_delete: Default::default(),
            other_tools: Default::default(),
        }))
    }

    /// A file too broken to name its release may be that of any.
    fn may_have(&self, name: &ReleaseName, found: &Found) -> bool {
        found.releases.iter().any(|release| release.name == *name)
            || found.broken.iter().any(|broken| broken.name.as_ref().is_none_or(|own| own == name))
            || self.slots.lock().contains_key(name)
            || self.board.release_names().contains(name)
    }

    async fn find(&self, snapshot: &Snapshot) -> Result<Found, Error> {
        let (finder, snapshot, name) = (self.finder.clone(), snapshot.clone(), self.name.clone());
        let found =
            tokio::task::spawn_blocking(move || finder.lock().find(&snapshot.tree, &snapshot.path, &name));
        Ok(found
            .await
            .map_err(|error| Error::Declined(format!("reading the releases failed: {error}")))??)
    }

    /// A write that failed may have landed, so what is stored is read again.
    pub(super) async fn save_repository(
        &self,
        state: &mut RepositoryState,
    ) -> Result<(), crate::state::Error> {
        let saved = self.store.save_repository(state).await;
        if saved.is_err() {
            *state = self.store.load().await?.0;
        }
        saved
    }

    /// One pass over one release. It waits its turn behind any other pass over that release.
    pub async fn pass(&self, round: &Arc<Round>, release: &ReleaseName) -> Passed {
        let Some(member) = round.members.get(release) else {
            return Passed { outcome: None, wake: Box::pin(std::future::pending()) };
        };
        let mut worker = member.slot.worker.lock().await;
        Box::pin(Pass::new(self, round, member, release, &mut worker).run()).await
    }

    /// One pass over every release, side by side.
    pub async fn pass_all(self: &Arc<Self>, round: &Arc<Round>) -> Result<Vec<Outcome>, Error> {
        let mut passes = tokio::task::JoinSet::new();
        for name in round.releases() {
            let (session, round, name) = (self.clone(), round.clone(), name.clone());
            passes.spawn(async move { session.pass(&round, &name).await.outcome });
        }
        let mut outcomes = Vec::new();
        while let Some(passed) = passes.join_next().await {
            outcomes.extend(passed.map_err(|error| Error::Declined(format!("a pass failed: {error}")))?);
        }
        outcomes.sort_by(|a, b| a.release.cmp(&b.release));
        Ok(outcomes)
    }

    /// Makes the release's `wake` resolve, for instance after its status object was deleted.
    pub fn nudge(&self, release: &ReleaseName) {
        self.services.index.ring(&self.id(release));
    }

    /// Stores the fingerprints that were only in memory, so that the next writer need not ask again.
    pub async fn flush(&self) {
        let slots = self.slots.lock().clone();
        for (name, slot) in slots {
            let state = &mut slot.worker.lock().await.state;
            state.flush();
            if state.exists()
                && let Err(error) = self.store.save(&name, state).await
            {
                tracing::debug!(%error, "cannot store fingerprints");
                return;
            }
        }
    }
}
