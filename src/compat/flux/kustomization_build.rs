//! What Flux gives kustomize: the folder's kustomization file, edited by the spec, or one that it generates.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Filter, post_build::Substitution};
use crate::{
    compat::{
        Artifact, Fetched, Layout, Secrecy,
        kustomization::{FILE_NAMES, append, file_in, read, set_by_name},
        metadata::CommonMetadata,
        overlay::Overlay,
    },
    manifest::{Digest, EntryKind, Hasher, RepoPath, Tree, limits, to_yaml},
    release::{Dialect, PostBuild, Sops, Spec, is_release_file},
};

#[derive(Clone, PartialEq)]
pub struct KustomizationBuild {
    pub artifact: Artifact,
    pub(super) path: String,
    pub(super) edits: Edits,
    pub(super) substitution: Option<Substitution>,
    pub(super) metadata: CommonMetadata,
    pub(super) sops: Sops,
    /// That of the Kustomization itself.
    pub(super) secrecy: Secrecy,
    pub(super) refuses_remote_bases: bool,
}

/// They change the file itself and are no overlay, so patches run before the namespace, the affixes and the images.
#[derive(Clone, Default, PartialEq, Serialize)]
pub(super) struct Edits {
    pub namespace: Option<String>,
    pub name_prefix: Option<String>,
    pub name_suffix: Option<String>,
    pub patches: Vec<Value>,
    pub images: Vec<Value>,
    pub components: Vec<String>,
    pub skips_missing_components: bool,
    pub build_metadata: Vec<String>,
}

impl KustomizationBuild {
    /// There is no substitution at all if none of the variables could be read.
    pub fn may_lack_variables(&self) -> bool {
        self.substitution.as_ref().is_none_or(Substitution::is_incomplete)
    }

    pub(super) fn own_files() -> Artifact {
        Artifact::Filtered(Box::new(Artifact::Own), Filter::default())
    }

    pub(super) fn withhold_repositorys_keys(&mut self) {
        if let Sops::AsFlux(keys) = &mut self.sops {
            keys.includes_repositorys = false;
        }
    }

    pub fn digest(&self) -> Digest {
        Hasher::default()
            .add_json(&(&self.artifact, &self.path, &self.edits))
            .add(self.finishing_digest())
            .finish()
    }

    pub fn finishing_digest(&self) -> Digest {
        let decrypts = self.sops != Sops::Off;
        Hasher::default().add_json(&(&self.substitution, &self.metadata, decrypts)).finish()
    }

    /// It cannot be told which objects the patches of an encrypted Kustomization have changed.
    pub fn is_all_secret(&self) -> bool {
        self.secrecy == Secrecy::Whole
            && (!self.edits.patches.is_empty() || matches!(self.artifact, Artifact::Generated(_)))
    }

    pub fn mark(&self, object: &mut Value) {
        self.metadata.set_on(object);
    }

    /// Blocks.
    pub fn lay_out(&self, fetched: &Fetched) -> Result<Layout, String> {
        let tree = self.artifact.tree(fetched)?;
        let folder = tree.find(&RepoPath::default(), self.path.trim_start_matches('/'));
        let Some(folder) = folder.map_err(|error| format!("spec.path: {error}"))? else {
            return Err(format!("spec.path: {} is not in the source, or Flux's rules ignore it", self.path));
        };
        if !folder.is_folder {
            return Err(format!("spec.path: {} is a file, and must be a folder", folder.path));
        }
        let (folder, mut overlay) = (folder.path, Overlay::on(Some(tree.clone())));
        let (file, written) = match file_in(&tree, &folder)? {
            Some(file) if self.edits == Edits::default() => (file, None),
            Some(file) => (file.clone(), Some(read(&tree, &file)?)),
            None => (folder.child(FILE_NAMES[0]), Some(json!({"resources": resources(&tree, &folder)?}))),
        };
        if let Some(mut kustomization) = written {
            self.edits
                .apply(&mut kustomization, |component| matches!(tree.find(&folder, component), Ok(None)));
            overlay.write(file, to_yaml(&kustomization).into_bytes());
        }
        let post_build = |it: Substitution| Arc::new(move |object: &mut Value| it.apply(object)) as PostBuild;
        let dialect = Dialect {
            prefers_kustomize: true,
            builds_as_flux: true,
            refuses_remote_bases: self.refuses_remote_bases,
            sops: self.sops.clone(),
            post_build: self.substitution.clone().map(post_build),
            secret_values: self.secrecy.within(&self.edits.patches.clone().into()),
            ..Dialect::default()
        };
        let spec = Spec { path: Some(folder.as_str().to_owned()), ..Spec::default() };
        Ok(Layout { tree: Tree::new(overlay), spec, dialect, chart_version: None })
    }
}

impl Edits {
    /// `kustomization` is a mapping.
    fn apply(&self, kustomization: &mut Value, is_missing: impl Fn(&str) -> bool) {
        let replaced = [
            ("namespace", &self.namespace),
            ("namePrefix", &self.name_prefix),
            ("nameSuffix", &self.name_suffix),
        ];
        for (field, value) in
            replaced.into_iter().filter_map(|(field, value)| Some((field, value.as_deref()?)))
        {
            kustomization[field] = value.into();
        }
        let components =
            self.components.iter().filter(|it| !(self.skips_missing_components && is_missing(it)));
        append(kustomization, "patches", self.patches.iter().cloned());
        append(kustomization, "components", components.map(|path| json!(path)));
        append(kustomization, "buildMetadata", self.build_metadata.iter().map(|option| json!(option)));
        self.images.iter().for_each(|image| set_by_name(kustomization, "images", image.clone()));
    }
}

/// Every YAML file below the folder. A subfolder with a kustomization of its own is taken whole.
fn resources(tree: &Tree, root: &RepoPath) -> Result<Vec<String>, String> {
    let (mut found, mut folders, mut seen) = (Vec::new(), vec![(root.clone(), ".".to_owned())], 0);
    while let Some((folder, relative)) = folders.pop() {
        for entry in tree.list(&folder).map_err(|error| error.to_string())?.iter() {
            let (path, relative) = (folder.child(&entry.name), format!("{relative}/{}", entry.name));
            let is_yaml = [".yaml", ".yml"].iter().any(|ending| entry.name.ends_with(ending));
            match entry.kind {
                EntryKind::Folder if file_in(tree, &path)?.is_some() => found.push(relative),
                EntryKind::Folder => folders.push((path, relative)),
                EntryKind::File if is_yaml && !is_release_file(&entry.name) => found.push(relative),
                _ => {}
            }
            seen += 1;
        }
        if seen > limits::ENTRIES {
            return Err(format!("{root} has more than the limit of {} files", limits::ENTRIES));
        }
    }
    found.sort();
    Ok(found)
}
