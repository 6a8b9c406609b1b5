//! What is sent to the server for a wanted object.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Map, Value};

use super::{ObjectRef, duplicates};
use crate::manifest::{Live, Object, Owner, labels};

/// An object with its scope settled.
#[derive(Clone, Debug)]
pub struct DesiredObject {
    pub object: Arc<Object>,
    pub object_ref: ObjectRef,
}

impl DesiredObject {
    pub fn body(&self, owner: &Owner) -> Value {
        let mut body = self.object.to_value();
        duplicates::resolve(&self.object.kind, &mut body);
        let metadata = &mut body["metadata"];
        match (&self.object_ref.id.namespace, metadata.as_object_mut()) {
            (Some(namespace), _) => metadata["namespace"] = (**namespace).into(),
            (None, Some(fields)) => drop(fields.remove("namespace")),
            (None, None) => {}
        }
        for (key, value) in owner.labels() {
            metadata["labels"][key] = value.into();
        }
        body
    }

    /// What `body` leaves out of the manifest.
    pub(super) fn warnings(&self) -> Vec<String> {
        let object = &self.object;
        if duplicates::pod_spec(&object.kind).is_none() {
            return Vec::new();
        }
        let warnings = duplicates::resolve(&object.kind, &mut object.to_value());
        if object.decrypted && !warnings.is_empty() {
            return vec!["a container has a variable or a port more than once".to_owned()];
        }
        warnings
    }

    /// A Job with a TTL is meant to vanish once it has finished.
    pub fn removes_itself(&self) -> bool {
        self.object.kind.is_job() && !self.object.to_value()["spec"]["ttlSecondsAfterFinished"].is_null()
    }
}

/// Gives the fields at these JSON Pointers their live values. Leaving one out would reset it.
///
/// A `*` stands for any part of a key, or for every item of a list.
pub fn carry(body: &mut Value, live: &Live, pointers: &[String]) {
    let own_labels = labels::ALL.map(|key| (key, body["metadata"]["labels"].get(key).cloned()));
    for pointer in pointers {
        let tokens: Vec<_> =
            pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect();
        copy(body, &live.0, &tokens);
    }
    // However wide a pointer is, the object has to say whose it is, and an apply may have no managedFields.
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    for (key, value) in own_labels.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        body["metadata"]["labels"][key] = value;
    }
}

fn copy(body: &mut Value, live: &Value, tokens: &[String]) {
    let Some((token, rest)) = tokens.split_first() else { return body.clone_from(live) };
    match (body, live) {
        (Value::Object(fields), _) => {
            let keys = fields.keys().chain(live.as_object().into_iter().flat_map(Map::keys));
            let keys: BTreeSet<_> = keys.filter(|key| is_match(token, key)).cloned().collect();
            keys.into_iter().for_each(|key| copy_field(fields, live.get(&key), key, rest));
        }
        (Value::Array(items), Value::Array(live_items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                if is_match(token, &index.to_string())
                    && let Some(counterpart) = counterpart(item, index, live_items)
                {
                    copy(item, counterpart, rest);
                }
            }
        }
        _ => {}
    }
}

fn copy_field(fields: &mut Map<String, Value>, live: Option<&Value>, key: String, rest: &[String]) {
    let is_all_items = rest == ["*"] && live.is_some_and(Value::is_array);
    if rest.is_empty() || is_all_items {
        match live {
            Some(live) => fields.insert(key, live.clone()),
            None => fields.remove(&key),
        };
    } else if let Some(written) = fields.get_mut(&key).filter(|written| !written.is_null()) {
        copy(written, live.unwrap_or(&Value::Null), rest);
    } else {
        let mut made = Map::new().into();
        copy(&mut made, live.unwrap_or(&Value::Null), rest);
        if made != Value::Object(Map::new()) {
            fields.insert(key, made);
        }
    }
}

/// An injected item shifts the live list, so items are matched by their keys where they have any.
fn counterpart<'a>(item: &Value, index: usize, live: &'a [Value]) -> Option<&'a Value> {
    let by = |keys: &[&str]| {
        let has_any = keys.iter().any(|key| item.get(key).is_some());
        live.iter().find(|other| has_any && keys.iter().all(|key| item.get(key) == other.get(key)))
    };
    let by_all_keys = by(&["name", "mountPath", "containerPort", "port"]);
    by_all_keys.or_else(|| if item.get("name").is_some() { by(&["name"]) } else { live.get(index) })
}

fn is_match(pattern: &str, key: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == key };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = key.strip_prefix(first).and_then(|key| key.strip_suffix(last));
    between
        .and_then(|key| middle.split('*').try_fold(key, |key, part| Some(key.split_once(part)?.1)))
        .is_some()
}
