//! Where Flux or Argo CD renders, or reaches a source, otherwise than moorline does.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::{
    config::{Credential, Hidden},
    manifest::{Digest, Hasher},
};

/// Changes a document that kustomize has built.
pub type PostBuild = Arc<dyn Fn(&mut Value) -> Result<Added, String> + Send + Sync>;

#[derive(Default)]
pub struct Added {
    /// The texts that it has taken from Secrets.
    pub secret_texts: Vec<String>,
    pub warning: Option<String>,
}

/// The default is moorline's own way.
#[derive(Clone, Default)]
pub struct Dialect {
    /// In a folder that has both a kustomization and a `Chart.yaml`.
    pub prefers_kustomize: bool,
    pub refuses_remote_bases: bool,
    /// A kustomization's objects are decrypted and filled once they are built, and none is a hook.
    pub builds_as_flux: bool,
    pub sops: Sops,
    pub post_build: Option<PostBuild>,
    /// What is secret among the chart's values, or in the kustomization's patches.
    pub secret_values: Vec<Value>,
    /// `patches` and `images` leave a chart's hooks as they are.
    pub patches_skip_hooks: bool,
    pub patches_skip_crds_folder: bool,
    pub skips_values_schema: bool,
    /// In place of a walk over `path`.
    pub listed_files: Option<ListedFiles>,
    /// An object that is declared twice is then a warning, and no error.
    pub later_duplicates_win: bool,
    /// As kustomize without `--enable-helm`.
    pub refuses_helm_charts: bool,
    /// As kustomize by default: a kustomization reads only the files in and below its own folder.
    pub confines_files: bool,
    /// As plain `helm template`: a chart always sees its first install, and `lookup` finds nothing.
    pub only_templates_charts: bool,
    /// What the chart under `path` sees as `.Release.Namespace`.
    pub helm_namespace: Option<crate::config::Namespace>,
    /// For charts, in place of the cluster's.
    pub kube_version: Option<String>,
    /// For charts, beside the cluster's.
    pub api_versions: Vec<String>,
}

#[derive(Clone, Default)]
pub struct ListedFiles {
    pub manifests: Vec<crate::manifest::Node>,
    /// Those beside them whose extension is not a manifest's.
    pub skipped: Vec<crate::manifest::Node>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Sops {
    /// Every encrypted file is decrypted before a program reads it.
    #[default]
    Files,
    /// As Flux does it: the files of secret generators and patches first, and objects once they are built.
    AsFlux(SopsKeys),
    Off,
}

impl Sops {
    /// Equal where the same files can be decrypted.
    pub fn digest(&self) -> Option<Digest> {
        let Self::AsFlux(keys) = self else { return None };
        let texts: Vec<_> = keys.age.iter().chain(&keys.pgp).map(Hidden::reveal).collect();
        Some(Hasher::default().add_json(&(texts, keys.includes_repositorys)).finish())
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct SopsKeys {
    /// The Secret that they are from, for messages.
    pub secret: Option<String>,
    pub age: Vec<Hidden>,
    /// Armored private keys.
    pub pgp: Vec<Hidden>,
    /// Whether the repository's `sopsAgeKey` and `sopsKeyServices` serve too. They do not for a tenant.
    pub includes_repositorys: bool,
}

/// How to reach one source, beyond what the config says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceAccess {
    /// Its prefix is the source's URL.
    pub credential: Option<Credential>,
    pub known_hosts: Option<String>,
    /// PEM certificates to trust beside the system's.
    pub certificates: Option<String>,
    /// The commit must be signed by one of these.
    pub git_keys: Vec<String>,
    /// The artifact must be signed by one of these.
    pub cosign_keys: Vec<String>,
    pub registry: RegistryOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RegistryOptions {
    pub layers: Layers,
    /// A regular expression that a tag must contain to count for a range.
    pub tag_filter: Option<String>,
    pub uses_plain_http: bool,
}

/// Which layers of an artifact hold its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub enum Layers {
    #[default]
    All,
    First,
    FirstOfType(String),
}
