//! Which files of a plain folder Argo CD reads as manifests.

use super::{files, source::DirectoryFields};
use crate::{
    manifest::{RepoPath, Tree, yaml},
    release::{Glob, ListedFiles, is_release_file},
};

const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

pub fn select(tree: &Tree, folder: &RepoPath, fields: &DirectoryFields) -> Result<ListedFiles, String> {
    let glob = |field: &str, pattern: &str| {
        let compiled = (!pattern.is_empty()).then(|| Glob::over_text(pattern)).transpose();
        compiled.map_err(|error| format!("directory.{field}: {error}"))
    };
    let (include, exclude) = (glob("include", &fields.include)?, glob("exclude", &fields.exclude)?);
    let is_selected = |name: &String| {
        include.as_ref().is_none_or(|glob| glob.matches(name))
            && !exclude.as_ref().is_some_and(|glob| glob.matches(name))
            && !is_release_file(name.rsplit('/').next().unwrap_or(name))
    };
    let (mut listed, mut other_yaml) = (ListedFiles::default(), None);
    for name in files::names_in(tree, folder, fields.recurse)?.into_iter().filter(is_selected) {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if !matches!(extension, "yaml" | "yml" | "json" | "jsonnet") {
            listed.skipped.extend(tree.find(folder, &name).ok().flatten().filter(|node| !node.is_folder));
            continue;
        }
        let Some((file, bytes)) = files::read(tree, folder, &name)? else { continue };
        let text = yaml::decode(&bytes).unwrap_or_default();
        match extension {
            _ if text.contains(SKIP_MARKER) => {}
            "jsonnet" => {
                return Err(format!(
                    "{} is Jsonnet, which moorline does not run; commit its output",
                    file.path
                ));
            }
            "yaml" | "yml" if !is_manifest(&text) => {
                other_yaml = other_yaml.or(Some(file.path).filter(|path| !path.name().starts_with('.')));
            }
            _ => listed.manifests.push(file),
        }
    }
    match other_yaml {
        Some(file) if listed.manifests.is_empty() => Err(format!(
            "{folder} has no manifests, and {file} is none; if a plugin renders it, commit that plugin's output"
        )),
        _ => Ok(listed),
    }
}

/// For a `--path` with no manifests of its own, which would otherwise pass for an empty repository.
pub fn check_entry_is_flat(tree: &Tree, folder: &RepoPath) -> Result<(), String> {
    let is_yaml = |name: &&String| name.contains('/') && (name.ends_with(".yaml") || name.ends_with(".yml"));
    match files::names_in(tree, folder, true)?.iter().find(is_yaml) {
        Some(name) => Err(format!(
            "{folder} has YAML only in subfolders, such as {name}, and Argo CD reads those only with \
             directory.recurse; pass the root Application with --assume"
        )),
        None => Ok(()),
    }
}

/// A file with these three keys counts even if it is broken, so that a mistake in it deletes nothing.
fn is_manifest(text: &str) -> bool {
    ["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key))
        || yaml::Reader::new(text).all(|document| document.is_ok_and(|it| it.value["kind"].is_string()))
}
