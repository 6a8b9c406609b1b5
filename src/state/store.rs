//! Reading and writing a repository's state.
//!
//! Each release has one head Secret, changed by compare-and-swap. It names immutable buckets that hold
//! the inventory and the revisions. Buckets are written before the head and removed after it, so a crash
//! at any request leaves either the old state or the new.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    Error, Record, RepositoryRecord, Revision,
    buckets::{self, Member},
    envelope::{self, BUCKET_LABEL, Envelope, PART_LABEL, RELEASE_LABEL, REPOSITORY_LABEL, secrets},
};
use crate::{
    cluster::{Client, Query},
    config::{Namespace, ReleaseName, RepositoryName},
    manifest::{Digest, Hasher, Object, ObjectId, Objects, Origin},
    plan::{Entry, Inventory, Place},
};

/// Up to this many changed inventory entries ride in the head, and no bucket is rewritten.
const MOST_RECENT: usize = 64;
const REPOSITORY: &str = "repository";
const HEAD: &str = "release";
const INVENTORY: &str = "inventory";
const REVISION: &str = "revision";

#[derive(Clone)]
pub struct Store {
    client: Client,
    namespace: Namespace,
    repository: RepositoryName,
}

#[derive(Default)]
pub struct RepositoryState {
    pub record: RepositoryRecord,
    stored: Option<(RepositoryRecord, String)>,
}

#[derive(Default)]
pub struct ReleaseState {
    pub record: Record,
    pub inventory: Arc<Inventory>,
    inventory_buckets: Vec<Digest>,
    unsaved: Unsaved,
    /// The record as the cluster has it, and the head's resourceVersion.
    stored: Option<(Record, String)>,
    /// The Secrets that hold each bucket.
    pieces: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Unsaved {
    #[default]
    Nothing,
    Fingerprints,
    Entries,
}

#[derive(Serialize, Deserialize)]
struct Head {
    record: Record,
    inventory: Vec<Digest>,
    recent: Vec<(Place, Option<Entry>)>,
}

#[derive(Serialize, Deserialize)]
struct StoredObject {
    file: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    decrypted: bool,
    object: Box<RawValue>,
}

impl RepositoryState {
    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }
}

impl ReleaseState {
    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// Not even a bucket that a crash left behind.
    pub fn is_absent(&self) -> bool {
        self.stored.is_none() && self.pieces.is_empty()
    }

    /// `None` removes the entry.
    pub fn set(&mut self, place: &Place, entry: Option<Entry>) {
        self.change(place, entry, Unsaved::Entries);
    }

    /// A newer fingerprint only saves work later, so it is stored along with the next change that matters.
    pub fn refresh(&mut self, place: &Place, entry: Entry) {
        self.change(place, Some(entry), Unsaved::Fingerprints);
    }

    /// Makes the next save store refreshed fingerprints too.
    pub fn flush(&mut self) {
        if self.unsaved == Unsaved::Fingerprints {
            self.unsaved = Unsaved::Entries;
        }
    }

    fn change(&mut self, place: &Place, entry: Option<Entry>, urgency: Unsaved) {
        if self.inventory.get(place) != entry.as_ref() {
            Arc::make_mut(&mut self.inventory).set(place.clone(), entry);
            self.unsaved = self.unsaved.max(urgency);
        }
    }

    fn is_saved(&self) -> bool {
        self.unsaved < Unsaved::Entries
            && self.stored.as_ref().is_some_and(|(record, _)| *record == self.record)
    }
}

impl Store {
    pub fn new(client: Client, namespace: Namespace, repository: RepositoryName) -> Self {
        Self { client, namespace, repository }
    }

    /// Every repository that has state in `namespace`, with its releases.
    pub async fn names(
        client: &Client,
        namespace: &Namespace,
    ) -> Result<BTreeMap<RepositoryName, BTreeSet<ReleaseName>>, Error> {
        let query = Query::new(&secrets(), Some(namespace))
            .labelled(format!("{PART_LABEL} in ({REPOSITORY},{HEAD})"));
        let mut names = BTreeMap::<_, BTreeSet<_>>::new();
        for secret in client.list(&query.metadata_only()).await? {
            if let Some(repository) = secret.label(REPOSITORY_LABEL).and_then(|name| name.parse().ok()) {
                names
                    .entry(repository)
                    .or_default()
                    .extend(secret.label(RELEASE_LABEL).and_then(|name| name.parse::<ReleaseName>().ok()));
            }
        }
        Ok(names)
    }

