use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A crontab line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule(String);

/// An IANA time zone; UTC by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeZone;

/// A recurring span in which new revisions are allowed or denied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {}
