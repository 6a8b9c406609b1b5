//! A release's objects, each with its health as of now.

use std::sync::Arc;

use super::{Error, Services};
use crate::{
    config::ReleaseId,
    health::{Checks, Verdict},
    observe::{awaits_first_consumer, concurrently, kinds_of},
    plan::{EntryState, ObjectCache, Record},
    state::Store,
    status::ObjectHealth,
};

pub async fn inspect(services: &Arc<Services>, release: &ReleaseId) -> Result<Vec<ObjectHealth>, Error> {
    let store = Store::new(services.home.clone(), services.instance.clone(), release.repository.clone());
    services.clusters.read_secrets().await?;
    let state = store.load_release(&release.name).await?.stored;
    let mut objects: Vec<_> = (state.inventory.iter())
        .map(|(object_ref, entry)| {
            let (hook, stale) = (entry.entry_state.is_hook(), entry.entry_state == EntryState::Leaving);
            ObjectHealth {
                object_ref: object_ref.clone(),
                api_version: entry.api_version.clone(),
                verdict: None,
                hook,
                stale,
            }
        })
        .collect();
    for on_cluster in objects.chunk_by_mut(|a, b| a.object_ref.cluster == b.object_ref.cluster) {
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
    record: &Record,
    objects: &[ObjectHealth],
) -> Result<Vec<Option<Verdict>>, Error> {
    let cluster = objects.first().and_then(|object| object.object_ref.cluster.as_ref());
    let access = services.clusters.access(cluster, record.account.as_ref());
    let access = access
        .ok_or_else(|| Error::Declined("its cluster is not in the config; pass --config".to_owned()))?;
    let discovery = access.client.discovery().await?;
    let kinds =
        kinds_of(&discovery, objects.iter().map(|object| (&object.object_ref.id, &object.api_version)));
    let config = services.health_checks();
    let checks = Checks { release: &record.spec.health.checks, config: &config };
    let observed = services.informers.list(&access, &release.repository, &kinds, checks).await?;
    let (observed, kinds, client) = (&observed, &kinds, &access.client);
    let verdict = |index: usize| async move {
        let id = &objects[index].object_ref.id;
        if let Some((resource, _)) = kinds.get(&id.kind).filter(|_| observed.get(id).is_none()) {
            observed.note(id, client.get(resource, id).await?.as_ref());
        }
        Ok(match observed.get(id).map(|seen| seen.health(&id.kind, checks)) {
            Some(Verdict::Unbound { class }) if awaits_first_consumer(client, id, &class).await => {
                Some(Verdict::Ready)
            }
            verdict => verdict,
        })
    };
    concurrently(objects.len(), client.release_concurrency(), verdict).await.into_iter().collect()
}
