//! Conversions between JSON and a template's values.

use std::{collections::BTreeMap, sync::Arc};

use gotmpl::Value;
use serde_json::Value as Json;

pub type Map = BTreeMap<Arc<str>, Value>;

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            fields.iter().map(|(key, field)| (key.as_str().into(), from_json(field))).collect::<Map>().into()
        }
    }
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        // Go writes a whole float without a fraction.
        Value::Float(number) if *number == (*number as i64) as f64 => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, field)| (&**key, to_json(field))).collect(),
    }
}
