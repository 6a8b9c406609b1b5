//! What Flux leaves out of a source: `.sourceignore`, `spec.ignore`, its defaults, and symlinks.
//!
//! The patterns are git's, but each file is judged by itself. So one can be let in again below an excluded folder.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, OnceLock},
};

use globset::{GlobBuilder, GlobMatcher};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    compat::overlay::files_under,
    manifest::{Entry, EntryKind, Files, RepoPath, Tree, limits, yaml},
};

const FILE: &str = ".sourceignore";
const ALWAYS: &str = ".git .gitignore .gitmodules .gitattributes";
const DEFAULT_NAMES: &str = ".github .circleci .travis.yml .gitlab-ci.yml .drone.yml .goreleaser.yml appveyor.yml \
    cloudbuild.yaml codeship-services.yml codeship-steps.yml .sops.yaml .flux.yaml";
const DEFAULT_ENDINGS: &str = ".jpg .jpeg .gif .png .wmv .flv .tar.gz .zip";

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Filter {
    patterns: String,
    /// If there are any, only these folders are kept.
    folders: Vec<String>,
}

#[derive(Clone)]
struct Rule {
    glob: GlobMatcher,
    is_negated: bool,
    only_folders: bool,
}

struct Filtered {
    tree: Tree,
    /// From `spec.ignore`. They come after those of every file.
    last_rules: Vec<Rule>,
    folders: Vec<RepoPath>,
    rules: Mutex<HashMap<RepoPath, Arc<[Rule]>>>,
    listed: Mutex<HashMap<RepoPath, Arc<[Entry]>>>,
    has_ignore_file: OnceLock<bool>,
}

impl Filter {
    pub fn new(patterns: Option<String>, folders: Vec<String>) -> Self {
        Self { patterns: patterns.unwrap_or_default(), folders }
    }

    pub fn apply(&self, tree: Tree) -> Result<Tree, String> {
        let root = RepoPath::default();
        let folder =
            |text: &String| root.join(text).ok_or(format!("sparseCheckout {text} is outside the repository"));
        Ok(Tree::new(Filtered {
            tree,
            last_rules: parse(&self.patterns, &root),
            folders: self.folders.iter().map(folder).collect::<Result<_, _>>()?,
            rules: Mutex::default(),
            listed: Mutex::default(),
            has_ignore_file: OnceLock::new(),
        }))
    }
}

/// As in git, a pattern that is no glob matches nothing.
fn parse(text: &str, folder: &RepoPath) -> Vec<Rule> {
    let rule = |line: &str| {
        let pattern = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let folder: String = folder.parts().map(|part| globset::escape(part) + "/").collect();
        let pattern = pattern.trim_start_matches('/').replace('{', "[{]").replace('}', "[}]");
        let glob =
            GlobBuilder::new(&format!("{folder}{depth}{pattern}")).literal_separator(true).build().ok()?;
        Some(Rule {
            glob: glob.compile_matcher(),
            is_negated: line.starts_with('!'),
            only_folders: line.ends_with('/'),
        })
    };
    text.lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter_map(rule)
        .collect()
}

impl Rule {
    fn matches(&self, path: &RepoPath, is_folder: bool) -> bool {
        let above = std::iter::successors(path.parent(), RepoPath::parent).filter(|it| it.parent().is_some());
        let itself = (is_folder || !self.only_folders).then(|| path.clone());
        itself.into_iter().chain(above).any(|path| self.glob.is_match(path.as_str()))
    }
}

impl Filtered {
    /// Those of the folder's `.sourceignore`, after those of the folders above it.
    fn rules_in(&self, folder: &RepoPath) -> io::Result<Arc<[Rule]>> {
        if let Some(known) = self.rules.lock().get(folder) {
            return Ok(known.clone());
        }
        let mut rules = folder.parent().map(|above| self.rules_in(&above)).transpose()?.unwrap_or_default();
        let entries = self.tree.files().list(folder)?;
        if entries.iter().any(|entry| entry.name == FILE && entry.kind == EntryKind::File) {
            let path = folder.child(FILE);
            let bytes = self.tree.files().read(&path, limits::FILE.bytes() as u64)?;
            let text =
                yaml::decode(&bytes).map_err(|error| io::Error::other(error.in_file(path.as_str())))?;
            rules = rules.iter().cloned().chain(parse(&text, folder)).collect();
        }
        self.rules.lock().insert(folder.clone(), rules.clone());
        Ok(rules)
    }

