//! An Application's source, as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

/// The fields of a source that mean nothing here. A plugin that only runs kustomize takes no arguments.
pub const NO_EFFECT: &str =
    "name helm.passCredentials helm.skipTests directory.jsonnet plugin.env plugin.parameters";

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SourceFields {
    #[serde(rename = "repoURL")]
    pub url: String,
    pub target_revision: String,
    pub path: String,
    pub chart: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub helm: HelmFields,
    pub kustomize: KustomizeFields,
    pub directory: DirectoryFields,
    pub plugin: Option<PluginFields>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmFields {
    pub release_name: String,
    pub namespace: String,
    pub value_files: Vec<String>,
    pub ignore_missing_value_files: bool,
    pub values: String,
    pub values_object: Option<Map<String, Value>>,
    pub parameters: Vec<Parameter>,
    pub file_parameters: Vec<FileParameter>,
    pub skip_crds: bool,
    pub skip_schema_validation: bool,
    pub version: String,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Parameter {
    pub name: String,
    pub value: String,
    pub force_string: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileParameter {
    pub name: String,
    pub path: String,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KustomizeFields {
    pub name_prefix: String,
    pub name_suffix: String,
    pub namespace: String,
    pub images: Vec<String>,
    pub replicas: Vec<Replicas>,
    pub common_labels: BTreeMap<String, String>,
    pub force_common_labels: bool,
    pub label_without_selector: bool,
    pub label_include_templates: bool,
    pub common_annotations: BTreeMap<String, String>,
    pub force_common_annotations: bool,
    pub common_annotations_envsubst: bool,
    pub patches: Vec<Value>,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    pub version: String,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replicas {
    pub name: String,
    /// A number, or a text with one.
    pub count: Value,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DirectoryFields {
    pub recurse: bool,
    pub include: String,
    pub exclude: String,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginFields {
    pub name: String,
}

/// What makes a source's manifests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceType {
    Helm,
    Kustomize,
    Directory,
    Plugin,
}

impl SourceFields {
    /// Argo CD drops a block that sets nothing, so `helm: {}` names no type.
    pub fn written_type(&self) -> Result<Option<SourceType>, String> {
        let written = [
            (SourceType::Helm, self.helm != HelmFields::default()),
            (SourceType::Kustomize, self.kustomize != KustomizeFields::default()),
            (SourceType::Directory, self.directory != DirectoryFields::default()),
            (SourceType::Plugin, self.plugin.is_some()),
        ];
        match written.into_iter().filter(|(_, is_set)| *is_set).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(only, _)] => Ok(Some(only)),
            _ => Err("it may have only one of helm, kustomize, directory and plugin".to_owned()),
        }
    }

    /// One that only lends its files to others has neither a path nor a chart.
    pub fn renders(&self) -> bool {
        !self.path.is_empty() || !self.chart.is_empty()
    }
}
