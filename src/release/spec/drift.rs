//! `spec.drift`: what happens when the cluster differs from the revision in force.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{config::Schedule, manifest::ObjectId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drift {
    /// Default: the daemon's `--drift`, or else `correct`.
    pub mode: Option<DriftMode>,
    /// A crontab line for a full check that trusts no cache.
    pub schedule: Option<Schedule>,
    pub ignore: Vec<IgnoreRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum DriftMode {
    #[default]
    Correct,
    Report,
    Ignore,
}

/// Fields that keep their live value. A selector that is left out matches every object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IgnoreRule {
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// JSON Pointers, such as `/spec/replicas`.
    pub paths: Vec<String>,
}

impl IgnoreRule {
    pub fn matches(&self, id: &ObjectId) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == &*id.kind.kind)
            && self.name.as_deref().is_none_or(|name| name == &*id.name)
            && (self.namespace.is_none() || self.namespace.as_deref() == id.namespace.as_deref())
    }
}
