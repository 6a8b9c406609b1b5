//! Telling whether a folder has changed, by what a round has read of it.
//!
//! That takes in bases and values files outside `--path`, and leaves out logs, caches and build output.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use ::notify::RecursiveMode;
use parking_lot::Mutex;

use super::{Assignment, files::FileWatch};
use crate::{
    config,
    manifest::{Entry, Files, RepoPath, Tree},
    source,
};

/// A folder's tree that remembers, and watches, whatever is read through it.
pub struct Traced {
    tree: Tree,
    root: PathBuf,
    watch: Arc<FileWatch>,
    listings: Mutex<HashMap<RepoPath, Option<Arc<[Entry]>>>>,
    stamps: Mutex<HashMap<RepoPath, Option<Stamp>>>,
}

/// Inode, length, and the time of the last change, which unlike the modification time cannot be set back.
type Stamp = (u64, u64, i64, i64);

impl Traced {
    pub(super) fn new(
        tree: Tree,
        assignment: &Assignment,
        watch: Arc<FileWatch>,
    ) -> Result<Self, source::Error> {
        let given = source::identify(&config::Repository { path: None, ..assignment.policy.clone() })?;
        let depth = Path::new(&given.path).components().count();
        let root = given.local.as_deref().and_then(|local| local.ancestors().nth(depth));
        let root = root.map(Path::to_owned).unwrap_or_default();
        Ok(Self { tree, root, watch, listings: Mutex::default(), stamps: Mutex::default() })
    }

    /// Whether `fresh`, a later snapshot of the same folder, would read differently. It blocks.
    pub fn differs_from(&self, fresh: &Tree) -> bool {
        let (listings, stamps) = (self.listings.lock().clone(), self.stamps.lock().clone());
        listings.iter().any(|(folder, entries)| fresh.files().list(folder).ok() != *entries)
            || stamps.iter().any(|(file, stamp)| self.stamp(file) != *stamp)
    }

    fn stamp(&self, file: &RepoPath) -> Option<Stamp> {
        let found = fs::metadata(self.root.join(file.as_str())).ok()?;
        Some((found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
    }
}

/// The watch and the stamp come before the read, so that no change falls between them.
impl Files for Arc<Traced> {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        self.watch.add(&self.root.join(folder.as_str()), RecursiveMode::NonRecursive);
        let entries = self.tree.files().list(folder);
        self.listings.lock().entry(folder.clone()).or_insert_with(|| entries.as_ref().ok().cloned());
        entries
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        let stamp = self.stamp(file);
        self.stamps.lock().entry(file.clone()).or_insert(stamp);
        self.tree.files().read(file, limit)
    }
}
