//! A Helm source: its values, merged as Argo CD has `helm template` merge them.

use serde_json::{Map, Value};

use super::{environment::Environment, files, source::HelmFields};
use crate::{
    compat::helm_set::{self, Typing},
    manifest::{RepoPath, Tree, is_sops_file},
    release::{Glob, merge_values, merge_values_file},
};

/// Where a chart's value files are looked for.
pub struct ValueSources<'a> {
    pub tree: &'a Tree,
    pub chart: &'a RepoPath,
    /// The other sources by their `$REF`, and downloaded files by their URL.
    pub others: &'a [(String, Tree)],
    pub environment: &'a Environment,
}

pub fn is_url(path: &str) -> bool {
    path.contains("://")
}

impl ValueSources<'_> {
    pub fn values(&self, fields: &HelmFields) -> Result<Map<String, Value>, String> {
        let mut values = Map::new();
        for written in &fields.value_files {
            let found = self.read(written).map_err(|error| format!("helm.valueFiles: {error}"))?;
            if found.is_empty() && !fields.ignore_missing_value_files {
                return Err(format!("helm.valueFiles: {written} does not exist"));
            }
            for (name, bytes) in found {
                if is_sops_file(&bytes) {
                    return Err(format!(
                        "helm.valueFiles: {name} is encrypted, and only a plugin would decrypt it"
                    ));
                }
                merge_values_file(&mut values, &name, &bytes)?;
            }
        }
        match &fields.values_object {
            Some(object) => merge_values(&mut values, object.clone()),
            None => merge_values_file(&mut values, "helm.values", fields.values.as_bytes())?,
        }
        for (as_text, typing) in [(false, Typing::Inferred), (true, Typing::Text)] {
            for parameter in fields.parameters.iter().filter(|parameter| parameter.force_string == as_text) {
                let value = escape_commas(&self.environment.expand(&parameter.value)?);
                helm_set::set(&mut values, &format!("{}={value}", parameter.name), typing)
                    .map_err(|error| format!("helm.parameters: {}: {error}", parameter.name))?;
            }
        }
        for parameter in &fields.file_parameters {
            let in_field = |error| format!("helm.fileParameters: {}: {error}", parameter.name);
            let (_, bytes) = (self.read(&parameter.path).map_err(in_field)?.pop())
                .ok_or_else(|| in_field(format!("{} does not exist", parameter.path)))?;
            let assignment = format!("{}={}", parameter.name, String::from_utf8_lossy(&bytes));
            helm_set::set(&mut values, &assignment, Typing::Literal).map_err(in_field)?;
        }
        Ok(values)
    }

    /// The files that a path, a glob or a URL names, each with its name.
    pub fn read(&self, written: &str) -> Result<Vec<(String, Vec<u8>)>, String> {
        let other = |key: &str| self.others.iter().find(|(name, _)| name == key).map(|(_, tree)| tree);
        let (root, (first, rest)) = (RepoPath::default(), written.split_once('/').unwrap_or((written, "")));
        let (tree, start, path) = match other(first) {
            _ if is_url(written) => {
                let tree = other(written).ok_or("a URL may be only in the Application itself")?;
                (tree, &root, "*".to_owned())
            }
            Some(tree) => (tree, &root, self.environment.expand(rest)?),
            None if first.starts_with('$') && self.environment.expand(first)?.is_empty() => {
                return Err(format!("{written}: no source has `ref: {}`", &first[1..]));
            }
            None => {
                let path = self.environment.expand(written)?;
                (self.tree, if path.starts_with('/') { &root } else { self.chart }, path)
            }
        };
        let path =
            start.join(path.trim_start_matches('/')).ok_or(format!("{written} is outside the repository"))?;
        let mut names = vec![path.as_str().to_owned()];
        if path.as_str().contains(['*', '?', '[']) && files::read(tree, &root, path.as_str())?.is_none() {
            let glob = Glob::over_path(path.as_str())?;
            names = files::names_for_glob(tree, path.as_str())?;
            names.retain(|name| glob.matches(name));
        }
        let read =
            |name: String| Some(files::read(tree, &root, &name).transpose()?.map(|(_, it)| (name, it)));
        names.into_iter().filter_map(read).collect()
    }
}

/// Argo CD keeps a comma from starting another assignment, except in a list.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace("\\,", ",").replace(',', "\\,")
}
