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
dns_label!(StageName, "stage name");

/// The start of any text as a DNS label, then a dash and `suffix`, which is at most eight hex digits.
fn with_suffix(text: &str, suffix: &str) -> Arc<str> {
    let label = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let start = format!("{:.54}", label.trim_start_matches('-'));
    format!("{}-{suffix}", start.trim_end_matches('-')).trim_start_matches('-').into()
}

impl ReleaseName {
    pub fn with_suffix(text: &str, suffix: &str) -> Self {
        Self(with_suffix(text, suffix))
    }
}

impl ClusterName {
    pub fn with_suffix(text: &str, suffix: &str) -> Self {
        Self(with_suffix(text, suffix))
    }
}

/// The name of the one stage of `clusters: SELECTOR`.
impl Default for StageName {
    fn default() -> Self {
        Self("all".into())
    }
}

/// A release on a cluster: `NAME`, or `NAME@CLUSTER` for a release that has `clusters`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitName(Arc<str>);

impl std::ops::Deref for UnitName {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl FromStr for UnitName {
    type Err = InvalidName;
    fn from_str(text: &str) -> Result<Self, InvalidName> {
        Ok(match text.split_once('@') {
            Some((release, cluster)) => Self::new(&release.parse()?, Some(&cluster.parse()?)),
            None => Self::new(&text.parse()?, None),
        })
    }
}

impl TryFrom<String> for UnitName {
    type Error = InvalidName;
    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The one unit of a release without `clusters`, or in a request all its units.
impl From<&ReleaseName> for UnitName {
    fn from(release: &ReleaseName) -> Self {
        Self::new(release, None)
    }
}

impl UnitName {
    pub fn new(release: &ReleaseName, cluster: Option<&ClusterName>) -> Self {
        match cluster {
            Some(cluster) => Self(format!("{release}@{cluster}").into()),
            None => Self(release.0.clone()),
        }
    }

    /// The name of its release, and of its cluster if that release has `clusters`.
    pub fn parts(&self) -> (&str, Option<&str>) {
        self.split_once('@').map_or((self, None), |(release, cluster)| (release, Some(cluster)))
    }

    pub fn release(&self) -> ReleaseName {
        ReleaseName(self.parts().0.into())
    }

    pub fn cluster(&self) -> Option<ClusterName> {
        self.parts().1.map(|cluster| ClusterName(cluster.into()))
    }

    pub fn is_of(&self, release: &ReleaseName) -> bool {
        self.parts().0 == &**release
    }

    pub fn shares_release_with(&self, other: &Self) -> bool {
        self.parts().0 == other.parts().0
    }

    /// As typed in a command, a release's bare name stands for all its units.
    pub fn covers(&self, unit: &Self) -> bool {
        self == unit || unit.parts().0 == &**self
    }

    /// From the values of two labels, as a label cannot hold an `@`.
    pub fn from_labels(release: &str, cluster: Option<&str>) -> Option<Self> {
        let cluster = cluster.map(str::parse).transpose().ok()?;
        Some(Self::new(&release.parse().ok()?, cluster.as_ref()))
    }

    /// As a part of an object's name, which cannot hold an `@` either.
    pub fn dotted(&self) -> String {
        self.replace('@', ".")
    }
}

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

/// A unit's full name: `REPOSITORY/NAME`, or `REPOSITORY/NAME@CLUSTER`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ReleaseId {
    pub repository: RepositoryName,
    pub name: UnitName,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unit_s_name_has_a_cluster() {
        assert!("shop@eu".parse::<ReleaseName>().is_err());
        assert_eq!("shop@eu".parse::<UnitName>().unwrap().parts(), ("shop", Some("eu")));
        for text in ["shop@", "@eu", "shop@eu@us", "shop@EU"] {
            assert!(text.parse::<UnitName>().is_err(), "{text}");
        }
    }
}
