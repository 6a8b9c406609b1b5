//! The one watcher of the `Release` and `Repository` objects.

use std::{collections::BTreeMap, marker::PhantomData, ops::ControlFlow, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    ReleaseObject, RepositoryObject,
    kinds::{StatusKind, release_object_name},
};
use crate::{
    cluster::{Change, Client, Error, Query},
    config::{Namespace, ReleaseId, RepositoryName},
    manifest::Live,
};

/// How long a cache waits after a failure before it lists again.
const RELIST_DELAY: Duration = Duration::from_secs(3);

/// Watches the status objects of one kind in the state namespace. Each call opens its own watch.
pub struct Watcher<'a, K> {
    client: &'a Client,
    namespace: &'a Namespace,
    kind: PhantomData<K>,
}

pub enum WatchEvent<Name, T> {
    /// Every object that exists. One that was known before and is not here was deleted.
    Listed(BTreeMap<Name, T>),
    Changed(Name, T),
    Deleted(Name),
    /// The watch is tried again after a pause.
    Failed(Error),
}

/// The objects of one kind, as the watch last reported them.
pub struct Cache<K: StatusKind> {
    pub objects: BTreeMap<K::Name, K>,
    /// Why the objects may be out of date.
    pub problem: Option<String>,
    /// Whether the first list has succeeded or failed yet.
    pub has_answer: bool,
}

impl<K: StatusKind> Default for Cache<K> {
    fn default() -> Self {
        let problem = Some("the cluster has not answered yet".to_owned());
        Self { objects: BTreeMap::new(), problem, has_answer: false }
    }
}

impl<'a> Watcher<'a, ReleaseObject> {
    pub fn releases(client: &'a Client, namespace: &'a Namespace) -> Self {
        Self { client, namespace, kind: PhantomData }
    }

    /// Waits until the release's object exists and passes `test`. It watches only that object, and retries
    /// transient errors. The caller sets the deadline.
    pub async fn wait_for_release(
        &self,
        id: &ReleaseId,
        test: impl Fn(&ReleaseObject) -> bool,
    ) -> Result<(), Error> {
        let name = release_object_name(&id.repository, &id.name);
        self.wait_for_one(&name, |live| test(&ReleaseObject::read(live)).then_some(())).await
    }
}

impl<'a> Watcher<'a, RepositoryObject> {
    pub fn repositories(client: &'a Client, namespace: &'a Namespace) -> Self {
        Self { client, namespace, kind: PhantomData }
    }

    /// Waits until the repository's object has the annotation `key`, and returns its value.
    pub async fn wait_for_annotation(&self, name: &RepositoryName, key: &str) -> Result<String, Error> {
        self.wait_for_one(name, |live| live.annotation(key).map(str::to_owned)).await
    }
}

impl<K: StatusKind> Watcher<'_, K> {
    /// Reports every event, with what `reduce` keeps of the object's metadata. Never returns.
    pub async fn follow_metadata<T>(
        &self,
        reduce: impl Fn(Live) -> T,
        mut handle: impl FnMut(WatchEvent<K::Name, T>),
    ) {
        let handle = |event| {
            handle(event);
            ControlFlow::Continue(())
        };
        self.follow(self.query().metadata_only(), reduce, handle).await
    }

    /// Keeps `cache` up to date, and records failures in it. Never returns.
    pub async fn fill_cache(&self, cache: &watch::Sender<Cache<K>>) {
        let handle = |event: WatchEvent<K::Name, K>| {
            let has_failed = matches!(event, WatchEvent::Failed(_));
            cache.send_modify(|cache| {
                cache.has_answer = true;
                cache.problem = apply(&mut cache.objects, event).err().map(|error| error.to_string());
            });
            if has_failed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        // A resumed watch may report nothing for a long time, so only a new list clears the problem.
        loop {
            self.follow(self.query(), K::parse, handle).await;
            sleep(RELIST_DELAY).await;
        }
    }

    /// Calls `check` with all objects until it has a result: after the first list, after each change, and
    /// after `recheck` without a change. A permanent error of the watch ends the wait.
    pub async fn wait_until<T>(
        &self,
        recheck: Duration,
        mut check: impl AsyncFnMut(&BTreeMap<K::Name, K>) -> Option<T>,
    ) -> Result<T, Error> {
        let (objects, mut changes) = watch::channel(BTreeMap::new());
        let handle = |event| {
            let mut result = Ok(());
            objects.send_if_modified(|objects| {
                result = apply(objects, event);
                result.is_ok()
            });
            match result {
                Err(error) if !error.is_transient() => ControlFlow::Break(error),
                _ => ControlFlow::Continue(()),
            }
        };
        let checks = async {
            changes.changed().await.ok();
            loop {
                let current = changes.borrow_and_update().clone();
                if let Some(result) = check(&current).await {
                    return result;
                }
                timeout(recheck, changes.changed()).await.ok();
            }
        };
        tokio::select! {
            result = checks => Ok(result),
            error = self.follow(self.query(), K::parse, handle) => Err(error),
        }
    }

    async fn wait_for_one<T>(&self, name: &str, check: impl Fn(&Live) -> Option<T>) -> Result<T, Error> {
        let resource = K::resource();
        self.client.wait_for(&resource, &resource.id(self.namespace, name), |live| check(live?)).await
    }

    fn query(&self) -> Query {
        Query::new(&K::resource(), Some(self.namespace))
    }

    /// Runs until `handle` breaks. Objects with names that moorline would not have written are skipped.
    async fn follow<T, B>(
        &self,
        query: Query,
        reduce: impl Fn(Live) -> T,
        mut handle: impl FnMut(WatchEvent<K::Name, T>) -> ControlFlow<B>,
    ) -> B {
        let with_name = |live: Live| Some((K::name(&live)?, reduce(live)));
        let sink = |change: Change<Option<(K::Name, T)>>| match change {
            Change::Listed(objects, _) => handle(WatchEvent::Listed(objects.into_iter().flatten().collect())),
            Change::Put(Some((name, object))) => handle(WatchEvent::Changed(name, object)),
            Change::Gone(Some((name, _))) => handle(WatchEvent::Deleted(name)),
            Change::Put(None) | Change::Gone(None) => ControlFlow::Continue(()),
            Change::Failed(error) => handle(WatchEvent::Failed(error)),
        };
        self.client.follow(&query, None, with_name, sink).await
    }
}

/// Updates `objects`, or returns the event's error and leaves them as they are.
fn apply<Name: Ord, T>(objects: &mut BTreeMap<Name, T>, event: WatchEvent<Name, T>) -> Result<(), Error> {
    match event {
        WatchEvent::Listed(listed) => *objects = listed,
        WatchEvent::Changed(name, object) => {
            objects.insert(name, object);
        }
        WatchEvent::Deleted(name) => {
            objects.remove(&name);
        }
        // The CRD does not exist, so neither does any object.
        WatchEvent::Failed(error) if error.has_code(404) => objects.clear(),
        WatchEvent::Failed(error) => return Err(error),
    }
    Ok(())
}
