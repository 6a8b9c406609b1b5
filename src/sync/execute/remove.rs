//! Deleting and unlabelling stale objects, and waiting for them to be gone.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{UnitExecutor, wait::Waiter};
use crate::{
    cluster::{self, Client, Discovery, Resource, Unserved},
    manifest::{KEPT_BY, Live, ObjectId, Owner, labels},
    observe::concurrently,
    plan::{Cluster, Failure, ObjectRef, Part, RemoveHow, RemoveRequest, Removed, Stop},
    sync::Progress,
};

/// For an object that may be read and not watched.
const POLL: Duration = Duration::from_secs(2);

pub(super) async fn remove(
    unit: UnitExecutor<'_>,
    cluster: &Cluster,
    requests: &[RemoveRequest],
) -> Result<Vec<Removed>, Stop> {
    let client = &unit.access(cluster)?.client;
    let discovery = &client.discovery().await?;
    let remove = |index: usize| {
        Box::pin(async move {
            let request = &requests[index];
            let resource = match served(discovery, &request.object_ref) {
                Ok(Some(resource)) => resource,
                Ok(None) => return Removed::Gone,
                Err(failure) => return Removed::Failed(failure),
            };
            if unit.executor.is_interrupted() {
                return Removed::Interrupted;
            }
            match send(unit, client, resource, request).await {
                Ok(removed) => {
                    request.step.iter().for_each(|step| unit.executor.announce(Progress::Done(step)));
                    removed
                }
                Err(error) if error.has_code(409) || error.has_code(404) => Removed::Changed,
                Err(error) => {
                    let failure = Failure::permanent(Part::Prune, &error).transient_if(error.is_transient());
                    Removed::Failed(failure.at(&request.object_ref, None))
                }
            }
        })
    };
    Ok(concurrently(requests.len(), client.release_concurrency(), remove).await)
}

/// `None` if the object's CRD is gone. An API that is only unavailable says nothing of its objects.
fn served<'a>(
    discovery: &'a Discovery,
    object_ref: &ObjectRef,
) -> Result<Option<&'a Arc<Resource>>, Failure> {
    let kind = &object_ref.id.kind;
    match discovery.preferred(kind) {
        None if discovery.is_unavailable(kind) => {
            Err(Failure::transient(Part::Prune, Unserved::Unavailable(kind.group.clone()))
                .at(object_ref, None))
        }
        resource => Ok(resource),
    }
}

/// Each write names the resourceVersion that was judged, so that the server refuses it for any other.
async fn send(
    unit: UnitExecutor<'_>,
    client: &Client,
    resource: &Resource,
    request: &RemoveRequest,
) -> Result<Removed, cluster::Error> {
    let RemoveRequest { object_ref: ObjectRef { id, .. }, uid, resource_version, how, .. } = request;
    let unlabelled = || Value::from_iter(labels::ALL.map(|label| (label, Value::Null)));
    let mut metadata = match how {
        RemoveHow::Nothing => return Ok(Removed::Terminating),
        RemoveHow::Delete => {
            let judged = json!({"name": id.name, "namespace": id.namespace, "uid": uid, "resourceVersion": resource_version});
            let is_gone = client.delete(resource, &Live(json!({"metadata": judged}))).await?;
            return Ok(if is_gone { Removed::Gone } else { Removed::Terminating });
        }
        RemoveHow::Keep => {
            json!({"labels": unlabelled(), "annotations": {KEPT_BY: unit.executor.owner.release}})
        }
        RemoveHow::Unlabel => json!({"labels": unlabelled()}),
        RemoveHow::Relabel(release) => {
            let owner = Owner { release: unit.executor.session.id(release), ..unit.executor.owner.clone() };
            json!({"labels": owner.labels_patch()})
        }
    };
    metadata["resourceVersion"] = resource_version.as_str().into();
    client.merge_patch(resource, id, &json!({"metadata": metadata})).await?;
    Ok(Removed::Gone)
}

/// Gives the finalizers that it still waits for, or `None` once it is gone.
pub(super) async fn await_gone(
    waiter: &mut Waiter<'_>,
    object_ref: ObjectRef,
    uid: String,
    finalizers: Vec<String>,
    until: DateTime<Utc>,
) -> Result<Option<Vec<String>>, Stop> {
    let client = waiter.unit.access(&object_ref.cluster)?.client;
    let Some(resource) = served(&*client.discovery().await?, &object_ref)?.cloned() else {
        return Ok(None);
    };
    let finalizers = Arc::new(Mutex::new(finalizers));
    let mut gone = Box::pin(until_gone(client, resource, object_ref.id, uid, finalizers.clone()));
    if waiter.wait(Some(until), &mut gone).await?.is_some() {
        return Ok(None);
    }
    waiter.wakes.after_pass(gone);
    Ok(Some(finalizers.lock().clone()))
}

/// Keeps `finalizers` up to date meanwhile.
async fn until_gone(
    client: Client,
    resource: Arc<Resource>,
    id: ObjectId,
    uid: String,
    finalizers: Arc<Mutex<Vec<String>>>,
) {
    let is_gone = |live: Option<&Live>| match live.filter(|live| live.uid() == uid) {
        Some(live) => {
            *finalizers.lock() = live.finalizers();
            None
        }
        None => Some(()),
    };
    while let Err(error) = client.wait_for(&resource, &id, is_gone).await {
        // A 404 here is its CRD having gone.
        if error.has_code(404)
            || client.get(&resource, &id).await.is_ok_and(|live| is_gone(live.as_ref()).is_some())
        {
            break;
        }
        sleep(POLL).await;
    }
}
