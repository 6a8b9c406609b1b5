//! Merging JSON documents.

use serde_json::Value;

/// RFC 7386: mappings merge, a null removes a key, and anything else replaces.
pub fn merge_patch(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    let mut merged = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, value) in fields {
        if value.is_null() {
            merged.remove(&key);
        } else {
            merge_patch(merged.entry(key).or_insert(Value::Null), value);
        }
    }
    *target = merged.into();
}

/// Fills what `target` lacks or has left empty, as Go's structs cannot tell the two apart.
pub fn fill_empty(target: &mut Value, defaults: &Value) {
    match (target, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            for (key, default) in defaults {
                fill_empty(fields.entry(key).or_insert(Value::Null), default);
            }
        }
        (target, default) => {
            if target.is_null()
                || *target == ""
                || *target == false
                || target.as_array().is_some_and(Vec::is_empty)
            {
                *target = default.clone();
            }
        }
    }
}
