//! What the planner must know of a release that Flux's or Argo CD's objects declare. This is a stored format.

use std::{collections::BTreeMap, fmt, str::FromStr};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Dependency, JqPath, Permitted};
use crate::{
    config::{ClusterName, Namespace, ReleaseName, RepositoryName, Selector, ServiceAccount, Tool},
    manifest::{Digest, Hasher, ObjectId},
};

/// The object that a release was made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct DeclaredBy {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl DeclaredBy {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: Some(namespace.to_owned()), name: name.to_owned() }
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::new(&id.kind.kind, id.namespace.as_deref().unwrap_or_default(), &id.name)
    }

    /// Turns a typed `Kind/namespace/name` into the release's NAME. A repository before it stays, as does other text.
    pub fn typed_as_name(typed: &str) -> String {
        let name_of = |kind, namespace, name| Self::new(kind, namespace, name).release_name();
        match typed.split('/').collect::<Vec<_>>()[..] {
            [kind, namespace, name] => name_of(kind, namespace, name).to_string(),
            [repository, kind, namespace, name] => format!("{repository}/{}", name_of(kind, namespace, name)),
            _ => typed.to_owned(),
        }
    }

    /// The digest keeps apart objects of one name in other namespaces, or of other kinds.
    pub fn release_name(&self) -> ReleaseName {
        let digest = hex::encode(Sha256::digest(self.to_string()));
        ReleaseName::with_suffix(&self.name, &digest[..8])
    }
}

impl fmt::Display for DeclaredBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Translated {
    pub tool: Tool,
    /// `None` for the release that `--path` itself gives.
    pub declared_by: Option<DeclaredBy>,
    /// The release whose render has that object.
    pub parent: Option<ReleaseName>,
    /// Of that object and of the settings that it names. A change to them waits for the parent's revision.
    pub declaration: Digest,
    /// It is impersonated in place of `spec.serviceAccount`. The repository's own account may impersonate it.
    pub account: Option<ServiceAccount>,
    /// Where the kubeconfig of its cluster is, so that it can be uninstalled once git no longer says.
    pub kubeconfig: Option<SecretKey>,
    /// When it leaves git, its objects stay if this release, itself or one above it, has left too.
    pub kept_with: Option<ReleaseName>,
    /// Otherwise they are then deleted, even under `prune: never`.
    pub deletes_on_removal: bool,
    /// As `kept_with`, for deletes that wait for approval.
    pub confirmed_with: Option<ReleaseName>,
    /// The old tool would not create its namespace.
    pub needs_namespace: bool,
    /// It deploys to another cluster than the old tool's, whose kinds are like any other there.
    pub is_elsewhere: bool,
    /// What its AppProject allows.
    pub permitted: Option<Permitted>,
    pub sequence: Sequence,
    /// A new declaration of it starts once these have been applied, or have failed to be.
    pub starts_after: Vec<ReleaseName>,
    /// What must be ready, beyond its own objects, for it to be Ready.
    pub awaits: Vec<Dependency>,
    /// Every object is replaced when an immutable field changes.
    pub replaces: bool,
    /// As for a Flux Kustomization: annotations make no hooks or waves, and Flux's own count.
    pub has_no_hooks: bool,
    pub kept_fields: Vec<KeptFields>,
    /// The namespace of Helm's record.
    pub helm_record: Option<Namespace>,
    /// If one of these is suspended in the cluster at the takeover, the release starts suspended.
    pub suspended_with: Vec<ObjectId>,
    /// The tool's own objects in its render, each with a short digest of its spec. `None` if it did not render.
    pub tool_objects: Option<Vec<(ObjectId, String)>>,
    /// What else its render has that is not applied, such as a kind that Argo CD excludes. Git still has it, so it is kept.
    pub unapplied: Vec<ObjectId>,
}

/// How one of Argo CD's releases takes its turn among those that its parent declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sequence {
    #[default]
    None,
    /// It is an object in this sync wave of its parent. Only a new declaration of it waits for earlier waves.
    Wave(i32),
    RollingSync,
}

impl SecretKey {
    /// For one of Argo CD's cluster Secrets.
    pub fn of_argo_cd(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), key: None, is_argo_cds: true }
    }
    /// Of its cluster. Two repositories never share one.
    pub fn cluster_name(&self, repository: &RepositoryName) -> ClusterName {
        ClusterName::with_suffix(
            &self.name,
            &format!("{:.8}", Hasher::default().add_json(&(repository, self)).finish()),
        )
    }

    /// `data` is the Secret's.
    pub fn kubeconfig_in(&self, data: &BTreeMap<String, Vec<u8>>) -> Option<String> {
        if self.is_argo_cds {
            let config = serde_json::from_slice(data.get("config")?).ok()?;
            return crate::config::argo_cd_kubeconfig(
                str::from_utf8(data.get("server")?).ok()?.trim(),
                &config,
            );
        }
        let by_default = || data.get("value").or(data.get("value.yaml"));
        String::from_utf8(self.key.as_ref().map_or_else(by_default, |key| data.get(key))?.clone()).ok()
    }
}

