//! When a workload keeps its live replica count.

use serde_json::Value;

use super::Leftovers;
use crate::manifest::{GroupKind, Live, ObjectId};

pub const REPLICAS: &str = "/spec/replicas";

/// What an apply would do to the count.
#[derive(PartialEq)]
pub enum ReplicaChange {
    None,
    /// The manifest has no count, so the live one stays.
    Unwritten,
    /// The manifest's count holds unless an autoscaler targets the workload.
    Written,
}

/// `applied` is the result of a dry run of `body`, if the server accepted that.
pub fn replica_change(
    body: &Value,
    live: &Live,
    applied: Option<&Live>,
    leftovers: &Leftovers,
) -> ReplicaChange {
    let Some(count) = live.0.pointer(REPLICAS) else { return ReplicaChange::None };
    let written = body.pointer(REPLICAS).filter(|count| !count.is_null());
    let stripped = applied.and_then(|applied| leftovers.strip(applied));
    let would_change = match stripped.as_ref().or(applied) {
        Some(applied) => applied.0.pointer(REPLICAS) != Some(count),
        None => written.is_some_and(|written| written != count),
    };
    match written {
        _ if !would_change => ReplicaChange::None,
        Some(_) => ReplicaChange::Written,
        None => ReplicaChange::Unwritten,
    }
}

/// Whether an autoscaler sets this workload's count. One leaves a workload at zero alone, so git may start that.
pub fn scales(autoscaler: &Value, id: &ObjectId, live: &Live) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let kind = GroupKind::of(
        target["apiVersion"].as_str().unwrap_or_default(),
        target["kind"].as_str().unwrap_or_default(),
    );
    let is_target = target["name"] == *id.name
        && kind.kind == id.kind.kind
        && (kind.group.is_empty() || kind.group == id.kind.group);
    // KEDA, which owns its autoscalers, does scale from zero.
    let is_active = live.0.pointer(REPLICAS).is_none_or(|count| *count != 0)
        || !autoscaler["metadata"]["ownerReferences"].is_null();
    is_target && is_active
}
