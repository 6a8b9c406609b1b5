//! Variables: `${NAME}`, `${NAME:=default}`, and `$${` for a literal `${`. No I/O.

mod document;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use document::{FieldFailure, OPT_OUT, any_text, escape, opts_out};
use serde_json::Value;
use syntax::{Piece, Pieces};

use crate::manifest::{Digest, Hasher, limits};

/// What every variable, and every escape, has in it.
pub const OPENING: &str = "${";
/// Defaults within defaults.
const DEEPEST_DEFAULT: usize = 8;

/// No message holds a value.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VariableError {
    #[error(
        "${{{0}}} is not defined; set it in `vars`, give it a default as in ${{{0}:=default}}, \
         or write $${{{0}}} to keep the text"
    )]
    Undefined(String),
    #[error("${{{0}:= has no closing brace")]
    Unclosed(String),
    #[error("${{{0}}} must be text, a number, true or false")]
    NotAScalar(String),
    #[error("${{{0}}} comes from a Secret, and cannot be in a name, a key or a path, as those are shown")]
    WouldBeShown(String),
    #[error("the defaults of ${{{0}}} are nested deeper than the limit of {DEEPEST_DEFAULT}")]
    TooDeep(String),
    #[error("${{{0}}} takes the release past the limit of {limit}", limit = limits::OUTPUT)]
    TooLarge(String),
    #[error("two keys are the same once their variables are filled")]
    RepeatedKey,
}

impl VariableError {
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Undefined(name)
            | Self::Unclosed(name)
            | Self::NotAScalar(name)
            | Self::WouldBeShown(name)
            | Self::TooDeep(name)
            | Self::TooLarge(name) => Some(name),
            Self::RepeatedKey => None,
        }
    }
}

pub fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && syntax::leading_name(text) == text
}

/// Fills a text that is no document, such as a namespace.
pub fn fill_text(text: &str, variables: &BTreeMap<String, Value>) -> Result<String, VariableError> {
    let mut all = Variables::default();
    all.set(variables.clone(), Secrecy::Public);
    Filling::new(&all).shown_text(text)
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Secrecy {
    Public,
    Secret,
}

#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<String, (Value, Secrecy)>,
    /// Some could not be read, so one that is not defined stays as it is written.
    pub are_incomplete: bool,
}

impl Variables {
    /// Over those that are set already.
    pub fn set(&mut self, values: impl IntoIterator<Item = (String, Value)>, secrecy: Secrecy) {
        self.values.extend(values.into_iter().map(|(name, value)| (name, (value, secrecy))));
    }

    pub fn values_of<'a>(&'a self, mentions: &'a Mentions) -> impl Iterator<Item = &'a Value> {
        mentions.names.iter().filter_map(|name| Some(&self.values.get(name)?.0))
    }

    /// Of the mentioned variables only. `None` if filling would change nothing.
    pub fn digest(&self, mentions: &Mentions) -> Option<Digest> {
        let used: Vec<_> = mentions.names.iter().map(|name| (name, self.values.get(name))).collect();
        (!used.is_empty() || mentions.has_escape).then(|| Hasher::default().add_json(&used).finish())
    }
}

/// The variables that some texts use.
#[derive(Clone, Default)]
pub struct Mentions {
    names: BTreeSet<String>,
    has_escape: bool,
}

impl Mentions {
    pub fn add_text(&mut self, text: &str) {
        for (at, _) in text.match_indices(OPENING) {
            let rest = &text[at + OPENING.len()..];
            let name = syntax::leading_name(rest);
            if text[..at].ends_with('$') {
                self.has_escape = true;
            } else if !name.is_empty() && ["}", ":="].iter().any(|end| rest[name.len()..].starts_with(end)) {
                self.names.insert(name.to_owned());
            }
        }
    }

    pub fn add_document(&mut self, value: &Value) {
        any_text(value, &mut |text| {
            self.add_text(text);
            false
        });
    }

    pub fn extend(&mut self, other: &Self) {
        self.names.extend(other.names.iter().cloned());
        self.has_escape |= other.has_escape;
    }
}

/// Fills the texts and documents of one release, within one limit on their size.
pub struct Filling<'a> {
    variables: &'a Variables,
    added_bytes: usize,
    /// The secret values that were used, and the texts that they went into.
    pub secrets: Vec<String>,
}

/// Whether a text shows in reports even where an object's values are masked.
#[derive(Clone, Copy, PartialEq)]
enum Exposure {
    Maskable,
    AlwaysShown,
}

impl<'a> Filling<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self { variables, added_bytes: 0, secrets: Vec::new() }
    }

    /// For a path, a name or a key, in which no secret value may be.
    pub fn shown_text(&mut self, text: &str) -> Result<String, VariableError> {
        self.text(text, Exposure::AlwaysShown)
    }

    fn text(&mut self, text: &str, exposure: Exposure) -> Result<String, VariableError> {
        let (mut filled, secrets_before) = (String::new(), self.secrets.len());
        self.append(&mut filled, text, exposure, 0)?;
        if self.secrets.len() > secrets_before {
            self.secrets.push(filled.clone());
        }
        Ok(filled)
    }

    fn append(
        &mut self,
        filled: &mut String,
        text: &str,
        exposure: Exposure,
        depth: usize,
    ) -> Result<(), VariableError> {
        for piece in Pieces::of(text) {
            let (name, default, written) = match piece? {
                Piece::Text(text) => {
                    filled.push_str(text);
                    continue;
                }
                Piece::Variable { name, default, written } => (name, default, written),
            };
            // As in a shell, a default stands in for an empty value too.
            let value = self.variables.values.get(name).filter(|(value, _)| default.is_none() || value != "");
            match (value, default) {
                (Some((value, secrecy)), _) => filled.push_str(&self.value(name, value, *secrecy, exposure)?),
                (None, Some(_)) if depth == DEEPEST_DEFAULT => {
                    return Err(VariableError::TooDeep(name.into()));
                }
                (None, Some(default)) => self.append(filled, default, exposure, depth + 1)?,
                (None, None) if self.variables.are_incomplete => filled.push_str(written),
                (None, None) => return Err(VariableError::Undefined(name.into())),
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        name: &str,
        value: &Value,
        secrecy: Secrecy,
        exposure: Exposure,
    ) -> Result<String, VariableError> {
        if (secrecy, exposure) == (Secrecy::Secret, Exposure::AlwaysShown) {
            return Err(VariableError::WouldBeShown(name.into()));
        } else if self.added_bytes > limits::OUTPUT.bytes() {
            return Err(VariableError::TooLarge(name.into()));
        }
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(VariableError::NotAScalar(name.into())),
        };
        self.added_bytes += text.len();
        if secrecy == Secrecy::Secret {
            self.secrets.push(text.clone());
        }
        Ok(text)
    }

    /// The number or boolean that `text` stands for, if it is just one variable of such a type.
    fn typed_value(&self, text: &str) -> Option<&'a Value> {
        let Piece::Variable { name, written, .. } = Pieces::of(text).next()?.ok()? else { return None };
        let (value, secrecy) = self.variables.values.get(name).filter(|_| written == text)?;
        (*secrecy == Secrecy::Public && (value.is_number() || value.is_boolean())).then_some(value)
    }
}
