//! The immutable fields of workloads, ConfigMaps and Secrets. With a cluster, the server's dry run tells instead.

use serde_json::Value;

use crate::manifest::{GroupKind, Object};

const OF_A_JOB: [&str; 8] = [
    "template",
    "selector",
    "completions",
    "completionMode",
    "backoffLimitPerIndex",
    "podFailurePolicy",
    "successPolicy",
    "managedBy",
];

/// The path of the first field that changes, and may not.
pub fn changed_field(object: &Object, before: &Value, after: &Value) -> Option<String> {
    let kind = &object.kind;
    match kind.pair() {
        // Encrypting a file again changes its ciphertext, and perhaps none of its values.
        ("", "ConfigMap" | "Secret") if object.decrypted => None,
        ("", "ConfigMap" | "Secret") => changed_data(before, after).map(str::to_owned),
        _ => changed_in_spec(kind, before, after).map(|field| format!("spec.{field}")),
    }
}

/// `stringData` is left out, as it may only spell the same `data` differently.
fn changed_data(before: &Value, after: &Value) -> Option<&'static str> {
    let is_comparable = before["stringData"].is_null() && after["stringData"].is_null();
    let changed = ["data", "binaryData", "immutable"].into_iter().find(|field| before[field] != after[field]);
    changed.filter(|_| before["immutable"] == true && is_comparable)
}

fn changed_in_spec(kind: &GroupKind, before: &Value, after: &Value) -> Option<&'static str> {
    let fields: &[&str] = match kind.pair() {
        ("batch", "Job") => &OF_A_JOB,
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => &["selector"],
        _ => &[],
    };
    let (before, after) = (&before["spec"], &after["spec"]);
    // An indexed Job may be resized, if both counts move together.
    let is_elastic = after["completionMode"] == "Indexed" && after["completions"] == after["parallelism"];
    let changes = |field: &&str| {
        defaulted(before, field) != defaulted(after, field) && !(*field == "completions" && is_elastic)
    };
    fields.iter().copied().find(changes)
}

/// Writing out a default changes nothing.
fn defaulted(spec: &Value, field: &str) -> Value {
    match (field, &spec[field]) {
        ("completionMode", Value::Null) => "NonIndexed".into(),
        ("completions", Value::Null) if spec["parallelism"].is_null() => 1.into(),
        (_, written) => written.clone(),
    }
}
