//! Builds JSON values from the parser's events, within the limits.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    mem,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::{Map, Value};

use super::{Cause, Document, Error, pointer_part};
use crate::manifest::{
    limits,
    scalar::{self, Plain},
};

/// Roughly how many bytes a value, and a mapping's first node, take in memory.
const VALUE_BYTES: usize = 32;
const MAPPING_BYTES: usize = 640;
const MAX_DUPLICATES: usize = 20;

/// Yields the documents that are not empty, one at a time, and stops after an error.
pub struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    failed: bool,
    /// The line of the latest event.
    line: u32,
    alias_bytes: usize,
    /// The JSON Pointer of the value being read. `None` unless lines are recorded.
    pointer: Option<String>,
    document: DocumentState,
}

#[derive(Default)]
struct DocumentState {
    anchors: HashMap<usize, Anchored>,
    size: usize,
    deepest: usize,
    duplicates: Vec<(u32, String)>,
    lines: HashMap<String, u32>,
}

struct Anchored {
    value: Value,
    size: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        Self {
            text,
            parser: Parser::new_from_str_with_options(text, options),
            failed: false,
            line: 1,
            alias_bytes: 0,
            pointer: None,
            document: DocumentState::default(),
        }
    }

    /// Also notes the line of each field, for `Document::line_of`.
    pub fn with_lines(self) -> Self {
        Self { pointer: Some(String::new()), ..self }
    }

    fn event(&mut self) -> Result<Option<Event<'a>>, Cause> {
        match self.parser.next().transpose() {
            Ok(event) => Ok(event.map(|(event, span)| {
                self.line = span.start.line() as u32;
                event
            })),
            Err(error) => {
                self.line = error.marker().line() as u32;
                Err(self.no_break_space().unwrap_or_else(|| syntax(&error)))
            }
        }
    }

    /// Reports a no-break space on the failing line or the one before. It comes with text pasted from the web.
    fn no_break_space(&mut self) -> Option<Cause> {
        let mut near = self.text.lines().zip(1..=self.line).skip(self.line.saturating_sub(2) as usize);
        let is_separator = |line: &str| {
            line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
        };
        (_, self.line) = near.find(|(line, _)| is_separator(line))?;
        Some(Cause::Syntax("a no-break space; replace it with an ordinary one".into()))
    }

    fn inner_event(&mut self) -> Result<Event<'a>, Cause> {
        self.event()?.ok_or_else(|| Cause::Syntax("the file ends too early".into()))
    }

    fn document(&mut self) -> Result<Option<Document>, Cause> {
        while let Some(event) = self.event()? {
            if !event.is_node() {
                continue;
            }
            let line = self.line;
            let value = self.node(event, 0)?;
            // Read the document's end event too: the text before a syntax error can look like a whole document.
            self.event()?;
            let DocumentState { duplicates, lines, .. } = mem::take(&mut self.document);
            if !value.is_null() {
                return Ok(Some(Document { value, line, duplicates, lines }));
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Cause> {
        let Some(anchor) = event.anchor_id() else { return self.content(event, depth) };
        let (size, deepest) = (self.document.size, mem::take(&mut self.document.deepest));
        let value = self.content(event, depth)?;
        let (size, height) = (self.document.size - size, self.document.deepest.saturating_sub(depth));
        self.document.deepest = self.document.deepest.max(deepest);
        self.count_alias(size)?;
        self.document.anchors.insert(anchor, Anchored { value: value.clone(), size, height });
        Ok(value)
    }

    fn content(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Cause> {
        match event {
            Event::Scalar { value, style, tag, .. } => {
                self.count_value(VALUE_BYTES + value.len(), depth)?;
                resolve(value, style, tag.as_deref())
            }
            Event::SequenceStart { .. } => self.sequence(depth + 1),
            Event::MappingStart { .. } => self.mapping(depth + 1),
            other => {
                let id = other.alias_id().unwrap_or_default();
                let &Anchored { size, height, .. } =
                    self.document.anchors.get(&id).ok_or(Cause::Recursion)?;
                self.count_alias(size)?;
                self.count_value(size, depth + height)?;
                Ok(self.document.anchors[&id].value.clone())
            }
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Cause> {
        self.count_value(4 * VALUE_BYTES, depth)?;
        let mut items = Vec::new();
        loop {
            match self.inner_event()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.field(|| format!("/{}", items.len()), self.line, event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Cause> {
        self.count_value(MAPPING_BYTES, depth)?;
        let mut fields = Map::new();
        let mut merged = HashSet::new();
        loop {
            let event = self.inner_event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(fields.into());
            }
            let line = self.line;
            if matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))) {
                let event = self.inner_event()?;
                for (key, value) in merge_sources(self.node(event, depth)?)? {
                    merged.insert(key.clone());
                    fields.insert(key, value);
                }
                continue;
            }
            let key = match self.node(event, depth)? {
                Value::String(text) => text,
                other @ (Value::Bool(_) | Value::Number(_)) => other.to_string(),
                _ => return Err(Cause::Key),
            };
            let event = self.inner_event()?;
            let value = self.field(|| pointer_part(&key), line, event, depth)?;
            let repeated = fields.contains_key(&key) && !merged.remove(&key);
            if repeated && self.document.duplicates.len() < MAX_DUPLICATES {
                self.document.duplicates.push((line, key.clone()));
            }
            fields.insert(key, value);
        }
    }

    fn field(
        &mut self,
        part: impl FnOnce() -> String,
        line: u32,
        event: Event<'a>,
        depth: usize,
    ) -> Result<Value, Cause> {
        let Some(pointer) = &mut self.pointer else { return self.node(event, depth) };
        let parent = pointer.len();
        pointer.push_str(&part());
        self.document.size += VALUE_BYTES + pointer.len();
        self.document.lines.insert(pointer.clone(), line);
        let value = self.node(event, depth);
        if let Some(pointer) = &mut self.pointer {
            pointer.truncate(parent);
        }
        value
    }

    fn count_value(&mut self, size: usize, depth: usize) -> Result<(), Cause> {
        self.document.size += size;
        self.document.deepest = self.document.deepest.max(depth);
        if depth > limits::NESTING {
            Err(Cause::TooDeep)
        } else if self.document.size > limits::DOCUMENT.bytes() {
            Err(Cause::TooLarge)
        } else {
            Ok(())
        }
    }

    fn count_alias(&mut self, size: usize) -> Result<(), Cause> {
        self.alias_bytes += size;
        if self.alias_bytes > limits::ALIASES.bytes() { Err(Cause::TooManyAliases) } else { Ok(()) }
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Document, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let document = self.document();
        self.failed = document.is_err();
        document.map_err(|cause| Error { line: self.line, cause }).transpose()
    }
}

fn syntax(error: &ScanError) -> Cause {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Cause::TooDeep,
        ErrorKind::UnexpectedCharacter { character: '`', .. } => {
            Cause::Syntax("a backtick; remove a Markdown code fence, or put the value in quotes".into())
        }
        // The parser's own text would quote the character.
        ErrorKind::UnexpectedCharacter { .. } => {
            Cause::Syntax("a character that is not allowed here; put the value in quotes".into())
        }
        _ => Cause::Syntax(error.info()),
    }
}

/// The fields that `<<` brings, with those of the first mapping last, so that they win.
fn merge_sources(value: Value) -> Result<Vec<(String, Value)>, Cause> {
    let sources = match value {
        Value::Array(sources) => sources,
        single => vec![single],
    };
    let mut fields = Vec::new();
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err(Cause::Merge) };
        fields.extend(source);
    }
    Ok(fields)
}

fn resolve(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Cause> {
    let Some(tag) = tag else {
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        let resolved = if is_plain { scalar::resolve(&text) } else { Plain::Text };
        return match resolved {
            Plain::Text => Ok(text.into()),
            Plain::Value(value) => Ok(value),
            Plain::NotFinite => Err(Cause::NotFinite),
        };
    };
    match (tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(), scalar::resolve(&text)) {
        (Some("binary"), _) => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\n', ' '], "")).map_err(|_| Cause::Tag)?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        (Some("null"), Plain::Value(value @ Value::Null))
        | (Some("bool"), Plain::Value(value @ Value::Bool(_)))
        | (Some("int" | "float"), Plain::Value(value @ Value::Number(_))) => Ok(value),
        (Some("null" | "bool" | "int" | "float"), _) => Err(Cause::Tag),
        _ => Ok(text.into()),
    }
}
