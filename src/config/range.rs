use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A version or a range of versions in Helm's syntax.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionRange(String);

/// What to follow: a branch, tag, commit, digest, `refs/...` or `semver:RANGE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference(String);
