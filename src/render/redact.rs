//! Redacting the error message of a program that was given secret values.
//!
//! Programs quote their input escaped, cut, encoded and as lists of bytes, so searching for the values would
//! miss some. Instead only the parts that are known to be the program's own text are kept.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::program::printable_message;

/// What Go's YAML and JSON readers say, without the values that they quote.
const PARSER_PHRASES: &[&str] = &[
    r"line \d+: (?:did not find|could not find|found|mapping \w+ are|block sequence)[a-z ]*(?:'[-:,\]}]')?",
    r#"line \d+: mapping key"#,
    r"already defined at line \d+",
    r"unknown anchor",
    r"invalid map key",
    r"cannot unmarshal (?:!!)?(?:string|str|number|bool|array|object|map|seq|int|float)\b",
    r"into Go (?:struct field [\w.]+|value) of type [\w.\[\]]+",
    r"illegal base64 data",
];

/// Whether a program's error message must be redacted.
#[derive(Clone, Copy, PartialEq)]
pub enum Redaction {
    /// The program was given secret values that its staged files do not show.
    Required,
    IfFilesMentionASecret,
}

impl Redaction {
    pub fn required_if(has_secrets: bool) -> Self {
        if has_secrets { Self::Required } else { Self::IfFilesMentionASecret }
    }
}

/// Patterns for the parts of a message that hold no value.
pub struct SafePhrases(Option<Regex>);

impl SafePhrases {
    pub fn new(own: &[&str]) -> Self {
        Self(Regex::new(&[own, PARSER_PHRASES].concat().join("|")).ok())
    }

    pub fn find(&self, message: &str) -> Vec<Range<usize>> {
        self.0.iter().flat_map(|pattern| pattern.find_iter(message)).map(|found| found.range()).collect()
    }
}

/// Whether the text of a manifest, template or kustomization may declare or patch a Secret.
pub fn mentions_a_secret(text: &str) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"[sS]ecret[gG]enerator|stringData|kind[^\n]{1,40}(?-u:\b)Secret(?:List)?(?-u:\b)").ok()
    });
    PATTERN.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

/// The `kept` parts of a message, with `...` for each other part, and then `advice` on how to see it all.
pub fn redact(message: &str, mut kept: Vec<Range<usize>>, advice: &str) -> String {
    kept.sort_by_key(|part| part.start);
    let (mut shown, mut end, mut is_whole) = (String::new(), 0, true);
    for part in kept.into_iter().chain(std::iter::once(message.len()..message.len())) {
        let gap = &message[end..part.start.max(end)];
        // A short run of punctuation only separates the program's phrases, and is safe to show.
        if gap.trim().len() <= 3 && gap.chars().all(|c| c.is_whitespace() || ":;,.-()[]'\"".contains(c)) {
            shown += gap;
        } else {
            shown += " ... ";
            is_whole = false;
        }
        shown += &message[part.start.max(end)..part.end.max(end)];
        end = end.max(part.end);
    }
    let shown = printable_message(&shown.split_whitespace().collect::<Vec<_>>().join(" "));
    if is_whole {
        shown
    } else {
        format!("{shown} (the rest is withheld, as it may quote secret values; {advice})")
    }
}
