//! What is sent to the server for a wanted object.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::ObjectRef;
use crate::manifest::{Live, Object, Owner};

/// An object with its scope settled.
#[derive(Clone, Debug)]
pub struct DesiredObject {
    pub object: Arc<Object>,
    pub object_ref: ObjectRef,
}

impl DesiredObject {
    pub fn body(&self, owner: &Owner) -> Value {
        let mut body = self.object.to_value();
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

    /// A Job with a TTL is meant to vanish once it has finished.
    pub fn removes_itself(&self) -> bool {
        self.object.kind.is_job() && !self.object.to_value()["spec"]["ttlSecondsAfterFinished"].is_null()
    }
}

/// Gives the fields at these JSON Pointers their live values. Leaving one out would reset it.
pub fn carry(body: &mut Value, live: &Live, pointers: &[String]) {
    for pointer in pointers {
        let tokens: Vec<_> =
            pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect();
        copy(body, &live.0, &tokens);
    }
}

fn copy(body: &mut Value, live: &Value, tokens: &[String]) {
    let Some((token, rest)) = tokens.split_first() else { return body.clone_from(live) };
    match (body, live) {
        (Value::Object(fields), _) => match live.get(token) {
            Some(inner) if rest.is_empty() => drop(fields.insert(token.clone(), inner.clone())),
            None if rest.is_empty() => drop(fields.remove(token)),
            inner => {
                let inner = inner.unwrap_or(&Value::Null);
                let mut value = fields.remove(token);
                let existed = value.is_some();
                let target = value.get_or_insert_with(|| Map::new().into());
                copy(target, inner, rest);
                if existed || target.as_object().is_some_and(|made| !made.is_empty()) {
                    fields.insert(token.clone(), target.take());
                }
            }
        },
        (Value::Array(items), Value::Array(live_items)) => {
            let Ok(index) = token.parse::<usize>() else { return };
            let Some(item) = items.get_mut(index) else { return };
            // An injected sidecar shifts the live list, so named items are matched by name.
            let counterpart = match item.get("name") {
                Some(name) => live_items.iter().find(|other| other.get("name") == Some(name)),
                None => live_items.get(index),
            };
            if let Some(counterpart) = counterpart {
                copy(item, counterpart, rest);
            }
        }
        _ => {}
    }
}
