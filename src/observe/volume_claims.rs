//! Which objects own volume claims, directly or through other owners.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Mutex;

use crate::{
    cluster::{Client, Discovery, Error, Query, kinds},
    manifest::{GroupKind, Live, ObjectId},
};

/// A database owns a StatefulSet, which owns the claims; real chains are no longer than this.
const LONGEST_CHAIN: usize = 4;

/// For each namespace: its volume claims, each with the UIDs of all that owns it. `None` if forbidden.
#[derive(Default)]
pub(super) struct VolumeClaims(Mutex<HashMap<Option<Arc<str>>, Listed>>);

type Listed = Option<Vec<OwnedClaim>>;

struct OwnedClaim {
    name: String,
    owners: Vec<String>,
}

impl VolumeClaims {
    /// The names of those that go with this object. `None` if claims cannot be listed.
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

/// Whether deleting the object may delete volume claims. It may, if they cannot be listed.
pub async fn may_own_claims(client: &Client, id: &ObjectId, live: &Live) -> Result<bool, Error> {
    let discovery = client.discovery().await?;
    let claims = VolumeClaims::default().owned_by(client, &discovery, id, live).await?;
    Ok(claims.is_none_or(|claims| !claims.is_empty()))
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
