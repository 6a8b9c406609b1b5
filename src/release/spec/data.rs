//! The ConfigMaps and Secrets that a release takes variables and values from.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Exactly one of `configMap` and `secret`, in the release's namespace. Each of its keys is a variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct VarsFrom {
    #[serde(skip_serializing_if = "is_default")]
    pub config_map: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<String>,
    /// It may be missing.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// Exactly one of `configMap` and `secret`, in the release's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ValuesFrom {
    #[serde(skip_serializing_if = "is_default")]
    pub config_map: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<String>,
    /// Default: `values.yaml`.
    pub key: Option<String>,
    /// Sets this one value, such as `auth.password`, to the key's text. Default: the key holds a values file.
    #[serde(skip_serializing_if = "is_default")]
    pub target_path: Option<String>,
    /// The object, or the key, may be missing.
    #[serde(skip_serializing_if = "is_default")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum DataKind {
    ConfigMap,
    Secret,
}

impl DataKind {
    /// Each key of such an object, with its decoded value.
    pub fn entries(self, object: &Value) -> BTreeMap<String, Vec<u8>> {
        let texts = |field: &str| {
            let fields = object[field].as_object().into_iter().flatten();
            fields.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default()))
        };
        let encoded = texts(if self == Self::Secret { "data" } else { "binaryData" });
        let mut entries: BTreeMap<_, _> =
            encoded.filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?))).collect();
        if self == Self::ConfigMap {
            entries.extend(texts("data").map(|(key, text)| (key, text.into())));
        }
        entries
    }
}

impl fmt::Display for DataKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A ConfigMap or Secret in the release's namespace.
#[derive(Clone, Copy)]
pub struct DataRef<'a> {
    pub kind: DataKind,
    pub name: &'a str,
}

impl<'a> DataRef<'a> {
    fn of(config_map: Option<&'a str>, secret: Option<&'a str>) -> Self {
        match secret {
            Some(name) => Self { kind: DataKind::Secret, name },
            None => Self { kind: DataKind::ConfigMap, name: config_map.unwrap_or_default() },
        }
    }
}

impl VarsFrom {
    pub fn object(&self) -> DataRef<'_> {
        DataRef::of(self.config_map.as_deref(), self.secret.as_deref())
    }
}

impl ValuesFrom {
    pub fn object(&self) -> DataRef<'_> {
        DataRef::of(self.config_map.as_deref(), self.secret.as_deref())
    }
}
