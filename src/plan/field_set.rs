//! The `fieldsV1` of managedFields: a tree whose members are `f:FIELD`, `k:{KEYS}`, `v:VALUE` and `.`.

use serde_json::{Map, Value, json};

/// The members that lead from an object's root to one of its fields.
pub type FieldPath = Vec<String>;

pub(super) fn union<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Value {
    let mut all = json!({});
    entries.into_iter().for_each(|entry| unite(&mut all, &entry["fieldsV1"]));
    all
}

pub(super) fn insert(set: &mut Value, path: &[String], inner: Value) {
    unite(set, &path.iter().rfold(inner, |inner, member| json!({member: inner})));
}

pub(super) fn get<'a>(set: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(set, |set, member| set.get(member))
}

/// The paths of the fields that are owned whole.
pub(super) fn leaves(set: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    for (member, inner) in set.as_object().into_iter().flatten().filter(|(member, _)| *member != ".") {
        let below = if is_leaf(inner) { vec![Vec::new()] } else { leaves(inner) };
        found.extend(below.into_iter().map(|rest| [member.clone()].into_iter().chain(rest).collect()));
    }
    found
}

/// The JSON Pointer of a field, if the object has it.
pub(super) fn pointer_in(mut object: &Value, path: &[String]) -> Option<String> {
    let mut pointer = String::new();
    for member in path {
        let (token, inner) = find(object, member)?;
        (pointer, object) = (format!("{pointer}/{token}"), inner);
    }
    Some(pointer)
}

pub(super) fn value_in<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |parent, member| Some(find(parent, member)?.1))
}

/// What a member stands for, with its part of a JSON Pointer.
pub(super) fn find<'a>(parent: &'a Value, member: &str) -> Option<(String, &'a Value)> {
    if let Some(key) = member.strip_prefix("f:") {
        return Some((key.replace('~', "~0").replace('/', "~1"), parent.get(key)?));
    }
    // A manifest leaves out the one key that built-in lists have a default for.
    let without_default = member.replace(r#","protocol":"TCP""#, "");
    let is_it = |item: &Value| {
        addresses(member, item) || (item["protocol"].is_null() && addresses(&without_default, item))
    };
    let (index, item) = parent.as_array()?.iter().enumerate().find(|(_, item)| is_it(item))?;
    Some((index.to_string(), item))
}

/// Takes a member out, and with it each parent that is then empty: an empty set would mean "all of it".
pub(super) fn take(set: &mut Value, path: &[String]) -> Option<Value> {
    let (member, rest) = path.split_first()?;
    let members = set.as_object_mut()?;
    if rest.is_empty() {
        return members.remove(member);
    }
    let taken = take(members.get_mut(member)?, rest)?;
    if members[member].as_object().is_some_and(|inner| inner.keys().all(|key| key == ".")) {
        members.remove(member);
    }
    Some(taken)
}

pub(super) fn unite(set: &mut Value, other: &Value) {
    let (Some(members), Some(added)) = (set.as_object_mut(), other.as_object()) else { return };
    for (member, inner) in added {
        match members.get_mut(member) {
            None => drop(members.insert(member.clone(), inner.clone())),
            Some(existing) => {
                // A member with no children is in the set itself, which `.` says once it has some.
                let was_leaf = is_leaf(existing) || is_leaf(inner);
                unite(existing, inner);
                if was_leaf && !is_leaf(existing) {
                    existing["."] = json!({});
                }
            }
        }
    }
}

pub(super) fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(Map::is_empty)
}

/// Removes the fields in `leftovers` from an object, but not those that are in `others` too.
pub(super) fn remove(value: &mut Value, leftovers: &Value, others: &Value) {
    for (member, inner) in leftovers.as_object().into_iter().flatten() {
        let whole = others.get(member).is_none() && (is_leaf(inner) || inner.get(".").is_some());
        match (&mut *value, member.strip_prefix("f:")) {
            (Value::Object(fields), Some(field)) if whole => drop(fields.remove(field)),
            (Value::Object(fields), Some(field)) => {
                fields.get_mut(field).into_iter().for_each(|value| remove(value, inner, &others[member]));
            }
            (Value::Array(items), None) if whole => items.retain(|item| !addresses(member, item)),
            (Value::Array(items), None) => {
                let addressed = items.iter_mut().filter(|item| addresses(member, item));
                addressed.for_each(|item| remove(item, inner, &others[member]));
            }
            _ => {}
        }
    }
}

/// Whether a member of a field set, `k:{keys}` or `v:value`, stands for this item of a list.
pub(super) fn addresses(member: &str, item: &Value) -> bool {
    let parsed = member.get(2..).and_then(|json| serde_json::from_str::<Value>(json).ok());
    match (member.get(..2), parsed) {
        (Some("k:"), Some(Value::Object(keys))) => keys.iter().all(|(key, value)| item[key] == *value),
        (Some("v:"), Some(value)) => value == *item,
        _ => false,
    }
}
