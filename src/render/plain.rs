//! The walk over a folder of manifests, which hands charts and kustomizations to their own walks.

use globset::GlobSet;

use super::{
    gather::{Gather, Part},
    helm::{self, Chart},
    input::{Place, Role},
    kustomize::{self, Kustomization},
    unsupported,
};
use crate::{
    manifest::{Entry, EntryKind, Node, RepoPath, TreeError, limits},
    release::{exclusions, is_release_file},
};

struct Walk<'a> {
    gather: &'a mut Gather,
    place: &'a Place,
    exclude: GlobSet,
    /// The folders being walked, outermost first.
    above: Vec<RepoPath>,
    /// Files that are not excluded, and whose extension is not a manifest's.
    skipped: Vec<Node>,
}

pub fn walk(gather: &mut Gather, place: &Place, start: Node) {
    let Some(exclude) = gather.check(&gather.field("exclude"), exclusions(&gather.release.spec.exclude))
    else {
        return;
    };
    let mut walk = Walk { gather, place, exclude, above: Vec::new(), skipped: Vec::new() };
    let name = start.path.name();
    if start.is_folder {
        walk.folder(&start.path, &RepoPath::default());
    } else if name == helm::CHART_FILE || kustomize::FILE_NAMES.contains(&name) {
        walk.folder(&start.path.parent().unwrap_or_default(), &RepoPath::default());
    } else {
        walk.file(&start);
    }
    unsupported::report(walk.gather, place, &walk.skipped);
}

impl Walk<'_> {
    /// `relative` is the way there from the release's path, which symlinks make differ from `folder`.
    fn folder(&mut self, folder: &RepoPath, relative: &RepoPath) {
        let Some(entries) = self.gather.check_in(self.place, self.place.tree.list(folder)) else { return };
        let has = |wanted: fn(&str) -> bool| {
            entries.iter().any(|entry| entry.kind != EntryKind::Folder && wanted(&entry.name))
        };
        if !self.above.is_empty() && has(is_release_file) {
            return;
        }
        if has(|name| name == helm::CHART_FILE) {
            let chart = Chart::walk(self.gather, self.place, folder);
            self.gather.parts.push(Part::Chart(chart));
        } else if has(|name| kustomize::FILE_NAMES.contains(&name)) {
            let kustomization = Kustomization::walk(self.gather, self.place, folder);
            self.gather.parts.push(Part::Kustomization(kustomization));
        } else {
            // A download that is one file is a manifest, whatever its URL ends in.
            let is_download =
                self.gather.release.spec.source.as_ref().is_some_and(|source| source.archive.is_some());
            let any_name = is_download && entries.len() == 1 && folder.parent().is_none();
            self.above.push(folder.clone());
            for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
                if !is_release_file(&entry.name) && self.gather.visit() {
                    self.entry(folder, entry, &relative.child(&entry.name), any_name);
                }
            }
            self.above.pop();
        }
    }

    fn entry(&mut self, folder: &RepoPath, entry: &Entry, relative: &RepoPath, any_name: bool) {
        // `docs/**` excludes the folder too, which matters if it is a chart or kustomization.
        let excluded = !self.exclude.is_empty()
            && (self.exclude.is_match(relative.as_str())
                || entry.kind != EntryKind::File && self.exclude.is_match(format!("{relative}/")));
        if excluded {
            return;
        }
        self.gather.followed_symlink |= matches!(entry.kind, EntryKind::Symlink { .. });
        let is_manifest = any_name || has_manifest_extension(&entry.name);
        let node = match self.place.tree.follow(folder, entry) {
            // It may have been a folder of manifests, whose absence must not read as a deletion.
            Err(TreeError::Missing(target)) => {
                let link = folder.child(&entry.name);
                return self
                    .gather
                    .problems
                    .add(format!("{link} is a symlink to {target}, which does not exist"));
            }
            other => self.gather.check_in(self.place, other),
        };
        match node {
            Some(node) if node.is_folder && self.above.contains(&node.path) => {
                self.gather.problems.add(TreeError::Loop(folder.child(&entry.name)));
            }
            Some(node) if node.is_folder && self.above.len() >= limits::DEPTH => {
                self.gather.problems.add(format!(
                    "{} lies deeper than the limit of {} folders",
                    node.path,
                    limits::DEPTH
                ));
            }
            Some(node) if node.is_folder => self.folder(&node.path, relative),
            Some(node) if is_manifest => self.file(&node),
            Some(node) => self.skipped.push(node),
            None => {}
        }
    }

    fn file(&mut self, file: &Node) {
        let Some(input) = self.gather.input(self.place, file, Role::Manifest) else { return };
        if input.scan.encryption.is_some() {
            self.gather.parts.push(Part::Encrypted(input));
        } else {
            self.gather.plain_inputs.add(&*input.name).add(input.digest);
            input.scan.batch.objects.iter().for_each(|object| self.gather.plain.push(object.clone()));
        }
    }
}

fn has_manifest_extension(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