    pub async fn load(&self) -> Result<(RepositoryState, BTreeMap<ReleaseName, ReleaseState>), Error> {
        let mut groups = self.read("").await?;
        let mut repository = RepositoryState::default();
        if let Some(envelope) =
            groups.remove("").into_iter().flatten().find(|envelope| envelope.part == REPOSITORY)
        {
            repository.record = envelope::unpack(&envelope.name, &envelope.bytes)?;
            repository.stored = Some((repository.record.clone(), envelope.version));
        }
        let releases = groups.into_iter().filter_map(|(name, group)| Some((name.parse().ok()?, group)));
        let releases =
            releases.map(|(name, group)| Ok((name, assemble(&group)?))).collect::<Result<_, Error>>()?;
        Ok((repository, releases))
    }

    pub async fn load_release(&self, release: &ReleaseName) -> Result<ReleaseState, Error> {
        let mut groups = self.read(&format!(",{RELEASE_LABEL}={release}")).await?;
        assemble(&groups.remove(&**release).unwrap_or_default())
    }

    /// Heads and inventories whole, and revisions by name only; grouped by release.
    async fn read(&self, narrowed: &str) -> Result<BTreeMap<String, Vec<Envelope>>, Error> {
        let current = self.query(&format!("{narrowed},{PART_LABEL}!={REVISION}"));
        let revisions = self.query(&format!("{narrowed},{PART_LABEL}={REVISION}")).metadata_only();
        let (current, revisions) = tokio::try_join!(self.list(&current), self.list(&revisions))?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for envelope in current.into_iter().chain(revisions) {
            groups.entry(envelope.release.clone()).or_default().push(envelope);
        }
        Ok(groups)
    }

    pub async fn objects(&self, release: &ReleaseName, revision: &Revision) -> Result<Objects, Error> {
        let mut objects = Vec::new();
        for some in revision.buckets.chunks(100) {
            let ids: Vec<_> = some.iter().map(Digest::to_string).collect();
            let selector = format!(",{RELEASE_LABEL}={release},{BUCKET_LABEL} in ({})", ids.join(","));
            let envelopes = self.list(&self.query(&selector)).await?;
            for id in some {
                for stored in bucket::<StoredObject>(&envelopes, *id)? {
                    let origin = Origin { file: stored.file, line: None };
                    let value = serde_json::from_str(stored.object.get()).unwrap_or_default();
                    let mut object =
                        Object::new(value, origin).map_err(|error| Error::Damaged(error.to_string()))?;
                    object.decrypted = stored.decrypted;
                    objects.push(Arc::new(object));
                }
            }
        }
        Ok(Objects::new(objects))
    }

    /// Writes the buckets that a revision lacks, and names them all. They count once a head refers to them.
    pub async fn put_objects(
        &self,
        release: &ReleaseName,
        state: &mut ReleaseState,
        objects: &Objects,
    ) -> Result<Vec<Digest>, Error> {
        let member = |object: &Arc<Object>| {
            let id = ObjectId {
                kind: object.kind.clone(),
                namespace: object.namespace.clone(),
                name: object.name.clone(),
            };
            let content = if object.decrypted { Digest::of(object.digest) } else { object.digest };
            Member { key: buckets::key_of(&id), content, bytes: object.json().len(), value: object.clone() }
        };
        let store = |object: &Arc<Object>| {
            let raw = RawValue::from_string(object.json().to_owned()).unwrap_or_default();
            StoredObject { file: object.origin.file.clone(), decrypted: object.decrypted, object: raw }
        };
        let members = objects.iter().map(member).collect();
        self.put_buckets(release, state, REVISION, members, store).await
    }

