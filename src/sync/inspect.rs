//! A release's objects, each with its health as of now.

use std::sync::Arc;

use super::{Error, Services, concurrently, index::Kinds};
use crate::{
    config::ReleaseId,
    health::Verdict,
    plan::{Place, Standing},
    state::Store,
};

pub struct ObjectStatus {
    pub place: Place,
    pub api_version: Arc<str>,
    /// `None` if the object is missing.
    pub verdict: Option<Verdict>,
    pub hook: bool,
    /// It has left git, and has not been pruned yet.
    pub stale: bool,
}

pub async fn inspect(services: &Arc<Services>, release: &ReleaseId) -> Result<Vec<ObjectStatus>, Error> {
    let store = Store::new(services.home.clone(), services.instance.clone(), release.repository.clone());
    let state = store.load_release(&release.name).await?;
    let mut objects: Vec<_> = (state.inventory.iter())
        .map(|(place, entry)| {
            let (hook, stale) = (entry.standing.is_hook(), entry.standing == Standing::Leaving);
            ObjectStatus {
                place: place.clone(),
                api_version: entry.api_version.clone(),
                verdict: None,
                hook,
                stale,
            }
        })
        .collect();
    for on_cluster in objects.chunk_by_mut(|a, b| a.place.cluster == b.place.cluster) {
        let verdicts = judge(services, release, &state.record, on_cluster).await;
        for (index, object) in on_cluster.iter_mut().enumerate() {
            object.verdict = match &verdicts {
                Ok(verdicts) => verdicts[index].clone(),
                Err(error) => Some(Verdict::Progressing(format!("unknown: {error}"))),
            };
        }
    }
    Ok(objects)
}

/// For objects that are all on one cluster.
async fn judge(
    services: &Services,
    release: &ReleaseId,
    record: &crate::state::Record,
    objects: &[ObjectStatus],
) -> Result<Vec<Option<Verdict>>, Error> {
    let cluster = objects.first().and_then(|object| object.place.cluster.as_ref());
    let access = services.access(cluster, record.account.as_ref());
    let access = access
        .ok_or_else(|| Error::Declined("its cluster is not in the config; pass --config".to_owned()))?;
    let (discovery, mut kinds) = (access.client.discovery().await?, Kinds::new());
    for ObjectStatus { place, api_version, .. } in objects {
        let kind = &place.id.kind;
        if let Some(resource) = discovery.resource(kind, api_version).ok().or(discovery.preferred(kind)) {
            kinds
                .entry(kind.clone())
                .or_insert_with(|| (resource.clone(), Default::default()))
                .1
                .insert(place.id.namespace.clone());
        }
    }
    let sight = services.index.sight(&access, &release.repository, &kinds, &record.spec.health).await?;
    let (sight, kinds, client) = (&sight, &kinds, &access.client);
    let verdict = |index: usize| async move {
        let id = &objects[index].place.id;
        if let Some((resource, _)) = kinds.get(&id.kind).filter(|_| sight.get(id).is_none()) {
            sight.note(id, client.get(resource, id).await?.as_ref());
        }
        Ok(sight.get(id).map(|seen| seen.verdict(&id.kind, &record.spec.health)))
    };
    concurrently(objects.len(), client.window(), verdict).await.into_iter().collect()
}
