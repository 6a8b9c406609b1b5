//! Watching the Secrets that a render took values from.

use std::time::Duration;

use futures::future::select_all;
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    cluster::{Client, kinds},
    manifest::{Digest, Live, ObjectId},
};

/// For an account that may read the Secret and not watch it.
const POLL: Duration = Duration::from_secs(5);

/// One key of a Secret, as a render found it.
#[derive(Clone, PartialEq)]
pub struct ValuesKey {
    secret: ObjectId,
    key: String,
    /// `None` if the Secret or the key was missing.
    value: Option<Digest>,
}

pub struct ValuesWatch {
    pub keys: Vec<ValuesKey>,
    /// Cancelled once any of the values is no longer what the render found.
    pub changed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl ValuesKey {
    pub fn new(secret: &ObjectId, key: &str, live: Option<&Live>) -> Self {
        Self { secret: secret.clone(), key: key.to_owned(), value: value_of(live, key) }
    }

    async fn change(self, client: Client) {
        let secrets = kinds::secrets();
        let differs = |live: Option<&Live>| value_of(live, &self.key) != self.value;
        while client.wait_for(&secrets, &self.secret, |live| differs(live).then_some(())).await.is_err() {
            sleep(POLL).await;
            if client.get(&secrets, &self.secret).await.is_ok_and(|live| differs(live.as_ref())) {
                return;
            }
        }
    }
}

fn value_of(live: Option<&Live>, key: &str) -> Option<Digest> {
    live?.0["data"][key].as_str().map(Digest::of)
}

impl ValuesWatch {
    /// `None` if there are no keys.
    pub fn start(client: &Client, keys: Vec<ValuesKey>) -> Option<Self> {
        keys.first()?;
        let changes = select_all(keys.iter().map(|key| Box::pin(key.clone().change(client.clone()))));
        let changed = CancellationToken::new();
        let token = changed.clone();
        let task = tokio::spawn(async move {
            changes.await;
            token.cancel();
        });
        Some(Self { keys, changed, _task: AbortOnDropHandle::new(task) })
    }
}
