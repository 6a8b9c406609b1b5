//! The git generator: a row for each folder, or for each entry of a file, that its globs match.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::{Row, TemplateDialect};
use crate::{
    compat::{argocd::files, template::normalize},
    manifest::{EntryKind, RepoPath, Tree, limits, yaml},
    release::Glob,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GitGenerator {
    #[serde(rename = "repoURL")]
    pub url: String,
    pub revision: String,
    directories: Vec<PathRule>,
    files: Vec<PathRule>,
    path_param_prefix: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PathRule {
    path: String,
    #[serde(default)]
    exclude: bool,
}

/// From `argocd-cmd-params-cm`.
#[derive(Clone, Copy, Default)]
pub struct Matching {
    pub includes_hidden_folders: bool,
    /// In the globs of files, `*` stops at a `/`.
    pub has_new_file_globs: bool,
}

impl GitGenerator {
    pub fn rows(
        &self,
        tree: &Tree,
        dialect: &TemplateDialect,
        matching: Matching,
    ) -> Result<Vec<Row>, String> {
        if !self.directories.is_empty() {
            let folders = select(&self.directories, |pattern| folders(tree, pattern, matching))?;
            return Ok(folders.iter().map(|folder| self.path_parameters(folder, None, dialect)).collect());
        } else if self.files.is_empty() {
            return Err("it needs `directories` or `files`".to_owned());
        }
        let mut rows = Vec::new();
        for name in select(&self.files, |pattern| file_names(tree, pattern, matching))? {
            let Some((_, bytes)) = files::read(tree, &RepoPath::default(), &name)? else { continue };
            dialect.count(bytes.len())?;
            let (folder, file) = name.rsplit_once('/').unwrap_or((".", &name));
            for entry in entries(&name, &bytes)? {
                let mut row = Row::new();
                dialect.add(&mut row, entry);
                row.extend(self.path_parameters(folder, Some(file), dialect));
                rows.push(row);
                super::generators::check_count(rows.len())?;
            }
        }
        Ok(rows)
    }

    fn path_parameters(&self, folder: &str, file: Option<&str>, dialect: &TemplateDialect) -> Row {
        let basename = folder.rsplit('/').next().unwrap_or(folder);
        let mut names = Row::new();
        for (key, name) in [("basename", basename)].into_iter().chain(file.map(|file| ("filename", file))) {
            names.insert(key.to_owned(), name.into());
            names.insert(format!("{key}Normalized"), normalize(name).into());
        }
        let prefix = &self.path_param_prefix;
        if dialect.is_go() {
            names.insert("path".to_owned(), folder.into());
            names.insert("segments".to_owned(), folder.split('/').collect());
            let entry =
                if prefix.is_empty() { ("path", names.into()) } else { (&**prefix, json!({"path": names})) };
            return Row::from_iter([(entry.0.to_owned(), entry.1)]);
        }
        let key = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
        let segments =
            (0..).zip(folder.split('/')).map(|(index, name)| (format!("{key}[{index}]"), name.into()));
        let names = names.into_iter().map(|(name, value)| (format!("{key}.{name}"), value));
        names.chain(segments).chain([(key.clone(), folder.into())]).collect()
    }
}

/// An exclusion wins wherever it stands.
fn select(
    rules: &[PathRule],
    matches: impl Fn(&str) -> Result<Vec<String>, String>,
) -> Result<BTreeSet<String>, String> {
    let (mut included, mut excluded) = (BTreeSet::new(), BTreeSet::new());
    for rule in rules {
        if rule.exclude { &mut excluded } else { &mut included }.extend(matches(&rule.path)?);
    }
    Ok(&included - &excluded)
}

/// These globs are Go's and git's, in which braces are plain text.
fn without_alternatives(pattern: &str) -> String {
    pattern.replace('{', "\\{").replace('}', "\\}")
}

fn folders(tree: &Tree, pattern: &str, matching: Matching) -> Result<Vec<String>, String> {
    let mut found = vec![RepoPath::default()];
    for part in pattern.split('/') {
        let glob = Glob::over_text(&without_alternatives(part))?;
        for parent in std::mem::take(&mut found) {
            for entry in tree.list(&parent).map_err(|error| error.to_string())?.iter() {
                let is_visible = !entry.name.starts_with('.') || matching.includes_hidden_folders;
                if entry.kind == EntryKind::Folder && is_visible && glob.matches(&entry.name) {
                    found.push(parent.child(&entry.name));
                }
            }
        }
        if found.len() > limits::ENTRIES {
            return Err(format!("{pattern} matches more than the limit of {} folders", limits::ENTRIES));
        }
    }
    Ok(found.iter().map(RepoPath::to_string).collect())
}

/// By default the pattern is a pathspec of git, which also matches all that is in a folder of that name.
fn file_names(tree: &Tree, pattern: &str, matching: Matching) -> Result<Vec<String>, String> {
    let pattern = pattern.trim_start_matches("./");
    let glob = if matching.has_new_file_globs {
        Glob::over_path(pattern)?
    } else {
        Glob::over_text(&without_alternatives(pattern))?
    };
    let folder = format!("{}/", pattern.trim_end_matches('/'));
    let mut names = files::names_for_glob(tree, pattern)?;
    names.retain(|name| glob.matches(name) || (!matching.has_new_file_globs && name.starts_with(&folder)));
    Ok(names)
}

/// An empty file is one entry, with only its path.
fn entries(name: &str, bytes: &[u8]) -> Result<Vec<Row>, String> {
    let first = yaml::read(bytes).map_err(|error| error.in_file(name))?.into_iter().next();
    let items = match first.map_or(json!({}), |document| document.value) {
        Value::Array(items) => items,
        single => vec![single],
    };
    let mapping = |item| match item {
        Value::Object(fields) => Ok(fields),
        _ => Err(format!("{name} must hold a mapping, or a list of mappings")),
    };
    items.into_iter().map(mapping).collect()
}
