//! The repositories that a daemon should run, and none does.

use std::collections::BTreeMap;

use chrono::Utc;

use crate::{
    cluster::Client,
    config::{Namespace, RepositoryName},
    control::daemon_outage,
    state::{Error, LeaseView},
    status::{Outage, Repositories},
};

/// Returns `None` if the user may not list the Leases.
pub async fn outages(
    client: &Client,
    state_namespace: &Namespace,
    repositories: &Repositories,
) -> Result<Option<BTreeMap<RepositoryName, Outage>>, Error> {
    let leases = match LeaseView::list(client, state_namespace).await {
        Err(error) if error.is_forbidden() => return Ok(None),
        leases => leases?,
    };
    let outage_of = |name: &RepositoryName| {
        let is_expected = repositories.get(name).is_some_and(|it| it.status.daemon);
        Some((name.clone(), daemon_outage(name, is_expected, leases.get(name), Utc::now())?))
    };
    Ok(Some(repositories.keys().chain(leases.keys()).filter_map(outage_of).collect()))
}
