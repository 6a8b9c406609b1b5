//! Merges specs as YAML values, before they are parsed, so a new field needs no rule of its own here.
//!
//! Every slice of specs has the nearest first. Pointers are JSON Pointers from the spec.

use serde_json::Value;

use crate::manifest::yaml::pointer_part;

/// The lists whose entries follow those of the base. Any other list replaces the base's.
const APPENDED: [&str; 6] =
    ["/helm/valuesFiles", "/helm/valuesFrom", "/varsFrom", "/patches", "/components", "/dependsOn"];

/// Fields of one mapping that rule one another out. A nearer one replaces the base's others.
const ALTERNATIVES: [(&str, &[&str]); 2] =
    [("", &["cluster", "clusters"]), ("/source", &["git", "chart", "oci", "archive"])];

pub fn merge(specs: &[Value]) -> Value {
    let mut merged = Value::Null;
    for spec in specs.iter().rev() {
        merge_into(&mut merged, spec, "");
    }
    merged
}

fn merge_into(base: &mut Value, nearer: &Value, pointer: &str) {
    match (base, nearer) {
        (Value::Object(base), Value::Object(nearer)) => {
            for (_, fields) in ALTERNATIVES.iter().filter(|(holder, _)| *holder == pointer) {
                if fields.iter().any(|field| nearer.contains_key(*field)) {
                    base.retain(|field, _| !fields.contains(&field.as_str()) || nearer.contains_key(field));
                }
            }
            for (field, value) in nearer {
                let pointer = format!("{pointer}{}", pointer_part(field));
                merge_into(base.entry(field).or_insert(Value::Null), value, &pointer);
            }
        }
        (Value::Array(base), Value::Array(nearer)) if APPENDED.contains(&pointer) => {
            base.extend_from_slice(nearer)
        }
        (base, nearer) => *base = nearer.clone(),
    }
}

/// The position of the spec that wrote the field at `pointer` of `merged`, and the field's pointer there.
pub fn writer_of(specs: &[Value], merged: &Value, pointer: &str) -> (usize, String) {
    let mut present = pointer;
    while let (None, Some((parent, _))) = (merged.pointer(present), present.rsplit_once('/')) {
        present = parent;
    }
    let nearest = || specs.iter().position(|spec| spec.pointer(present).is_some()).unwrap_or(0);
    let appended = APPENDED.iter().find_map(|list| writer_of_entry(specs, merged, list, pointer));
    appended.unwrap_or_else(|| (nearest(), pointer.to_owned()))
}

fn writer_of_entry(specs: &[Value], merged: &Value, list: &str, pointer: &str) -> Option<(usize, String)> {
    let entry = pointer.strip_prefix(list)?.strip_prefix('/')?;
    let (index, within) = entry.split_at(entry.find('/').unwrap_or(entry.len()));
    let index: usize = index.parse().ok()?;
    let length = |spec: &Value| spec.pointer(list).and_then(Value::as_array).map_or(0, Vec::len);
    // The nearest spec's entries are the last.
    let mut start = length(merged);
    specs.iter().enumerate().find_map(|(writer, spec)| {
        start = start.saturating_sub(length(spec));
        Some((writer, format!("{list}/{}{within}", index.checked_sub(start)?)))
    })
}
