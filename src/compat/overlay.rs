//! A tree with files added or replaced.

use std::{collections::BTreeMap, io, sync::Arc};

use crate::manifest::{Digest, Entry, EntryKind, Files, Node, RepoPath, Tree, limits};

pub struct Overlay {
    below: Option<Tree>,
    /// What each folder gains.
    entries: BTreeMap<RepoPath, BTreeMap<String, Entry>>,
    files: BTreeMap<RepoPath, Content>,
}

enum Content {
    Written(Vec<u8>),
    InTree(Tree, RepoPath),
}

impl Overlay {
    pub fn on(below: Option<Tree>) -> Self {
        Self { below, entries: BTreeMap::new(), files: BTreeMap::new() }
    }

    pub fn write(&mut self, path: RepoPath, bytes: Vec<u8>) {
        self.enter(path, Some(Digest::of(&bytes)), Content::Written(bytes));
    }

    /// The file is read only when it is needed.
    pub fn copy(&mut self, path: RepoPath, tree: &Tree, file: &Node) {
        self.enter(path, file.id, Content::InTree(tree.clone(), file.path.clone()));
    }

    /// Whether it was written or copied.
    pub fn has(&self, path: &RepoPath) -> bool {
        self.files.contains_key(path)
    }

    fn enter(&mut self, mut path: RepoPath, id: Option<Digest>, content: Content) {
        self.files.insert(path.clone(), content);
        let (mut kind, mut id) = (EntryKind::File, id);
        while let Some(parent) = path.parent() {
            let name = path.name().to_owned();
            self.entries.entry(parent.clone()).or_default().insert(name.clone(), Entry { name, kind, id });
            (path, kind, id) = (parent, EntryKind::Folder, None);
        }
    }
}

impl Files for Overlay {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        let (Some(below), Some(added)) = (&self.below, self.entries.get(folder)) else {
            return match &self.below {
                Some(below) => below.files().list(folder),
                None => {
                    Ok(self.entries.get(folder).into_iter().flat_map(BTreeMap::values).cloned().collect())
                }
            };
        };
        let mut all = added.clone();
        let found = below.find(&RepoPath::default(), folder.as_str()).map_err(io::Error::other)?;
        if found.is_some_and(|node| node.is_folder && node.path == *folder) {
            for entry in below.files().list(folder)?.iter() {
                all.entry(entry.name.clone()).or_insert_with(|| entry.clone());
            }
        }
        Ok(all.into_values().collect())
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        match (self.files.get(file), &self.below) {
            (Some(Content::Written(bytes)), _) if bytes.len() as u64 > limit => {
                Err(io::ErrorKind::FileTooLarge.into())
            }
            (Some(Content::Written(bytes)), _) => Ok(bytes.clone()),
            (Some(Content::InTree(tree, path)), _) => tree.files().read(path, limit),
            (None, Some(below)) => below.files().read(file, limit),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// The files in a folder, at any depth, in the order of their paths. Symlinks are left out.
pub fn files_under(tree: &Tree, folder: &RepoPath) -> Result<Vec<Node>, String> {
    let (mut files, mut folders, mut seen) = (Vec::new(), vec![folder.clone()], 0);
    while let Some(folder) = folders.pop() {
        for entry in tree.list(&folder).map_err(|error| error.to_string())?.iter() {
            let path = folder.child(&entry.name);
            match entry.kind {
                EntryKind::File => files.push(Node { path, is_folder: false, id: entry.id }),
                EntryKind::Folder => folders.push(path),
                EntryKind::Symlink { .. } => {}
            }
            seen += 1;
        }
        if seen > limits::ENTRIES {
            return Err(format!("the source has more than the limit of {} files", limits::ENTRIES));
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
