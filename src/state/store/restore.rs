//! Noticing that state Secrets were deleted, and writing them again from memory.

use std::{collections::BTreeSet, ops::ControlFlow};

use super::Store;
use crate::{
    cluster::Change,
    config::UnitName,
    manifest::{Digest, Live, Objects},
    plan::Unsaved,
    state::{Error, ReleaseState, RepositoryState, envelope},
};

pub enum Deletion {
    /// A Secret of this release, or with `None` the repository's own. moorline's own deletes are among these.
    Seen { release: Option<UnitName>, secret: String },
    /// The watch has begun, or begun again. These are all the Secrets that there are.
    AllBut(BTreeSet<String>),
}

impl Deletion {
    pub fn includes(&self, name: &str) -> bool {
        match self {
            Self::Seen { secret, .. } => secret == name,
            Self::AllBut(present) => !present.contains(name),
        }
    }
}

impl Store {
    /// Never ends.
    pub async fn watch_deletions(&self, mut tell: impl FnMut(Deletion)) {
        let reduce = |secret: Live| (envelope::unit_of(&secret), secret.name().to_owned());
        let sink = |change| {
            match change {
                Change::Gone((release, secret)) => tell(Deletion::Seen { release, secret }),
                Change::Listed(all, _) => {
                    tell(Deletion::AllBut(all.into_iter().map(|(_, name)| name).collect()))
                }
                Change::Failed(error) => tracing::debug!(%error, "cannot watch the stored state"),
                Change::Put(_) => {}
            }
            ControlFlow::<()>::Continue(())
        };
        self.client.follow(&self.query("").metadata_only(), None, reduce, sink).await;
    }

    /// The Secrets that hold this state.
    pub fn secrets_of(&self, release: &UnitName, state: &ReleaseState) -> Vec<String> {
        let named = state.referenced();
        let buckets = state.pieces.iter().filter(|(id, _)| named.contains(*id)).flat_map(|(_, names)| names);
        state.exists().then(|| self.name(Some(release))).into_iter().chain(buckets.cloned()).collect()
    }

    /// Writes what is missing of a release's state. A revision is dropped if `in_memory` lacks its objects.
    /// Gives the numbers of those, or `None` if nothing was missing.
    pub async fn restore(
        &self,
        release: &UnitName,
        state: &mut ReleaseState,
        in_memory: &[Objects],
    ) -> Result<Option<Vec<u32>>, Error> {
        let listed = self.list(&self.query(&envelope::unit_selector(release)).metadata_only()).await?;
        let exists = |name: &String| listed.iter().any(|envelope| envelope.name == *name);
        if self.secrets_of(release, state).iter().all(exists) {
            return Ok(None);
        }
        // After a failure the next try must find the same Secrets missing.
        let pieces = state.pieces.clone();
        state.pieces.retain(|_, names| names.iter().all(exists));
        let lost = self.write_missing(release, state, in_memory).await;
        if lost.is_err() {
            state.pieces = pieces;
        }
        lost.map(Some)
    }

    async fn write_missing(
        &self,
        release: &UnitName,
        state: &mut ReleaseState,
        in_memory: &[Objects],
    ) -> Result<Vec<u32>, Error> {
        state.stored.unsaved = Unsaved::Buckets;
        let in_force = state.stored.record.in_force().map(|revision| revision.number);
        let newest = state.stored.record.revisions.last().map(|revision| revision.number);
        let mut lost = Vec::new();
        for revision in state.stored.record.revisions.clone() {
            if let Some(objects) = in_memory.iter().find(|objects| objects.digest == revision.content) {
                self.put_objects(release, state, objects).await?;
            }
            let is_whole = revision.buckets.iter().all(|id| state.pieces.contains_key(&id.to_string()));
            if !is_whole && ![in_force, newest].contains(&Some(revision.number)) {
                lost.push(revision.number);
            }
        }
        state.stored.record.revisions.retain(|revision| !lost.contains(&revision.number));
        // The next pass with git holds it anew.
        let is_lost = |id: &Digest| !state.pieces.contains_key(&id.to_string());
        state.stored.record.held_revision.take_if(|held| held.revision.buckets.iter().any(is_lost));
        self.save(release, state).await?;
        Ok(lost)
    }

    pub async fn restore_repository(&self, state: &mut RepositoryState) -> Result<(), Error> {
        let Some((_, version)) = &state.saved else { return Ok(()) };
        let version = self.swap(None, &envelope::pack(&state.record)?, Some(version)).await?;
        state.saved = Some((state.record.clone(), version));
        Ok(())
    }
}
