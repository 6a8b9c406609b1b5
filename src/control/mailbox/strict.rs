//! Reading JSON so that no field is ignored. serde's own switch for that does not work with `flatten`.

use std::collections::BTreeSet;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// A field of the input that the parsed value does not write back.
struct UnwrittenField {
    pointer: String,
    path: String,
}

/// The error names the field.
pub fn parse<T: Serialize + DeserializeOwned>(input: &Value) -> Result<T, String> {
    let parsed: T = serde_path_to_error::deserialize(input).map_err(|error| error.to_string())?;
    let (written, mut unwritten, mut tried) = (json!(parsed), Vec::new(), BTreeSet::new());
    find_unwritten(input, &written, "", "", &mut unwritten);
    for UnwrittenField { pointer, path } in unwritten {
        // Each field is tried once, even if it occurs in every item of a list.
        if !tried.insert(path.replace(|c: char| c.is_ascii_digit(), "")) {
            continue;
        }
        // A known field at its default is not written back either. Unlike an unknown one, changing it changes
        // the result.
        let mut changed = input.clone();
        changed.pointer_mut(&pointer).into_iter().for_each(|value| *value = json!([[[{"": 0.5}]]]));
        if T::deserialize(&changed).is_ok_and(|other| json!(other) == written) {
            return Err(format!("unknown field {}", path.trim_start_matches('.')));
        }
    }
    Ok(parsed)
}

fn find_unwritten(
    input: &Value,
    written: &Value,
    pointer: &str,
    path: &str,
    unwritten: &mut Vec<UnwrittenField>,
) {
    for (key, value) in input.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        let path = format!("{path}.{key}");
        match written.get(key) {
            Some(written) => find_unwritten(value, written, &pointer, &path, unwritten),
            None => unwritten.push(UnwrittenField { pointer, path }),
        }
    }
    for (index, value) in input.as_array().into_iter().flatten().enumerate() {
        let (pointer, path) = (format!("{pointer}/{index}"), format!("{path}[{index}]"));
        find_unwritten(value, &written[index], &pointer, &path, unwritten);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::ObjectRef;

    #[test]
    fn a_field_at_its_default_is_known_and_any_other_extra_one_is_not() {
        let parse = |extra: &str, value: Value| {
            let mut second = json!({"kind": "Secret", "name": "b"});
            second[extra] = value;
            parse::<Vec<ObjectRef>>(&json!([{"kind": "Secret", "name": "a"}, second])).map(|all| all.len())
        };
        assert_eq!(parse("cluster", Value::Null), Ok(2));
        assert_eq!(parse("group", json!("")), Ok(2));
        assert_eq!(parse("uid", Value::Null), Err("unknown field [1].uid".to_owned()));
        assert_eq!(parse("a/b~", json!(false)), Err("unknown field [1].a/b~".to_owned()));
    }
}
