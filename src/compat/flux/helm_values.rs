//! A HelmRelease's values, merged as helm-controller merges them.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::common::{given, missing};
use crate::{
    compat::{
        Declaration, Known, Lookup, Stop, data_id,
        helm_set::{self, Typing},
    },
    release::{DataKind, merge_values, merge_values_file},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ValuesFrom {
    kind: DataKind,
    name: String,
    values_key: Option<String>,
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    literal: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Values {
    pub merged: Map<String, Value>,
    pub secret: Vec<Value>,
    /// The objects that there was no cluster to read from.
    pub unread: Vec<String>,
}

pub fn resolve(
    declaration: &Declaration,
    entries: &[ValuesFrom],
    mut inline: Map<String, Value>,
    known: &dyn Known,
) -> Result<Values, Stop> {
    let secret = declaration.object.secrecy.within(&inline.clone().into());
    let mut values = Values { secret, ..Values::default() };
    for entry in entries {
        let id = data_id(entry.kind, declaration.namespace(), &entry.name);
        let key = given(&entry.values_key).unwrap_or("values.yaml");
        let object = match known.object(&id)? {
            Lookup::Found(object) => object,
            Lookup::Missing if entry.optional => continue,
            Lookup::Missing => return Err(missing(&id)),
            Lookup::Unknown => {
                values.unread.push(id.to_string());
                continue;
            }
        };
        let text = match object.texts().remove(key) {
            Some(text) => text,
            None if entry.optional => continue,
            None => return Err(Stop::Unavailable(format!("{id} has no key {key}"))),
        };
        let (name, mut own) = (format!("{id}, key {key}"), Map::new());
        let merged = match given(&entry.target_path) {
            Some(path) => entry.set(&mut own, path, &text).and_then(|()| {
                // helm-controller shares a map that only `values` has with its result, so the change reaches both.
                if is_only_inline(&own, &values.merged, &inline) {
                    entry.set(&mut inline, path, &text)?;
                }
                merge_values(&mut values.merged, inline.clone());
                entry.set(&mut values.merged, path, &text)
            }),
            None => merge_values_file(&mut own, &name, text.as_bytes())
                .map(|()| merge_values(&mut values.merged, own.clone())),
        };
        merged.map_err(|cause| Stop::Unavailable(format!("spec.valuesFrom: {name}: {cause}")))?;
        values.secret.extend(object.secrecy.within(&own.into()));
    }
    merge_values(&mut values.merged, inline);
    Ok(values)
}

impl ValuesFrom {
    fn set(&self, values: &mut Map<String, Value>, path: &str, text: &str) -> Result<(), String> {
        let is_quoted = ['"', '\''].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
        let (text, typing) = match (self.literal, is_quoted) {
            (true, _) => (text, Typing::Literal),
            (false, true) => (text.trim_matches(['"', '\'']), Typing::Text),
            (false, false) => (text, Typing::Inferred),
        };
        helm_set::set(values, &format!("{path}={text}"), typing)
    }
}

/// Whether the path that `change` sets goes through a map or list of `inline` which `earlier` does not have.
fn is_only_inline(
    change: &Map<String, Value>,
    earlier: &Map<String, Value>,
    inline: &Map<String, Value>,
) -> bool {
    change.iter().any(|(key, changed)| match (changed, earlier.get(key), inline.get(key)) {
        (Value::Object(change), Some(Value::Object(earlier)), Some(Value::Object(inline))) => {
            is_only_inline(change, earlier, inline)
        }
        (Value::Object(_), _, Some(Value::Object(_))) | (Value::Array(_), _, Some(Value::Array(_))) => true,
        _ => false,
    })
}
