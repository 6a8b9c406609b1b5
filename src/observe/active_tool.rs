//! Whether Flux or Argo CD still runs on a cluster.

use std::{ops::ControlFlow, sync::Arc};

use futures::future::{select_all, try_join_all};

use crate::{
    cluster::{self, Change, Client, Query, Resource, kinds},
    config::Tool,
    manifest::{Live, ObjectId},
    plan::ActiveTool,
};

/// The controllers that write a repository's objects. An operator comes first, as it scales the others up again.
fn names(tool: Tool) -> &'static [&'static str] {
    match tool {
        Tool::Flux => &["flux-operator", "kustomize-controller", "helm-controller"],
        Tool::ArgoCd => &["application-controller", "applicationset-controller"],
    }
}

/// The ways to install a tool differ in which labels they set.
fn queries(tool: Tool) -> Vec<Query> {
    let deployments = Resource::namespaced("apps/v1", "Deployment", "deployments");
    let of = |resource: &Arc<Resource>, selector: &str| Query::new(resource, None).labelled(selector);
    match tool {
        Tool::Flux => vec![
            of(&deployments, "app.kubernetes.io/part-of=flux"),
            of(&deployments, "app.kubernetes.io/component in (kustomize-controller,helm-controller)"),
            of(&deployments, "app.kubernetes.io/name=flux-operator"),
            of(&kinds::pods(), "app in (kustomize-controller,helm-controller)"),
        ],
        Tool::ArgoCd => {
            let names =
                "app.kubernetes.io/name in (argocd-application-controller,argocd-applicationset-controller)";
            let components =
                "app.kubernetes.io/component in (application-controller,applicationset-controller)";
            let components = format!("{components},app.kubernetes.io/part-of=argocd");
            let sets = Resource::namespaced("apps/v1", "StatefulSet", "statefulsets");
            let workloads = [&deployments, &sets].map(|kind| [of(kind, names), of(kind, &components)]);
            workloads.into_iter().flatten().chain([of(&kinds::pods(), names)]).collect()
        }
    }
}

fn rank(tool: Tool, live: &Live) -> Option<usize> {
    let labels = ["app.kubernetes.io/component", "app.kubernetes.io/name", "app"].map(|key| live.label(key));
    let texts = || labels.into_iter().flatten().chain([live.name()]);
    names(tool).iter().position(|name| texts().any(|text| text.contains(name)))
}

fn may_run(pod: &Live) -> bool {
    !matches!(pod.0["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

/// `None` once it has stopped, or if it was never there.
pub async fn active_tool(client: &Client, tool: Tool) -> Option<ActiveTool> {
    match controllers(client, tool).await {
        Ok((running, stopping)) if running.is_empty() && stopping.is_empty() => None,
        Ok((running, stopping)) => Some(ActiveTool::Controllers { tool, running, stopping }),
        Err(error) => Some(ActiveTool::Unreadable { tool, cause: error.to_string() }),
    }
}

async fn controllers(client: &Client, tool: Tool) -> Result<(Vec<ObjectId>, Vec<ObjectId>), cluster::Error> {
    let queries = queries(tool);
    let lists = try_join_all(queries.iter().map(|query| client.list(query))).await?;
    let mut found = Vec::new();
    for (query, listed) in queries.iter().zip(lists) {
        found.extend(
            listed
                .into_iter()
                .filter_map(|live| Some((rank(tool, &live)?, live.id(&query.resource.kind), live))),
        );
    }
    found.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    found.dedup_by(|a, b| a.1 == b.1);
    let (mut running, mut stopping) = (Vec::new(), Vec::new());
    for (_, id, live) in found {
        if &*id.kind.kind == "Pod" {
            stopping.extend(may_run(&live).then_some(id));
        } else if live.0["spec"]["replicas"] != 0 {
            running.push(id);
        } else if client.list(&pods_of(&id, &live)).await?.iter().any(may_run) {
            stopping.push(id);
        }
    }
    Ok((running, stopping))
}

/// A terminating Pod no longer counts in its workload's status, and may still write.
fn pods_of(id: &ObjectId, workload: &Live) -> Query {
    let labels = workload.0["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let selector: Vec<_> =
        labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    Query::new(&kinds::pods(), id.namespace.as_deref()).labelled(selector.join(","))
}

/// Calls `changed` whenever the answer of [`active_tool`] may have, and once the watches have begun. Never ends.
pub async fn watch_tool(client: &Client, tool: Tool, changed: impl Fn() + Sync) {
    let (queries, changed) = (queries(tool), &changed);
    let watches = queries.iter().map(|query| {
        Box::pin(client.follow(query, None, drop, move |_: Change<()>| {
            changed();
            ControlFlow::<()>::Continue(())
        }))
    });
    select_all(watches).await;
}
