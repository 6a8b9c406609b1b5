//! The objects of an installation.

use serde_json::{Value, json};

use super::secret_keys::{DASHBOARD_TOKEN, FOLDER, SECRET};
use crate::{config::Namespace, manifest::to_yaml, status::definitions};

const NAME: &str = "moorline";
/// The Containerfile gives this user a passwd entry.
const USER: u32 = 65532;
const PORT: u16 = 8080;
const CONFIG_FOLDER: &str = "/etc/moorline";
const CACHE_FOLDER: &str = "/var/cache/moorline";

/// What the daemon's port speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

/// What every use of moorline needs, with or without a daemon.
pub fn namespace_and_crds(namespace: &Namespace) -> Vec<Value> {
    let namespace_object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
    [namespace_object].into_iter().chain(definitions()).map(with_metadata).collect()
}

/// In an order that `kubectl apply` can follow.
pub fn all(namespace: &Namespace, image: &str, config: &Value, scheme: Scheme) -> Vec<Value> {
    let metadata = json!({"name": NAME, "namespace": namespace});
    let daemon = [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        // Git may declare any object, roles among them, and nobody can grant a right that they lack.
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("{NAME}:{namespace}")},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        }),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": to_yaml(config)}}),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": labels(), "ports": [{"name": "http", "port": PORT, "targetPort": "http"}]},
        }),
        // No `replicas`, so that `kubectl scale` is not drift.
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": labels()},
                "template": {"metadata": {"labels": labels()}, "spec": pod(namespace, image, scheme)},
            },
        }),
    ];
    let rest = roles().into_iter().chain(daemon).map(with_metadata);
    namespace_and_crds(namespace).into_iter().chain(rest).collect()
}

/// For people, and bound to nobody. Only moorline asks about an operator's verbs, so they allow no write.
fn roles() -> [Value; 2] {
    let role = |name: &str, verbs: &[&str]| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": format!("{NAME}-{name}")},
            "rules": [{"apiGroups": ["moorline.dev"], "resources": ["releases"], "verbs": verbs}],
        })
    };
    let reads = ["get", "list", "watch"];
    let actions = ["approve", "suspend", "rollback", "refresh", "uninstall", "logs"];
    [role("viewer", &reads), role("operator", &[&reads[..], &actions].concat())]
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

/// A daemon that deploys these manifests must not delete itself, or its rights, when they leave git.
fn with_metadata(mut object: Value) -> Value {
    object["metadata"]["labels"] = labels();
    object["metadata"]["annotations"] = json!({"moorline.dev/prune": "never"});
    object
}

fn pod(namespace: &Namespace, image: &str, scheme: Scheme) -> Value {
    let probe = |path: &str, period: u32, failures: u32| {
        let mut request = json!({"path": path, "port": "http"});
        if scheme == Scheme::Https {
            request["scheme"] = "HTTPS".into();
        }
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
    };
    json!({
        "serviceAccountName": NAME,
        // The Service would otherwise put MOORLINE_* variables into the daemon's environment.
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{
            "name": NAME,
            "image": image,
            "args": [
                "run",
                format!("--config={CONFIG_FOLDER}/config.yaml"),
                format!("--state-namespace={namespace}"),
                format!("--cache-dir={CACHE_FOLDER}"),
                format!("--listen=0.0.0.0:{PORT}"),
                format!("--dashboard-token-file={FOLDER}/{DASHBOARD_TOKEN}"),
            ],
            "ports": [{"name": "http", "containerPort": PORT}],
            "livenessProbe": probe("/healthz", 10, 6),
            "readinessProbe": probe("/readyz", 5, 3),
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": "config", "mountPath": CONFIG_FOLDER, "readOnly": true},
                {"name": "secrets", "mountPath": FOLDER, "readOnly": true},
                {"name": "cache", "mountPath": CACHE_FOLDER},
                {"name": "tmp", "mountPath": "/tmp"},
            ],
        }],
        "volumes": [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "secrets", "secret": {"secretName": SECRET, "optional": true, "defaultMode": 0o440}},
            {"name": "cache", "emptyDir": {}},
            // Renders are staged here, decrypted files too, so it stays off the node's disk.
            {"name": "tmp", "emptyDir": {"medium": "Memory"}},
        ],
    })
}
