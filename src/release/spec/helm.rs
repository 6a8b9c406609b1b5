//! `spec.helm`: how a chart is rendered and rolled out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Helm {
    /// Default: the release's name.
    pub release_name: Option<String>,
    /// Relative to this file, also with `source`.
    pub values_files: Vec<String>,
    /// Secrets in the release's namespace; over `valuesFiles`.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesFrom {
    pub secret: String,
    /// Default: `values.yaml`.
    pub key: Option<String>,
}
