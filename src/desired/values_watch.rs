//! Watching the ConfigMaps and Secrets that a render took values and variables from.

use std::time::Duration;

use futures::future::select_all;
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::data;
use crate::{
    cluster::Client,
    manifest::{Digest, Hasher, Live, ObjectId},
    release::DataKind,
};

/// For an account that may read the object and not watch it.
const POLL: Duration = Duration::from_secs(5);

/// One key of a ConfigMap or Secret, or all its keys, as a render found them.
#[derive(Clone, PartialEq)]
pub struct ValuesKey {
    kind: DataKind,
    object: ObjectId,
    key: Option<String>,
    /// `None` if the object was missing.
    value: Option<Digest>,
}

pub struct ValuesWatch {
    pub keys: Vec<ValuesKey>,
    /// Cancelled once any of the values is no longer what the render found.
    pub changed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl ValuesKey {
    pub fn new(kind: DataKind, object: &ObjectId, key: Option<&str>, live: Option<&Live>) -> Self {
        Self { kind, object: object.clone(), key: key.map(str::to_owned), value: value_of(kind, key, live) }
    }

    async fn change(self, client: Client) {
        let resource = data::resource(self.kind);
        let differs = |live: Option<&Live>| value_of(self.kind, self.key.as_deref(), live) != self.value;
        while client.wait_for(&resource, &self.object, |live| differs(live).then_some(())).await.is_err() {
            sleep(POLL).await;
            if client.get(&resource, &self.object).await.is_ok_and(|live| differs(live.as_ref())) {
                return;
            }
        }
    }
}

fn value_of(kind: DataKind, key: Option<&str>, live: Option<&Live>) -> Option<Digest> {
    let mut hasher = Hasher::default();
    for (name, value) in kind.entries(&live?.0) {
        if key.is_none_or(|key| key == name) {
            hasher.add(name).add(value);
        }
    }
    Some(hasher.finish())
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
