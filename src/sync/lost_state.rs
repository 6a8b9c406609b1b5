//! Stored state that is deleted under a daemon.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc};

use super::{Session, worker::Slot};
use crate::{
    config::UnitName,
    state::{self, Deletion},
};

const RETRY: Duration = Duration::from_secs(5);

impl Session {
    /// Never ends. The daemon has the state in memory, so it writes again what someone deletes.
    pub async fn keep_state_stored(self: Arc<Self>) {
        let (sender, deletions) = mpsc::unbounded();
        let watch = self.store.watch_deletions(|deletion| drop(sender.unbounded_send(deletion)));
        // Side by side, as each waits for the pass that its release is in.
        let restore = deletions.for_each_concurrent(None, |deletion| {
            let session = self.clone();
            async move { session.take_deletion(deletion).await }
        });
        tokio::join!(watch, restore);
    }

    async fn take_deletion(&self, deletion: Deletion) {
        let deletion = &deletion;
        let slots: Vec<_> = match (deletion, self.slots.lock()) {
            (Deletion::Seen { release, .. }, slots) => {
                release.iter().filter_map(|name| Some((name.clone(), slots.get(name)?.clone()))).collect()
            }
            (Deletion::AllBut(_), slots) => slots.clone().into_iter().collect(),
        };
        let repository = async {
            while deletion.includes(&self.store.name(None)) {
                match self.store.restore_repository(&mut *self.repository.lock().await).await {
                    Err(error) if error.is_transient() => {
                        tracing::warn!(%error, "cannot store the state again")
                    }
                    _ => break,
                }
                tokio::time::sleep(RETRY).await;
            }
        };
        let releases = slots.into_iter().map(|(name, slot)| async move {
            while let Err(error) = self.restore(&name, &slot, deletion).await {
                tracing::warn!(release = %self.id(&name), %error, "cannot store its state again");
                tokio::time::sleep(RETRY).await;
            }
        });
        tokio::join!(repository, futures::future::join_all(releases));
    }

    async fn restore(&self, name: &UnitName, slot: &Slot, deletion: &Deletion) -> Result<(), state::Error> {
        let worker = &mut *slot.worker.lock().await;
        // Deleting the head is how a user recovers from damaged state, so that is read again and not restored.
        if worker.memory.state_in_doubt || worker.memory.state_is_damaged {
            if deletion.includes(&self.store.name(Some(name))) {
                worker.memory.state_in_doubt = true;
                self.request_pass(name);
            }
            return Ok(());
        }
        if !self.store.secrets_of(name, &worker.state).iter().any(|secret| deletion.includes(secret)) {
            return Ok(());
        }
        let in_memory: Vec<_> = worker.memory.known_objects().cloned().collect();
        if let Some(lost_revisions) = self.store.restore(name, &mut worker.state, &in_memory).await? {
            let release = self.id(name);
            tracing::warn!(%release, ?lost_revisions, "Secrets of its state were deleted, and are stored again");
            self.request_pass(name);
        }
        Ok(())
    }
}
