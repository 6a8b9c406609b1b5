//! Reads YAML and JSON as kubectl does. No message quotes a value: any of them may be secret.

mod reader;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::HashMap};

pub use reader::Reader;
use serde_json::Value;

use super::limits;
use crate::config::decode_text;

pub struct Document {
    pub value: Value,
    /// Where its content starts.
    pub line: u32,
    /// Keys that were written twice, with the line of the second, which wins.
    pub duplicates: Vec<(u32, String)>,
    /// By JSON Pointer. Empty unless the reader was made `with_lines`.
    lines: HashMap<String, u32>,
}

impl Document {
    /// The line of the field at a JSON Pointer, or of the nearest one above it.
    pub fn line_of(&self, mut pointer: &str) -> u32 {
        loop {
            match (self.lines.get(pointer), pointer.rsplit_once('/')) {
                (Some(line), _) => return *line,
                (None, Some((parent, _))) => pointer = parent,
                (None, None) => return self.line,
            }
        }
    }

    pub fn warnings(&self, file: &str) -> impl Iterator<Item = String> {
        self.duplicates
            .iter()
            .map(move |(line, key)| format!("{file}:{line}: the key {key:?} is repeated; the last one wins"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: u32,
    pub cause: Cause,
}

impl Error {
    pub fn in_file(&self, file: &str) -> String {
        format!("{file}:{}: {}", self.line, self.cause)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("this is not UTF-8 text; save the file as UTF-8")]
    Encoding,
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error(
        "a key must be text; if this is a template such as {{{{ name }}}}, render it or put it in quotes"
    )]
    Key,
    #[error("only mappings can be merged with <<")]
    Merge,
    #[error("an alias refers to the value that contains it")]
    Recursion,
    #[error("Kubernetes has no infinity or NaN; put the value in quotes if it is text")]
    NotFinite,
    #[error("the value does not fit its tag")]
    Tag,
    #[error("nested deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
    #[error("aliases expand past the limit of {}", limits::ALIASES)]
    TooManyAliases,
    #[error("this document takes more than the limit of {} once read; split it", limits::DOCUMENT)]
    TooLarge,
}

/// As `decode_text`, but also refuses NUL characters, which mean binary data or UTF-16 with no byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let wrong_encoding = |line: usize| Error { line: line as u32, cause: Cause::Encoding };
    let text = decode_text(bytes).map_err(|error| wrong_encoding(error.line))?;
    match text.split_once('\0') {
        Some((before, _)) => Err(wrong_encoding(before.matches('\n').count() + 1)),
        None => Ok(text),
    }
}

/// All the documents of a small file, with the line of each field.
pub fn read(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    Reader::new(&decode(bytes)?).with_lines().collect()
}

/// One part of a JSON Pointer.
pub fn pointer_part(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}
