//! Setting a chart's values as `helm --set` does.

use serde_json::{Map, Value};

use crate::release::TargetPath;

#[derive(Clone, Copy, PartialEq)]
pub enum Typing {
    /// `--set`
    Inferred,
    /// `--set-string`
    Text,
    /// `--set-literal`
    Literal,
}

/// Reads `KEY=VALUE`, or several with commas between them. No error quotes a value.
pub fn set(values: &mut Map<String, Value>, assignments: &str, typing: Typing) -> Result<(), String> {
    let mut rest = assignments;
    while !rest.is_empty() {
        let (key, after) = split_at_unescaped(rest, &['=', ',']);
        let Some(text) = after.strip_prefix('=') else {
            return Err("a comma starts another assignment, as in `helm --set`; write it as `\\,`".to_owned());
        };
        let path = TargetPath::parse(key).ok_or("the key is not a path such as `a.b[0].c`")?;
        let value;
        (value, rest) = match typing {
            Typing::Literal => (text.into(), ""),
            _ => read_value(text, typing)?,
        };
        path.set(values, value);
    }
    Ok(())
}

/// A value, and what follows the comma after it.
fn read_value(text: &str, typing: Typing) -> Result<(Value, &str), String> {
    let Some(mut rest) = text.strip_prefix('{') else {
        let (value, after) = split_at_unescaped(text, &[',']);
        return Ok((typed(value, typing), after.strip_prefix(',').unwrap_or(after)));
    };
    let mut items = Vec::new();
    loop {
        let (item, after) = split_at_unescaped(rest, &[',', '}']);
        items.push(typed(item, typing));
        if let Some(after) = after.strip_prefix('}') {
            return Ok((items.into(), after.strip_prefix(',').unwrap_or(after)));
        }
        rest = after.strip_prefix(',').ok_or("a list that starts with `{` must end with `}`")?;
    }
}

fn split_at_unescaped<'a>(text: &'a str, stops: &[char]) -> (&'a str, &'a str) {
    let mut is_escaped = false;
    let is_stop = |c: char| {
        let stops_here = !is_escaped && stops.contains(&c);
        is_escaped = !is_escaped && c == '\\';
        stops_here
    };
    text.split_at(text.find(is_stop).unwrap_or(text.len()))
}

fn typed(escaped: &str, typing: Typing) -> Value {
    let (mut text, mut chars) = (String::new(), escaped.chars());
    while let Some(c) = chars.next() {
        text.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    match text.to_ascii_lowercase().as_str() {
        _ if typing != Typing::Inferred => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        // A leading zero keeps a number as text.
        digits if digits == "0" || !digits.starts_with('0') => {
            digits.parse::<i64>().map_or_else(|_| text.into(), Value::from)
        }
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str, typing: Typing) -> Result<Value, String> {
        let mut values = Map::new();
        set(&mut values, text, typing).map(|()| values.into())
    }

    #[test]
    fn values_get_the_types_that_helm_gives_them() {
        let all = parsed(r"a.b=3,c=007,d=TRUE,e=1.5,f={x,2},g=x\,y,h\.i=a=b,j=", Typing::Inferred);
        let expected = json!({
            "a": {"b": 3}, "c": "007", "d": true, "e": "1.5", "f": ["x", 2], "g": "x,y", "h.i": "a=b", "j": "",
        });
        assert_eq!(all, Ok(expected));
        assert_eq!(parsed("a=3", Typing::Text), Ok(json!({"a": "3"})));
        assert_eq!(parsed(r"a={x,y\z", Typing::Literal), Ok(json!({"a": r"{x,y\z"})));
    }

    #[test]
    fn a_stray_comma_is_an_error_that_quotes_nothing() {
        assert!(!parsed("a=hunter,two", Typing::Inferred).unwrap_err().contains("two"));
    }
}
