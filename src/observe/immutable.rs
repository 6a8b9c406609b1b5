//! The immutable fields of workloads. With a cluster, the server's dry run tells instead.

use serde_json::Value;

use crate::manifest::GroupKind;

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

/// The first field of `spec` that changes, and may not.
pub fn changed_field(kind: &GroupKind, before: &Value, after: &Value) -> Option<&'static str> {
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
