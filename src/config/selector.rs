//! A label selector, written as for kubectl.

use std::{collections::BTreeMap, fmt, str::FromStr};

use kube::core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Selector {
    text: String,
    requirements: Vec<Expression>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a label requirement: write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"
)]
pub struct InvalidSelector(String);

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|requirement| requirement.matches(labels))
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parsed =
            parts.map(|part| requirement(part.trim()).ok_or_else(|| InvalidSelector(part.to_owned())));
        Ok(Self { text: text.trim().to_owned(), requirements: parsed.collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

written_as_string!(Selector);

fn requirement(text: &str) -> Option<Expression> {
    if let Some((head, set)) = text.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(word).collect::<Option<_>>()?;
        return match head.trim().rsplit_once(' ')? {
            (key, "in") => Some(Expression::In(word(key)?, values)),
            (key, "notin") => Some(Expression::NotIn(word(key)?, values)),
            _ => None,
        };
    }
    Some(if let Some((key, value)) = text.split_once("!=") {
        Expression::NotEqual(word(key)?, word(value)?)
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        Expression::Equal(word(key)?, word(value)?)
    } else if let Some(key) = text.strip_prefix('!') {
        Expression::DoesNotExist(word(key)?)
    } else {
        Expression::Exists(word(text)?)
    })
}

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    (is_plain && !text.is_empty()).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_requirement_is_read() {
        let labels = [("shard", "a"), ("tier", "apps")].map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["", "shard=a", "shard == a, tier", "x!=b", "shard in (b, a),!x", "tier notin (infra)"] {
            assert!(matches(text), "{text}");
        }
        for text in ["shard=b", "shard=a,x", "!tier", "shard!=a", "shard in (b,c)", "shard notin (a,b)"] {
            assert!(!matches(text), "{text}");
        }
        for text in ["shard=a,", "shard: a", "shard in (a", "shard of (a)", "=a", "a=b=c"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