    fn keeps(&self, folder: &RepoPath, entry: &Entry, rules: &[Rule]) -> io::Result<bool> {
        let (path, is_folder) = (folder.child(&entry.name), entry.kind == EntryKind::Folder);
        if matches!(entry.kind, EntryKind::Symlink { .. })
            || ALWAYS.split(' ').any(|name| name == entry.name)
            || path.parts().count() > limits::DEPTH
            || !self.is_checked_out(&path)
        {
            return Ok(false);
        }
        if rules.is_empty() && self.last_rules.is_empty() {
            return Ok(!self.is_ignored_by_default(folder, &entry.name));
        }
        let mut may_come_back = false;
        for rule in rules.iter().chain(&self.last_rules).rev() {
            if rule.matches(&path, is_folder) {
                return Ok(rule.is_negated || (is_folder && may_come_back && !self.list(&path)?.is_empty()));
            }
            may_come_back |= rule.is_negated;
        }
        Ok(true)
    }

    fn is_checked_out(&self, path: &RepoPath) -> bool {
        let is_on_the_way = |folder: &RepoPath| path.parts().zip(folder.parts()).all(|(a, b)| a == b);
        self.folders.is_empty() || self.folders.iter().any(is_on_the_way)
    }

    /// One pattern anywhere turns the defaults off. Searching the whole source for one is costly, so it is done
    /// only for a file that a build may well read, such as an image beside a kustomization.
    fn is_ignored_by_default(&self, folder: &RepoPath, name: &str) -> bool {
        let search = || {
            let files = files_under(&self.tree, &RepoPath::default()).unwrap_or_default();
            files.iter().any(|file| file.path.name() == FILE)
        };
        DEFAULT_NAMES.split_whitespace().any(|default| default == name)
            || (DEFAULT_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
                && (folder.parent().is_none() || !*self.has_ignore_file.get_or_init(search)))
    }
}

impl Files for Filtered {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        if let Some(known) = self.listed.lock().get(folder) {
            return Ok(known.clone());
        }
        let (rules, mut kept) = (self.rules_in(folder)?, Vec::new());
        for entry in self.tree.files().list(folder)?.iter() {
            if self.keeps(folder, entry, &rules)? {
                // A folder's id would not change with the rules.
                kept.push(Entry { id: entry.id.filter(|_| entry.kind == EntryKind::File), ..entry.clone() });
            }
        }
        Ok(self.listed.lock().entry(folder.clone()).or_insert(kept.into()).clone())
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        self.tree.files().read(file, limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(files: &[(&str, &str)], patterns: &str) -> String {
        let tree = Filter::new(Some(patterns.to_owned()), Vec::new()).apply(Tree::of(files)).unwrap();
        let files = files_under(&tree, &RepoPath::default()).unwrap();
        files.iter().map(|file| file.path.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn one_pattern_turns_the_defaults_off() {
        let files =
            [("a/b.png", ""), (".github/ci.yml", ""), (".gitignore", ""), ("link", "-> a"), ("c.md", "")];
        assert_eq!(kept(&files, ""), "c.md");
        assert_eq!(kept(&files, "*.md"), ".github/ci.yml a/b.png");
        assert_eq!(kept(&[("a/b.png", ""), ("c/.sourceignore", "x")], ""), "a/b.png c/.sourceignore");
    }

    #[test]
    fn a_file_can_be_let_in_below_an_excluded_folder() {
        let files = [
            (".sourceignore", "\u{feff}/*\r\n!/clusters/prod/\r\n"),
            ("clusters/prod/.sourceignore", "old/\n.sourceignore"),
            ("clusters/prod/a.yaml", ""),
            ("clusters/prod/b.yaml", ""),
            ("clusters/prod/deep/old/c.yaml", ""),
            ("clusters/test/a.yaml", ""),
        ];
        assert_eq!(kept(&files, "b.yaml"), "clusters/prod/a.yaml");
    }
}
