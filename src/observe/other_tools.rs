//! Listing what Helm, Flux and Argo CD have deployed and moorline has not adopted.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::concurrently;
use crate::{
    cluster::{self, Access, Address, Query},
    config::ServiceAccount,
    manifest::{KEPT_BY, Live, labels},
    plan::{OtherTools, PreviousRelease},
};

/// One listing for each cluster and account, shared by the releases of a round.
#[derive(Default)]
pub struct OtherToolsCache(Mutex<HashMap<Scope, Arc<OnceCell<Arc<OtherTools>>>>>);

/// An account may be unable to list beyond one namespace.
type Scope = (Option<Address>, Option<(ServiceAccount, String)>);

impl OtherToolsCache {
    pub async fn get(&self, access: &Access, namespace: &str) -> Result<Arc<OtherTools>, cluster::Error> {
        let scope =
            (access.address.clone(), access.account.clone().map(|account| (account, namespace.to_owned())));
        let listed = self.0.lock().entry(scope).or_default().clone();
        listed.get_or_try_init(|| async { list(access, namespace).await.map(Arc::new) }).await.cloned()
    }
}

/// By the marks on the objects, which also serve where the tool's own records are gone or elsewhere.
async fn list(access: &Access, namespace: &str) -> Result<OtherTools, cluster::Error> {
    let (client, discovery) = (&access.client, access.client.discovery().await?);
    let made_by_controllers =
        ["Event", "Endpoints", "EndpointSlice", "ReplicaSet", "ControllerRevision", "Pod"];
    let kinds = discovery.kinds().filter(|it| it.watchable && !made_by_controllers.contains(&&*it.kind.kind));
    let kinds: Vec<_> = kinds.collect();
    let list = |index: usize| {
        let resource = kinds[index];
        let reduce = move |live: Live| {
            let is_orphan = live.owner_references().is_empty() && live.annotation(KEPT_BY).is_none();
            Some((PreviousRelease::of(&live).filter(|_| is_orphan)?, live.id(&resource.kind)))
        };
        let query = move |within| {
            Query::new(resource, within).labelled(format!("!{}", labels::RELEASE)).metadata_only()
        };
        async move {
            match client.list_reduced(&query(None), reduce).await {
                Err(error) if error.has_code(403) && resource.namespaced => {
                    client.list_reduced(&query(Some(namespace)), reduce).await
                }
                listed => listed,
            }
        }
    };
    let mut deployed = OtherTools::new();
    for listed in concurrently(kinds.len(), client.release_concurrency(), list).await {
        match listed {
            Ok((found, _)) => found
                .into_iter()
                .flatten()
                .for_each(|(release, id)| deployed.entry(release).or_default().push(id)),
            Err(error) if error.refusal().is_some() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(deployed)
}
