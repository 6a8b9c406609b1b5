//! The metadata in an encrypted file.
//!
//! It names key servers that sops would call with whatever credentials the machine has, so all but the age
//! entries are taken out first. The rest stays in its order, which the file's checksum covers.

use serde_json::Value;

use super::{ENCRYPTED_VALUE, documents};
use crate::manifest::yaml;

const ALLOWED_KEYS: [&str; 13] = [
    "age",
    "key_groups",
    "shamir_threshold",
    "lastmodified",
    "mac",
    "mac_only_encrypted",
    "version",
    "encrypted_suffix",
    "unencrypted_suffix",
    "encrypted_regex",
    "unencrypted_regex",
    "encrypted_comment_regex",
    "unencrypted_comment_regex",
];
const NO_AGE_KEY: &str = "it is not encrypted for an age key, the only kind that moorline uses";
const MALFORMED_METADATA: &str = "its `sops` metadata is not as sops writes it; encrypt the file again";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

impl Format {
    /// `None` for a file that is not encrypted.
    pub fn detect(name: &str, text: &str) -> Option<Self> {
        if !text.contains(ENCRYPTED_VALUE) {
            None
        } else if text.lines().any(|line| line.starts_with("sops_mac=")) {
            Some(Self::Dotenv)
        } else if text.lines().any(|line| line == "[sops]") {
            Some(Self::Ini)
        } else {
            let first = documents(text).find(|value| value["sops"]["mac"].is_string())?;
            let wraps_bytes = first["data"].is_string() && first.as_object()?.len() == 2;
            Some(match text.trim_start().starts_with('{') {
                true if wraps_bytes && !name.ends_with(".json") => Self::Binary,
                true => Self::Json,
                false => Self::Yaml,
            })
        }
    }

    /// The format that a name's extension stands for, if any.
    pub fn of_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "env" => Some(Self::Dotenv),
            "ini" => Some(Self::Ini),
            _ => None,
        }
    }

    /// As sops calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }

    pub fn keep_only_age(self, text: &str) -> Result<String, &'static str> {
        // Parsers disagree on whether these end a line, so they could hide metadata.
        if text.replace("\r\n", "\n").contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']) {
            return Err(MALFORMED_METADATA);
        }
        match self {
            Self::Yaml => age_only_yaml(text),
            Self::Json | Self::Binary => age_only_json(text),
            Self::Dotenv | Self::Ini => {
                let lines: Vec<_> =
                    self.flat_lines(text).filter(|(_, key)| key.is_none_or(is_kept)).collect();
                let is_header =
                    |line: &str| line.trim_start().starts_with('[') && line.to_lowercase().contains("sops");
                if lines.iter().any(|(line, key)| key.is_none() && is_header(line) && *line != "[sops]") {
                    return Err(MALFORMED_METADATA);
                } else if !lines.iter().any(|(_, key)| key.is_some_and(|key| key.contains("age__"))) {
                    return Err(NO_AGE_KEY);
                }
                Ok(lines.into_iter().flat_map(|(line, _)| [line, "\n"]).collect())
            }
        }
    }

    /// For dotenv and INI.
    pub fn without_metadata(self, text: &str) -> String {
        let content = self.flat_lines(text).filter(|(line, key)| key.is_none() && *line != "[sops]");
        content.flat_map(|(line, _)| [line, "\n"]).collect()
    }

    /// The lines of a dotenv or INI file, each with its key if it is metadata.
    fn flat_lines(self, text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
        let (mut in_metadata, mut long_value_of) = (false, None);
        text.lines().map(move |line| {
            // INI spreads an armoured key over lines, none of which can name a key server without a `_`.
            let own_key = line.split('=').next().unwrap_or_default().trim();
            let key = long_value_of.filter(|_| !line.contains('_')).unwrap_or(own_key);
            if in_metadata && line.matches("\"\"\"").count() == 1 {
                long_value_of = long_value_of.xor(Some(key));
            }
            let key =
                if self == Self::Dotenv { key.strip_prefix("sops_") } else { in_metadata.then_some(key) };
            in_metadata |= line == "[sops]";
            (line, key)
        })
    }
}

/// For a key such as `key_groups__list_0__map_age__list_0__map_enc`.
fn is_kept(flat_key: &str) -> bool {
    let in_group = flat_key.strip_prefix("key_groups__list_").and_then(|rest| rest.split_once("__map_"));
    let key = in_group.map_or(flat_key, |(_, key)| key);
    key.starts_with("age__") || ALLOWED_KEYS.contains(&key)
}

fn age_only_metadata(metadata: &Value) -> Result<Value, &'static str> {
    let mut kept = metadata.as_object().ok_or(MALFORMED_METADATA)?.clone();
    kept.retain(|key, _| ALLOWED_KEYS.contains(&key.as_str()));
    let has_age = |holder: &Value| holder["age"].as_array().is_some_and(|keys| !keys.is_empty());
    let mut usable = has_age(metadata);
    for group in kept.get_mut("key_groups").and_then(Value::as_array_mut).into_iter().flatten() {
        usable |= has_age(group);
        group.as_object_mut().ok_or(MALFORMED_METADATA)?.retain(|key, _| key == "age");
    }
    if usable { Ok(kept.into()) } else { Err(NO_AGE_KEY) }
}

fn age_only_yaml(text: &str) -> Result<String, &'static str> {
    let metadata = age_only_metadata(&documents(text).next().ok_or(MALFORMED_METADATA)?["sops"])?;
    let (mut filtered, mut in_metadata) = (String::new(), false);
    for line in text.lines() {
        in_metadata &= line.is_empty() || line.starts_with([' ', '#']);
        if line.trim_end() == "sops:" {
            in_metadata = true;
            filtered += &format!("sops: {metadata}\n");
        } else if !in_metadata {
            filtered.extend([line, "\n"]);
        }
    }
    let is_filtered =
        |document: yaml::Document| document.duplicates.is_empty() && document.value["sops"] == metadata;
    let is_valid = yaml::Reader::new(&filtered).all(|document| document.is_ok_and(is_filtered));
    if is_valid { Ok(filtered) } else { Err(MALFORMED_METADATA) }
}

fn age_only_json(text: &str) -> Result<String, &'static str> {
    // serde_yaml's mapping keeps the order of keys.
    let mut fields: serde_yaml::Mapping = serde_json::from_str(text).map_err(|_| MALFORMED_METADATA)?;
    let metadata =
        age_only_metadata(&serde_json::to_value(fields.get("sops")).map_err(|_| MALFORMED_METADATA)?)?;
    // Go matches JSON keys in any case.
    fields.retain(|key, _| key.as_str().is_some_and(|key| key.to_uppercase() != "SOPS"));
    fields.insert("sops".into(), serde_yaml::to_value(metadata).map_err(|_| MALFORMED_METADATA)?);
    serde_json::to_string(&fields).map_err(|_| MALFORMED_METADATA)
}
