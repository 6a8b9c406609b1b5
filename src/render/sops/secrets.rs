//! The secret values that were given to a program, for recognising the output objects that contain them.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Format, documents, identity, is_encrypted};
use crate::render::objects::Encryption;

/// A shorter value counts only as a whole word, or it would be found everywhere.
const DISTINCT_LENGTH: usize = 6;

#[derive(Clone, Default)]
pub struct Secrets {
    any: bool,
    texts: BTreeSet<String>,
}

impl Secrets {
    pub fn of_values(values: &[Value]) -> Self {
        let mut secrets = Self::default();
        values.iter().for_each(|value| secrets.add(value));
        secrets
    }
    pub fn of_file(format: Format, encrypted: &str, decrypted: &[u8]) -> Self {
        let mut secrets = Self { any: true, texts: [BASE64_STANDARD.encode(decrypted)].into() };
        let text = String::from_utf8_lossy(decrypted);
        match format {
            Format::Yaml | Format::Json => {
                for (before, after) in documents(encrypted).zip(documents(&text)) {
                    let public: Vec<&Value> = identity(&after).collect();
                    secrets.add_changed(&before, &after, &public);
                }
            }
            Format::Dotenv | Format::Ini => {
                text.lines()
                    .filter_map(|line| line.split_once('='))
                    .for_each(|(_, value)| secrets.add_text(value));
            }
            Format::Binary => {
                secrets.add_text(&text);
                documents(&text).for_each(|value| secrets.add(&value));
            }
        }
        secrets.texts.remove("");
        secrets
    }

    fn add_changed(&mut self, before: &Value, after: &Value, public: &[&Value]) {
        match after {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, own)| self.add_changed(&before[key], own, public))
            }
            // sops stores a comment in a list as one more item.
            Value::Array(items) if before.as_array().map(Vec::len) != Some(items.len()) => self.add(after),
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, own)| self.add_changed(&before[index], own, public));
            }
            _ if is_encrypted(before) && !public.iter().any(|name| std::ptr::eq(*name, after)) => {
                self.add(after)
            }
            _ => {}
        }
    }

    /// Adds every string and number in a value.
    pub fn add(&mut self, value: &Value) {
        self.any = true;
        any_text(value, &mut |text| {
            self.add_text(text);
            false
        });
    }

    fn add_text(&mut self, text: &str) {
        // Line by line, because templates indent.
        let lines = text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
        self.texts.extend(lines.map(str::to_owned));
        if !text.is_empty() {
            self.texts.insert(BASE64_STANDARD.encode(text));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.any |= other.any;
        self.texts.extend(other.texts.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        !self.any
    }

    /// Classifies a document that the program printed, by whether it holds any of these secrets.
    pub fn encryption(&self, document: &Value, decrypts: bool) -> Encryption {
        let mut holds_secret = |text: &str| self.texts.iter().any(|secret| contains_secret(text, secret));
        if self.any && (document["kind"] == "Secret" || any_text(document, &mut holds_secret)) {
            Encryption::Decrypted
        } else if decrypts {
            Encryption::Clear
        } else {
            Encryption::Masked
        }
    }
}

fn contains_secret(text: &str, secret: &str) -> bool {
    let is_word = |at: usize| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + secret.len()..].starts_with(char::is_alphanumeric)
    };
    text.contains(secret)
        && (secret.len() >= DISTINCT_LENGTH || text.match_indices(secret).any(|(at, _)| is_word(at)))
}

fn any_text(value: &Value, test: &mut impl FnMut(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Number(number) => test(&number.to_string()),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(fields) => fields.values().any(|field| any_text(field, test)),
        Value::Null | Value::Bool(_) => false,
    }
}
