//! The desired state: what git says of each release, whether or not the planner can read it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    config::UnitName,
    manifest::{Object, ObjectId, Origin},
    plan::{Cluster, ObjectRef},
};

pub type Git = BTreeMap<UnitName, GitRelease>;

#[derive(Default)]
pub struct GitRelease {
    pub cluster: Cluster,
    pub objects: Vec<Arc<Object>>,
}

impl GitRelease {
    pub fn wants(&self, wanted: &ObjectRef) -> bool {
        self.cluster == wanted.cluster && self.objects.iter().any(|object| object.name == wanted.id.name)
    }
}

pub fn name(release: &str) -> UnitName {
    release.parse().unwrap()
}

pub fn object_ref(cluster: &Cluster, object: &Object) -> ObjectRef {
    let id = ObjectId {
        kind: object.kind.clone(),
        namespace: object.namespace.clone(),
        name: object.name.clone(),
    };
    ObjectRef { cluster: cluster.clone(), id }
}

/// No two objects of the model may share a name. Manifests with another `version` differ in content.
pub fn manifest(
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    version: u32,
    annotations: Value,
) -> Arc<Object> {
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "Job" => "batch/v1",
        _ => "v1",
    };
    let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations});
    let value =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"version": version}});
    Arc::new(Object::new(value, Origin { file: "all.yaml".into(), line: None }).unwrap())
}

pub fn config_map(name: &str, version: u32) -> Arc<Object> {
    manifest("ConfigMap", Some("default"), name, version, json!({}))
}

pub fn deployment(name: &str, version: u32) -> Arc<Object> {
    manifest("Deployment", Some("default"), name, version, json!({}))
}

pub fn hook(name: &str, phase: &str) -> Arc<Object> {
    manifest("Job", Some("default"), name, 1, json!({"moorline.dev/hook": phase}))
}

pub fn kept_config_map(name: &str) -> Arc<Object> {
    manifest("ConfigMap", Some("default"), name, 1, json!({"moorline.dev/prune": "never"}))
}
