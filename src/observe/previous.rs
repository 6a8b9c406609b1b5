//! Reading what Flux has left of a release: its suspension, its inventory and Helm's record.

mod argo_cd;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    cluster::{Client, Error},
    config::{ReleaseName, Tool},
    manifest::{GroupKind, Live, ObjectId, limits},
    plan::{DesiredState, Previous, TreeFacts},
    release::{DeclaredBy, Spec, is_tool_kind},
};

pub struct PreviousReader<'a> {
    /// Where the tool's own objects are, as the repository's account.
    pub tools: &'a Client,
    /// Where the release's are, as its account.
    pub target: &'a Client,
    pub tree: &'a TreeFacts,
    pub release: ReleaseName,
    pub wanted: &'a DesiredState,
}

/// Where to find what one Kustomization or HelmRelease has applied.
enum Record {
    Inventory(ObjectId, Live),
    Helm { namespace: String, name: String },
}

impl PreviousReader<'_> {
    pub async fn read(&self, spec: &Spec) -> Result<Previous, Error> {
        let Some(translated) = &spec.translated else { return Ok(Previous::default()) };
        if translated.is_argo_cds() {
            return self.read_argo_cd(spec, translated).await;
        }
        let (mut previous, mut records) = (Previous::default(), Vec::new());
        // The release's own object comes first.
        for (index, id) in translated.suspended_with.iter().enumerate() {
            let Some(live) = get(self.tools, id).await? else { continue };
            if is_suspended(&live) {
                previous.suspended.get_or_insert(id.clone());
            }
            if index == 0 {
                let conditions = live.0["status"]["conditions"].as_array().into_iter().flatten();
                previous.was_ready =
                    conditions.into_iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
                // With another path, the cluster's root belongs to another repository than this entry.
                let is_own = translated.declared_by.is_some() || self.shares_objects_with(&live);
                records.extend(
                    (is_own && translated.helm_record.is_none()).then(|| Record::Inventory(id.clone(), live)),
                );
            }
        }
        let helm_name = spec.helm.as_ref().and_then(|helm| helm.release_name.clone());
        let helm = translated.helm_record.as_ref().zip(helm_name);
        records.extend(helm.map(|(namespace, name)| Record::Helm { namespace: namespace.to_string(), name }));
        previous.dropped = self.dropped(records).await?;
        Ok(previous)
    }

    fn shares_objects_with(&self, root: &Live) -> bool {
        inventory(root)
            .any(|id| self.is_declared(&id) || self.wanted.wants(&self.wanted.target.object_ref(id)))
    }

    fn is_declared(&self, id: &ObjectId) -> bool {
        self.tree.nodes.contains_key(&DeclaredBy::of(id).release_name())
    }

    /// A whole Kustomization or HelmRelease may have left git too, and then so has what it applied.
    async fn dropped(&self, mut records: Vec<Record>) -> Result<Vec<(ObjectId, Live)>, Error> {
        let (mut dropped, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(record) = records.pop().filter(|_| seen.len() < limits::OBJECTS) {
            for id in self.listed(&record).await? {
                let is_wanted = self.wanted.wants(&self.wanted.target.object_ref(id.clone()));
                let is_tools = is_tool_kind(Tool::Flux, &id.kind);
                let deploys = matches!(&*id.kind.kind, "Kustomization" | "HelmRelease" | "ResourceSet");
                // If another release that does not render declares it now, the prune waits for that one.
                let has_left =
                    deploys && !self.is_declared(&id) && !self.tree.unrendered.contains(&self.release);
                if is_wanted || (is_tools && !has_left) || !seen.insert(id.clone()) {
                    continue;
                }
                let Some(live) = get(self.target, &id).await?.filter(|live| record.has_marked(live)) else {
                    continue;
                };
                match is_tools {
                    true => records.extend(Record::of_dropped(id, live)),
                    false => dropped.push((live.id(&id.kind), live)),
                }
            }
        }
        Ok(dropped)
    }

    async fn listed(&self, record: &Record) -> Result<Vec<ObjectId>, Error> {
        let (namespace, name) = match record {
            Record::Inventory(_, live) => return Ok(inventory(live).collect()),
            Record::Helm { namespace, name } => (namespace, name),
        };
        let Some(helm) = self.target.helm_record(namespace, name).await? else { return Ok(Vec::new()) };
        let id = |object: Value| {
            let kind = GroupKind::of(object["apiVersion"].as_str()?, object["kind"].as_str()?);
            let namespace = object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty());
            Some(ObjectId::new(
                kind,
                Some(namespace.unwrap_or(&helm.namespace)),
                object["metadata"]["name"].as_str()?,
            ))
        };
        Ok(helm.objects().into_iter().filter_map(id).collect())
    }
}

impl Record {
    /// `None` if Flux would leave its objects in place.
    fn of_dropped(id: ObjectId, live: Live) -> Option<Self> {
        let spec = &live.0["spec"];
        if is_suspended(&live)
            || spec["kubeConfig"].is_object()
            || live.prune_marker() == crate::manifest::PruneMarker::Never
        {
            return None;
        }
        if &*id.kind.kind == "HelmRelease" {
            let (status, own) = (&live.0["status"], id.namespace.as_deref());
            let namespace =
                status["storageNamespace"].as_str().or(spec["storageNamespace"].as_str()).or(own)?;
            let by_default = || match spec["targetNamespace"].as_str() {
                Some(target) => format!("{target}-{}", id.name),
                None => id.name.to_string(),
            };
            let name = status["history"][0]["name"].as_str().or(spec["releaseName"].as_str());
            return Some(Self::Helm {
                namespace: namespace.to_owned(),
                name: name.map_or_else(by_default, Into::into),
            });
        }
        let deletes = match spec["deletionPolicy"].as_str() {
            Some("Orphan") => false,
            Some("Delete" | "WaitForTermination") => true,
            _ => spec["prune"] != false,
        };
        deletes.then_some(Self::Inventory(id, live))
    }

    /// An object that has passed to another since has that one's marks.
    fn has_marked(&self, object: &Live) -> bool {
        match self {
            Self::Helm { name, .. } => object.annotation("meta.helm.sh/release-name") == Some(name),
            Self::Inventory(id, _) => {
                let prefix = if &*id.kind.kind == "ResourceSet" { "resourceset." } else { "" };
                let label = |key| object.label(&format!("{prefix}{}/{key}", id.kind.group));
                (label("name"), label("namespace")) == (Some(&*id.name), id.namespace.as_deref())
            }
        }
    }
}

fn is_suspended(live: &Live) -> bool {
    live.0["spec"]["suspend"] == true
        || live.annotation("fluxcd.controlplane.io/reconcile") == Some("disabled")
}

/// Each entry is `NAMESPACE_NAME_GROUP_KIND`, with `__` for a colon in the name.
fn inventory(owner: &Live) -> impl Iterator<Item = ObjectId> {
    let id = |entry: &Value| {
        let (namespace, rest) = entry["id"].as_str()?.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        let namespace = Some(namespace).filter(|name| !name.is_empty());
        Some(ObjectId::new(GroupKind::new(group, kind), namespace, &name.replace("__", ":")))
    };
    owner.0["status"]["inventory"]["entries"].as_array().into_iter().flatten().filter_map(id)
}

async fn get(client: &Client, id: &ObjectId) -> Result<Option<Live>, Error> {
    match client.discovery().await?.preferred(&id.kind) {
        Some(resource) => client.get(resource, id).await,
        None => Ok(None),
    }
}
