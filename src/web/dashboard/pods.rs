//! From one of a release's objects to its Pods, their Events and their logs, read as the release's account.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, Query, State, rejection::QueryRejection},
};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Dashboard,
    statuses::{READ_DEADLINE, Statuses},
    visibility::Route,
};
use crate::{
    cluster::{self, Client, LogQuery, User, kinds},
    config::ReleaseId,
    health::{self, Verdict},
    manifest::{Live, ObjectId, Owner},
    observe::ReleasePods,
    plan::{Cluster, Stored},
    web::{auth::Caller, error::ApiError, rights::Verb},
};

const MOST_PODS: usize = 20;
const MOST_EVENTS: usize = 20;
const DEFAULT_LINES: u32 = 200;
const MOST_LINES: u32 = 5000;
const MOST_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectQuery {
    group: Option<String>,
    kind: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogsQuery {
    namespace: Option<String>,
    pod: String,
    container: Option<String>,
    #[serde(default)]
    previous: bool,
    lines: Option<u32>,
}

/// A unit's cluster, as its account.
struct UnitAccess {
    client: Client,
    cluster: Cluster,
    owner: Owner,
    stored: Stored,
}

impl UnitAccess {
    async fn new(dashboard: &Dashboard, id: ReleaseId) -> Result<Self, ApiError> {
        let (services, stored) = (&dashboard.daemon.services, dashboard.stored(&id).await?);
        let cluster = stored.record.cluster().cloned();
        let cluster = cluster.ok_or_else(|| ApiError::not_found(format!("{id} has deployed nothing")))?;
        let access = services.clusters.access(cluster.as_ref(), stored.record.account.as_ref());
        let access =
            access.ok_or_else(|| ApiError::unavailable("its cluster is not in this daemon's config"))?;
        let owner = Owner { instance: services.instance.clone(), release: id };
        Ok(Self { client: access.client, cluster, owner, stored })
    }

    fn pods(&self) -> ReleasePods<'_> {
        ReleasePods::new(&self.client, &self.cluster, &self.owner, &self.stored.inventory)
    }

    /// The group and the namespace may be left out.
    fn find(&self, query: &ObjectQuery) -> Option<&ObjectId> {
        self.stored.inventory.keys().map(|listed| &listed.id).find(|id| {
            (&*id.kind.kind, &*id.name) == (&query.kind, &query.name)
                && query.group.as_deref().is_none_or(|group| group == &*id.kind.group)
                && (query.namespace.is_none() || query.namespace.as_deref() == id.namespace.as_deref())
        })
    }
}

pub(super) async fn list(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
    query: Result<Query<ObjectQuery>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let release = Statuses::visible_to(&dashboard, &caller).await?.find(&route)?;
    let Query(query) = query.map_err(ApiError::bad_request)?;
    let unit = UnitAccess::new(&dashboard, release).await?;
    let absent =
        || ApiError::not_found(format!("the release has no {} {} in the cluster", query.kind, query.name));
    let id = unit.find(&query).ok_or_else(absent)?;
    let mut release_pods = unit.pods();
    let object = read(release_pods.object(id)).await?.ok_or_else(absent)?;
    let mut pods = read(release_pods.pods_of(id, &object)).await?;

    let pod_kind = &kinds::pods().kind;
    pods.sort_by_cached_key(|pod| health::assess(pod_kind, pod) == Verdict::Ready);
    let omitted = pods.drain(MOST_PODS.min(pods.len())..).count();
    let events =
        join_all([&object].into_iter().chain(&pods).map(|live| read(events(&unit.client, live)))).await;
    // The account may have the right to Pods and none to Events.
    let error =
        events.iter().find_map(|events| events.as_ref().err()).map(|it| json!({"message": it.message}));
    let mut events = events.into_iter().map(Result::unwrap_or_default);
    let own = events.next().filter(|_| id.kind != *pod_kind).unwrap_or_default();
    let pods: Value = pods.iter().zip(events).map(|(pod, events)| describe(pod, events)).collect();
    Ok(Json(json!({"events": own, "pods": pods, "omitted": omitted, "errors": Vec::from_iter(error)})))
}

