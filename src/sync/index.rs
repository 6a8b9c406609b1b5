//! Our objects in each cluster, reduced to a fingerprint and a verdict: one list or watch per kind.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::ControlFlow,
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

use super::services::Access;
use crate::{
    cluster::{self, Address, Change, Client, Query, Resource},
    config::{Namespace, ReleaseId, RepositoryName, ServiceAccount},
    health::{self, Verdict},
    manifest::{Fingerprint, GroupKind, Live, ObjectId, labels},
    release::Health,
};

pub(super) struct Index {
    instance: Namespace,
    /// The daemon watches all that it lists, and for all repositories at once.
    follows: bool,
    feeds: Mutex<HashMap<FeedKey, Weak<Slot>>>,
    bells: Arc<Bells>,
}

/// A release's bell rings when one of its objects changes in a way that matters.
type Bells = Mutex<HashMap<ReleaseId, watch::Sender<()>>>;

/// Holds `None` where the list is forbidden.
type Slot = OnceCell<Option<Arc<Feed>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct FeedKey {
    address: Option<Address>,
    account: Option<ServiceAccount>,
    selector: String,
    api_version: Arc<str>,
    kind: GroupKind,
    namespace: Option<Arc<str>>,
    keeps_bodies: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Seen {
    pub fingerprint: Fingerprint,
    pub verdict: Verdict,
    /// JSON, kept only for kinds that a CEL check reads.
    pub body: Option<Arc<str>>,
    /// A Job that failed and was then removed. Forgetting it would pass for success.
    pub gone: bool,
    release: Option<Arc<ReleaseId>>,
    version: u64,
}

struct Feed {
    table: Arc<Table>,
    /// `None` where nothing could be listed, and all that is known comes from single reads.
    source: Option<(Client, Query, String)>,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

struct Table {
    kind: GroupKind,
    keeps_bodies: bool,
    bells: Arc<Bells>,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    objects: HashMap<ObjectId, Seen>,
    /// How far the list and its watch have come.
    version: u64,
}

/// The feeds that cover one release's objects. They live as long as some release holds them.
#[derive(Default)]
pub(super) struct Sight {
    feeds: HashMap<(GroupKind, Option<Arc<str>>), Arc<Feed>>,
    slots: Vec<Arc<Slot>>,
}

/// The kinds that a release uses, each with its namespaces.
pub(super) type Kinds = BTreeMap<GroupKind, (Arc<Resource>, BTreeSet<Option<Arc<str>>>)>;

impl Index {
    pub fn new(instance: Namespace, follows: bool) -> Self {
        Self { instance, follows, feeds: Mutex::default(), bells: Arc::default() }
    }

    pub fn bell(&self, release: &ReleaseId) -> watch::Receiver<()> {
        self.bells.lock().entry(release.clone()).or_default().subscribe()
    }

    pub fn ring(&self, release: &ReleaseId) {
        ring(&self.bells, Some(release));
    }

    pub async fn sight(
        &self,
        access: &Access,
        repository: &RepositoryName,
        kinds: &Kinds,
        health: &Health,
    ) -> Result<Sight, cluster::Error> {
        let mut selector = format!("{}={}", labels::INSTANCE, self.instance);
        if !self.follows {
            selector += &format!(",{}={repository}", labels::REPOSITORY);
        }
        let mut covers = Vec::new();
        for (kind, (resource, namespaces)) in kinds {
            let key = FeedKey {
                address: access.address.clone(),
                account: access.account.clone(),
                selector: selector.clone(),
                api_version: resource.api_version.clone(),
                kind: kind.clone(),
                namespace: None,
                keeps_bodies: health.check_for(kind).is_some(),
            };
            covers.push(self.cover(access, resource, namespaces, key));
        }
        let mut sight = Sight::default();
        for part in futures::future::try_join_all(covers).await? {
            sight.extend(part);
        }
        Ok(sight)
    }

    /// One feed for the whole cluster, or else one for each namespace.
    async fn cover(
        &self,
        access: &Access,
        resource: &Arc<Resource>,
        namespaces: &BTreeSet<Option<Arc<str>>>,
        key: FeedKey,
    ) -> Result<Sight, cluster::Error> {
        let mut sight = Sight::default();
        if let Some(feed) = self.feed(access, resource, &key, &mut sight).await? {
            sight.feeds.insert((key.kind, None), feed);
            return Ok(sight);
        }
        for namespace in namespaces {
            let key = FeedKey { namespace: namespace.clone(), ..key.clone() };
            let blind =
                || Arc::new(Feed { table: self.table(&key), source: None, watching: OnceLock::new() });
            let feed = self.feed(access, resource, &key, &mut sight).await?.unwrap_or_else(blind);
            sight.feeds.insert((key.kind, key.namespace), feed);
        }
        Ok(sight)
    }

    async fn feed(
        &self,
        access: &Access,
        resource: &Arc<Resource>,
        key: &FeedKey,
        sight: &mut Sight,
    ) -> Result<Option<Arc<Feed>>, cluster::Error> {
        let slot = self.slot(key);
        sight.slots.push(slot.clone());
        let list = || async {
            let mut query = Query::new(resource, key.namespace.as_deref()).labelled(&key.selector);
            if !key.keeps_bodies && !health::needs_status(&key.kind) {
                query = query.metadata_only();
            }
            let table = self.table(key);
            let (rows, version) = match access.client.list_reduced(&query, |live| table.reduce(&live)).await {
                Err(error) if error.has_code(403) || error.has_code(405) => return Ok(None),
                listed => listed?,
            };
            *table.rows.lock() = Rows { objects: rows.into_iter().collect(), version: number(&version) };
            let feed = Feed {
                table,
                source: Some((access.client.clone(), query, version)),
                watching: OnceLock::new(),
            };
            if self.follows {
                feed.watch();
            }
            Ok::<_, cluster::Error>(Some(Arc::new(feed)))
        };
        match slot.get_or_try_init(list).await {
            // Its CRD may be on its way, or its conversion webhook down. Single reads will say.
            Err(cluster::Error::Refused(refusal)) if refusal.code != 401 => Ok(None),
            other => other.cloned(),
        }
    }

    fn slot(&self, key: &FeedKey) -> Arc<Slot> {
        let mut feeds = self.feeds.lock();
        feeds.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::default();
            feeds.retain(|_, slot| slot.strong_count() > 0);
            feeds.insert(key.clone(), Arc::downgrade(&slot));
            slot
        })
    }

    fn table(&self, key: &FeedKey) -> Arc<Table> {
        Arc::new(Table {
            kind: key.kind.clone(),
            keeps_bodies: key.keeps_bodies,
            bells: self.bells.clone(),
            rows: Mutex::default(),
        })
    }
}

