//! Filling a generator's parameters into texts, in either of an ApplicationSet's two template dialects.

use std::{cell::Cell, collections::BTreeMap};

use serde_json::{Map, Value};

use crate::{
    compat::template::{Data, Flavor, MissingKey, Templates},
    manifest::limits,
};

/// The parameters of one Application. Without Go templates they are all texts, with dotted keys.
pub type Row = Map<String, Value>;

pub struct TemplateDialect {
    /// `None` without `goTemplate`, where `{{KEY}}` is only replaced.
    go: Option<Templates>,
    filled_bytes: Cell<usize>,
}

pub struct Filler<'a> {
    dialect: &'a TemplateDialect,
    row: &'a Row,
    data: Data,
}

impl TemplateDialect {
    pub fn new(is_go: bool, options: &[String]) -> Result<Self, String> {
        let read = |option: &String| {
            MissingKey::from_option(option)
                .ok_or(format!("spec.goTemplateOptions: Go has no option {option:?}"))
        };
        let missing_key = options.iter().map(read).collect::<Result<Vec<_>, _>>()?.pop().unwrap_or_default();
        let go = is_go.then(|| Templates::new(Flavor::ApplicationSet, missing_key));
        Ok(Self { go, filled_bytes: Cell::new(0) })
    }

    pub fn is_go(&self) -> bool {
        self.go.is_some()
    }

    pub fn filler<'a>(&'a self, row: &'a Row) -> Filler<'a> {
        Filler { dialect: self, row, data: Data::new(&row.clone().into()) }
    }

    /// Adds nested parameters to a row, in this dialect's form.
    pub fn add(&self, row: &mut Row, nested: Row) {
        if self.is_go() {
            row.extend(nested);
        } else {
            row.extend(flattened(&nested).into_iter().map(|(key, text)| (key, text.into())));
        }
    }

    /// Counts what generators and templates have made, against one limit for the set.
    pub fn count(&self, bytes: usize) -> Result<(), String> {
        self.filled_bytes.set(self.filled_bytes.get() + bytes);
        if self.filled_bytes.get() > limits::OUTPUT.bytes() {
            return Err(format!("it generates more than the limit of {}", limits::OUTPUT));
        }
        Ok(())
    }
}

impl Filler<'_> {
    pub fn text(&self, text: &str) -> Result<String, String> {
        self.dialect.count(text.len())?;
        if let Some(templates) = &self.dialect.go {
            return templates.render(text, &self.data).map_err(|error| error.to_string());
        }
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("{{")
            && let Some((tag, after)) = after.split_once("}}")
        {
            filled.push_str(before);
            match self.row.get(tag.trim()).and_then(Value::as_str) {
                Some(value) => self.dialect.count(value.len()).map(|()| filled.push_str(value))?,
                None => filled.extend(["{{", tag, "}}"]),
            }
            rest = after;
        }
        Ok(filled + rest)
    }

    /// Each text and each key is a template of its own, so no parameter changes the structure.
    pub fn value(&self, value: &Value, path: &str) -> Result<Value, String> {
        let text = |text: &str| self.text(text).map_err(|error| format!("{path}: {error}"));
        match value {
            Value::String(template) => text(template).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.value(item, path)).collect(),
            Value::Object(fields) => {
                let field = |(key, field)| Ok((text(key)?, self.value(field, &format!("{path}.{key}"))?));
                fields.iter().map(|(key, value)| field((key.as_str(), value))).collect()
            }
            other => self.dialect.count(size_of::<Value>()).map(|()| other.clone()),
        }
    }
}

/// Every scalar as a text, under its dotted path. The items of a list are numbered from 0.
pub fn flattened(row: &Row) -> BTreeMap<String, String> {
    fn add(flat: &mut BTreeMap<String, String>, key: String, value: &Value) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| add(flat, format!("{key}.{name}"), it))
            }
            Value::Array(items) => {
                (0..).zip(items).for_each(|(index, it)| add(flat, format!("{key}.{index}"), it))
            }
            Value::String(text) => drop(flat.insert(key, text.clone())),
            Value::Null => drop(flat.insert(key, "<nil>".to_owned())),
            scalar => drop(flat.insert(key, scalar.to_string())),
        }
    }
    let mut flat = BTreeMap::new();
    row.iter().for_each(|(key, value)| add(&mut flat, key.clone(), value));
    flat
}
