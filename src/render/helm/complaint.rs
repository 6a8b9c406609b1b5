//! Helm's error, without the secret values that it may quote.

use std::{collections::HashSet, ops::Range, sync::LazyLock};

use crate::render::{
    Error,
    excerpt::{Phrases, excerpt, mentions_a_secret},
    input::Role,
    program::tidy,
    stage::{Stage, Workspace},
};

static PHRASES: LazyLock<Phrases> = LazyLock::new(|| {
    Phrases::new(&[
        r"[\w./-]+/templates/[\w./-]+(?::\d+)*",
        r"template:|(?:execution|parse) error at|YAML parse error on|error converting YAML to JSON: yaml",
        // The expression that failed, unless it has a literal in it.
        r"at <[\w.$ |()]+>",
        r"error calling \w+|nil pointer evaluating [\w .{}*]+|range can't iterate|can't evaluate field \w+",
        r"wrong type for value; expected [\w .{}\[\]]+; got [\w.\[\]]+|wrong number of args for \w+",
        r#"function "\w+" not defined|no template "[\w./-]+"|undefined variable "\$\w*""#,
        r"unexpected EOF|unexpected \{\{\w+\}\}|unclosed action|unterminated quoted string|bad character",
        r"incompatible types for comparison|invalid value; expected \w+|index of (?:untyped nil|nil pointer)",
        r"values don't meet the specifications of the schema\(s\)(?: in the following chart\(s\))?",
        r"- at '[\w./~-]*'|got [a-z]+, want [a-z]+(?: or [a-z]+)*|missing propert(?:y|ies) '[\w.-]+'",
        r"additional properties '[\w.-]+'|not allowed|does not match pattern|value must be(?: one of)?",
        r"(?:min|max)(?:imum|Length|Items):|is not valid",
        r"Invalid type\. Expected: [a-z]+, given: [a-z]+|Does not match pattern|is required",
        r"chart requires kubeVersion: [\w .<>=^~|,*-]+ which is incompatible with Kubernetes v[\w.+-]+",
        r"validation: chart\.metadata[\w.]*|library charts are not installable|invalid release name",
        r"[Kk]ubernetes cluster unreachable|connection refused|i/o timeout|is forbidden",
        r#"cannot (?:get|list) resource "[\w./-]+""#,
    ])
});

/// Never standard output, which holds rendered Secrets, nor Helm's warnings, which quote values.
///
/// `has_secrets` says that Helm had some which the chart's own text does not show. Blocks.
pub fn complaint(
    stderr: &str,
    stage: &Stage,
    workspace: &Workspace,
    has_secrets: bool,
) -> Result<String, Error> {
    let text = stderr.split_once("Error: ").map_or(stderr, |(_, rest)| rest);
    let text = text.split("Use --debug flag").next().unwrap_or_default();
    let text = text.replace(&format!("{}/", workspace.path().display()), "");
    let templates = stage.text(|file| file.role == Role::Template)?;
    // Any value of a chart that makes a Secret may be meant for it.
    if !has_secrets
        && !mentions_a_secret(&templates)
        && !mentions_a_secret(&stage.text(|file| file.role == Role::Values)?)
    {
        return Ok(tidy(&text));
    }
    let mut kept = PHRASES.find(&text);
    kept.extend(authors_words(&text, &templates));
    Ok(excerpt(&text, kept, "`helm template` shows it all"))
}

/// What `required` and `fail` say, as far as two words in a row stand so in a template.
fn authors_words(message: &str, templates: &str) -> Vec<Range<usize>> {
    let Some(start) = message.find("execution error at") else { return Vec::new() };
    let templates = templates.replace("\\n", " ");
    let written: HashSet<_> = pairs(&templates).map(|(pair, _)| pair).collect();
    let kept = pairs(message).filter(|(pair, place)| place.start > start && written.contains(pair));
    kept.map(|(_, place)| place).collect()
}

/// Each two words in a row, and where they stand.
fn pairs(text: &str) -> impl Iterator<Item = ([&str; 2], Range<usize>)> {
    let pieces = text.split(|c: char| c.is_ascii_whitespace() || matches!(c, '"' | '`' | '\\'));
    // Each separator is one byte long.
    let placed = pieces.scan(0, |next, word| Some((std::mem::replace(next, *next + word.len() + 1), word)));
    let words = placed.filter(|(_, word)| !word.is_empty());
    words
        .clone()
        .zip(words.skip(1))
        .map(|((start, first), (at, second))| ([first, second], start..at + second.len()))
}
