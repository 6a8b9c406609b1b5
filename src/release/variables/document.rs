//! Fills an object or a chart's values. They are parsed already, so no value can change their structure.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Exposure, Filling, OPENING, VariableError};

/// An object with this annotation or label, set to `disabled`, is not filled.
pub const OPT_OUT: &str = "moorline.dev/substitute";

pub struct FieldFailure {
    /// As in `.spec.containers[0].image`.
    pub field: String,
    pub cause: VariableError,
}

impl FieldFailure {
    fn below(mut self, parent: &str) -> Self {
        self.field.insert_str(0, parent);
        self
    }
}

impl From<VariableError> for FieldFailure {
    fn from(cause: VariableError) -> Self {
        Self { field: String::new(), cause }
    }
}

/// What a value is in its document, which decides whether a variable keeps its type there.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Metadata,
    /// The kind, name or namespace of the object.
    Identity,
    /// A nested object, or a template for one.
    Object,
    /// A mapping or list whose members are all strings.
    Strings,
    /// Environment variables: a mapping of strings, or a list of names and values.
    Environment,
    EnvironmentEntry,
    String,
    Other,
}

impl Place {
    fn of_field(self, key: &str) -> Self {
        let holds_strings = matches!(key, "labels" | "annotations" | "selector" | "args" | "command")
            || ["Labels", "Annotations", "nodeSelector"].iter().any(|suffix| key.ends_with(suffix));
        match (self, key) {
            (Self::Root, "apiVersion" | "kind") => Self::Identity,
            (Self::Metadata, "name" | "generateName" | "namespace") => Self::Identity,
            (Self::Root, "metadata") => Self::Metadata,
            (Self::Root | Self::Object, "data" | "stringData" | "binaryData") => Self::Strings,
            // `selector` may hold `matchLabels`, and an entry of `env` may be a mapping with a `value`.
            (Self::Strings, "matchLabels") => Self::Strings,
            (Self::Strings | Self::Environment, _) => Self::String,
            (Self::EnvironmentEntry, "name" | "value") | (Self::String, "value") => Self::String,
            _ if holds_strings => Self::Strings,
            (_, "env" | "extraEnv" | "extraEnvs" | "extraEnvVars") => Self::Environment,
            (_, "template") => Self::Object,
            _ => Self::Other,
        }
    }

    fn of_item(self) -> Self {
        match self {
            Self::Strings => Self::String,
            Self::Environment => Self::EnvironmentEntry,
            _ => Self::Other,
        }
    }
}

impl Filling<'_> {
    /// Leaves the texts in `literal` as they are.
    pub fn object(&mut self, object: &mut Value, literal: &HashSet<String>) -> Result<(), FieldFailure> {
        self.fill(object, Place::Root, literal)
    }

    pub fn values(&mut self, values: &mut Value) -> Result<(), FieldFailure> {
        self.fill(values, Place::Object, &HashSet::new())
    }

    fn fill(
        &mut self,
        value: &mut Value,
        place: Place,
        literal: &HashSet<String>,
    ) -> Result<(), FieldFailure> {
        match value {
            _ if opts_out(value) => {}
            Value::String(text) if text.contains(OPENING) && !literal.contains(text) => {
                *value = match (place, self.typed_value(text)) {
                    (Place::Identity, _) => self.shown_text(text)?.into(),
                    (Place::String, _) | (_, None) => self.text(text, Exposure::Maskable)?.into(),
                    (_, Some(typed)) => typed.clone(),
                };
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let filled = self.fill(item, place.of_item(), literal);
                    filled.map_err(|failure| failure.below(&format!("[{index}]")))?;
                }
            }
            Value::Object(fields) => {
                let is_object = fields.contains_key("apiVersion") && fields.contains_key("kind");
                let place = if is_object && place == Place::Other { Place::Object } else { place };
                for (key, field) in fields.iter_mut() {
                    let filled = self.fill(field, place.of_field(key), literal);
                    filled.map_err(|failure| failure.below(&format!(".{}", key.escape_debug())))?;
                }
                self.keys(fields, literal)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn keys(
        &mut self,
        fields: &mut Map<String, Value>,
        literal: &HashSet<String>,
    ) -> Result<(), VariableError> {
        let is_filled = |key: &String| key.contains(OPENING) && !literal.contains(key);
        if !fields.keys().any(is_filled) {
            return Ok(());
        }
        for (key, field) in std::mem::take(fields) {
            let key = if is_filled(&key) { self.shown_text(&key)? } else { key };
            if fields.insert(key, field).is_some() {
                return Err(VariableError::RepeatedKey);
            }
        }
        Ok(())
    }
}

pub fn opts_out(object: &Value) -> bool {
    let says_so = |field: &&str| object["metadata"][field][OPT_OUT] == "disabled";
    object["kind"].is_string() && ["annotations", "labels"].iter().any(says_so)
}

/// Rewrites a value so that filling gives it back as it is now.
pub fn escape(value: &mut Value) {
    let escaped = |text: &str| text.replace(OPENING, "$${");
    match value {
        _ if opts_out(value) => {}
        Value::String(text) => *text = escaped(text),
        Value::Array(items) => items.iter_mut().for_each(escape),
        Value::Object(fields) => {
            fields.values_mut().for_each(escape);
            *fields = std::mem::take(fields).into_iter().map(|(key, field)| (escaped(&key), field)).collect();
        }
        _ => {}
    }
}

/// Whether any key or string in a value passes the test.
pub fn any_text(value: &Value, test: &mut impl FnMut(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(fields) => fields.iter().any(|(key, field)| test(key) || any_text(field, test)),
        _ => false,
    }
}
