//! One run of a program for all the units of a release that give it equal inputs.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Error, Job, objects::Batch};
use crate::manifest::{Digest, Hasher};

type Slot = OnceCell<Arc<Batch>>;

/// Given to the renderers of one release's units. The results belong to the renderers that use them.
#[derive(Clone, Default)]
pub struct SharedRenders(Arc<Mutex<HashMap<Digest, Weak<Slot>>>>);

impl SharedRenders {
    fn slot(&self, key: Digest) -> Arc<Slot> {
        let mut slots = self.0.lock();
        slots.retain(|_, slot| slot.strong_count() > 0);
        slots.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::default();
            slots.insert(key, Arc::downgrade(&slot));
            slot
        })
    }
}

/// The shared results that one render uses. Others can use them for as long as this is kept.
#[derive(Default)]
pub struct Sharing {
    shared: Option<SharedRenders>,
    used: Mutex<Vec<Arc<Slot>>>,
}

impl Sharing {
    pub fn new(shared: Option<SharedRenders>) -> Self {
        Self { shared, used: Mutex::default() }
    }

    /// The result of `work`, or of another unit's with the same `inputs`, which must cover all that it depends on.
    /// If that one fails or is dropped, this one runs.
    pub async fn run(
        &self,
        job: Job<'_>,
        inputs: Digest,
        work: impl Future<Output = Result<Batch, Error>>,
    ) -> Result<Arc<Batch>, Error> {
        let work = async { work.await.map(Arc::new) };
        let Some(shared) = &self.shared else { return work.await };
        // What one account may read must not reach another.
        let account = job.release.spec.service_account.as_ref().map(|name| (job.namespace, name));
        // Nor must what one release's keys have decrypted, or what is secret in one, pass for another's.
        let translated = (job.dialect.sops.digest(), &job.dialect.secret_values);
        let key =
            Hasher::default().add(inputs).add_json(&(account, job.context.decrypts(), translated)).finish();
        let slot = shared.slot(key);
        self.used.lock().push(slot.clone());
        slot.get_or_try_init(|| work).await.cloned()
    }
}
