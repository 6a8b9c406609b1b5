//! Live values that a write would replace by something that is likely not meant.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::Value;

use crate::manifest::is_sops_file;

/// A Secret's keys whose present values would change or go.
pub(super) fn changed_keys(live: &Value, after: &Value) -> Vec<String> {
    keys_where(live, after, |old, new| old != new)
}

/// A Secret's keys whose plain values would become SOPS files.
pub(super) fn ciphertext_keys(live: &Value, after: &Value) -> Vec<String> {
    let is_encrypted = |value: &Value| {
        BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).is_ok_and(|bytes| is_sops_file(&bytes))
    };
    keys_where(live, after, |old, new| old != new && is_encrypted(new) && !is_encrypted(old))
}

fn keys_where(live: &Value, after: &Value, test: impl Fn(&Value, &Value) -> bool) -> Vec<String> {
    let values = live["data"].as_object().into_iter().flatten();
    values.filter(|(key, old)| test(old, &after["data"][key])).map(|(key, _)| key.clone()).collect()
}

/// The `${NAME}` and `$${NAME}` that the live object lacks, since the tool before substituted them.
pub(super) fn unfilled_variables(live: &Value, after: &Value) -> Vec<String> {
    let [mut present, mut written] = [BTreeSet::new(), BTreeSet::new()];
    collect_variables(live, &mut present);
    collect_variables(after, &mut written);
    written.difference(&present).cloned().collect()
}

fn collect_variables(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (key, inner) in fields {
                found.extend(variables_in(key));
                collect_variables(inner, found);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| collect_variables(item, found)),
        Value::String(text) => found.extend(variables_in(text)),
        _ => {}
    }
}

/// A default, as in `${NAME:=value}`, is left out.
fn variables_in(text: &str) -> impl Iterator<Item = String> {
    text.match_indices("${").filter_map(|(at, opening)| {
        let rest = &text[at + opening.len()..];
        let name = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?];
        let escape = if text[..at].ends_with('$') { "$" } else { "" };
        (!name.is_empty()).then(|| format!("{escape}${{{name}}}"))
    })
}
