//! A health rule for one kind, as written in a Release or in the config file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Expression;

/// Replaces the built-in rules for one kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    /// `*.example.com` is every group under that domain.
    #[serde(default)]
    pub group: String,
    /// `*` is every kind of the group.
    pub kind: String,
    pub ready: Expression,
    pub failed: Option<Expression>,
    /// While this is true the object is not ready, and does not time out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<Expression>,
    /// Whether the pause ends by itself, so that it is worth waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<Expression>,
    pub message: Option<Expression>,
}

impl HealthCheck {
    pub fn applies_to(&self, group: &str, kind: &str) -> bool {
        let has_group = match self.group.strip_prefix('*') {
            Some(domain) if domain.starts_with('.') => group.ends_with(domain),
            _ => self.group == group,
        };
        has_group && (self.kind == "*" || self.kind == kind)
    }
}
