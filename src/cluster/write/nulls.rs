//! Nulls that server-side apply refuses, where a create or a client-side apply takes them as absent.
//!
//! Only the server knows which those are. Elsewhere a null may mean something, as in a nullable field of a
//! custom resource, so none is taken out before the server has refused the object.

use serde_json::Value;

use crate::manifest::{GroupKind, Refusal};

/// The body without the nulls that the server objects to. `None` if there are none.
pub fn without_refused_nulls(kind: &GroupKind, body: &Value, refusal: &Refusal) -> Option<Value> {
    if !refusal.is_invalid_object() {
        return None;
    }
    let is_named = |path: &str| {
        let last = path.rsplit('.').next().unwrap_or_default();
        let schema_error = match last.split_once('[') {
            Some((list, index)) => format!(".{list}: element {}: ", index.trim_end_matches(']')),
            None => format!(".{last}: field not declared in schema"),
        };
        refusal.fields().any(|field| field == path)
            || refusal.message.contains(&schema_error)
            || is_key_of_duplicate(path, refusal)
    };
    // A built-in kind has no nullable field, and its errors may name another: `cpu: null` is a limit of zero.
    without(body, |path, value| value.is_null() && is_named(path))
        .or_else(|| without(body, |_, value| value.is_null() && kind.is_built_in()))
}

/// A null key gets its default only after the merge, so its item does not match the stored one and is added beside it.
fn is_key_of_duplicate(path: &str, refusal: &Refusal) -> bool {
    let list_of = |item: &str| Some(item.strip_suffix(']')?.rsplit_once('[')?.0.to_owned());
    let Some(list) = path.rsplit_once('.').and_then(|(item, _)| list_of(item)) else { return false };
    refusal.message.contains("Duplicate value")
        && refusal.fields().any(|field| list_of(field).as_ref() == Some(&list))
}

/// The body without the `{}` and `[]` that the server has turned into null, which it does to a field of a
/// custom resource when an apply removes its last member. `None` if there are none.
pub fn without_emptied_fields(body: &Value, refusal: &Refusal) -> Option<Value> {
    let is_empty = |value: &Value| {
        value.as_object().is_some_and(|map| map.is_empty()) || value.as_array().is_some_and(Vec::is_empty)
    };
    let is_null_now = |path: &str| refusal.message.contains(&format!(" {path}: Invalid value: \"null\""));
    without(body, |path, value| is_empty(value) && is_null_now(path))
}

/// Adds to the result of applying `reduced` the fields that only `whole` has.
pub fn restore_empty_fields(result: &mut Value, whole: &Value, reduced: &Value) {
    match (result, whole) {
        (Value::Object(result), Value::Object(whole)) => {
            for (key, written) in whole {
                match (result.get_mut(key), reduced.get(key)) {
                    (Some(inner), Some(reduced)) => restore_empty_fields(inner, written, reduced),
                    (None, None) => drop(result.insert(key.clone(), written.clone())),
                    _ => {}
                }
            }
        }
        (Value::Array(result), Value::Array(whole)) => {
            for (index, (inner, written)) in result.iter_mut().zip(whole).enumerate() {
                restore_empty_fields(inner, written, &reduced[index]);
            }
        }
        _ => {}
    }
}

/// `goes` gets paths as the server writes them, such as `spec.ports[0].name`.
fn without(body: &Value, goes: impl Fn(&str, &Value) -> bool) -> Option<Value> {
    let mut rest = body.clone();
    remove(&mut rest, "", &goes);
    (rest != *body).then_some(rest)
}

fn remove(value: &mut Value, path: &str, goes: &impl Fn(&str, &Value) -> bool) {
    let stays = |path: String, inner: &mut Value| {
        let stays = !goes(&path, inner);
        remove(inner, &path, goes);
        stays
    };
    match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.retain(|key, inner| stays(format!("{path}{dot}{key}"), inner));
        }
        Value::Array(items) => {
            let mut paths = (0..).map(|index| format!("{path}[{index}]"));
            items.retain_mut(|item| stays(paths.next().unwrap_or_default(), item));
        }
        _ => {}
    }
}
