//! What translations need beyond the repository's renders: `--assume`, the cluster, and other sources' files.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::json;

use super::{ListedSecrets, TreeRequest, contents};
use crate::{
    cluster::{self, Client, Discovery, Query, Resource},
    compat::{
        Artifact, ConfiguredCluster, KnownObject, ListQuery, Listed, Lookup, Need, Provenance, Review,
        Secrecy, Stop,
    },
    desired::{Assumed, ValuesKey},
    manifest::{GroupKind, Live, ObjectId, Tree},
    release::DataKind,
    source::OwnNames,
};

const READS_AT_ONCE: usize = 16;

/// Each answer is asked for once, so all the walks of one request see the same.
pub struct Outside<'a> {
    request: &'a TreeRequest<'a>,
    pub assumed: Assumed,
    pub own_names: OwnNames,
    /// As the repository's account. `None` if there is no cluster.
    cluster: Option<Result<(Client, Arc<Discovery>), Stop>>,
    pub objects: BTreeMap<ObjectId, Result<Lookup, Stop>>,
    pub lists: BTreeMap<ListQuery, Result<Listed, Stop>>,
    pub reviews: BTreeMap<Review, Result<bool, Stop>>,
    pub files: Vec<(Artifact, Result<Tree, Stop>)>,
    configured_clusters: std::sync::OnceLock<Vec<ConfiguredCluster>>,
}

enum Answer {
    Object(ObjectId, Result<Lookup, Stop>),
    List(ListQuery, Result<Listed, Stop>),
    Review(Review, Result<bool, Stop>),
    Files(Artifact, Result<Tree, Stop>),
}

fn unavailable(error: cluster::Error) -> Stop {
    Stop::Unavailable(error.to_string())
}

impl<'a> Outside<'a> {
    pub async fn new(request: &'a TreeRequest<'a>, assumed: Assumed, own_names: OwnNames) -> Self {
        let policy = request.policy;
        let access = request
            .clusters
            .and_then(|it| it.access(policy.cluster.as_ref(), policy.service_account.as_ref()));
        let cluster = match access {
            Some(access) => {
                Some(access.client.discovery().await.map(|it| (access.client, it)).map_err(unavailable))
            }
            None => Some(Err(Stop::Unavailable("the repository's cluster is not in the config".to_owned()))),
        };
        // What is only shown reads a cluster if there is one, and does without otherwise.
        let cluster = cluster.filter(|cluster| cluster.is_ok() || request.surroundings.is_none());
        let (objects, lists, reviews, files, configured_clusters) = Default::default();
        Self { request, assumed, own_names, cluster, objects, lists, reviews, files, configured_clusters }
    }

    pub fn configured_clusters(&self) -> &[ConfiguredCluster] {
        self.configured_clusters.get_or_init(|| {
            let TreeRequest { clusters, surroundings, policy, .. } = self.request;
            let of_config = surroundings.map(|it| (it.known_clusters.clone(), &it.configured[..]));
            let (known, configured) =
                of_config.or(clusters.map(|it| (it.known().0, &[][..]))).unwrap_or_default();
            let allowed = known
                .into_iter()
                .filter(|(name, _)| policy.allowed_clusters.as_ref().is_none_or(|it| it.contains(name)));
            let described = allowed.map(|(name, facts)| {
                let connected = clusters.and_then(|it| it.address(&name));
                let address =
                    connected.or_else(|| configured.iter().find(|it| it.name == name).map(Into::into));
                let server = address.and_then(|address| address.server()).unwrap_or_default();
                ConfiguredCluster { name, server, labels: facts.labels }
            });
            described.collect()
        })
    }

    /// The lists of Secrets that were read from the cluster, as they were found.
    pub fn watched_lists(&self) -> Vec<ListedSecrets> {
        let read = self.lists.iter().filter(|(query, _)| query.kind.is_secret());
        let watched = read.filter_map(|(query, listed)| {
            let listed = listed.as_ref().ok().filter(|listed| listed.is_complete)?;
            Some(ListedSecrets::new(query, listed.objects.iter().map(|secret| &secret.value)))
        });
        watched.collect()
    }

    /// How soon what no watch covers is to be read again: a generator's source, or one of the tool's own objects.
    pub fn interval(&self) -> Option<std::time::Duration> {
        const OF_PROJECTS: std::time::Duration = std::time::Duration::from_secs(180);
        let of_sources =
            self.files.iter().flat_map(|(artifact, _)| artifact.remotes()).map(|it| it.source.interval());
        let has_project = self
            .objects
            .iter()
            .any(|(id, it)| &*id.kind.kind == "AppProject" && matches!(it, Ok(Lookup::Found(_))));
        of_sources.chain(has_project.then_some(OF_PROJECTS)).min()
    }

