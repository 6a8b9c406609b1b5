//! `spec.drift`: what happens when the cluster differs from the revision in force.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Schedule,
    manifest::{FIELD_MANAGER, ObjectId},
};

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
#[serde(try_from = "WrittenRule")]
pub struct IgnoreRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managers: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    /// An API group such as `apps`, or `""` for the core group.
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    /// JSON Pointers, such as `/spec/replicas`. A `*` stands for any part of a key, or every item of a list.
    paths: Option<Vec<String>>,
    /// Field managers, as in `managedFields`. The fields that they own keep their live value.
    #[serde(default)]
    managers: Vec<String>,
}

impl TryFrom<WrittenRule> for IgnoreRule {
    type Error = &'static str;
    fn try_from(rule: WrittenRule) -> Result<Self, Self::Error> {
        let WrittenRule { group, kind, namespace, name, paths, managers } = rule;
        if paths.is_none() && managers.is_empty() {
            return Err("a rule needs `paths` or `managers`; `drift.mode: ignore` ignores all drift");
        }
        if managers.iter().any(|manager| manager == FIELD_MANAGER) {
            return Err(
                "`managers` must not have moorline itself, as no commit would then change the object",
            );
        }
        if group.as_ref().is_some_and(|group| group.contains('/') || group == "v1") {
            return Err("`group` must have no version: write `apps` for apps/v1, and \"\" for v1");
        }
        Ok(Self { group, kind, namespace, name, paths: paths.unwrap_or_default(), managers })
    }
}

impl IgnoreRule {
    pub fn matches(&self, id: &ObjectId) -> bool {
        self.group.as_deref().is_none_or(|group| group == &*id.kind.group)
            && self.kind.as_deref().is_none_or(|kind| kind == &*id.kind.kind)
            && self.name.as_deref().is_none_or(|name| name == &*id.name)
            && (self.namespace.is_none() || self.namespace.as_deref() == id.namespace.as_deref())
    }
}
