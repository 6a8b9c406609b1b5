//! Names that users choose. Each is a DNS label, so it is safe in a label value, a path and a URL.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";

#[derive(Debug, thiserror::Error)]
#[error(
    "{text:?} is not a valid {what}: use at most 63 lower-case letters, digits and dashes, \
     with no dash at either end"
)]
pub struct InvalidName {
    what: &'static str,
    text: String,
}

fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}

macro_rules! dns_label {
    ($name:ident, $what:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline, extend("pattern" = DNS_LABEL))]
        pub struct $name(Arc<str>);

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;
            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if is_dns_label(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(InvalidName { what: $what, text: text.to_owned() })
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;
            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

dns_label!(RepositoryName, "repository name");
dns_label!(ReleaseName, "release name");
dns_label!(ClusterName, "cluster name");
dns_label!(Namespace, "namespace");

impl Default for Namespace {
    fn default() -> Self {
        Self("default".into())
    }
}

/// A repository that declares no release is one release of the same name.
impl From<&RepositoryName> for ReleaseName {
    fn from(repository: &RepositoryName) -> Self {
        Self(repository.0.clone())
    }
}

/// A release's full name, `REPOSITORY/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ReleaseId {
    pub repository: RepositoryName,
    pub name: ReleaseName,
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.repository, self.name)
    }
}

impl FromStr for ReleaseId {
    type Err = InvalidName;
    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (repository, name) = text.split_once('/').unwrap_or(("", text));
        Ok(Self { repository: repository.parse()?, name: name.parse()? })
    }
}

impl TryFrom<String> for ReleaseId {
    type Error = InvalidName;
    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<ReleaseId> for String {
    fn from(id: ReleaseId) -> String {
        id.to_string()
    }
}