impl Translated {
    /// A render does not know which kinds have no namespace.
    pub fn leaves_unapplied(&self, id: &ObjectId) -> bool {
        let is_it = |it: &ObjectId| {
            (&it.kind, &it.name) == (&id.kind, &id.name)
                && (id.namespace.is_none() || it.namespace == id.namespace)
        };
        self.unapplied.iter().any(is_it)
    }

    pub fn is_argo_cds(&self) -> bool {
        self.tool == Tool::ArgoCd
    }

    /// Whether it deploys to the cluster of the old tool, whose own objects it then only reads.
    pub fn is_beside_tool(&self) -> bool {
        self.kubeconfig.is_none() && !self.is_elsewhere
    }
    pub fn new(tool: Tool) -> Self {
        Self {
            tool,
            declared_by: None,
            parent: None,
            declaration: Digest::of(""),
            account: None,
            kubeconfig: None,
            kept_with: None,
            deletes_on_removal: false,
            confirmed_with: None,
            needs_namespace: false,
            is_elsewhere: false,
            permitted: None,
            sequence: Sequence::None,
            starts_after: Vec::new(),
            awaits: Vec::new(),
            replaces: false,
            has_no_hooks: false,
            kept_fields: Vec::new(),
            helm_record: None,
            suspended_with: Vec::new(),
            tool_objects: None,
            unapplied: Vec::new(),
        }
    }
}

/// For the fields that a stored one lacks.
impl Default for Translated {
    fn default() -> Self {
        Self::new(Tool::Flux)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretKey {
    pub namespace: String,
    pub name: String,
    /// Default: `value`, or else `value.yaml`.
    pub key: Option<String>,
    /// It has a server and a login in Argo CD's own form.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_argo_cds: bool,
}

/// Fields that keep their live value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KeptFields {
    pub target: ObjectSelector,
    /// JSON Pointers. The empty one is the whole object.
    pub paths: Vec<String>,
    pub jq_paths: Vec<JqPath>,
    pub managers: Vec<String>,
    /// A commit that changes the object writes these fields too.
    pub only_against_drift: bool,
}

/// Picks objects as the `target` of a kustomize patch does. What is left out matches every object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectSelector {
    pub group: Option<Pattern>,
    pub version: Option<Pattern>,
    pub kind: Option<Pattern>,
    pub namespace: Option<Pattern>,
    pub name: Option<Pattern>,
    pub label_selector: Selector,
    pub annotation_selector: Selector,
}

impl ObjectSelector {
    pub fn matches(&self, id: &ObjectId, object: &Value) -> bool {
        let version = object["apiVersion"].as_str().and_then(|text| text.rsplit('/').next());
        let fields = [
            (&self.group, &*id.kind.group),
            (&self.version, version.unwrap_or_default()),
            (&self.kind, &id.kind.kind),
            (&self.namespace, id.namespace.as_deref().unwrap_or_default()),
            (&self.name, &id.name),
        ];
        let map = |field: &str| BTreeMap::deserialize(&object["metadata"][field]).unwrap_or_default();
        fields.iter().all(|(pattern, text)| pattern.as_ref().is_none_or(|pattern| pattern.matches(text)))
            && self.label_selector.matches(&map("labels"))
            && self.annotation_selector.matches(&map("annotations"))
    }
}

/// A regular expression for a whole text. The empty one matches any.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    whole: Regex,
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.text.is_empty() || self.whole.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl FromStr for Pattern {
    type Err = regex::Error;
    fn from_str(text: &str) -> Result<Self, regex::Error> {
        Ok(Self { text: text.to_owned(), whole: Regex::new(&format!("^(?:{text})$"))? })
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;
    fn try_from(text: String) -> Result<Self, regex::Error> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_dns_label_and_a_digest_of_the_identity() {
        let name = |name: &str| DeclaredBy::new("Kustomization", "apps", name).release_name().to_string();
        assert_eq!(name("shop"), "shop-07a4b161");
        assert!(name("shop.v2").starts_with("shop-v2-"));
        assert_eq!(name(&"a".repeat(200)).len(), 63);
        assert!(name(&format!("{}-b", "a".repeat(53))).starts_with(&format!("{}-", "a".repeat(53))));
        assert_ne!(name("shop.v2"), name("shop-v2"));
    }
}
