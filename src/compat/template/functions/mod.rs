//! The functions that templates may call besides Go's own. Their names and behaviour are Sprig's.

mod collections;
mod encoding;
mod names;
mod numbers;
mod patterns;
mod text;

use gotmpl::Value;
pub use names::normalize;

use super::{Flavor, value::Map};
use crate::manifest::limits;

type Outcome<T = Value> = Result<T, String>;
type Function = fn(Arguments) -> Outcome;

pub fn named(name: &str, flavor: Flavor) -> Option<Function> {
    let name = without_must(name);
    [text::named, patterns::named, collections::named, numbers::named, encoding::named]
        .iter()
        .find_map(|named| named(&name))
        .or_else(|| names::named(&name, flavor))
}

pub fn changes_its_argument(name: &str) -> bool {
    matches!(&*without_must(name), "set" | "unset" | "merge" | "mergeOverwrite")
}

/// `mustToJson` is `toJson` with errors reported, which every function here does.
fn without_must(name: &str) -> String {
    let mut rest = name.strip_prefix("must").unwrap_or_default().chars();
    match rest.next() {
        Some(first) if first.is_ascii_uppercase() => {
            format!("{}{}", first.to_ascii_lowercase(), rest.as_str())
        }
        _ => name.to_owned(),
    }
}

#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a [Value]);

impl<'a> Arguments<'a> {
    fn any(self, index: usize) -> Outcome<&'a Value> {
        self.0.get(index).ok_or_else(|| format!("it needs at least {} arguments", index + 1))
    }

    fn from(self, index: usize) -> &'a [Value] {
        self.0.get(index..).unwrap_or_default()
    }

    /// Names the type and not the value, which may be a secret.
    fn mismatch(self, index: usize, wanted: &str) -> String {
        let found = self.0.get(index).map_or("nothing", Value::type_name);
        format!("argument {} must be {wanted}, not {found}", index + 1)
    }

    fn text(self, index: usize) -> Outcome<&'a str> {
        self.any(index)?.as_str().ok_or_else(|| self.mismatch(index, "a string"))
    }

    fn int(self, index: usize) -> Outcome<i64> {
        self.any(index)?.as_int().ok_or_else(|| self.mismatch(index, "an integer"))
    }

    fn count(self, index: usize) -> Outcome<usize> {
        self.int(index)?.try_into().map_err(|_| format!("argument {} must not be negative", index + 1))
    }

    fn flag(self, index: usize) -> Outcome<bool> {
        match self.any(index)? {
            Value::Bool(flag) => Ok(*flag),
            _ => Err(self.mismatch(index, "true or false")),
        }
    }

    fn list(self, index: usize) -> Outcome<&'a [Value]> {
        match self.any(index)? {
            Value::List(items) => Ok(items),
            _ => Err(self.mismatch(index, "a list")),
        }
    }

    /// A missing value counts as an empty map, as in Go.
    fn map(self, index: usize) -> Outcome<&'a Map> {
        static EMPTY: Map = Map::new();
        match self.any(index)? {
            Value::Map(fields) => Ok(fields),
            Value::Nil => Ok(&EMPTY),
            _ => Err(self.mismatch(index, "a map")),
        }
    }
}

/// For a function whose result can be far larger than its arguments: checks before it allocates.
fn check_size(count: usize, each: usize) -> Outcome<()> {
    if count.saturating_mul(each) > limits::FILE.bytes() {
        return Err(format!("the result could be larger than the limit of {}", limits::FILE));
    }
    Ok(())
}

fn list_of<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    Value::List(items.into_iter().map(Into::into).collect())
}

/// The parts of a string, of which there can be as many as it has bytes.
fn parts<'a>(parts: impl Iterator<Item = &'a str> + Clone) -> Outcome<Vec<Value>> {
    check_size(parts.clone().count(), super::budget::STEP)?;
    Ok(parts.map(Into::into).collect())
}
