//! The records of all repositories in a state namespace.

use super::{
    Error,
    envelope::{self, PART_LABEL, REPOSITORY_LABEL, StateSecret},
    store::REPOSITORY,
};
use crate::{
    cluster::{Client, Query, kinds},
    config::Namespace,
    manifest::Live,
    plan::Catalog,
};

/// One request. A record that cannot be read counts as empty, so that it stops only its own repository.
pub async fn read_catalog(client: &Client, namespace: &Namespace) -> Result<Catalog, Error> {
    let query = Query::new(&kinds::secrets(), Some(namespace)).labelled(format!("{PART_LABEL}={REPOSITORY}"));
    let read = |secret: Live| {
        let name = secret.label(REPOSITORY_LABEL)?.parse().ok()?;
        let record = StateSecret::open(secret).and_then(|it| envelope::unpack(&it.name, &it.bytes));
        Some((name, record.unwrap_or_default()))
    };
    Ok(client.list_reduced(&query, read).await?.0.into_iter().flatten().collect())
}
