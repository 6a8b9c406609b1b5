//! The key that encrypts cookies. Replicas share it through a Secret, which the first sign-in creates.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use cookie::Key;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::{
    cluster::{self, kinds},
    daemon::Daemon,
    manifest::{Digest, ObjectId},
    web::{
        error::{ApiError, within},
        expiring::Expiring,
        rights::{REVIEW_DEADLINE, REVIEW_LIFETIME},
    },
};

const SECRET: &str = "moorline-session-key";
/// Anyone can cause a read, so only a few are under way at a time.
const READS: usize = 4;

pub struct SessionKey {
    daemon: Arc<Daemon>,
    /// It is read again soon, so that deleting the Secret ends every session.
    cached: Expiring<Key>,
    /// A dry run writes nothing, so its sessions last only as long as its process.
    of_dry_run: Option<Key>,
    reads: Semaphore,
}

impl SessionKey {
    pub fn new(daemon: Arc<Daemon>) -> Self {
        let of_dry_run = daemon.options.flags.preview.then(Key::generate);
        Self { daemon, cached: Expiring::default(), of_dry_run, reads: Semaphore::new(READS) }
    }

    /// `None` if nobody has signed in yet.
    pub async fn existing(&self) -> Result<Option<Key>, ApiError> {
        match self.of_dry_run.clone().or_else(|| self.cached.get(Digest::of(SECRET))) {
            Some(key) => Ok(Some(key)),
            None => self.read().await,
        }
    }

    /// Bypasses the cache, so that no session begins under a key that was just deleted.
    pub async fn for_sign_in(&self) -> Result<Key, ApiError> {
        if let Some(key) = &self.of_dry_run {
            return Ok(key.clone());
        }
        if let Some(key) = self.read().await? {
            return Ok(key);
        }
        within(REVIEW_DEADLINE, "create the key for sessions", self.create()).await?;
        self.read()
            .await?
            .ok_or_else(|| ApiError::unavailable("the key for sessions was just deleted; try again"))
    }

    async fn read(&self) -> Result<Option<Key>, ApiError> {
        let read = async {
            let _permit = self.reads.acquire().await;
            self.daemon.services.home.unfenced().get(&kinds::secrets(), &self.id()).await
        };
        let Some(secret) = within(REVIEW_DEADLINE, "read the key for sessions", read).await? else {
            return Ok(None);
        };
        let bytes = secret.0["data"]["key"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let key = bytes.and_then(|bytes| Key::try_from(&bytes[..]).ok()).ok_or_else(|| {
            ApiError::unavailable(format!(
                "the Secret {SECRET} holds no usable key; delete it, and sign in again"
            ))
        })?;
        self.cached.insert(Digest::of(SECRET), key.clone(), REVIEW_LIFETIME);
        Ok(Some(key))
    }

    async fn create(&self) -> Result<(), cluster::Error> {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET},
            "data": {"key": BASE64_STANDARD.encode(Key::generate().master())},
        });
        match self.daemon.services.home.unfenced().create(&kinds::secrets(), &self.id(), &secret).await {
            // Another replica was first.
            Err(error) if error.has_code(409) => Ok(()),
            created => created.map(drop),
        }
    }

    fn id(&self) -> ObjectId {
        kinds::secrets().id(&self.daemon.services.instance, SECRET)
    }
}
