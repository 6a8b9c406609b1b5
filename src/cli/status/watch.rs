//! Watching the status objects of one kind.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    cli::Error,
    cluster::{Change, Query, Resource},
    manifest::Live,
    sync::Services,
};

/// Ends once `outage_of` has a result. The objects' CRD may be yet to come.
/// A verdict also rests on what this watch does not report, so it is asked for again after `second_look`.
pub async fn until<K: Ord + Clone, V: Clone, T>(
    services: &Services,
    resource: &Arc<Resource>,
    second_look: Duration,
    read: impl Fn(Live) -> Option<(K, V)>,
    mut outage_of: impl AsyncFnMut(&BTreeMap<K, V>) -> Option<T>,
) -> Result<T, Error> {
    let (updates, mut seen) = watch::channel(BTreeMap::new());
    let sink = |change: Change<Option<(K, V)>>| {
        match change {
            Change::Listed(items, _) => drop(updates.send_replace(items.into_iter().flatten().collect())),
            Change::Put(item) => updates.send_modify(|all| all.extend(item)),
            Change::Gone(item) => updates.send_modify(|all| drop(item.and_then(|(key, _)| all.remove(&key)))),
            Change::Failed(error) if error.has_code(404) => drop(updates.send_replace(BTreeMap::new())),
            Change::Failed(error) if error.is_transient() => {}
            Change::Failed(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    };
    let judged = async {
        seen.changed().await.ok()?;
        loop {
            let all = seen.borrow_and_update().clone();
            if let Some(result) = outage_of(&all).await {
                return Some(result);
            }
            tokio::time::timeout(second_look, seen.changed()).await.unwrap_or(Ok(())).ok()?;
        }
    };
    let query = Query::new(resource, Some(&services.instance));
    tokio::select! {
        Some(result) = judged => Ok(result),
        error = services.home.follow(&query, None, read, sink) => Err(error.into()),
    }
}
