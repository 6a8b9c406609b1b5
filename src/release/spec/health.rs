//! `spec.health`: whether and how long a rollout waits, and what for.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::HealthCheck;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    /// With `false` the release is Ready once applied.
    pub wait: bool,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    pub checks: Vec<HealthCheck>,
}

impl Default for Health {
    fn default() -> Self {
        Self { wait: true, timeout: Duration::from_secs(300), checks: Vec::new() }
    }
}
