//! Storing what has changed, and removing what is no longer named.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{HEAD, HOLDS, Head, INVENTORY, REPOSITORY, REVISION, Store, StoredObject};
use crate::{
    cluster::{OrAbsent, kinds::secrets},
    config::UnitName,
    manifest::{Digest, Hasher, Object, ObjectId, Objects},
    plan::{ObjectRef, Unsaved},
    state::{
        Error, ReleaseState, RepositoryState,
        buckets::{self, Member},
        envelope::{self, BUCKET_LABEL, PART_LABEL, REPOSITORY_LABEL},
    },
};

/// Up to this many changed inventory entries ride in the head, and no bucket is rewritten.
const MOST_RECENT: usize = 64;
/// More holds than this go into buckets: those of a whole large release would not fit in one Secret.
const MOST_HOLDS: usize = 64;

impl Store {
    /// Writes the buckets that a revision lacks, and names them all. They count once a head refers to them.
    pub async fn put_objects(
        &self,
        release: &UnitName,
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
    pub async fn save(&self, release: &UnitName, state: &mut ReleaseState) -> Result<(), Error> {
        if state.is_saved() {
            // A crash may have left buckets that no head names.
            self.sweep(state).await;
            return Ok(());
        }
        if state.stored.inventory.recent().len() > MOST_RECENT || state.stored.unsaved == Unsaved::Buckets {
            let members = state.stored.inventory.iter().map(placed).collect();
            state.inventory_buckets =
                self.put_buckets(release, state, INVENTORY, members, Clone::clone).await?;
            Arc::make_mut(&mut state.stored.inventory).clear_recent();
        }
        let recent = state
            .stored
            .inventory
            .recent()
            .map(|(object_ref, entry)| (object_ref.clone(), entry.cloned()))
            .collect();
        let mut record = state.stored.record.clone();
        state.hold_buckets = if record.holds.len() > MOST_HOLDS {
            let members = std::mem::take(&mut record.holds).iter().map(placed).collect();
            self.put_buckets(release, state, HOLDS, members, Clone::clone).await?
        } else {
            Vec::new()
        };
        let head = Head {
            record,
            inventory: state.inventory_buckets.clone(),
            recent,
            holds: state.hold_buckets.clone(),
        };
        let version = state.saved.as_ref().map(|(_, version)| version.as_str());
        let version = self.swap(Some(release), &envelope::pack(&head)?, version).await?;
        state.note_saved(version);
        self.sweep(state).await;
        Ok(())
    }

    pub async fn remove(&self, release: &UnitName, state: &mut ReleaseState) -> Result<(), Error> {
        if state.exists() {
            self.delete(&self.name(Some(release))).await?;
        }
        *state = ReleaseState { pieces: std::mem::take(&mut state.pieces), ..ReleaseState::default() };
        self.sweep(state).await;
        Ok(())
    }

    pub async fn save_repository(&self, state: &mut RepositoryState) -> Result<(), Error> {
        if state.saved.as_ref().is_none_or(|(record, _)| *record != state.record) {
            let version = state.saved.as_ref().map(|(_, version)| version.as_str());
            let version = self.swap(None, &envelope::pack(&state.record)?, version).await?;
            state.saved = Some((state.record.clone(), version));
        }
        Ok(())
    }

    pub async fn remove_repository(&self) -> Result<(), Error> {
        self.delete(&self.name(None)).await
    }

    async fn put_buckets<T, S: Serialize>(
        &self,
        release: &UnitName,
        state: &mut ReleaseState,
        part: &str,
        members: Vec<Member<T>>,
        store: impl Fn(&T) -> S,
    ) -> Result<Vec<Digest>, Error> {
        let named = state.referenced();
        let (mut ids, mut writes) = (Vec::new(), Vec::new());
        for bucket in buckets::split(members) {
            ids.push(bucket.id);
            let id = bucket.id.to_string();
            // One that no head names may be a torn leftover of a crash, so it is written again.
            if named.contains(&id) && state.pieces.contains_key(&id) {
                continue;
            }
            let packed = envelope::pack(&bucket.values.iter().map(&store).collect::<Vec<_>>())?;
            let mut names = Vec::new();
            for (index, piece) in packed.chunks(envelope::MAX_SECRET_BYTES).enumerate() {
                let name = format!("{}.{id}-{index}", self.name(Some(release)));
                let mut labels =
                    vec![(REPOSITORY_LABEL, &*self.repository), (PART_LABEL, part), (BUCKET_LABEL, &id)];
                labels.extend(envelope::unit_labels(release));
                let (body, id) =
                    (envelope::to_secret(&name, &labels, piece), secrets().id(&self.namespace, &name));
                writes.push(async move { self.client.apply(&secrets(), &id, &body).await.map(drop) });
                names.push(name);
            }
            state.pieces.insert(id, names);
        }
        stream::iter(writes).buffer_unordered(self.client.release_concurrency()).try_collect::<()>().await?;
        Ok(ids)
    }

    /// Removes buckets that the head no longer names. One that will not go is tried again next time.
    pub async fn sweep(&self, state: &mut ReleaseState) {
        let named = state.referenced();
        let garbage = state.pieces.iter().filter(|(id, _)| !named.contains(*id));
        let deletes: Vec<_> =
            garbage.map(|(id, names)| self.delete_bucket(id.clone(), names.clone())).collect();
        let deleted: Vec<_> =
            stream::iter(deletes).buffer_unordered(self.client.release_concurrency()).collect().await;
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

    pub(super) async fn swap(
        &self,
        release: Option<&UnitName>,
        bytes: &[u8],
        version: Option<&str>,
    ) -> Result<String, Error> {
        let name = self.name(release);
        let mut labels =
            vec![(REPOSITORY_LABEL, &*self.repository), (PART_LABEL, release.map_or(REPOSITORY, |_| HEAD))];
        labels.extend(release.into_iter().flat_map(envelope::unit_labels));
        let (body, id) = (envelope::to_secret(&name, &labels, bytes), secrets().id(&self.namespace, &name));
        let mut written = None;
        if let Some(version) = version {
            let mut swapped = body.clone();
            swapped["metadata"]["resourceVersion"] = version.into();
            written = self.client.update(&secrets(), &id, &swapped).await.or_absent()?;
        }
        // Only the holder of the Lease writes, so a Secret that has gone was deleted by someone else.
        let written = match written {
            Some(updated) => updated,
            None => self.client.create(&secrets(), &id, &body).await?,
        };
        Ok(written.resource_version().to_owned())
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.client.delete_unconditionally(&secrets(), &secrets().id(&self.namespace, name)).await?;
        Ok(())
    }

    /// The name of a release's head, or with `None` of the repository's Secret.
    pub fn name(&self, release: Option<&UnitName>) -> String {
        match release {
            Some(release) => format!("moorline.{}.{}", self.repository, release.dotted()),
            None => format!("moorline.{}", self.repository),
        }
    }
}

fn placed<T: Clone + Serialize>((object_ref, value): (&ObjectRef, &T)) -> Member<(ObjectRef, T)> {
    let value = (object_ref.clone(), value.clone());
    Member {
        key: buckets::key_of(&object_ref.id),
        content: Hasher::default().add_json(&value).finish(),
        bytes: 0,
        value,
    }
}
