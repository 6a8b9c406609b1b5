//! What a workload's Pods say. It only explains, so what cannot be read is left out.

use crate::{
    cluster::{Client, LogQuery, Query, Resource, kinds},
    health,
    manifest::Live,
    plan::{DesiredObject, ObjectRef},
};

pub async fn pod_problems(client: &Client, workloads: &[DesiredObject]) -> Vec<(ObjectRef, String)> {
    let Ok(discovery) = client.discovery().await else { return Vec::new() };
    let mut problems = Vec::new();
    for DesiredObject { object, object_ref } in workloads {
        let Some(resource) = discovery.preferred(&object.kind) else { continue };
        if let Ok(Some(live)) = client.get(resource, &object_ref.id).await {
            problems.extend(
                pod_problem(client, resource, &live).await.map(|problem| (object_ref.clone(), problem)),
            );
        }
    }
    problems
}

pub async fn pod_problem(client: &Client, resource: &Resource, workload: &Live) -> Option<String> {
    health::pod_problem(&resource.kind, workload, &pods_of(client, resource, workload).await)
}

/// A sentence to append to a message, or nothing.
pub async fn failed_hook_log(client: &Client, resource: &Resource, hook: &Live) -> String {
    let failed = health::failed_container(&pods_of(client, resource, hook).await);
    let Some(((pod, container), namespace)) = failed.zip(hook.id(&resource.kind).namespace) else {
        return String::new();
    };
    let query = LogQuery {
        namespace: &namespace,
        pod: &pod,
        container: &container,
        previous: false,
        lines: 20,
        bytes: 4000,
    };
    match client.log_tail(&query).await {
        Ok(log) if !log.trim().is_empty() => {
            format!(". The end of the log of Pod {pod}:\n{}", log.trim_end())
        }
        _ => String::new(),
    }
}

async fn pods_of(client: &Client, resource: &Resource, live: &Live) -> Vec<Live> {
    let pods = kinds::pods();
    if resource.kind == pods.kind {
        return vec![live.clone()];
    }
    let Some(selector) = health::pod_selector(&resource.kind, live) else { return Vec::new() };
    let query = Query::new(&pods, live.id(&resource.kind).namespace.as_deref()).labelled(selector);
    client.list(&query).await.unwrap_or_default()
}
