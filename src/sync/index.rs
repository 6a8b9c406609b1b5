//! Our objects in each cluster, reduced to a fingerprint and a verdict: one list or watch per kind.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    services::Access,
    table::{Bells, Seen, Table, ring},
};
use crate::{
    cluster::{self, Address, Client, Query, Resource},
    config::{Namespace, ReleaseId, RepositoryName, ServiceAccount},
    health,
    manifest::{GroupKind, Live, ObjectId, labels},
    release::Health,
};

pub(super) struct Index {
    instance: Namespace,
    /// The daemon watches all that it lists, and for all repositories at once.
    follows: bool,
    feeds: Mutex<HashMap<FeedKey, Weak<Slot>>>,
    bells: Arc<Bells>,
}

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

struct Feed {
    table: Arc<Table>,
    /// `None` where nothing could be listed, and all that is known comes from single reads.
    source: Option<(Client, Query, String)>,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

/// The feeds that cover one release's objects. They live as long as some release holds them.
#[derive(Default)]
pub(super) struct Observed {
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

    pub async fn observed(
        &self,
        access: &Access,
        repository: &RepositoryName,
        kinds: &Kinds,
        health: &Health,
    ) -> Result<Observed, cluster::Error> {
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
        let mut observed = Observed::default();
        for part in futures::future::try_join_all(covers).await? {
            observed.extend(part);
        }
        Ok(observed)
    }

    /// One feed for the whole cluster, or else one for each namespace.
    async fn cover(
        &self,
        access: &Access,
        resource: &Arc<Resource>,
        namespaces: &BTreeSet<Option<Arc<str>>>,
        key: FeedKey,
    ) -> Result<Observed, cluster::Error> {
        let mut observed = Observed::default();
        if let Some(feed) = self.feed(access, resource, &key, &mut observed).await? {
            observed.feeds.insert((key.kind, None), feed);
            return Ok(observed);
        }
        for namespace in namespaces {
            let key = FeedKey { namespace: namespace.clone(), ..key.clone() };
            let blind =
                || Arc::new(Feed { table: self.table(&key), source: None, watching: OnceLock::new() });
            let feed = self.feed(access, resource, &key, &mut observed).await?.unwrap_or_else(blind);
            observed.feeds.insert((key.kind, key.namespace), feed);
        }
        Ok(observed)
    }

    async fn feed(
        &self,
        access: &Access,
        resource: &Arc<Resource>,
        key: &FeedKey,
        observed: &mut Observed,
    ) -> Result<Option<Arc<Feed>>, cluster::Error> {
        let slot = self.slot(key);
        observed.slots.push(slot.clone());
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
            table.fill(rows, &version);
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
        Table::new(key.kind.clone(), key.keeps_bodies, self.bells.clone())
    }
}

impl Observed {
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
        self.feed(id)?.table.get(id)
    }

    /// Takes in an object that was just read or written, as the watch may trail behind.
    pub fn note(&self, id: &ObjectId, live: Option<&Live>) {
        if let Some(feed) = self.feed(id) {
            feed.table.note(id, live, feed.source.is_some());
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