pub(super) async fn logs(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(user): Extension<Arc<User>>,
    Path(route): Path<Route>,
    query: Result<Query<LogsQuery>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let statuses = Statuses::all(&dashboard).await;
    statuses.authorize(&dashboard, &user, Verb::Logs, &route).await?;
    let Query(query) = query.map_err(ApiError::bad_request)?;
    let lines = query.lines.unwrap_or(DEFAULT_LINES);
    if !(1..=MOST_LINES).contains(&lines) {
        return Err(ApiError::bad_request(format!("`lines` must be from 1 to {MOST_LINES}")));
    }
    // `..` would be another path to the API server.
    if !query.pod.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err(ApiError::bad_request("`pod` is not a Pod's name"));
    }
    let unit = UnitAccess::new(&dashboard, statuses.find(&route)?).await?;
    let own_namespace = unit.stored.record.in_force().map(|revision| &*revision.target.namespace);
    let namespace = query.namespace.as_deref().or(own_namespace).unwrap_or_default();
    let pod = read(unit.pods().pod(namespace, &query.pod)).await?;
    let pod = pod.ok_or_else(|| ApiError::not_found(format!("the release has no Pod {}", query.pod)))?;
    let first = pod.0["spec"]["containers"][0]["name"].as_str();
    let container = query.container.as_deref().or(first).unwrap_or_default();
    let wanted = LogQuery {
        namespace,
        pod: pod.name(),
        container,
        previous: query.previous,
        lines,
        bytes: MOST_BYTES,
    };
    let log = read(unit.client.log_tail(&wanted)).await?;
    tracing::info!(release = %unit.owner.release, pod = pod.name(), by = &*user.username, "served a log");
    Ok(Json(
        json!({"pod": pod.name(), "container": container, "truncated": log.len() >= MOST_BYTES, "log": log}),
    ))
}

async fn read<T>(call: impl Future<Output = Result<T, cluster::Error>>) -> Result<T, ApiError> {
    let result = tokio::time::timeout(READ_DEADLINE, call).await;
    result.map_err(|_| ApiError::unavailable("the cluster did not answer in time"))?.map_err(|error| {
        match error.refusal().map(|refusal| refusal.code) {
            Some(403) => ApiError::forbidden(format!("this is read as the release's account: {error}")),
            // Such as the log of a container that has not started.
            Some(400 | 404) => ApiError::not_found(error),
            _ => ApiError::unavailable(error),
        }
    })
}

/// The newest first.
async fn events(client: &Client, object: &Live) -> Result<Vec<Value>, cluster::Error> {
    let namespace = object.metadata()["namespace"].as_str().unwrap_or("default");
    let query = cluster::Query::new(&kinds::events(), Some(namespace));
    let query = query.with_fields(format!("involvedObject.uid={}", object.uid()));
    let summary = |Live(event): Live| {
        let times =
            ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
        json!({
            "type": event["type"],
            "reason": event["reason"],
            "message": event["message"].as_str().unwrap_or_default(),
            "count": event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            "time": times.into_iter().find_map(|pointer| event.pointer(pointer)?.as_str()),
        })
    };
    let (mut events, _) = client.list_reduced(&query, summary).await?;
    events.sort_by(|a, b| b["time"].as_str().cmp(&a["time"].as_str()));
    events.truncate(MOST_EVENTS);
    Ok(events)
}

/// Nothing of its spec but names, since `env` may hold secrets.
fn describe(pod: &Live, events: Vec<Value>) -> Value {
    let (spec, status) = (&pod.0["spec"], &pod.0["status"]);
    let both = |of: &Value, lists: [&str; 2]| -> Vec<Value> {
        lists.into_iter().filter_map(|list| of[list].as_array()).flatten().cloned().collect()
    };
    let statuses = both(status, ["initContainerStatuses", "containerStatuses"]);
    let container = |container: Value| {
        let status = statuses.iter().find(|it| it["name"] == container["name"]).unwrap_or(&Value::Null);
        json!({
            "name": container["name"],
            "ready": status["ready"] == true,
            "restarts": status["restartCount"].as_u64().unwrap_or(0),
        })
    };
    let verdict = health::assess(&kinds::pods().kind, pod);
    json!({
        "namespace": pod.metadata()["namespace"],
        "name": pod.name(),
        "created": pod.metadata()["creationTimestamp"],
        "phase": status["phase"],
        "ready": verdict == Verdict::Ready,
        "message": verdict.why().unwrap_or_default(),
        "containers": both(spec, ["initContainers", "containers"]).into_iter().map(container).collect::<Value>(),
        "events": events,
    })
}
