//! What a translation may ask about the repository and the cluster.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::Artifact;
use crate::{
    config::{self, ServiceAccount},
    manifest::{GroupKind, ObjectId, Tree},
    release::DataKind,
};

/// Answers from what has been rendered and read so far. What it lacks it asks for with `Stop::Needs`, and the
/// translation is then run again.
pub trait Known {
    fn policy(&self) -> &config::Repository;

    /// Whether anything will be written. Otherwise the result is only shown.
    fn deploys(&self) -> bool;

    /// Whether a git URL at a ref, or at `None` for its default branch, is the commit at hand.
    fn is_own(&self, url: &str, reference: Option<&str>) -> bool;

    /// From what the repository renders, or else from `--assume`, or else from the cluster.
    fn object(&self, id: &ObjectId) -> Result<Lookup, Stop>;

    /// From all three. Where they have the same object, the first counts.
    fn list(&self, query: &ListQuery) -> Result<Listed, Stop>;

    fn files(&self, artifact: &Artifact) -> Result<Tree, Stop>;

    /// With no cluster to ask, the answer is yes.
    fn may(&self, review: &Review) -> Result<bool, Stop>;

    /// Those of the config and of its `clustersFrom` that the repository may use.
    fn clusters(&self) -> Vec<ConfiguredCluster>;
}

#[derive(Clone)]
pub struct ConfiguredCluster {
    pub name: config::ClusterName,
    /// Empty if its kubeconfig cannot be read here.
    pub server: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
pub enum Stop {
    Needs(Box<Need>),
    /// Only a change to git or to the settings helps.
    Refused(String),
    /// Something in the cluster is missing or forbidden, or it did not answer. That may pass.
    Unavailable(String),
}

#[derive(Clone, PartialEq)]
pub enum Need {
    Object(ObjectId),
    List(ListQuery),
    Files(Box<Artifact>),
    Review(Review),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListQuery {
    pub kind: GroupKind,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub selector: String,
}

/// Whether an account may do something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Review {
    pub account: ServiceAccount,
    pub verb: &'static str,
    pub kind: GroupKind,
    pub namespace: String,
    pub name: Option<String>,
}

#[derive(Clone)]
pub enum Lookup {
    Found(Arc<KnownObject>),
    Missing,
    /// There is no cluster to read it from.
    Unknown,
}

#[derive(Clone, Default)]
pub struct Listed {
    pub objects: Vec<Arc<KnownObject>>,
    /// The cluster was read too.
    pub is_complete: bool,
}

pub struct KnownObject {
    pub id: ObjectId,
    pub value: Value,
    pub secrecy: Secrecy,
    pub provenance: Provenance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provenance {
    Rendered,
    Assumed,
    Cluster,
}

/// Which values of an object may not be shown.
#[derive(Clone, Default, PartialEq)]
pub enum Secrecy {
    #[default]
    None,
    /// Those with one of these texts, which variables from Secrets have put there.
    Parts(Arc<Vec<String>>),
    Whole,
}

impl Stop {
    /// Names the field that it is about.
    pub fn within(self, field: &str) -> Self {
        match self {
            Self::Needs(_) => self,
            Self::Refused(message) => Self::Refused(format!("{field}: {message}")),
            Self::Unavailable(message) => Self::Unavailable(format!("{field}: {message}")),
        }
    }
}

impl From<Need> for Stop {
    fn from(need: Need) -> Self {
        Self::Needs(Box::new(need))
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Needs(_) => f.write_str("something that it names has not been read yet"),
            Self::Refused(message) | Self::Unavailable(message) => f.write_str(message),
        }
    }
}

impl Secrecy {
    pub fn covers(&self, text: &str) -> bool {
        match self {
            Self::None => false,
            Self::Parts(parts) => parts.iter().any(|part| text.contains(part)),
            Self::Whole => true,
        }
    }

    /// That of what is made from two objects.
    pub fn and(self, other: &Self) -> Self {
        match (self, other) {
            (own, Self::None) => own,
            (Self::None, other) => other.clone(),
            (Self::Parts(own), Self::Parts(other)) => Self::Parts(Arc::new([&own[..], &other[..]].concat())),
            _ => Self::Whole,
        }
    }

    /// What is secret in a part of the object.
    pub fn within(&self, part: &Value) -> Vec<Value> {
        match self {
            Self::None => Vec::new(),
            Self::Parts(parts) => parts.iter().map(|part| part.as_str().into()).collect(),
            Self::Whole => vec![part.clone()],
        }
    }
}

impl KnownObject {
    /// The keys of a ConfigMap or Secret, with their decoded values.
    pub fn data(&self) -> BTreeMap<String, Vec<u8>> {
        let kind = if self.id.kind.is_secret() { DataKind::Secret } else { DataKind::ConfigMap };
        kind.entries(&self.value)
    }

    /// As `data`, without the values that are no text.
    pub fn texts(&self) -> BTreeMap<String, String> {
        self.data()
            .into_iter()
            .filter_map(|(key, bytes)| Some((key, String::from_utf8(bytes).ok()?)))
            .collect()
    }
}

pub fn refuse<T>(message: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Refused(message.into()))
}

pub fn data_id(kind: DataKind, namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(GroupKind::new("", &kind.to_string()), Some(namespace), name)
}
