//! `spec.postBuild`: where the variables come from, and filling them into a built object.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    KUSTOMIZE_GROUP,
    common::missing,
    controllers::Controller,
    envsubst::{self, Variables},
};
use crate::{
    compat::{Declaration, Known, Lookup, Stop, data_id, refuse},
    manifest::yaml,
    release::{Added, DataKind},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PostBuildField {
    #[serde(default)]
    substitute: BTreeMap<String, String>,
    #[serde(default)]
    substitute_from: Vec<SubstituteFrom>,
    substitute_strategy: Option<Strategy>,
}

#[derive(PartialEq, Deserialize)]
enum Strategy {
    WithVariables,
    Always,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubstituteFrom {
    kind: DataKind,
    name: String,
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Substitution {
    values: BTreeMap<String, String>,
    secret_names: BTreeSet<String>,
    undefined: Undefined,
}

/// What becomes of a variable that has no value and no default.
#[derive(Clone, Copy, PartialEq, Serialize)]
enum Undefined {
    Error,
    Empty,
    /// It may be in an object that there was no cluster to read.
    Kept,
}

impl PostBuildField {
    /// `None` if Flux would substitute nothing, and so leave `$$` and defaults as they are.
    pub fn resolve(
        self,
        declaration: &Declaration,
        controller: &Controller,
        known: &dyn Known,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Substitution>, Stop> {
        let is_strict = controller.gate("StrictPostBuildSubstitutions").or(controller.is_at_least((1, 9)));
        let undefined = if is_strict == Some(true) { Undefined::Error } else { Undefined::Empty };
        let mut all = Substitution { values: BTreeMap::new(), secret_names: BTreeSet::new(), undefined };
        for SubstituteFrom { kind, name, optional } in self.substitute_from {
            let id = data_id(kind, declaration.namespace(), &name);
            match known.object(&id)? {
                Lookup::Found(object) => all.add(object.texts(), |text| object.secrecy.covers(text))?,
                Lookup::Missing if optional => {}
                Lookup::Missing => return Err(missing(&id)),
                Lookup::Unknown => {
                    all.undefined = Undefined::Kept;
                    warnings.push(format!(
                        "{id}: its variables stay as they are written, as it cannot be read here"
                    ));
                }
            }
        }
        all.add(self.substitute, |text| declaration.object.secrecy.covers(text))?;
        let runs = !all.values.is_empty() || self.substitute_strategy == Some(Strategy::Always);
        Ok(runs.then_some(all))
    }
}

impl Substitution {
    fn add(
        &mut self,
        values: BTreeMap<String, String>,
        is_secret: impl Fn(&str) -> bool,
    ) -> Result<(), Stop> {
        for (name, value) in values {
            let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_identifier {
                return refuse(format!("spec.postBuild: {name:?} is no name for a variable"));
            }
            self.secret_names.remove(&name);
            self.secret_names.extend(is_secret(&value).then(|| name.clone()));
            self.values.insert(name, value.replace('\n', ""));
        }
        Ok(())
    }

    pub fn is_incomplete(&self) -> bool {
        self.undefined == Undefined::Kept
    }

    pub fn apply(&self, object: &mut Value) -> Result<Added, String> {
        let key = format!("{KUSTOMIZE_GROUP}/substitute");
        if ["labels", "annotations"].iter().any(|field| object["metadata"][field][&key] == "disabled") {
            return Ok(Added::default());
        }
        let mut filling =
            Filling { substitution: self, secret_texts: Vec::new(), undefined: BTreeSet::new() };
        filling.value(object)?;
        let Filling { secret_texts, undefined, .. } = filling;
        let names = undefined.into_iter().collect::<Vec<_>>().join(", ");
        let warning = match self.undefined {
            _ if names.is_empty() => None,
            Undefined::Error => return Err(format!("postBuild has no variable {names}")),
            Undefined::Empty => {
                Some(format!("postBuild has no variable {names}: it is empty, as before Flux 2.9"))
            }
            Undefined::Kept => None,
        };
        Ok(Added { secret_texts, warning })
    }
}

struct Filling<'a> {
    substitution: &'a Substitution,
    secret_texts: Vec<String>,
    undefined: BTreeSet<String>,
}

impl Filling<'_> {
    fn value(&mut self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) if text.contains('$') => *value = self.scalar(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.value(item))?,
            Value::Object(fields) => {
                fields.values_mut().try_for_each(|field| self.value(field))?;
                let keys: Vec<_> = fields.keys().filter(|key| key.contains('$')).cloned().collect();
                for key in keys {
                    let filled = self.scalar(&key)?;
                    let filled = filled.as_str().map_or_else(|| filled.to_string(), str::to_owned);
                    fields.remove(&key).map(|field| fields.insert(filled, field));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Flux edits the object's YAML as Go prints it, and parses that again. So the quotes in git count for nothing,
    /// and a text that Go prints without any takes the type of what it has become.
    fn scalar(&mut self, text: &str) -> Result<Value, String> {
        let filled = envsubst::substitute(text, self).map_err(|error| error.to_string())?;
        if filled == text || !is_printed_plain(text) {
            return Ok(filled.into());
        }
        let documents = yaml::read(format!("key: {filled}").as_bytes()).unwrap_or_default();
        let parsed = documents
            .into_iter()
            .next()
            .and_then(|mut document| document.value.get_mut("key").map(Value::take));
        parsed.ok_or_else(|| "a value is no valid YAML once its variables are filled in".to_owned())
    }
}

impl Variables for Filling<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.substitution.values.get(name).map(String::as_str)
    }

    fn undefined(&mut self, name: &str, written: &str) -> String {
        self.undefined.insert(name.to_owned());
        if self.substitution.undefined == Undefined::Kept { written.to_owned() } else { String::new() }
    }

    fn note_use(&mut self, name: &str, result: &str) {
        if self.substitution.secret_names.contains(name) && !result.is_empty() {
            // Quotes around a value are gone once it has been parsed.
            self.secret_texts.push(result.trim_matches(['"', '\'']).to_owned());
        }
    }
}

fn is_printed_plain(text: &str) -> bool {
    let starts_with_indicator = text.starts_with(|c| "#,[]{}&*!|>'\"%@` ".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start));
    let has_indicator = text.ends_with([':', ' ']) || text.contains(": ") || text.contains(" #");
    !starts_with_indicator && !has_indicator && !text.contains(|c: char| c.is_control() || c > '\u{ffff}')
}
