//! `spec.namespace`, which may hold variables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{InvalidName, Namespace};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub enum NamespaceField {
    Name(Namespace),
    /// It is checked once the cluster is known, and with it the variables.
    WithVariables(String),
}

impl TryFrom<String> for NamespaceField {
    type Error = InvalidName;
    fn try_from(text: String) -> Result<Self, InvalidName> {
        if text.contains("${") { Ok(Self::WithVariables(text)) } else { text.parse().map(Self::Name) }
    }
}

impl From<NamespaceField> for String {
    fn from(field: NamespaceField) -> String {
        match field {
            NamespaceField::Name(name) => name.to_string(),
            NamespaceField::WithVariables(text) => text,
        }
    }
}
