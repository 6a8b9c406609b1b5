//! What helm-controller gives Helm, and what it and Helm add to each object.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{chart::Chart, helm_values::Values};
use crate::{
    compat::{Fetched, Layout, metadata::CommonMetadata, overlay::Overlay},
    manifest::{Digest, Hasher, Object, RepoPath, Tree, is_from_crds_folder, to_yaml, yaml},
    release::{Crds, Dialect, Helm, Spec, merge_values_file},
};

const HOOK: &str = "helm.sh/hook";

#[derive(Clone, PartialEq)]
pub struct HelmBuild {
    pub chart: Chart,
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) values: Values,
    pub(super) crds: Crds,
    pub(super) skips_values_schema: bool,
    /// The endings of the hook events that do not run, such as `-upgrade`.
    pub(super) disabled_hooks: Vec<&'static str>,
    pub(super) post_renderers: Vec<PostRenderer>,
    pub(super) post_renders_hooks: bool,
    /// `commonMetadata`, with `tracking` over it.
    pub(super) metadata: CommonMetadata,
    pub(super) tracking: CommonMetadata,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct PostRenderer {
    pub patches: Vec<Value>,
    pub images: Vec<Value>,
}

impl HelmBuild {
    pub fn digest(&self) -> Digest {
        let chart = (&self.chart, &self.name, &self.values.merged, &self.values.unread, self.crds);
        Hasher::default().add_json(&(chart, &self.post_renderers)).add(self.finishing_digest()).finish()
    }

    pub fn finishing_digest(&self) -> Digest {
        let skips_hooks = !self.post_renders_hooks && !self.post_renderers.is_empty();
        Hasher::default()
            .add_json(&(&self.metadata, &self.namespace, &self.disabled_hooks, skips_hooks))
            .finish()
    }

    pub fn values(&self) -> &Map<String, Value> {
        &self.values.merged
    }

    pub fn lacks_values(&self) -> bool {
        !self.values.unread.is_empty()
    }

    /// Blocks.
    pub fn lay_out(&self, fetched: &Fetched, deployed_version: Option<&str>) -> Result<Layout, String> {
        let (tree, root) = (self.chart.artifact.tree(fetched)?, RepoPath::default());
        let folder = tree
            .resolve(&root, self.chart.path.trim_start_matches('/'))
            .map_err(|it| format!("the chart: {it}"))?;
        let (folder, mut overlay) = (folder.path, Overlay::on(Some(tree.clone())));
        let chart_version = self.set_version(&tree, &folder, &mut overlay, fetched, deployed_version)?;
        if !self.chart.values_files.is_empty() {
            overlay.write(
                folder.child("values.yaml"),
                to_yaml(&self.default_values(&tree)?.into()).into_bytes(),
            );
        }
        // As components, the post-renderers run one after another. Hidden, they are no part of a chart at the root.
        let mut components = Vec::new();
        for (index, PostRenderer { patches, images }) in self.post_renderers.iter().enumerate() {
            let place = root.child(".git").child(&format!("postRenderers-{index}"));
            let api_version = "kustomize.config.k8s.io/v1alpha1";
            let component =
                json!({"apiVersion": api_version, "kind": "Component", "patches": patches, "images": images});
            if !patches.is_empty() || !images.is_empty() {
                overlay.write(place.child("kustomization.yaml"), to_yaml(&component).into_bytes());
                components.push(place.as_str().to_owned());
            }
        }
        let helm = Helm {
            release_name: Some(self.name.clone()),
            values: self.values.merged.clone(),
            crds: self.crds,
            ..Helm::default()
        };
        let spec = Spec {
            path: Some(folder.as_str().to_owned()),
            // It tells the renderer that a package has had its `.helmignore` applied.
            source: self.chart.artifact.remotes().first().map(|remote| Box::new(remote.source.clone())),
            helm: Some(Box::new(helm)),
            components,
            ..Spec::default()
        };
        let dialect = Dialect {
            secret_values: self.values.secret.clone(),
            patches_skip_hooks: !self.post_renders_hooks,
            patches_skip_crds_folder: true,
            skips_values_schema: self.skips_values_schema || self.lacks_values(),
            sops: crate::release::Sops::Off,
            ..Dialect::default()
        };
        Ok(Layout { tree: Tree::new(overlay), spec, dialect, chart_version })
    }

    /// Only that line is rewritten, since reading and printing the file would turn an `appVersion` of 1.10 into 1.1.
    fn set_version(
        &self,
        tree: &Tree,
        folder: &RepoPath,
        overlay: &mut Overlay,
        fetched: &Fetched,
        deployed: Option<&str>,
    ) -> Result<Option<String>, String> {
        static LINE: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"(?m)^["']?version["']?\s*:\s*["']?([^\s"'#]+)"#).ok());
        let file = tree.resolve(folder, "Chart.yaml").map_err(|error| format!("the chart: {error}"))?;
        let bytes = tree.read(&file).map_err(|error| error.to_string())?;
        let mut text = yaml::decode(&bytes).map_err(|error| error.in_file(file.path.as_str()))?.into_owned();
        let Some(own) = LINE.as_ref().and_then(|line| line.captures(&text)?.get(1)) else { return Ok(None) };
        let (place, revision) = (own.range(), self.chart.artifact.revision(fetched));
        let version = self.chart.version(own.as_str(), revision.as_deref(), deployed);
        if version != own.as_str() {
            text.replace_range(place, &version);
            overlay.write(file.path, text.into_bytes());
        }
        Ok(Some(version))
    }

    fn default_values(&self, tree: &Tree) -> Result<Map<String, Value>, String> {
        let mut values = Map::new();
        for path in &self.chart.values_files {
            let found = tree.find(&RepoPath::default(), path.trim_start_matches('/'));
            match found.and_then(|file| file.map(|file| tree.read(&file)).transpose()) {
                Ok(Some(bytes)) => merge_values_file(&mut values, path, &bytes)?,
                Ok(None) if self.chart.skips_missing_values_files => {}
                Ok(None) => return Err(format!("valuesFiles: {path} does not exist")),
                Err(error) => return Err(format!("valuesFiles: {error}")),
            }
        }
        Ok(values)
    }

    /// Tells whether the object stays in the release.
    pub fn finish(&self, object: &Object, value: &mut Value) -> bool {
        if is_from_crds_folder(&object.origin) {
            self.tracking.set_on(value);
            return true;
        }
        let Some(events) = value["metadata"]["annotations"][HOOK].as_str() else {
            self.metadata.set_on(value);
            // Helm adds these as it applies, and refuses to take back an object that lacks them.
            let metadata = &mut value["metadata"];
            metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
            metadata["annotations"]["meta.helm.sh/release-name"] = self.name.as_str().into();
            metadata["annotations"]["meta.helm.sh/release-namespace"] = self.namespace.as_str().into();
            return true;
        };
        let runs = |event: &&str| !self.disabled_hooks.iter().any(|ending| event.trim().ends_with(ending));
        let events = events.split(',').filter(runs).collect::<Vec<_>>().join(",");
        if self.post_renders_hooks {
            self.metadata.set_on(value);
        }
        value["metadata"]["annotations"][HOOK] = events.as_str().into();
        !events.is_empty()
    }
}
