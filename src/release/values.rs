//! Merging a chart's values as Helm merges its `--values` files.

use serde_json::{Map, Value};

use crate::manifest::yaml;

pub fn merge_values_file(values: &mut Map<String, Value>, name: &str, bytes: &[u8]) -> Result<(), String> {
    for document in yaml::read(bytes).map_err(|error| error.in_file(name))? {
        let Value::Object(fields) = document.value else {
            return Err(format!("{name}:{}: values must be a mapping", document.line));
        };
        merge_values(values, fields);
    }
    Ok(())
}

/// A null is kept, so that Helm removes the chart's default for that key.
pub fn merge_values(values: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (values.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => merge_values(below, above),
            (_, value) => drop(values.insert(key, value)),
        }
    }
}
