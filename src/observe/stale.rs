//! Reading what must be known before a stale object is deleted: itself, what it owns, and what it contains.

use std::sync::Arc;

use tokio::time::Instant;

use super::{concurrently, volume_claims::VolumeClaims};
use crate::{
    cluster::{Client, Discovery, Error, Query, Resource, Unserved},
    manifest::{GroupKind, KEPT_BY, Live, ObjectId, Owner, PruneMarker},
    plan::{AlsoRead, Contents, Failure, ObservedStale, Part, StaleError, StaleRequest},
};

pub struct StaleReader<'a> {
    client: &'a Client,
    discovery: &'a Discovery,
    owner: &'a Owner,
    /// A discovery from after this time counts as fresh.
    since: Instant,
    volume_claims: VolumeClaims,
}

impl<'a> StaleReader<'a> {
    pub fn new(client: &'a Client, discovery: &'a Discovery, owner: &'a Owner, since: Instant) -> Self {
        Self { client, discovery, owner, since, volume_claims: VolumeClaims::default() }
    }

    /// `other_cluster` is the client for the request's `also_on`.
    pub async fn read(
        &self,
        request: &StaleRequest,
        other_cluster: Option<&Client>,
    ) -> Result<ObservedStale, StaleError> {
        let (Self { client, discovery, .. }, id) = (self, &request.object_ref.id);
        let failure = |failure: Failure| StaleError::Other(failure.at(&request.object_ref, None));
        let failed = |error: Error| {
            failure(
                Failure::permanent(Part::Prune, &error)
                    .transient_if(error.is_transient() || error.has_code(404)),
            )
        };
        let mut stale = ObservedStale { claims: Some(Vec::new()), ..ObservedStale::default() };
        let resource = match discovery.preferred(&id.kind) {
            Some(resource) => resource,
            None if discovery.is_unavailable(&id.kind) => {
                return Err(failure(Failure::transient(
                    Part::Prune,
                    Unserved::Unavailable(id.kind.group.clone()),
                )));
            }
            // Its CRD is gone, and took it along.
            None => return Ok(stale),
        };
        stale.live = match client.get(resource, id).await {
            Err(error) if error.has_code(404) && self.is_no_longer_served(&id.kind).await => None,
            Err(Error::Refused(refusal)) if refusal.code == 403 => {
                return Err(StaleError::Forbidden(refusal));
            }
            read => read.map_err(failed)?,
        };
        let Some(live) =
            stale.live.as_ref().filter(|live| live.owner().is_none_or(|owner| owner == *self.owner))
        else {
            return Ok(stale);
        };
        if let Some(other_cluster) = other_cluster {
            let there = other_cluster.get(resource, id).await.map_err(failed)?;
            stale.aliased = there.is_some_and(|there| there.uid() == live.uid());
        }
        match request.also_read {
            AlsoRead::Nothing => {}
            AlsoRead::VolumeClaims => {
                stale.claims =
                    self.volume_claims.owned_by(client, discovery, id, live).await.map_err(failed)?;
            }
            AlsoRead::Contents => {
                stale.contents = contents(client, discovery, id, live).await.map_err(failed)?
            }
        }
        Ok(stale)
    }

    async fn is_no_longer_served(&self, kind: &GroupKind) -> bool {
        let fresh = self.client.discovery_since(Some(self.since)).await;
        fresh.is_ok_and(|fresh| fresh.preferred(kind).is_none() && !fresh.is_unavailable(kind))
    }
}

/// What would go with a Namespace or a CRD.
async fn contents(
    client: &Client,
    discovery: &Discovery,
    id: &ObjectId,
    live: &Live,
) -> Result<Contents, Error> {
    let queries: Vec<Query> = if id.kind.is_namespace() {
        let holds_things = |resource: &&Arc<Resource>| {
            resource.namespaced
                && resource.watchable
                && !matches!(&*resource.kind.kind, "Event" | "Endpoints" | "EndpointSlice")
        };
        discovery
            .kinds()
            .filter(holds_things)
            .map(|resource| Query::new(resource, Some(&id.name)).metadata_only())
            .collect()
    } else {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let kind = GroupKind::new(&text(&live.0["spec"]["group"]), &text(&live.0["spec"]["names"]["kind"]));
        discovery
            .preferred(&kind)
            .map(|resource| Query::new(resource, None).metadata_only())
            .into_iter()
            .collect()
    };
    let list = |index: usize| {
        let query = &queries[index];
        client.list_reduced(query, move |item| {
            let inner = item.id(&query.resource.kind);
            let is_in_every_namespace = matches!(
                (&*inner.kind.kind, &*inner.name),
                ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
            );
            // Pods and the like go with what made them, which is listed itself. Their labels are only copies.
            let derived = !item.owner_references().is_empty();
            let incidental = id.kind.is_namespace()
                && ((is_in_every_namespace && item.owner().is_none())
                    || (derived && &*inner.kind.kind != "PersistentVolumeClaim"));
            let was_kept = item.owner().is_none() && !derived && item.annotation(KEPT_BY).is_some();
            let marker = if was_kept { PruneMarker::Never } else { item.prune_marker() };
            (!incidental && !item.is_terminating())
                .then(|| (inner, item.owner().filter(|_| !derived), marker))
        })
    };
    let mut contents = Contents { incomplete: queries.is_empty(), ..Contents::default() };
    for listed in concurrently(queries.len(), client.release_concurrency(), list).await {
        match listed {
            Ok((objects, _)) => contents.objects.extend(objects.into_iter().flatten()),
            // Its CRD went a moment ago, and its objects with it.
            Err(error) if error.has_code(404) => {}
            Err(error) if error.has_code(403) || error.has_code(405) => contents.incomplete = true,
            Err(error) => return Err(error),
        }
    }
    Ok(contents)
}
