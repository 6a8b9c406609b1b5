//! Reading a spec so that no field goes unnoticed.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::compat::{KnownObject, Secrecy, Stop, refuse};

/// Fields that hold a user's own structure, in which a null means something.
const FREE_FORM: [&str; 7] =
    ["values", "valuesObject", "elements", "inputs", "resources", "patchesStrategicMerge", "patchesJson6902"];

/// `no_effect` lists, with spaces between them, the dotted paths of the fields that mean nothing here. Any other
/// field that `T` lacks is refused by name.
pub fn read_spec<T: DeserializeOwned>(object: &KnownObject, no_effect: &str) -> Result<T, Stop> {
    read_fields(&object.value["spec"], &format!("{}: spec", object.id), no_effect, &object.secrecy)
}

/// As `read_spec`, for any part of an object. `place` is what messages call that part.
pub fn read_fields<T: DeserializeOwned>(
    written: &Value,
    place: &str,
    no_effect: &str,
    secrecy: &Secrecy,
) -> Result<T, Stop> {
    let mut fields = if written.is_null() { serde_json::json!({}) } else { written.clone() };
    drop_nulls(&mut fields);
    no_effect.split_whitespace().for_each(|path| remove(&mut fields, path));
    serde_path_to_error::deserialize(fields).or_else(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        let field = if path == "." { place.to_owned() } else { format!("{place}.{path}") };
        let cause = match cause {
            _ if cause.starts_with("unknown field") => "moorline cannot honour this field".to_owned(),
            _ if *secrecy != Secrecy::None && !cause.starts_with("missing field") => {
                "its value is not valid".to_owned()
            }
            cause => cause,
        };
        refuse(format!("{field}: {cause}"))
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let own = fields.iter_mut().filter(|(key, _)| !FREE_FORM.contains(&key.as_str()));
            own.for_each(|(_, field)| drop_nulls(field));
        }
        _ => {}
    }
}

/// Lists are stepped through.
fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| remove(item, path)),
        (Value::Object(fields), None) => drop(fields.remove(path)),
        (Value::Object(fields), Some((first, rest))) => {
            fields.get_mut(first).into_iter().for_each(|field| remove(field, rest))
        }
        _ => {}
    }
}
