use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A CEL expression over one object, `self`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expression(String);
