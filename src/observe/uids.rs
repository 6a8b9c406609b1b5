//! The UIDs by which an object, or a cluster, is told from another of the same name.

use std::sync::atomic::{AtomicBool, Ordering};

use super::concurrently;
use crate::{
    cluster::{Client, Error, kinds},
    manifest::{Digest, ObjectId},
    plan::ObjectRef,
};

/// Leaves out what is absent or cannot be read.
pub async fn uids(client: &Client, objects: &[ObjectRef]) -> Vec<(ObjectRef, Digest)> {
    let Ok(discovery) = &client.discovery().await else { return Vec::new() };
    // Once the cluster has stopped answering, the remaining objects need not each find that out.
    let is_down = &AtomicBool::new(false);
    let read = |index: usize| async move {
        let id = &objects[index].id;
        let resource = discovery.preferred(&id.kind).filter(|_| !is_down.load(Ordering::Relaxed))?;
        let live = client.get(resource, id).await;
        is_down.fetch_or(live.as_ref().is_err_and(|error| error.refusal().is_none()), Ordering::Relaxed);
        Some((objects[index].clone(), Digest::of(live.ok()??.uid())))
    };
    concurrently(objects.len(), client.release_concurrency(), read).await.into_iter().flatten().collect()
}

/// That of `kube-system`, read as moorline itself. `None` if that is forbidden.
pub async fn cluster_uid(client: &Client) -> Result<Option<String>, Error> {
    match client.impersonating(None).get(&kinds::namespaces(), &ObjectId::of_namespace("kube-system")).await {
        Err(error) if error.has_code(403) => Ok(None),
        read => Ok(read?.map(|system| system.uid().to_owned())),
    }
}
