//! The `targetPath` of `valuesFrom`, written as for Helm's `--set`: `a.b[0].c`, with `\.` for a dot in a key.

use serde_json::{Map, Value};

use crate::manifest::limits;

const HIGHEST_INDEX: usize = 999;

pub struct TargetPath(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
}

impl TargetPath {
    /// `None` if it is not valid.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut steps, mut chars) = (Vec::new(), text.chars().peekable());
        loop {
            let mut key = String::new();
            while let Some(c) = chars.next_if(|c| !matches!(c, '.' | '[')) {
                key.push(if c == '\\' { chars.next()? } else { c });
            }
            steps.push(Step::Key(Some(key).filter(|key| !key.is_empty())?));
            while chars.next_if_eq(&'[').is_some() {
                let digits: String = std::iter::from_fn(|| chars.next_if(char::is_ascii_digit)).collect();
                chars.next_if_eq(&']')?;
                steps.push(Step::Index(digits.parse().ok().filter(|index| *index <= HIGHEST_INDEX)?));
            }
            match chars.next() {
                None => return (steps.len() <= limits::DEPTH).then_some(Self(steps)),
                Some('.') => {}
                Some(_) => return None,
            }
        }
    }

    /// Whatever is in the way is replaced.
    pub fn set(&self, values: &mut Map<String, Value>, value: Value) {
        let mut root = Value::Object(std::mem::take(values));
        *self.0.iter().fold(&mut root, |parent, step| step.enter(parent)) = value;
        if let Value::Object(fields) = root {
            *values = fields;
        }
    }
}

impl Step {
    fn enter<'a>(&self, parent: &'a mut Value) -> &'a mut Value {
        match self {
            Self::Key(key) => {
                if !parent.is_object() {
                    *parent = Map::new().into();
                }
                &mut parent[key]
            }
            Self::Index(index) => {
                let mut items = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
                items.resize(items.len().max(index + 1), Value::Null);
                *parent = items.into();
                &mut parent[index]
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_sets_one_value_beside_the_others() {
        let mut values = Map::new();
        for path in ["a", "a.b", r"a.c\.d", "e[1].f", "e[0][0]"] {
            TargetPath::parse(path).unwrap().set(&mut values, json!("x"));
        }
        assert_eq!(Value::from(values), json!({"a": {"b": "x", "c.d": "x"}, "e": [["x"], {"f": "x"}]}));
        for path in ["", "a.", ".a", "a..b", "a[", "a[x]", "a[0]b", "a[1000]", "a\\"] {
            assert!(TargetPath::parse(path).is_none(), "{path}");
        }
    }
}
