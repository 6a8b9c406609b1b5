//! Small manifests to build on. None names a namespace.

use serde_json::{Value, json};

use super::kubelet::image;

/// Changes that chain on any manifest.
pub trait Edit: Sized {
    /// Sets the field at a JSON pointer, making the maps above it.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Value;

    fn in_namespace(self, namespace: &str) -> Value {
        self.with("/metadata/namespace", namespace)
    }

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(&format!("/metadata/annotations/{}", key.replace('/', "~1")), value)
    }

    fn labelled(self, key: &str, value: &str) -> Value {
        self.with(&format!("/metadata/labels/{}", key.replace('/', "~1")), value)
    }

    /// What the kubelet's stand-in serves as the log of a workload's Pods.
    fn logging(self, log: &str) -> Value {
        self.with("/spec/template/spec/containers/0/env", json!([{"name": "LOG", "value": log}]))
    }
}

impl Edit for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Value {
        let field = pointer.split('/').skip(1).fold(&mut self, |parent, key| match key.parse::<usize>() {
            Ok(index) if parent.is_array() => &mut parent[index],
            _ => &mut parent[key.replace("~1", "/").replace("~0", "~")],
        });
        *field = value.into();
        self
    }
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name)
}

/// Holds `value` under the key `key`.
pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name).with("/data/key", value)
}

/// Holds `password` under the key `password`, in `stringData`.
pub fn secret(name: &str, password: &str) -> Value {
    object("v1", "Secret", name).with("/stringData/password", password)
}

pub fn service_account(name: &str) -> Value {
    object("v1", "ServiceAccount", name)
}

pub fn service(name: &str) -> Value {
    object("v1", "Service", name).with("/spec", json!({"selector": {"app": name}, "ports": [{"port": 80}]}))
}

pub fn volume_claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name).with("/spec", spec)
}

/// One replica of one container, `main`.
pub fn deployment(name: &str, image: &str) -> Value {
    object("apps/v1", "Deployment", name)
        .with("/spec/replicas", 1)
        .with("/spec/selector/matchLabels/app", name)
        .with("/spec/template/metadata/labels/app", name)
        .with("/spec/template/spec/containers", json!([{"name": "main", "image": image}]))
}

/// Fails with its first Pod.
pub fn job(name: &str, image: &str) -> Value {
    object("batch/v1", "Job", name)
        .with("/spec/backoffLimit", 0)
        .with("/spec/template/spec/restartPolicy", "Never")
        .with("/spec/template/spec/containers", json!([{"name": "main", "image": image}]))
}

/// `kind` is `Role`, `ClusterRole`, or the binding of either.
pub fn rbac(kind: &str, name: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", kind, name)
}

/// Binds a ClusterRole to a user, which may be a ServiceAccount's `system:serviceaccount:...` name.
pub fn binding(kind: &str, name: &str, cluster_role: &str, user: &str) -> Value {
    let group = "rbac.authorization.k8s.io";
    rbac(kind, name)
        .with("/roleRef", json!({"apiGroup": group, "kind": "ClusterRole", "name": cluster_role}))
        .with("/subjects", json!([{"apiGroup": group, "kind": "User", "name": user}]))
}

pub fn release(name: &str, spec: Value) -> Value {
    object("moorline.dev/v1", "Release", name).with("/spec", spec)
}

/// The benchmark's unit: four objects, and no Pod.
pub fn app(name: &str, setting: &str) -> Vec<Value> {
    let workload = deployment(name, image::GOOD)
        .with("/spec/replicas", 0)
        .with("/spec/template/spec/serviceAccountName", name)
        .with("/spec/template/spec/containers/0/envFrom", json!([{"configMapRef": {"name": name}}]));
    vec![config_map(name, setting), service_account(name), service(name), workload]
}

/// A namespaced custom kind, served at `v1`.
#[derive(Clone)]
pub struct CustomKind {
    pub group: String,
    pub kind: String,
}

impl CustomKind {
    /// The CRD's name.
    pub fn name(&self) -> String {
        format!("{}.{}", self.plural(), self.group)
    }

    pub fn plural(&self) -> String {
        format!("{}s", self.kind.to_lowercase())
    }

    /// As the API client takes it.
    pub fn path(&self) -> String {
        format!("{}/v1/{}", self.group, self.kind)
    }

    /// A CRD that admits any spec and status.
    pub fn definition(&self) -> Value {
        self.definition_with_spec(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
    }

    pub fn definition_with_spec(&self, schema: Value) -> Value {
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let root = json!({"type": "object", "properties": {"spec": schema, "status": status}});
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": root}});
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &self.name())
            .with("/spec/group", &*self.group)
            .with("/spec/scope", "Namespaced")
            .with("/spec/names", json!({"kind": self.kind, "plural": self.plural()}))
            .with("/spec/versions", json!([version]))
    }

    pub fn instance(&self, name: &str, spec: Value) -> Value {
        object(&format!("{}/v1", self.group), &self.kind, name).with("/spec", spec)
    }
}

/// Block-style documents that mean the same in YAML 1.1 and 1.2. `serde_yaml` would leave `"on"` unquoted.
pub fn yaml(documents: &[Value]) -> String {
    documents.iter().map(|document| lines(document).join("\n") + "\n").collect::<Vec<_>>().join("---\n")
}

fn lines(value: &Value) -> Vec<String> {
    let indent = |line: String| format!("  {line}");
    let mut out = Vec::new();
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (key, value) in map {
                let nested = value.as_object().is_some_and(|map| !map.is_empty())
                    || value.as_array().is_some_and(|list| !list.is_empty());
                if nested {
                    out.push(format!("{}:", scalar(key)));
                    out.extend(lines(value).into_iter().map(indent));
                } else {
                    out.push(format!("{}: {}", scalar(key), lines(value).concat()));
                }
            }
        }
        Value::Array(list) if !list.is_empty() => {
            for item in list {
                let mut item = lines(item).into_iter();
                out.extend(item.next().map(|first| format!("- {first}")));
                out.extend(item.map(indent));
            }
        }
        Value::String(text) => out.push(scalar(text)),
        other => out.push(other.to_string()),
    }
    out
}

fn scalar(text: &str) -> String {
    let reserved = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c))
        && !reserved.contains(&&*text.to_lowercase());
    if plain { text.to_owned() } else { json!(text).to_string() }
}
