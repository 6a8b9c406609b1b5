//! `spec.helm`: how a chart is rendered and rolled out.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{ValuesFrom, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Helm {
    /// Default: the release's name.
    pub release_name: Option<String>,
    /// Relative to this file, also with `source`.
    pub values_files: Vec<ValuesFile>,
    /// ConfigMaps and Secrets in the release's namespace; over `valuesFiles`.
    pub values_from: Vec<ValuesFrom>,
    /// Over `valuesFiles` and `valuesFrom`.
    pub values: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub crds: Crds,
    #[serde(skip_serializing_if = "is_default")]
    pub post_hooks: PostHooks,
}

/// What happens to the files in a chart's `crds/`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Crds {
    /// They are created and updated.
    #[default]
    Apply,
    /// They are created if missing, and never updated.
    Create,
    Skip,
}

/// When a chart's `post-install` and `post-upgrade` hooks start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PostHooks {
    #[default]
    AfterHealthy,
    /// As soon as every object is applied, as `helm install` without `--wait` starts them.
    AfterApply,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ValuesFile {
    Path(String),
    WithOptions(ValuesFileOptions),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesFileOptions {
    pub path: String,
    /// It may be missing.
    #[serde(default)]
    pub optional: bool,
}

impl ValuesFile {
    pub fn path(&self) -> &str {
        match self {
            Self::Path(path) | Self::WithOptions(ValuesFileOptions { path, .. }) => path,
        }
    }

    pub fn is_optional(&self) -> bool {
        matches!(self, Self::WithOptions(options) if options.optional)
    }
}

/// Written by hand because an untagged enum would hide which field is wrong.
impl<'de> Deserialize<'de> for ValuesFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = ValuesFile;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a path, or a mapping with path and optional")
            }

            fn visit_str<E: de::Error>(self, path: &str) -> Result<ValuesFile, E> {
                Ok(ValuesFile::Path(path.to_owned()))
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<ValuesFile, M::Error> {
                Deserialize::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(ValuesFile::WithOptions)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
