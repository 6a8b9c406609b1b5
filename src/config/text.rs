//! Turning a file's bytes into text.

use std::{borrow::Cow, fmt};

/// Reads UTF-8, with or without a byte order mark, or UTF-16 with one. The mark is removed.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, MalformedText> {
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    Err(MalformedText { line: before.matches('\n').count() + 1, lossy: text.into_owned() })
}

#[derive(thiserror::Error)]
#[error("line {line} is not UTF-8 text; save the file as UTF-8")]
pub struct MalformedText {
    /// The first line with a malformed byte, counted from 1.
    pub line: usize,
    lossy: String,
}

impl MalformedText {
    /// The text with U+FFFD in place of each malformed sequence.
    ///
    /// Only for files that git or ssh read as bytes, and in which people therefore have comments in
    /// other encodings: `known_hosts`, `.gitmodules` and public keys.
    pub fn into_lossy<'a>(self) -> Cow<'a, str> {
        self.lossy.into()
    }
}

/// Leaves the text out, because it may be a secret.
impl fmt::Debug for MalformedText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("MalformedText").field("line", &self.line).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_selects_the_encoding_and_is_removed() {
        let marked = "\u{feff}é\n";
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["é\n".as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode_text(bytes).unwrap(), "é\n");
        }
    }

    #[test]
    fn malformed_text_is_an_error_that_names_the_line_and_quotes_nothing() {
        let error = decode_text(b"first\nhunter\xfc\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not UTF-8 text; save the file as UTF-8");
        assert!(!format!("{error:?}").contains("hunter"));
        assert_eq!(error.into_lossy(), "first\nhunter\u{fffd}\n");
    }

    #[test]
    fn truncated_utf16_is_malformed() {
        assert!(decode_text(b"\xff\xfea\0b").is_err());
    }
}
