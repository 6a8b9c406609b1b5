//! Which fields differ between two forms of an object, and who last set them.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{field_set::addresses, shown::content};
use crate::manifest::{FIELD_MANAGER, Live};

const MOST_CHANGES: usize = 20;

/// Never holds a value, so it is safe for Secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    pub path: String,
    /// The server keeps no record of who removed a field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.manager {
            Some(manager) => write!(f, "{} by {manager}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

/// Other managers, each with the part of its field set that lies under the current path.
type Owners<'a> = Vec<(&'a str, &'a Value)>;

pub(super) fn changes(live: &Live, after: &Live) -> Vec<FieldChange> {
    let others = live.managed_fields().iter().filter(|entry| entry["subresource"] != "status");
    let owners = others
        .filter_map(|entry| Some((entry["manager"].as_str()?, &entry["fieldsV1"])))
        .filter(|(manager, _)| *manager != FIELD_MANAGER);
    let mut found = Vec::new();
    compare("", &content(&live.0), &content(&after.0), &owners.collect(), &mut found);
    found
}

fn compare(path: &str, live: &Value, after: &Value, owners: &Owners, found: &mut Vec<FieldChange>) {
    if live == after || found.len() >= MOST_CHANGES {
        return;
    }
    let named = |items: &[Value]| items.iter().all(|item| item["name"].is_string());
    match (live, after) {
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_))
            if !path.ends_with(']') || live.is_object() == after.is_object() =>
        {
            let keys =
                [live, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let keys: BTreeSet<_> = keys.collect();
            if keys.is_empty() {
                found.push(change(path, owners));
            }
            for key in keys {
                let inner = descend(owners, |member| member.strip_prefix("f:") == Some(key));
                let dot = if path.is_empty() { "" } else { "." };
                compare(&format!("{path}{dot}{key}"), &live[key], &after[key], &inner, found);
            }
        }
        (Value::Array(_), Value::Array(_) | Value::Null) if named(items(live)) && named(items(after)) => {
            let before = found.len();
            let names: BTreeSet<_> =
                items(live).iter().chain(items(after)).filter_map(|item| item["name"].as_str()).collect();
            for name in names {
                let [live, after] = [live, after]
                    .map(|list| items(list).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null));
                let inner = descend(owners, |member| addresses(member, live));
                compare(&format!("{path}[{name}]"), live, after, &inner, found);
            }
            if found.len() == before {
                found.push(change(path, owners));
            }
        }
        _ => found.push(change(path, owners)),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn change(path: &str, owners: &Owners) -> FieldChange {
    FieldChange { path: path.to_owned(), manager: owners.last().map(|(manager, _)| (*manager).to_owned()) }
}

/// A set with no members owns its field whole, and so all that is under it.
fn descend<'a>(owners: &Owners<'a>, selects: impl Fn(&str) -> bool) -> Owners<'a> {
    let inner = |&(manager, set): &(&'a str, &'a Value)| {
        let members = set.as_object()?;
        let member = members.iter().find(|(member, _)| selects(member)).map(|(_, inner)| inner);
        Some((manager, member.or(members.is_empty().then_some(set))?))
    };
    owners.iter().filter_map(inner).collect()
}
