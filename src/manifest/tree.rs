//! A tree of files at one revision, wherever it came from.

use std::{fmt, io, sync::Arc};

use super::Digest;

/// A path from the root of a tree: `/`-separated, with no `.`, `..` or empty part. The root is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepoPath(Arc<str>);

impl RepoPath {
    /// Follows a relative path by its text alone. `None` if it is absolute or leaves the tree.
    pub fn join(&self, relative: &str) -> Option<Self> {
        if relative.starts_with('/') {
            return None;
        }
        let mut parts: Vec<&str> = self.parts().collect();
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()?),
                name => parts.push(name),
            }
        }
        Some(Self(parts.join("/").into()))
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|part| !part.is_empty())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "." } else { &self.0 })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// Equal ids mean equal content, all the way down for a folder. `None` where only reading can tell.
    pub id: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EntryKind {
    File,
    Folder,
    Symlink { target: String },
}

/// What a source provides. Paths given here hold no symlink: `Tree` resolves those. Calls block.
pub trait Files: Send + Sync {
    /// The entries of a folder, sorted by name.
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>>;

    /// Fails with `FileTooLarge`, without loading the file, if it is longer than `limit` bytes.
    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>>;
}

#[derive(Clone)]
pub struct Tree(Arc<dyn Files>);

impl Tree {
    pub fn new(files: impl Files + 'static) -> Self {
        Self(Arc::new(files))
    }

    pub fn files(&self) -> &dyn Files {
        &*self.0
    }
}
