//! What is in the cluster, read without moorline's help.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

/// Objects by `Kind/name`.
pub type Snapshot = BTreeMap<String, Value>;

pub fn key(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), name_of(object))
}

pub fn snapshot(world: &World, kinds: &[&str]) -> Snapshot {
    objects_in(&world.api, &world.namespace, kinds)
}

/// Every object of these kinds in the namespace, labelled or not, but for the two that Kubernetes puts there.
pub fn objects_in(api: &Api, namespace: &str, kinds: &[&str]) -> Snapshot {
    let list = |kind| api.list(kind, namespace, "").into_iter().map(move |object| object.with("/kind", kind));
    kinds
        .iter()
        .copied()
        .flat_map(list)
        .filter(|object| !["default", "kube-root-ca.crt"].contains(&name_of(object)))
        .map(|object| (key(&object), object))
        .collect()
}

pub fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

pub fn label<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["labels"][format!("moorline.dev/{name}")].as_str()
}

/// Whether `live` has every field of `wanted`, with its value.
pub fn contains(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => {
            fields.iter().all(|(name, inner)| name == "apiVersion" || contains(&live[name], inner))
        }
        Value::Array(items) => items.iter().zip(0..).all(|(item, at)| contains(&live[at], item)),
        _ => live == wanted,
    }
}

pub fn state_secrets(world: &World) -> Vec<Value> {
    world.api.list("Secret", &world.state_namespace, "moorline.dev/state-format")
}

pub fn unpack(secret: &Value) -> Value {
    let packed = BASE64_STANDARD.decode(secret["data"]["state"].as_str().unwrap()).unwrap();
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut json).unwrap();
    serde_json::from_slice(&json).unwrap()
}

/// What a release has on record. It must be small enough for its head to hold it all.
pub fn inventory(world: &World, release: &str) -> BTreeSet<String> {
    let name = format!("moorline.{}.{release}", world.repo.name);
    let head = unpack(&world.api.get("Secret", &world.state_namespace, &name).unwrap());
    let present = head["recent"].as_array().unwrap().iter().filter(|pair| !pair[1].is_null());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    present.map(|pair| format!("{}/{}", text(&pair[0]["kind"]), text(&pair[0]["name"]))).collect()
}

#[track_caller]
pub fn assert_no_stray_state(world: &World) {
    assert_no_stray_buckets(state_secrets(world));
}

/// The buckets among one repository's state Secrets are exactly those that its releases' heads name.
#[track_caller]
pub fn assert_no_stray_buckets(secrets: Vec<Value>) {
    let (mut named, mut stored) = (BTreeSet::new(), BTreeSet::new());
    for secret in secrets {
        let release = label(&secret, "state-release").unwrap_or_default();
        stored.extend(label(&secret, "state-bucket").map(|id| format!("{release}/{id}")));
        if label(&secret, "state-part") == Some("release") {
            let head = unpack(&secret);
            let revisions = head["record"]["revisions"].as_array().unwrap().iter();
            let lists = revisions.map(|revision| &revision["buckets"]).chain([&head["inventory"]]);
            let ids = lists.flat_map(|list| list.as_array().unwrap());
            named.extend(ids.map(|id| format!("{release}/{}", id.as_str().unwrap())));
        }
    }
    assert_eq!(stored, named, "the buckets that are stored, and those that are named");
}