impl Sight {
    fn feed(&self, id: &ObjectId) -> Option<&Arc<Feed>> {
        self.feeds
            .get(&(id.kind.clone(), None))
            .or_else(|| self.feeds.get(&(id.kind.clone(), id.namespace.clone())))
    }

    pub fn covers(&self, id: &ObjectId) -> bool {
        self.feed(id).is_some()
    }

    pub fn extend(&mut self, other: Self) {
        self.feeds.extend(other.feeds);
        self.slots.extend(other.slots);
    }

    pub fn get(&self, id: &ObjectId) -> Option<Seen> {
        self.feed(id)?.table.rows.lock().objects.get(id).cloned()
    }

    /// Takes in an object that was just read or written, as the watch may trail behind.
    pub fn note(&self, id: &ObjectId, live: Option<&Live>) {
        let Some(Feed { table, source, .. }) = self.feed(id).map(|feed| &**feed) else { return };
        let row = live.map(|live| table.reduce(live)).filter(|(_, seen)| seen.release.is_some());
        let mut rows = table.rows.lock();
        match row {
            Some((id, seen)) if seen.version == 0 || seen.version > rows.version => {
                drop(rows.objects.insert(id, seen))
            }
            None if source.is_none() => drop(rows.objects.remove(id)),
            _ => {}
        }
    }

    /// Starts the watch that covers this object. `false` if there can be none, and it must be polled.
    pub fn watch(&self, id: &ObjectId) -> bool {
        self.feed(id).is_some_and(|feed| feed.watch())
    }
}

impl Feed {
    fn watch(&self) -> bool {
        let Some(source) = self.source.as_ref().filter(|(_, query, _)| query.resource.watchable) else {
            return false;
        };
        self.watching.get_or_init(|| {
            let (table, (client, query, version)) = (self.table.clone(), source.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                client
                    .follow(&query, Some(version), |live| table.reduce(&live), |change| table.take(change))
                    .await;
            }))
        });
        true
    }
}

impl Table {
    fn reduce(&self, live: &Live) -> (ObjectId, Seen) {
        let seen = Seen {
            fingerprint: live.fingerprint(),
            verdict: health::assess(&self.kind, live),
            body: self.keeps_bodies.then(|| live.0.to_string().into()),
            gone: false,
            release: live.owner().map(|owner| Arc::new(owner.release)),
            version: number(live.resource_version()),
        };
        (live.id(&self.kind), seen)
    }

    fn take(&self, change: Change<(ObjectId, Seen)>) -> ControlFlow<()> {
        let mut rows = self.rows.lock();
        let (id, seen, exists) = match change {
            Change::Put((id, seen)) => (id, seen, true),
            Change::Gone((id, seen)) => (id, seen, false),
            Change::Listed(listed, version) => {
                let mut before = std::mem::take(&mut rows.objects);
                *rows = Rows { objects: listed.into_iter().collect(), version: number(&version) };
                rows.objects.iter().for_each(|(id, seen)| self.tell(before.remove(id).as_ref(), Some(seen)));
                before.values().for_each(|missed| self.tell(Some(missed), None));
                return ControlFlow::Continue(());
            }
            Change::Failed(error) => {
                tracing::debug!(kind = %self.kind, %error, "a watch failed and will be started again");
                return ControlFlow::Continue(());
            }
        };
        rows.version = seen.version;
        if rows.objects.get(&id).is_none_or(|noted| noted.version <= seen.version) {
            let failed_job = self.kind.is_job() && matches!(seen.verdict, Verdict::Failed(_));
            let after = (exists || failed_job).then_some(Seen { gone: !exists, ..seen });
            self.tell(rows.objects.remove(&id).as_ref(), after.as_ref());
            rows.objects.extend(after.map(|after| (id, after)));
        }
        ControlFlow::Continue(())
    }

    fn tell(&self, before: Option<&Seen>, after: Option<&Seen>) {
        let gist = |seen: &Seen| Seen { version: 0, ..seen.clone() };
        if before.map(gist) != after.map(gist) {
            [before, after].into_iter().flatten().for_each(|seen| ring(&self.bells, seen.release.as_deref()));
        }
    }
}

fn ring(bells: &Bells, release: Option<&ReleaseId>) {
    if let Some(bell) = release.and_then(|release| bells.lock().get(release).cloned()) {
        bell.send_replace(());
    }
}

/// Versions of one kind are ordered numbers. An aggregated server's may not be, and count as zero.
fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}
