//! Splits a text at its variables. Any other `${`, such as a shell's `${1}` or `${NAME%.*}`, is text.

use super::{OPENING, VariableError};

pub enum Piece<'a> {
    Text(&'a str),
    Variable { name: &'a str, default: Option<&'a str>, written: &'a str },
}

pub struct Pieces<'a> {
    rest: &'a str,
}

impl<'a> Pieces<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { rest: text }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// The piece at a `${`.
    fn at_opening(&mut self) -> Result<Piece<'a>, VariableError> {
        let name = leading_name(&self.rest[OPENING.len()..]);
        let name_end = OPENING.len() + name.len();
        let after_name = &self.rest[name_end..];
        if !name.is_empty() && after_name.starts_with('}') {
            return Ok(Piece::Variable { name, default: None, written: self.take(name_end + 1) });
        }
        let Some(after_sign) = after_name.strip_prefix(":=").filter(|_| !name.is_empty()) else {
            return Ok(Piece::Text(self.take(OPENING.len())));
        };
        let length = closing_brace(after_sign).ok_or_else(|| VariableError::Unclosed(name.to_owned()))?;
        let written = self.take(name_end + ":=".len() + length + 1);
        Ok(Piece::Variable { name, default: Some(&after_sign[..length]), written })
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Result<Piece<'a>, VariableError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Piece::Text(match self.rest.find(OPENING) {
            None if self.rest.is_empty() => return None,
            None => self.take(self.rest.len()),
            Some(0) => return Some(self.at_opening()),
            Some(1) if self.rest.starts_with('$') => &self.take(1 + OPENING.len())[1..],
            Some(at) if self.rest[..at].ends_with('$') => self.take(at - 1),
            Some(at) => self.take(at),
        })))
    }
}

/// Empty if the text does not start with a name.
pub fn leading_name(text: &str) -> &str {
    let length = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &text[..length] }
}

/// A default may hold braces in pairs.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    for (at, brace) in text.match_indices(['{', '}']) {
        match (brace, open) {
            ("}", 0) => return Some(at),
            ("}", _) => open -= 1,
            _ => open += 1,
        }
    }
    None
}
