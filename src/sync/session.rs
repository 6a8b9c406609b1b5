//! One repository's state, for as long as this process writes or previews it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Error, Options, Services, dependencies,
    pass::{Pass, Worker},
    round::{Declared, Layout, Member, Round},
};
use crate::{
    cluster::Fence,
    config::{self, Reference, ReleaseId, ReleaseName, RepositoryName},
    plan::{Claim, HoldReason, Neighbour, Place},
    release::{Finder, Found, Prune, Spec},
    source::{self, Identity, Resolved, Snapshot},
    state::{
        Board, Follows, Outcome, Record, ReleaseState, Removal, RepositoryRecord, RepositoryState,
        RepositorySummary, Store,
    },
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

/// One release, across rounds.
pub(super) struct Slot {
    /// Held for the length of a pass, so a release has one writer.
    pub worker: tokio::sync::Mutex<Worker>,
    /// Cancelled to make the pass under way stop at its next step.
    pub halt: Mutex<CancellationToken>,
    pub shared: Mutex<Shared>,
}

/// What others may know of a release while its pass runs.
#[derive(Clone)]
pub(super) struct Shared {
    pub neighbour: Arc<Neighbour>,
    pub record: Option<Arc<Record>>,

    pub depends_on: Vec<ReleaseName>,
}

pub struct Passed {
    /// `None` if the pass was interrupted, or the release was only read.
    pub outcome: Option<Outcome>,
    /// Resolves when another pass in the same round has something to do.
    pub wake: BoxFuture<'static, ()>,
}

impl Slot {
    fn new(repository: &RepositoryName, name: &ReleaseName, state: ReleaseState) -> Arc<Self> {
        let id = ReleaseId { repository: repository.clone(), name: name.clone() };
        let shared = Shared::new(&id, &state, &state.record.spec, None, true);
        Arc::new(Self { worker: Worker::new(state).into(), halt: Mutex::default(), shared: shared.into() })
    }
}

impl Shared {
    pub fn new(
        id: &ReleaseId,
        state: &ReleaseState,
        spec: &Spec,
        claim: Option<Claim>,
        frozen: bool,
    ) -> Self {
        let local =
            dependencies::releases(&id.repository, spec).filter(|other| other.repository == id.repository);
        let keeps_all = spec.prune == Prune::Never
            || matches!(state.record.removal, Some(Removal::Asked { keep: true, .. }));
        let inventory = state.inventory.clone();
        Self {
            neighbour: Arc::new(Neighbour { name: id.name.clone(), claim, frozen, keeps_all, inventory }),
            record: state.exists().then(|| Arc::new(state.record.clone())),
            depends_on: local.map(|other| other.name).collect(),
        }
    }

    fn held(&self) -> BTreeSet<Place> {
        let holds = self.record.iter().flat_map(|record| &record.holds);
        let own_reason = holds.filter(|(_, hold)| !matches!(hold.reason, HoldReason::MassDelete { .. }));
        own_reason.map(|(place, _)| place.clone()).collect()
    }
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
            mass_delete: OnceLock::new(),
        }))
    }

    async fn find(&self, snapshot: &Snapshot) -> Result<Found, Error> {
        let (finder, snapshot, name) = (self.finder.clone(), snapshot.clone(), self.name.clone());
        let found =
            tokio::task::spawn_blocking(move || finder.lock().find(&snapshot.tree, &snapshot.path, &name));
        Ok(found
            .await
            .map_err(|error| Error::Declined(format!("reading the releases failed: {error}")))??)
    }

    /// Checks that this source may stand for the repository, and brings its record up to date.
    async fn take_note(
        &self,
        policy: &config::Repository,
        snapshot: &Snapshot,
        found: &Found,
        options: &Options,
    ) -> Result<Layout, Error> {
        let identity = source::identify(policy)?;
        let mut state = self.repository.lock().await;
        let record = &state.record;
        let (known, origin) =
            (describe(&record.origin, &record.path), describe(&identity.origin, &identity.path));
        if !record.origin.is_empty() && known != origin && policy.name.is_none() {
            return Err(Error::NameTaken { name: self.name.clone(), known, found: origin });
        }
        let differs = |follows: &&Follows| {
            !self.services.daemon && !is_followed(follows, record, policy, &identity, snapshot)
        };
        let follows = record.follows.as_ref().filter(differs);
        if let Some(follows) = follows.filter(|_| !options.overrides && !options.preview) {
            let reference = follows.reference.as_ref().map_or("HEAD".to_owned(), Reference::to_string);
            return Err(Error::Foreign {
                name: self.name.clone(),
                follows: format!("{known} at {reference}"),
            });
        }
        let declared = found.declared;
        let layout = Layout {
            origin,
            declared,
            undeclared: record.declares && !declared,
            foreign: follows.is_some() && options.overrides,
        };
        if !options.preview && !layout.foreign {
            let record = &mut state.record;
            (record.origin, record.path) = (identity.origin, identity.path);
            record.declares |= declared;
            // Only a range needs its digest remembered; storing a branch's would cost a write per commit.
            let is_range = matches!(policy.reference, Some(Reference::Range(_)));
            record.resolved = snapshot.resolved.clone().map(|resolved| Resolved {
                digest: if is_range { resolved.digest } else { String::new() },
                ..resolved
            });
            if self.services.daemon {
                record.follows = Some(Follows { local: identity.local, reference: policy.reference.clone() });
            }
            self.save_repository(&mut state).await?;
        }
        Ok(layout)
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

    /// `fetched` is the last good fetch, and `problem` what is wrong with it or has failed since.
    pub async fn publish(
        &self,
        policy: &config::Repository,
        fetched: Option<(&source::Commit, DateTime<Utc>)>,
        problem: Option<&str>,
    ) -> Result<(), Error> {
        let identity = source::identify(policy)?;
        let reference = policy.reference.as_ref().map(Reference::to_string);
        let summary = RepositorySummary { origin: identity.origin, path: identity.path, reference };
        Ok(self
            .board
            .publish_repository(summary, self.board.repository().status.next(fetched, problem))
            .await?)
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

fn describe(origin: &str, path: &str) -> String {
    if path.is_empty() { origin.to_owned() } else { format!("{origin} (path {path})") }
}

/// Whether a command reads the repository where its daemon does.
fn is_followed(
    follows: &Follows,
    record: &RepositoryRecord,
    policy: &config::Repository,
    identity: &Identity,
    snapshot: &Snapshot,
) -> bool {
    let version = |resolved: &Option<Resolved>| resolved.as_ref().map(|resolved| resolved.version.clone());
    follows.local == identity.local
        && (record.origin == identity.origin && record.path == identity.path)
        && (follows.reference == policy.reference || version(&record.resolved) == version(&snapshot.resolved))
}