    /// Costs nothing if nothing has changed and nothing is left over.
    pub async fn save(&self, release: &ReleaseName, state: &mut ReleaseState) -> Result<(), Error> {
        if state.is_saved() {
            // A crash may have left buckets that no head names.
            self.sweep(state).await;
            return Ok(());
        }
        if state.inventory.recent().len() > MOST_RECENT {
            let member = |(place, entry): (&Place, &Entry)| {
                let value = (place.clone(), entry.clone());
                Member {
                    key: buckets::key_of(&place.id),
                    content: Hasher::default().add_json(&value).finish(),
                    bytes: 0,
                    value,
                }
            };
            let members = state.inventory.iter().map(member).collect();
            state.inventory_buckets =
                self.put_buckets(release, state, INVENTORY, members, Clone::clone).await?;
            Arc::make_mut(&mut state.inventory).clear_recent();
        }
        let recent = state.inventory.recent().map(|(place, entry)| (place.clone(), entry.cloned())).collect();
        let head = Head { record: state.record.clone(), inventory: state.inventory_buckets.clone(), recent };
        let version = state.stored.as_ref().map(|(_, version)| version.as_str());
        let version = self.swap(Some(release), &envelope::pack(&head)?, version).await?;
        (state.stored, state.unsaved) = (Some((head.record, version)), Unsaved::Nothing);
        self.sweep(state).await;
        Ok(())
    }

    pub async fn remove(&self, release: &ReleaseName, state: &mut ReleaseState) -> Result<(), Error> {
        if state.exists() {
            self.delete(&self.name(Some(release))).await?;
        }
        *state = ReleaseState { pieces: std::mem::take(&mut state.pieces), ..ReleaseState::default() };
        self.sweep(state).await;
        Ok(())
    }

    pub async fn save_repository(&self, state: &mut RepositoryState) -> Result<(), Error> {
        if state.stored.as_ref().is_none_or(|(record, _)| *record != state.record) {
            let version = state.stored.as_ref().map(|(_, version)| version.as_str());
            let version = self.swap(None, &envelope::pack(&state.record)?, version).await?;
            state.stored = Some((state.record.clone(), version));
        }
        Ok(())
    }

    pub async fn remove_repository(&self) -> Result<(), Error> {
        self.delete(&self.name(None)).await
    }

    async fn put_buckets<T, S: Serialize>(
        &self,
        release: &ReleaseName,
        state: &mut ReleaseState,
        part: &str,
        members: Vec<Member<T>>,
        store: impl Fn(&T) -> S,
    ) -> Result<Vec<Digest>, Error> {
        let named: BTreeSet<_> = referenced(state).collect();
        let (mut ids, mut writes) = (Vec::new(), Vec::new());
        for bucket in buckets::split(members) {
            ids.push(bucket.id);
            let id = bucket.id.to_string();
            // One that no head names may be a torn leftover of a crash, so it is written again.
            if named.contains(&id) {
                continue;
            }
            let packed = envelope::pack(&bucket.values.iter().map(&store).collect::<Vec<_>>())?;
            let mut names = Vec::new();
            for (index, piece) in packed.chunks(envelope::PIECE_BYTES).enumerate() {
                let name = format!("{}.{id}-{index}", self.name(Some(release)));
                let labels = [
                    (REPOSITORY_LABEL, &*self.repository),
                    (RELEASE_LABEL, release),
                    (PART_LABEL, part),
                    (BUCKET_LABEL, &id),
                ];
                let (body, id) =
                    (envelope::seal(&name, &labels, piece), secrets().id(&self.namespace, &name));
                writes.push(async move { self.client.apply(&secrets(), &id, &body).await.map(drop) });
                names.push(name);
            }
            state.pieces.insert(id, names);
        }
        stream::iter(writes).buffer_unordered(self.client.window()).try_collect::<()>().await?;
        Ok(ids)
    }