    pub fn has_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub async fn answer(&mut self, needs: Vec<Need>) {
        let mut reads = Vec::new();
        for need in needs {
            reads.push(self.read(need));
        }
        let answers: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect().await;
        for answer in answers {
            match answer {
                Answer::Object(id, result) => drop(self.objects.insert(id, result)),
                Answer::List(query, result) => drop(self.lists.insert(query, result)),
                Answer::Review(review, result) => drop(self.reviews.insert(review, result)),
                Answer::Files(artifact, result) => self.files.push((artifact, result)),
            }
        }
    }

    async fn read(&self, need: Need) -> Answer {
        match need {
            Need::Object(id) => Answer::Object(id.clone(), self.object(&id).await),
            Need::List(query) => Answer::List(query.clone(), self.list(&query).await),
            Need::Review(review) => Answer::Review(review.clone(), self.review(&review).await),
            Need::Files(artifact) => Answer::Files((*artifact).clone(), self.tree(*artifact).await),
        }
    }

    async fn object(&self, id: &ObjectId) -> Result<Lookup, Stop> {
        let Some((client, discovery)) = self.cluster.clone().transpose()? else { return Ok(Lookup::Unknown) };
        let Some(resource) = discovery.preferred(&id.kind) else { return Ok(Lookup::Missing) };
        let live = client.get(resource, id).await.map_err(unavailable)?;
        Ok(live.map_or(Lookup::Missing, |live| Lookup::Found(of_cluster(&id.kind, live))))
    }

    async fn list(&self, query: &ListQuery) -> Result<Listed, Stop> {
        let Some((client, discovery)) = self.cluster.clone().transpose()? else {
            return Ok(Listed::default());
        };
        let Some(resource) = discovery.preferred(&query.kind) else {
            return Ok(Listed { objects: Vec::new(), is_complete: true });
        };
        match client.list(&Query::new(resource, query.namespace.as_deref()).labelled(&query.selector)).await {
            Ok(listed) => {
                let objects = listed.into_iter().map(|live| of_cluster(&query.kind, live)).collect();
                Ok(Listed { objects, is_complete: true })
            }
            Err(error) if error.has_code(403) => Ok(Listed::default()),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// The account asks for itself, which needs no right beyond impersonating it.
    async fn review(&self, review: &Review) -> Result<bool, Stop> {
        let Some((client, discovery)) = self.cluster.clone().transpose()? else { return Ok(true) };
        let Review { account, verb, kind, namespace, name } = review;
        // The tool's CRDs need not be installed.
        let guessed =
            || format!("{}s", kind.kind.to_lowercase()).replace("rys", "ries").replace("cys", "cies");
        let plural = discovery.preferred(kind).map_or_else(guessed, |resource| resource.plural.to_string());
        let attributes = json!({"group": &*kind.group, "resource": plural, "verb": verb, "namespace": namespace, "name": name});
        let reviews = Resource::cluster_scoped(
            "authorization.k8s.io/v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        let body = json!({
            "apiVersion": &*reviews.api_version,
            "kind": &*reviews.kind.kind,
            "spec": {"resourceAttributes": attributes},
        });
        let client = client.impersonating(Some(account));
        let answer = client.dry_create(&reviews, &reviews.id("", ""), &body).await.map_err(unavailable)?;
        Ok(answer.0["status"]["allowed"] == true)
    }

    async fn tree(&self, artifact: Artifact) -> Result<Tree, Stop> {
        let fetched = contents::fetch(self.request, artifact.remotes()).await;
        let fetched = fetched.map_err(|unknown| Stop::Unavailable(unknown.message))?;
        let tree = tokio::task::spawn_blocking(move || artifact.tree(&fetched)).await;
        tree.map_err(|error| error.to_string()).flatten().map_err(Stop::Refused)
    }

    /// The ConfigMaps and Secrets that were read from the cluster, as they were found.
    pub fn into_watched(self) -> Vec<ValuesKey> {
        let key = |(id, lookup): (&ObjectId, &Result<Lookup, Stop>)| {
            let kind = match id.kind.pair() {
                ("", "ConfigMap") => DataKind::ConfigMap,
                ("", "Secret") => DataKind::Secret,
                _ => return None,
            };
            let live = match lookup.as_ref().ok()? {
                Lookup::Found(object) => Some(Live(object.value.clone())),
                Lookup::Missing | Lookup::Unknown => None,
            };
            Some(ValuesKey::new(kind, id, None, live.as_ref()))
        };
        self.objects.iter().filter_map(key).collect()
    }
}

fn of_cluster(kind: &GroupKind, live: Live) -> Arc<KnownObject> {
    let secrecy = if kind.is_secret() { Secrecy::Whole } else { Secrecy::None };
    Arc::new(KnownObject { id: live.id(kind), value: live.0, secrecy, provenance: Provenance::Cluster })
}
