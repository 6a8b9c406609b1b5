//! Reading what must be known before a stale object is deleted: itself, what it owns, and what it contains.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Mutex;

use super::{
    concurrently,
    pass::Pass,
    prune::{Ground, is_container},
};
use crate::{
    cluster::{Client, Discovery, Error, Query, Resource, Unserved, kinds},
    manifest::{GroupKind, KEPT_BY, Live, ObjectId, PruneMarker},
    plan::{Contents, Place, Stale, is_from_crds_folder},
    state::{Failure, Part},
};

/// A database owns a StatefulSet, which owns the claims; real chains are no longer than this.
const LONGEST_CHAIN: usize = 4;

/// For each namespace: its volume claims, each with the UIDs of all that owns it. `None` if forbidden.
#[derive(Default)]
pub(super) struct Claims(Mutex<HashMap<Option<Arc<str>>, Listed>>);

type Listed = Option<Vec<OwnedClaim>>;

struct OwnedClaim {
    name: String,
    owners: Vec<String>,
}

impl Pass<'_> {
    pub async fn read_stale(
        &self,
        ground: &Ground<'_>,
        place: &Place,
        with_contents: bool,
    ) -> Result<Option<Stale>, Failure> {
        let (client, discovery, id) = (&ground.access.client, &ground.discovery, &place.id);
        let failed = |error: Error| {
            Failure::new(Part::Prune, &error, error.is_passing() || error.has_code(404)).at(place, None)
        };
        let Some(entry) = self.worker.state.inventory.get(place).cloned() else { return Ok(None) };
        let mut stale = Stale {
            place: place.clone(),
            entry,
            live: None,
            claims: Some(Vec::new()),
            contents: Contents::default(),
            aliased: false,
            from_crds_folder: false,
        };
        let resource = match discovery.preferred(&id.kind) {
            Some(resource) => resource,
            None if discovery.is_unavailable(&id.kind) => {
                return Err(Failure::new(Part::Prune, Unserved::Unavailable(id.kind.group.clone()), true)
                    .at(place, None));
            }
            // Its CRD is gone, and took it along.
            None => return Ok(Some(stale)),
        };
        stale.live = match client.get(resource, id).await {
            Err(error)
                if error.has_code(404)
                    && client.discovery_since(Some(self.started)).await.is_ok_and(|now| {
                        now.preferred(&id.kind).is_none() && !now.is_unavailable(&id.kind)
                    }) =>
            {
                None
            }
            // What may not even be read cannot be unlabelled.
            Err(error) if error.has_code(403) && self.forgets() => None,
            Err(error) if error.has_code(403) => {
                let release = &self.owner.release;
                let message = format!(
                    "{error}; grant that until the object is pruned, or forget the release with `moorline uninstall --keep {release}`"
                );
                return Err(Failure::new(Part::Prune, message, false).at(place, None));
            }
            read => read.map_err(failed)?,
        };
        let Some(live) = stale
            .live
            .as_ref()
            .filter(|live| live.owner().as_ref() == Some(&self.owner) && !self.keeps_all())
        else {
            return Ok(Some(stale));
        };
        if self.has_chart() && !stale.entry.standing.is_hook() {
            let last = self.stored_form(place, |_| true).await?;
            stale.from_crds_folder = last.is_some_and(|form| is_from_crds_folder(&form.origin));
        }
        let target = &ground.goal.claim.target;
        if target.cluster != place.cluster && ground.goal.claim.wants(&target.place(id.clone())) {
            let there = self.access(&target.cluster)?.client.get(resource, id).await.map_err(failed)?;
            stale.aliased = there.is_some_and(|there| there.uid() == live.uid());
        }
        if is_container(place) && with_contents {
            stale.contents = contents(client, discovery, id, live).await.map_err(failed)?;
        } else if !is_container(place) {
            stale.claims = ground.claims.owned_by(client, discovery, id, live).await.map_err(failed)?;
        }
        Ok(Some(stale))
    }
}

impl Claims {
    pub async fn owned_by(
        &self,
        client: &Client,
        discovery: &Discovery,
        id: &ObjectId,
        live: &Live,
    ) -> Result<Option<Vec<String>>, Error> {
        let mut known = self.0.lock().await;
        if !known.contains_key(&id.namespace) {
            known
                .insert(id.namespace.clone(), list_claims(client, discovery, id.namespace.as_deref()).await?);
        }
        let owned = |claims: &Vec<OwnedClaim>| {
            claims
                .iter()
                .filter(|claim| claim.owners.iter().any(|uid| uid == live.uid()))
                .map(|claim| claim.name.clone())
                .collect()
        };
        Ok(known.get(&id.namespace).and_then(Option::as_ref).map(owned))
    }
}

async fn list_claims(
    client: &Client,
    discovery: &Discovery,
    namespace: Option<&str>,
) -> Result<Option<Vec<OwnedClaim>>, Error> {
    let resource = kinds::volume_claims();
    let listed = match client.list(&Query::new(&resource, namespace).metadata_only()).await {
        Err(error) if error.has_code(403) => return Ok(None),
        listed => listed?,
    };
    let (mut claims, mut owners_of) = (Vec::new(), HashMap::<String, Vec<serde_json::Value>>::new());
    for claim in listed {
        let namespace = claim.id(&resource.kind).namespace.unwrap_or_default();
        // A Pod's own claim is scratch space.
        let mut references: Vec<_> =
            claim.owner_references().iter().filter(|owner| owner["kind"] != "Pod").cloned().collect();
        let mut owners = Vec::new();
        for _ in 0..LONGEST_CHAIN {
            for reference in std::mem::take(&mut references) {
                let text = |field: &str| reference[field].as_str().unwrap_or_default();
                let owner = discovery.preferred(&GroupKind::of(text("apiVersion"), text("kind")));
                if let Some(owner) = owner.filter(|_| !owners_of.contains_key(text("uid"))) {
                    let live = match client.get(owner, &owner.id(&namespace, text("name"))).await {
                        Err(error) if error.has_code(403) => return Ok(None),
                        read => read?,
                    };
                    owners_of.insert(
                        text("uid").to_owned(),
                        live.map(|live| live.owner_references().to_vec()).unwrap_or_default(),
                    );
                }
                references.extend(owners_of.get(text("uid")).into_iter().flatten().cloned());
                owners.push(text("uid").to_owned());
            }
        }
        claims.push(OwnedClaim { name: claim.name().to_owned(), owners });
    }
    Ok(Some(claims))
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
            let furniture = matches!(
                (&*inner.kind.kind, &*inner.name),
                ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
            );
            // Pods and the like go with what made them, which is listed itself. Their labels are only copies.
            let derived = !item.owner_references().is_empty();
            let incidental = id.kind.is_namespace()
                && ((furniture && item.owner().is_none())
                    || (derived && &*inner.kind.kind != "PersistentVolumeClaim"));
            let was_kept = item.owner().is_none() && !derived && item.annotation(KEPT_BY).is_some();
            let marker = if was_kept { PruneMarker::Never } else { item.prune_marker() };
            (!incidental && !item.is_terminating())
                .then(|| (inner, item.owner().filter(|_| !derived), marker))
        })
    };
    let mut contents = Contents { incomplete: queries.is_empty(), ..Contents::default() };
    for listed in concurrently(queries.len(), client.window(), list).await {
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
