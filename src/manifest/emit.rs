//! Prints YAML that kubectl reads back to the same value.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::{self, Plain};

/// Parsers look at most 1,024 characters ahead for a key's colon.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document, with no `---`, ending in a newline.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, 0);
    out
}

/// Continues the current line, and indents further lines by `indent`.
fn write_value(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                write_field(out, key, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                write_value(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => write_block(out, text, indent),
        Value::String(text) => {
            write_text(out, text);
            out.push('\n');
        }
        other => drop(writeln!(out, "{other}")),
    }
}

fn write_field(out: &mut String, key: &str, value: &Value, indent: usize) {
    let start = out.len();
    write_text(out, key);
    if out.len() - start > LONGEST_SIMPLE_KEY {
        out.insert_str(start, "? ");
        out.push('\n');
        pad(out, indent);
    }
    let (own_line, inner) = match value {
        Value::Object(fields) if !fields.is_empty() => (true, indent + 2),
        Value::Array(items) if !items.is_empty() => (true, indent),
        _ => (false, indent + 2),
    };
    out.push_str(if own_line { ":\n" } else { ": " });
    pad(out, if own_line { inner } else { 0 });
    write_value(out, value, inner);
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

/// Control characters, line breaks of YAML 1.1, and marks that reorder or hide text in a terminal.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.trim().is_empty()
        && !text.contains(|c| needs_escape(c) && c != '\n' && c != '\t')
}

fn write_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.starts_with([' ', '\t', '\n']) { "|2" } else { "|" });
    let body = text.strip_suffix('\n');
    out.push_str(match body {
        None => "-\n",
        Some(body) if body.ends_with('\n') => "+\n",
        Some(_) => "\n",
    });
    for line in body.unwrap_or(text).split('\n') {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}

fn write_text(out: &mut String, text: &str) {
    if can_be_plain(text) {
        return out.push_str(text);
    }
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if needs_escape(c) => drop(write!(out, "\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

fn can_be_plain(text: &str) -> bool {
    let has_safe_start = text.starts_with(|c: char| c.is_alphanumeric() || "/_$(^.+".contains(c))
        || text.trim_start_matches('-').starts_with(char::is_alphabetic) && !text.starts_with("---");
    // Other readers take these for dates, or for numbers in base 60 or of any size.
    let looks_numeric = text.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == '+')
        && (text.starts_with("0x") || text.chars().all(|c| c.is_ascii_digit() || "_:.+-eEtTZ ".contains(c)));
    has_safe_start
        && !looks_numeric
        && !text.starts_with("...")
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
        && matches!(scalar::resolve(text), Plain::Text)
}
