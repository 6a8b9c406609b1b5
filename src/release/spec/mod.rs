//! What a user writes in `moorline.yaml`. The doc comments become the JSON Schema's descriptions.

mod clusters;
mod data;
mod drift;
mod health;
mod helm;
mod namespace;

use std::{borrow::Cow, collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{clusters::*, data::*, drift::*, health::*, helm::*, namespace::*};
use crate::{
    config::{
        ClusterName, Expression, InvalidName, Namespace, Reference, ReleaseName, RepositoryName, TimeZone,
        VersionRange, Window,
    },
    manifest::{Digest, Origin, RepoPath},
};

pub(super) const LONGEST_HELM_NAME: usize = 53;

/// A spec is stored, and earlier versions read it strictly, so a newer field is left out at its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A release as found in a repository.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: ReleaseName,
    pub labels: BTreeMap<String, String>,
    pub spec: Spec,
    /// The folder that its relative paths start from.
    pub folder: RepoPath,
    /// `None` for the one release of a repository that declares none.
    pub origin: Option<Origin>,
    /// The variables of the cluster that it is rendered for, with `CLUSTER_NAME`. Empty until one is chosen.
    pub cluster_vars: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// A folder or file, relative to this file, or to the root of `source`. Default: `.`
    pub path: Option<String>,
    /// Globs of files that are no manifests, relative to `path`.
    pub exclude: Vec<String>,
    /// For objects that name none. Created if missing, and then never pruned.
    pub namespace: Option<NamespaceField>,
    /// Where the files come from. Default: the commit this file is in.
    pub source: Option<Box<Source>>,
    pub helm: Option<Box<Helm>>,
    /// As in a kustomization; applied after any renderer.
    pub patches: Vec<Value>,
    /// Kustomize components, relative to this file; applied after any renderer.
    #[serde(skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    /// As in a kustomization; applied after any renderer.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// Variables for `${NAME}`. With these, even `{}`, they are filled in the objects or the chart's values.
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Option<BTreeMap<String, Value>>,
    /// ConfigMaps and Secrets with variables; under `vars`.
    #[serde(skip_serializing_if = "is_default")]
    pub vars_from: Vec<VarsFrom>,
    /// What must be ready before a new revision starts.
    pub depends_on: Vec<Dependency>,
    /// While any such object exists, uninstalling waits.
    pub used_by: Vec<UsedBy>,
    /// The release is skipped on a cluster that does not fit.
    pub requires: Requires,
    pub health: Health,
    pub on_failure: OnFailure,
    pub prune: Prune,
    pub drift: Drift,
    /// When new revisions may start.
    pub windows: Vec<Window>,
    /// For `drift.schedule` and `windows`. Default: UTC.
    pub time_zone: TimeZone,
    /// A cluster from the config. Default: the repository's, or else the one that holds the state.
    pub cluster: Option<ClusterName>,
    /// Instead of `cluster`: every cluster whose labels match, in one stage or several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Clusters>,
    /// With `manual`, each new revision waits for `moorline approve`.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: ApprovalMode,
    /// An account in `namespace`, impersonated for all that this release reads and writes.
    pub service_account: Option<String>,
    /// Stops every write.
    pub suspend: bool,
    /// Set by moorline for a release that Flux's or Argo CD's objects declare. A Release cannot have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub translated: Option<std::sync::Arc<super::Translated>>,
}

impl Spec {
    /// What its chart, if it has one, sees as `.Release.Name`. A name that Helm would refuse is shortened.
    pub fn helm_name<'a>(&'a self, release: &'a ReleaseName) -> Cow<'a, str> {
        let name = self.helm.as_ref().and_then(|helm| helm.release_name.as_deref()).unwrap_or(release);
        if name.len() <= LONGEST_HELM_NAME {
            return name.into();
        }
        // Short enough that the suffixes which charts add to it still fit a Job's or a StatefulSet's name.
        format!("{}-{:.8}", format!("{name:.31}").trim_end_matches('-'), Digest::of(name)).into()
    }

    /// Whether variables are filled in its objects, or its chart's values.
    pub fn fills_variables(&self) -> bool {
        self.vars.is_some() || !self.vars_from.is_empty()
    }

    /// Whether kustomize runs over its rendered objects.
    pub fn is_patched(&self) -> bool {
        !self.patches.is_empty() || !self.components.is_empty() || !self.images.is_empty()
    }

    pub fn values_from(&self) -> &[ValuesFrom] {
        self.helm.as_ref().map_or(&[], |helm| &helm.values_from)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    /// As the objects name it, without a tag.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub new_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub new_tag: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tag_suffix: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
}

/// Exactly one of `git`, `chart`, `oci` and `archive`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub git: Option<Remote>,
    pub chart: Option<Chart>,
    pub oci: Option<Remote>,
    pub archive: Option<Archive>,
    /// How often the daemon resolves a range or a moving ref again. Default: 1h.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub interval: Option<Duration>,
}

impl Source {
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(3600))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    pub url: String,
    #[serde(rename = "ref")]
    pub reference: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// `https://` or `oci://`, without the chart's name.
    pub repo: String,
    pub name: String,
    /// A version or a range. Default: the newest.
    pub version: Option<VersionRange>,
}

/// A `.tar.gz` or one manifest file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    pub url: String,
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Dependency {
    /// `NAME` or `REPOSITORY/NAME`: Ready at its current revision.
    Release(#[schemars(with = "String")] ReleaseRef),
    Object(Box<ObjectDependency>),
}

/// A release by its bare or its full name. On the command line, `Name` is that of a unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String", bound = "Name: Clone + Display + FromStr<Err = InvalidName>")]
pub struct ReleaseRef<Name = ReleaseName> {
    pub repository: Option<RepositoryName>,
    pub name: Name,
}

impl<Name> ReleaseRef<Name> {
    pub fn is_in(&self, repository: &RepositoryName) -> bool {
        self.repository.as_ref().is_none_or(|named| named == repository)
    }
}

impl<Name: FromStr<Err = InvalidName>> FromStr for ReleaseRef<Name> {
    type Err = InvalidName;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.split_once('/') {
            Some((repository, name)) => Self { repository: Some(repository.parse()?), name: name.parse()? },
            None => Self { repository: None, name: text.parse()? },
        })
    }
}

impl<Name: FromStr<Err = InvalidName>> TryFrom<String> for ReleaseRef<Name> {
    type Error = InvalidName;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl<Name: Display> From<ReleaseRef<Name>> for String {
    fn from(release: ReleaseRef<Name>) -> String {
        match release.repository {
            Some(repository) => format!("{repository}/{}", release.name),
            None => release.name.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectDependency {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Default: the release's.
    pub namespace: Option<Namespace>,
    /// Default: the object is healthy by the built-in rules.
    pub ready: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UsedBy {
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "where")]
    pub filter: Option<Expression>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Requires {
    pub kubernetes: Option<VersionRange>,
    /// Each `GROUP/VERSION`, or `GROUP/VERSION/KIND`.
    pub apis: Vec<String>,
    pub cluster_labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    #[default]
    Retry,
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Prune {
    #[default]
    AfterHealthy,
    /// For when a stale object blocks its replacement.
    First,
    /// What leaves git stays in the cluster, unlabelled.
    Never,
    /// Every delete is held until it is approved.
    Confirm,
}