    /// Removes buckets that the head no longer names. One that will not go is tried again next time.
    pub async fn sweep(&self, state: &mut ReleaseState) {
        let named: BTreeSet<_> = referenced(state).collect();
        let garbage = state.pieces.iter().filter(|(id, _)| !named.contains(*id));
        let deletes: Vec<_> =
            garbage.map(|(id, names)| self.delete_bucket(id.clone(), names.clone())).collect();
        let deleted: Vec<_> = stream::iter(deletes).buffer_unordered(self.client.window()).collect().await;
        for id in deleted.into_iter().flatten() {
            state.pieces.remove(&id);
        }
    }

    async fn delete_bucket(&self, id: String, names: Vec<String>) -> Result<String, Error> {
        for name in &names {
            self.delete(name).await?;
        }
        Ok(id)
    }

    async fn swap(
        &self,
        release: Option<&ReleaseName>,
        bytes: &[u8],
        version: Option<&str>,
    ) -> Result<String, Error> {
        let name = self.name(release);
        let mut labels =
            vec![(REPOSITORY_LABEL, &*self.repository), (PART_LABEL, release.map_or(REPOSITORY, |_| HEAD))];
        labels.extend(release.map(|release| (RELEASE_LABEL, &**release)));
        let (mut body, id) = (envelope::seal(&name, &labels, bytes), secrets().id(&self.namespace, &name));
        let written = match version {
            Some(version) => {
                body["metadata"]["resourceVersion"] = version.into();
                self.client.update(&secrets(), &id, &body).await?
            }
            None => self.client.create(&secrets(), &id, &body).await?,
        };
        Ok(written.resource_version().to_owned())
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.client.delete_unread(&secrets(), &secrets().id(&self.namespace, name)).await?;
        Ok(())
    }

    async fn list(&self, query: &Query) -> Result<Vec<Envelope>, Error> {
        self.client.list_reduced(query, Envelope::open).await?.0.into_iter().collect()
    }

    fn query(&self, narrowed: &str) -> Query {
        Query::new(&secrets(), Some(&self.namespace))
            .labelled(format!("{REPOSITORY_LABEL}={}{narrowed}", self.repository))
    }

    fn name(&self, release: Option<&ReleaseName>) -> String {
        match release {
            Some(release) => format!("moorline.{}.{release}", self.repository),
            None => format!("moorline.{}", self.repository),
        }
    }
}

fn referenced(state: &ReleaseState) -> impl Iterator<Item = String> {
    let revisions = state.record.revisions.iter().flat_map(|revision| &revision.buckets);
    revisions.chain(&state.inventory_buckets).map(Digest::to_string)
}

fn assemble(envelopes: &[Envelope]) -> Result<ReleaseState, Error> {
    let mut state = ReleaseState::default();
    for piece in envelopes.iter().filter(|envelope| !envelope.bucket.is_empty()) {
        state.pieces.entry(piece.bucket.clone()).or_default().push(piece.name.clone());
    }
    let Some(envelope) = envelopes.iter().find(|envelope| envelope.part == HEAD) else { return Ok(state) };
    let head: Head = envelope::unpack(&envelope.name, &envelope.bytes)?;
    let buckets: Vec<Vec<_>> =
        head.inventory.iter().map(|id| bucket(envelopes, *id)).collect::<Result<_, _>>()?;
    let mut inventory = Inventory::from_buckets(buckets.into_iter().flatten());
    for (place, entry) in head.recent {
        inventory.set(place, entry);
    }
    state.stored = Some((head.record.clone(), envelope.version.clone()));
    Ok(ReleaseState {
        record: head.record,
        inventory: Arc::new(inventory),
        inventory_buckets: head.inventory,
        ..state
    })
}

/// Lists come sorted by name, which is the order of the pieces.
fn bucket<T: DeserializeOwned>(envelopes: &[Envelope], id: Digest) -> Result<Vec<T>, Error> {
    let id = id.to_string();
    let pieces: Vec<_> = envelopes.iter().filter(|envelope| envelope.bucket == id).collect();
    let first =
        pieces.first().ok_or_else(|| Error::Damaged(format!("the Secret of bucket {id} is missing")))?;
    envelope::unpack(
        &first.name,
        &pieces.iter().map(|piece| piece.bytes.as_slice()).collect::<Vec<_>>().concat(),
    )
}
