//! Rewrites a file's metadata to hold only the keys that sops may try. The rest of the file stays in its
//! order, which its checksum covers.

use serde_json::{Map, Value};

use super::{
    Format, documents,
    keys::{Field, Keys, Refusal},
};
use crate::{config::KeyService, manifest::yaml};

/// The entries of the metadata that are no keys.
const SETTINGS: [&str; 11] = [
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

pub fn filter(format: Format, text: &str, keys: &mut Keys) -> Result<String, Refusal> {
    // Parsers disagree on whether these end a line, so they could hide metadata.
    if text.replace("\r\n", "\n").contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']) {
        return Err(Refusal::Malformed);
    }
    match format {
        Format::Yaml => filter_yaml(text, keys),
        Format::Json | Format::Binary => filter_json(text, keys),
        Format::Dotenv | Format::Ini => filter_flat(format, text, keys),
    }
}

fn filter_flat(format: Format, text: &str, keys: &mut Keys) -> Result<String, Refusal> {
    let is_header = |line: &str| line.trim_start().starts_with('[') && line.to_lowercase().contains("sops");
    let mut filtered = String::new();
    for (line, key) in format.flat_lines(text) {
        let Some(key) = key else {
            if is_header(line) && line != "[sops]" {
                return Err(Refusal::Malformed);
            }
            filtered.extend([line, "\n"]);
            continue;
        };
        match flat_field(key, line.split_once('=').map(|(_, value)| value.trim()), keys)? {
            Field::Keep => filtered.extend([line, "\n"]),
            Field::Set(value) if format == Format::Dotenv => filtered += &format!("sops_{key}={value}\n"),
            Field::Set(value) => filtered += &format!("{key} = {value}\n"),
            Field::Drop => {}
        }
    }
    Ok(filtered)
}

/// For a key such as `key_groups__list_0__map_age__list_0__map_enc`.
fn flat_field(flat_key: &str, value: Option<&str>, keys: &mut Keys) -> Result<Field, Refusal> {
    let key = list_item(flat_key).filter(|(list, _)| *list == "key_groups").map_or(flat_key, |(_, key)| key);
    let Some((list, field)) = list_item(key) else {
        return Ok(if SETTINGS.contains(&key) { Field::Keep } else { Field::Drop });
    };
    if list == "age" {
        keys.has_age = true;
        return Ok(Field::Keep);
    }
    let name = field.split_once("__map_").map_or(field, |(name, _)| name);
    keys.admit(list).map_or(Ok(Field::Drop), |service| keys.field(service, name, value))
}

/// Splits `LIST__list_0__map_FIELD`.
fn list_item(flat_key: &str) -> Option<(&str, &str)> {
    let (list, rest) = flat_key.split_once("__list_")?;
    let (index, field) = rest.split_once("__map_")?;
    index.parse::<usize>().ok().map(|_| (list, field))
}

fn filter_metadata(metadata: &Value, keys: &mut Keys) -> Result<Value, Refusal> {
    let mut kept = filter_key_lists(metadata, keys)?;
    for setting in SETTINGS {
        kept.extend(metadata.get(setting).map(|value| (setting.to_owned(), value.clone())));
    }
    if let Some(groups) = metadata["key_groups"].as_array() {
        let groups = groups.iter().map(|group| filter_key_lists(group, keys));
        kept.insert("key_groups".to_owned(), groups.collect::<Result<_, _>>()?);
    }
    Ok(kept.into())
}

/// The kept lists of keys in the metadata, or in one of its key groups.
fn filter_key_lists(holder: &Value, keys: &mut Keys) -> Result<Map<String, Value>, Refusal> {
    let mut kept = Map::new();
    for (name, list) in holder.as_object().ok_or(Refusal::Malformed)? {
        let Some(entries) = list.as_array().filter(|entries| !entries.is_empty()) else { continue };
        if name == "age" {
            keys.has_age = true;
            kept.insert(name.clone(), list.clone());
        } else if let Some(service) = keys.admit(name) {
            let entries = entries.iter().map(|entry| filter_key(service, entry, keys));
            kept.insert(name.clone(), entries.collect::<Result<_, _>>()?);
        }
    }
    Ok(kept)
}

fn filter_key(service: KeyService, key: &Value, keys: &Keys) -> Result<Value, Refusal> {
    let mut kept = Map::new();
    for (name, value) in key.as_object().ok_or(Refusal::Malformed)? {
        let value = match keys.field(service, name, value.as_str())? {
            Field::Keep => value.clone(),
            Field::Set(text) => text.into(),
            Field::Drop => continue,
        };
        kept.insert(name.clone(), value);
    }
    Ok(kept.into())
}

fn filter_yaml(text: &str, keys: &mut Keys) -> Result<String, Refusal> {
    let metadata = filter_metadata(&documents(text).next().ok_or(Refusal::Malformed)?["sops"], keys)?;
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
    if is_valid { Ok(filtered) } else { Err(Refusal::Malformed) }
}

fn filter_json(text: &str, keys: &mut Keys) -> Result<String, Refusal> {
    // serde_yaml's mapping keeps the order of keys.
    let mut fields: serde_yaml::Mapping = serde_json::from_str(text).or(Err(Refusal::Malformed))?;
    let metadata =
        filter_metadata(&serde_json::to_value(fields.get("sops")).or(Err(Refusal::Malformed))?, keys)?;
    // Go matches JSON keys in any case.
    fields.retain(|key, _| key.as_str().is_some_and(|key| key.to_uppercase() != "SOPS"));
    fields.insert("sops".into(), serde_yaml::to_value(metadata).or(Err(Refusal::Malformed))?);
    serde_json::to_string(&fields).or(Err(Refusal::Malformed))
}
