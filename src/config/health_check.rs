//! A health rule for one kind, as written in a Release or in the config file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Expression;

/// Replaces the built-in rules for one kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    #[serde(default)]
    pub group: String,
    pub kind: String,
    pub ready: Expression,
    pub failed: Option<Expression>,
    pub message: Option<Expression>,
}
