//! Finding the objects that `usedBy` matches.

use std::{ops::ControlFlow, time::Duration};

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Change, Client, Error, Query},
    manifest::{GroupKind, Live, Owner},
    plan::is_user,
    release::UsedBy,
};

/// How often a kind whose API is unavailable is asked for again.
const RECHECK: Duration = Duration::from_secs(30);
/// Events that come in a burst lead to one pass.
const BURST: Duration = Duration::from_millis(200);

pub struct Users {
    pub names: Vec<String>,
    /// Resolves when they may have changed.
    pub change: BoxFuture<'static, ()>,
}

/// `None` if there are none. A discovery from after `since` counts as fresh.
pub async fn users(
    client: &Client,
    used_by: &UsedBy,
    release: &Owner,
    since: Instant,
) -> Result<Option<Users>, Error> {
    let kind = GroupKind::of(&used_by.api_version, &used_by.kind);
    let discovery = client.discovery_since(Some(since)).await?;
    let resource =
        match (discovery.resource(&kind, &used_by.api_version.as_str().into()), discovery.preferred(&kind)) {
            (Ok(resource), _) | (_, Some(resource)) => resource,
            (Err(why), None) if discovery.is_unavailable(&kind) => {
                return Ok(Some(Users {
                    names: vec![format!("what cannot be listed: {why}")],
                    change: Box::pin(sleep(RECHECK)),
                }));
            }
            _ => return Ok(None),
        };
    let name = |live: Live| is_user(used_by, &live, release).then(|| live.id(&kind).to_string());
    let query = Query::new(resource, None);
    let (names, version) = client.list_reduced(&query, name).await?;
    let names: Vec<_> = names.into_iter().flatten().collect();
    Ok((!names.is_empty())
        .then(|| Users { names, change: Box::pin(next_change(client.clone(), query, version)) }))
}

async fn next_change(client: Client, query: Query, version: String) {
    let any = |change: Change<()>| match change {
        Change::Failed(_) => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    client.follow(&query, Some(version), drop, any).await;
    sleep(BURST).await;
}
