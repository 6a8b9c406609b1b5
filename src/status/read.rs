//! Reading status objects once. A cluster without their CRDs has none, which is not an error.

use std::collections::BTreeMap;

use super::{
    ReleaseObject, RepositoryObject,
    kinds::{StatusKind, release_object_name},
};
use crate::{
    cluster::{Client, Error, Query},
    config::{Namespace, ReleaseId, RepositoryName},
    manifest::{Live, labels},
};

pub type Releases = BTreeMap<ReleaseId, ReleaseObject>;
pub type Repositories = BTreeMap<RepositoryName, RepositoryObject>;

/// Lists the `Release` objects of one repository, or of all.
pub async fn list_releases(
    client: &Client,
    namespace: &Namespace,
    repository: Option<&RepositoryName>,
) -> Result<Releases, Error> {
    let selector = repository.map(|name| format!("{}={name}", labels::REPOSITORY)).unwrap_or_default();
    list(client, namespace, selector).await
}

pub async fn list_repositories(client: &Client, namespace: &Namespace) -> Result<Repositories, Error> {
    list(client, namespace, String::new()).await
}

pub async fn read_release(
    client: &Client,
    namespace: &Namespace,
    id: &ReleaseId,
) -> Result<Option<ReleaseObject>, Error> {
    get(client, namespace, &release_object_name(&id.repository, &id.name)).await
}

/// Returns an empty object if there is none.
pub(super) async fn read_repository(
    client: &Client,
    namespace: &Namespace,
    name: &RepositoryName,
) -> Result<RepositoryObject, Error> {
    Ok(get(client, namespace, name).await?.unwrap_or_default())
}

async fn list<K: StatusKind>(
    client: &Client,
    namespace: &Namespace,
    selector: String,
) -> Result<BTreeMap<K::Name, K>, Error> {
    let query = Query::new(&K::resource(), Some(namespace)).labelled(selector);
    let parse = |live: Live| Some((K::name(&live)?, K::parse(live)));
    match client.list_reduced(&query, parse).await {
        Ok((objects, _version)) => Ok(objects.into_iter().flatten().collect()),
        Err(error) if error.has_code(404) => Ok(BTreeMap::new()),
        Err(error) => Err(error),
    }
}

async fn get<K: StatusKind>(client: &Client, namespace: &Namespace, name: &str) -> Result<Option<K>, Error> {
    let resource = K::resource();
    match client.get(&resource, &resource.id(namespace, name)).await {
        Ok(live) => Ok(live.map(K::parse)),
        Err(error) if error.has_code(404) => Ok(None),
        Err(error) => Err(error),
    }
}
