//! A chart's values schema. External references are removed or rejected, because Helm would load them.

use serde_json::Value;

use crate::manifest::yaml;

pub const FILE: &str = "values.schema.json";
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The JSON Schema drafts that Helm has built in.
const DRAFTS: [&str; 6] = [
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

pub struct Sanitized {
    pub text: String,
    /// Whether a part that a URL describes now goes unchecked.
    pub dropped_a_url: bool,
}

pub fn sanitize(bytes: &[u8]) -> Result<Sanitized, String> {
    let text = yaml::decode(bytes).map_err(|error| error.to_string())?;
    let mut schema: Value = serde_json::from_str(&text).map_err(|error| format!("invalid JSON: {error}"))?;
    let id = schema["$id"].as_str().unwrap_or(FILE).trim_end_matches('#').to_owned();
    let mut dropped_a_url = false;
    sanitize_part(&mut schema, &id, &mut dropped_a_url)?;
    Ok(Sanitized { text: schema.to_string(), dropped_a_url })
}

fn sanitize_part(part: &mut Value, id: &str, dropped: &mut bool) -> Result<(), String> {
    let fields = match part {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| sanitize_part(item, id, dropped)),
        Value::Object(fields) => fields,
        _ => return Ok(()),
    };
    if fields.get("$schema").and_then(Value::as_str).is_some_and(|url| !is_draft(url)) {
        fields.remove("$schema");
    }
    for key in REFERENCES {
        let Some(Value::String(reference)) = fields.get_mut(key) else { continue };
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let is_web = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        if document.is_empty() || document == id {
            *reference = format!("#{fragment}");
        } else if is_web(document) || is_web(id) && !document.contains(':') {
            *dropped = true;
            fields.remove(key);
        } else {
            return Err(format!(
                "{key} {document:?} is outside the schema; copy what it describes into `$defs`"
            ));
        }
    }
    fields.values_mut().try_for_each(|field| sanitize_part(field, id, dropped))
}

fn is_draft(url: &str) -> bool {
    let path =
        url.strip_prefix("http://json-schema.org/").or_else(|| url.strip_prefix("https://json-schema.org/"));
    path.is_some_and(|path| DRAFTS.contains(&path.trim_end_matches('#')))
}
