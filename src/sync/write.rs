//! Writing one object: clearing its way, applying it, and saying why that did not happen.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Progress, pass::Pass, services::Access};
use crate::{
    cluster::{self, Client, Resource},
    manifest::{Digest, Fingerprint, Live, Owner},
    plan::{Action, Preparation, Unverified, Wanted, Write, carry, scrub_values},
};

/// Why one write did not happen.
pub(super) enum Setback {
    Cluster(cluster::Error),
    Unserved(String),
    /// The object that it displaces is still there.
    Terminating(Vec<String>),
    /// It is not the object that was planned with.
    Overtaken,
    Halted,
}

impl From<cluster::Error> for Setback {
    fn from(error: cluster::Error) -> Self {
        Self::Cluster(error)
    }
}

impl Pass<'_> {
    pub async fn write(
        &self,
        access: &Access,
        write: &Write,
        refresh: Option<Instant>,
    ) -> Result<Fingerprint, Setback> {
        if self.halt.is_cancelled() {
            return Err(Setback::Halted);
        }
        let (client, id) = (&access.client, &write.wanted.place.id);
        let resource = resource_of(client, write, refresh).await?;
        let mut body = write.wanted.body(&self.owner);
        let is_in_new_namespace = matches!(write.step.unverified, Some(Unverified::Namespace(_)));
        // The object may have appeared since the plan, which had no sight of it if the step is unverified.
        let may_exist = write.step.action == Action::Create
            && (self.is_late || (write.step.unverified.is_some() && !is_in_new_namespace));
        if may_exist || write.displaces.is_some() || write.preparation.needs_live() {
            match client.get(&resource, id).await? {
                Some(old) if write.displaces == Some(Digest::of(old.uid())) => {
                    displace(client, &resource, old, &self.owner, write.step.action == Action::Replace)
                        .await?
                }
                Some(live) if write.displaces.is_some() && live.owner().as_ref() != Some(&self.owner) => {
                    return Err(Setback::Overtaken);
                }
                Some(live) if write.is_foreign(&live, &self.owner) => {
                    return Err(Setback::Overtaken);
                }
                // Its values are someone's, and the next plan decides whether they may go.
                Some(live) if may_exist && id.kind.is_secret() && live.owner().is_none() => {
                    return Err(Setback::Overtaken);
                }
                Some(live) => prepare(client, &resource, write, live, &mut body).await?,
                None => {}
            }
        }
        let live = send(client, &resource, write, &mut body).await?;
        if live.is_terminating() {
            return Err(Setback::Terminating(live.finalizers()));
        }
        self.worker.sight.note(id, Some(&live));
        self.tell(Progress::Done(&write.step));
        Ok(live.fingerprint())
    }
}

pub(super) async fn resource_of(
    client: &Client,
    write: &Write,
    refresh: Option<Instant>,
) -> Result<Arc<Resource>, Setback> {
    let object = &write.wanted.object;
    let mut discovery = client.discovery().await?;
    if refresh.is_some() && discovery.resource(&object.kind, &object.api_version).is_err() {
        discovery = client.discovery_since(refresh).await?;
    }
    discovery.resource(&object.kind, &object.api_version).cloned().map_err(|why| {
        match write.step.unverified {
            Some(Unverified::NewDefinition) => Setback::Unserved("its CRD is not served yet".to_owned()),
            _ => Setback::Unserved(why.to_string()),
        }
    })
}

/// The apply itself, with what may have to be done about its refusal.
async fn send(
    client: &Client,
    resource: &Resource,
    write: &Write,
    body: &mut Value,
) -> Result<Live, Setback> {
    let Wanted { object, place } = &write.wanted;
    let mut refusal = match client.apply(resource, &place.id, body).await {
        Err(cluster::Error::Refused(refusal)) => refusal,
        other => return Ok(other?.live),
    };
    let is_secret = object.kind.is_secret() || object.decrypted;
    if let Some(live) =
        if refusal.is_dropped_version() || is_secret { client.get(resource, &place.id).await? } else { None }
    {
        // An earlier step of this very change dropped the version from the CRD.
        if refusal.is_dropped_version() {
            let preparation = Preparation { migrate_versions: true, ..write.preparation.clone() };
            prepare(client, resource, &Write { preparation, ..write.clone() }, live, body).await?;
            return Ok(client.apply(resource, &place.id, body).await?.live);
        }
        refusal.message = scrub_values(&refusal.message, &live.0);
    }
    Err(cluster::Error::Refused(refusal).into())
}

/// Clears the way, and takes carried fields as they are now. Their resourceVersion guards the apply.
pub(super) async fn prepare(
    client: &Client,
    resource: &Resource,
    write: &Write,
    mut live: Live,
    body: &mut Value,
) -> Result<(), Setback> {
    let preparation = &write.preparation;
    if let Some(patch) = preparation.patch(&live, body) {
        live = client.merge_patch(resource, &write.wanted.place.id, &patch).await?;
    }
    if !preparation.carried.is_empty() {
        carry(body, &live, &preparation.carried);
        body["metadata"]["resourceVersion"] = live.resource_version().into();
    }
    Ok(())
}

/// Succeeds once the old object is gone. Only what carries our labels is ever deleted, so it gets them first.
pub(super) async fn displace(
    client: &Client,
    resource: &Resource,
    mut old: Live,
    owner: &Owner,
    deletes: bool,
) -> Result<(), Setback> {
    if deletes && !old.is_terminating() {
        if old.owner().as_ref() != Some(owner) {
            let patch = json!({"metadata": {"resourceVersion": old.resource_version(), "labels": Value::from_iter(owner.labels())}});
            old = client.merge_patch(resource, &old.id(&resource.kind), &patch).await?;
        }
        if client.delete(resource, &old).await? {
            return Ok(());
        }
    }
    Err(Setback::Terminating(old.finalizers()))
}

impl Setback {
    pub fn is_webhook(&self) -> bool {
        matches!(self, Self::Cluster(error) if error.refusal().is_some_and(|refusal| refusal.is_unreachable_webhook()))
    }

    pub fn is_passing(&self) -> bool {
        match self {
            Self::Cluster(error) => {
                error.is_passing()
                    || error.refusal().is_some_and(|refusal| {
                        refusal.is_missing_namespace()
                            || refusal.is_terminating_namespace()
                            || refusal.is_unserved()
                    })
            }
            _ => true,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Cluster(error) => error.to_string(),
            Self::Unserved(why) => why.clone(),
            Self::Terminating(finalizers) if finalizers.is_empty() => {
                "the old object is still terminating".to_owned()
            }
            Self::Terminating(finalizers) => format!(
                "the old object is terminating, and waits for the finalizer {}",
                finalizers.join(", ")
            ),
            Self::Overtaken => "someone else created it after it was planned".to_owned(),
            Self::Halted => "interrupted".to_owned(),
        }
    }
}
