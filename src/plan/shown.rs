//! Objects as they may be shown. Secret values are masked here, before any report can see them.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::manifest::{GroupKind, Object, labels};

const HIDDEN: &str = "(hidden)";

/// Compact JSON, without the server's bookkeeping and without secret values.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown(Arc<str>);

impl Shown {
    /// Both sides are masked together, so that a changed value still shows as a change.
    pub fn pair(
        kind: &GroupKind,
        decrypted: bool,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> (Option<Self>, Option<Self>) {
        let (before, after) = (before.map(content), after.map(content));
        let show = |own: &Option<Value>, other: &Option<Value>, changed| {
            let mut shown = own.clone()?;
            if kind.is_secret() || decrypted {
                mask(&mut shown, other.as_ref().unwrap_or(&Value::Null), kind, decrypted, changed);
            }
            Some(Self(shown.to_string().into()))
        };
        (show(&before, &after, "(hidden, old value)"), show(&after, &before, "(hidden, new value)"))
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// What a person means by the object. Two objects with equal content need no write.
pub(super) fn content(object: &Value) -> Value {
    const BOOKKEEPING: [&str; 6] =
        ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];
    let fields = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
    let copy = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("metadata", Value::Object(metadata)) => {
            let kept = metadata.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
            let mut metadata: serde_json::Map<_, _> =
                kept.map(|(key, value)| (key.clone(), value.clone())).collect();
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
                if annotations.is_empty() {
                    metadata.remove("annotations");
                }
            }
            (key.clone(), metadata.into())
        }
        _ => (key.clone(), value.clone()),
    };
    fields.map(copy).collect()
}

fn is_own_label(name: &str) -> bool {
    labels::ALL.contains(&name)
}

fn mask(object: &mut Value, other: &Value, kind: &GroupKind, decrypted: bool, changed: &str) {
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "apiVersion" | "kind" => {}
            "type" | "immutable" if kind.is_secret() => {}
            "metadata" => {
                let labels = value.get_mut("labels").and_then(Value::as_object_mut).filter(|_| decrypted);
                for (name, text) in labels.into_iter().flatten().filter(|(name, _)| !is_own_label(name)) {
                    mask_all(text, &other[key]["labels"][name], changed);
                }
                for (name, text) in
                    value.get_mut("annotations").and_then(Value::as_object_mut).into_iter().flatten()
                {
                    // Tools keep copies of the whole object, or of a token, in annotations.
                    if decrypted || text.as_str().is_some_and(|text| text.contains('{') || text.len() > 100) {
                        mask_all(text, &other[key]["annotations"][name], changed);
                    }
                }
            }
            _ => mask_all(value, &other[key], changed),
        }
    }
}

fn mask_all(value: &mut Value, other: &Value, changed: &str) {
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, inner)| mask_all(inner, &other[key], changed))
        }
        Value::Array(items) => {
            items.iter_mut().zip(0..).for_each(|(item, at)| mask_all(item, &other[at], changed))
        }
        leaf => *leaf = if other.is_null() || leaf == other { HIDDEN } else { changed }.into(),
    }
}

/// The same object, with none of its values to be shown.
pub(super) fn masked(object: &Arc<Object>) -> Arc<Object> {
    let copy = (!object.decrypted).then(|| Object::restore(object.json(), object.origin.clone()).ok());
    copy.flatten().map_or_else(
        || object.clone(),
        |mut copy| {
            copy.decrypted = true;
            Arc::new(copy)
        },
    )
}

/// A server's or a webhook's message about `object`, with its secret values taken out.
pub fn scrub(message: &str, object: &Object) -> String {
    if object.decrypted {
        let mut value = object.to_value();
        // A variable from a Secret may be in a label or an annotation too.
        value["marks"] = json!([value["metadata"]["labels"], value["metadata"]["annotations"]]);
        scrub_values(message, &value)
    } else if object.kind.is_secret() {
        scrub_values(message, &object.to_value())
    } else {
        message.to_owned()
    }
}

/// Takes every value of `object` out of `message`. An admission policy may quote the live object too.
pub fn scrub_values(message: &str, object: &Value) -> String {
    let mut values = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        if !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "type" | "immutable") {
            collect_texts(value, &mut values);
        }
    }
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    // Blanking every "1" or "a" would leave nothing to read, and give the value away by its pattern.
    values
        .iter()
        .filter(|value| value.len() >= 3)
        .fold(message.to_owned(), |text, value| text.replace(value, HIDDEN))
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|inner| collect_texts(inner, texts)),
        Value::Array(items) => items.iter().for_each(|inner| collect_texts(inner, texts)),
        Value::String(text) => {
            let decoded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            for form in decoded.into_iter().chain([text.clone()]) {
                texts.extend([form.escape_debug().to_string(), form]);
            }
        }
        Value::Number(number) => texts.push(number.to_string()),
        Value::Bool(_) | Value::Null => {}
    }
}
