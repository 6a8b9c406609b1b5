//! Comparing the old tool's live objects with what git had at each release's last pass.

use std::collections::BTreeMap;

use crate::{
    cli::output,
    config::{ReleaseId, RepositoryName, Tool},
    observe,
    plan::{ActiveTool, Cluster, Record, StaleToolObject, stale_tool_objects},
    release::Translated,
    sync::{Error, Services},
};

type Releases<'a> = Vec<(&'a RepositoryName, &'a Translated)>;

/// What cannot be read gives a warning, since the releases' statuses hold without it.
pub async fn stale(services: &Services, records: &BTreeMap<ReleaseId, Record>) -> Vec<StaleToolObject> {
    let mut stale = Vec::new();
    for tool in [Tool::Flux, Tool::ArgoCd] {
        let mut by_cluster = BTreeMap::<Cluster, Releases>::new();
        for (id, record) in records.iter().filter(|(_, record)| record.removal.is_none()) {
            if let Some(translated) = record.spec.translated.as_deref().filter(|it| it.tool == tool) {
                let releases = by_cluster.entry(tools_cluster(records, &id.repository)).or_default();
                releases.push((&id.repository, translated));
            }
        }
        for (cluster, releases) in by_cluster {
            match on_cluster(services, tool, &cluster, &releases).await {
                Ok(found) => stale.extend(found),
                Err(error) => {
                    output::warning(&format!("cannot tell which of {tool}'s objects are stale: {error}"))
                }
            }
        }
    }
    stale
}

/// Only a release on the tool's own cluster has the tool's objects in its render.
fn tools_cluster(records: &BTreeMap<ReleaseId, Record>, repository: &RepositoryName) -> Cluster {
    let declares = |record: &&Record| {
        record.spec.translated.iter().flat_map(|it| &it.tool_objects).any(|objects| !objects.is_empty())
    };
    let own = records.iter().filter(|(id, _)| id.repository == *repository).map(|(_, record)| record);
    own.filter(declares).find_map(Record::cluster).cloned().flatten()
}

async fn on_cluster(
    services: &Services,
    tool: Tool,
    cluster: &Cluster,
    releases: &Releases<'_>,
) -> Result<Vec<StaleToolObject>, Error> {
    if cluster.is_some() {
        services.clusters.read_secrets().await?;
    }
    let unknown = || Error::Declined("their cluster is not in the config; pass --config".to_owned());
    let client = services.clusters.access(cluster.as_ref(), None).ok_or_else(unknown)?.client;
    let stale = stale_tool_objects(releases, &observe::tool_objects(&client, tool).await?);
    if stale.is_empty() {
        return Ok(stale);
    }
    // While the tool runs, its objects follow git, and it is the stored state that falls behind.
    Ok(match observe::active_tool(&client, tool).await {
        Some(ActiveTool::Controllers { running, .. }) if !running.is_empty() => Vec::new(),
        _ => stale,
    })
}
