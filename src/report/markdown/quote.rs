//! Quoting untrusted text, so that a forge makes no markup, link or mention of it.

use crate::report::printable;

pub const LONGEST_SPAN: usize = 600;

pub fn clipped(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_SPAN);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

pub fn code(text: &str) -> String {
    span(&clipped(&text.lines().map(str::trim).collect::<Vec<_>>().join(" ")))
}

pub fn span(text: &str) -> String {
    let (text, padding) = (printable(text), if text.contains('`') || text.is_empty() { " " } else { "" });
    let fence = fence(&text, 1);
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// More backticks than the text has in a row, so that it cannot end its own span or block.
pub fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).fold(0, usize::max);
    "`".repeat(least.max(longest + 1))
}

pub fn html(text: &str) -> String {
    printable(&clipped(text)).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
