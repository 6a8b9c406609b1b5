//! Detecting changes to a folder, by tracking which files a round has read.
//!
//! That includes bases and values files outside `--path`, and excludes logs, caches and build output.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use ::notify::RecursiveMode;
use parking_lot::Mutex;

use super::{RepositoryConfig, file_watch::FileWatch};
use crate::{
    config,
    manifest::{Entry, Files, RepoPath, Tree},
    source,
};

/// A folder's tree that records and watches everything read through it.
pub struct TrackedFolder {
    tree: Tree,
    root: PathBuf,
    watch: Arc<FileWatch>,
    folder_entries: Mutex<HashMap<RepoPath, Option<Arc<[Entry]>>>>,
    file_versions: Mutex<HashMap<RepoPath, Option<FileVersion>>>,
}

/// What changes when a file is edited. Unlike the modification time, the change time cannot be set back.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    length: u64,
    change_time: (i64, i64),
}

impl TrackedFolder {
    pub(super) fn new(
        tree: Tree,
        config: &RepositoryConfig,
        watch: Arc<FileWatch>,
    ) -> Result<Self, source::Error> {
        let given = source::identify(&config::Repository { path: None, ..config.policy.clone() })?;
        let depth = Path::new(&given.path).components().count();
        let root = given.local.as_deref().and_then(|local| local.ancestors().nth(depth));
        let root = root.map(Path::to_owned).unwrap_or_default();
        Ok(Self { tree, root, watch, folder_entries: Mutex::default(), file_versions: Mutex::default() })
    }

    /// Whether anything that was read differs in `fresh`, a later snapshot of the folder. Does blocking I/O.
    pub fn differs_from(&self, fresh: &Tree) -> bool {
        let (folder_entries, file_versions) =
            (self.folder_entries.lock().clone(), self.file_versions.lock().clone());
        folder_entries.iter().any(|(folder, entries)| fresh.files().list(folder).ok() != *entries)
            || file_versions.iter().any(|(file, version)| self.version(file) != *version)
    }

    fn version(&self, file: &RepoPath) -> Option<FileVersion> {
        let found = fs::metadata(self.root.join(file.as_str())).ok()?;
        Some(FileVersion {
            inode: found.ino(),
            length: found.len(),
            change_time: (found.ctime(), found.ctime_nsec()),
        })
    }
}

/// The watch is added and the version recorded before the read, so that no change is missed in between.
impl Files for Arc<TrackedFolder> {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        self.watch.add(&self.root.join(folder.as_str()), RecursiveMode::NonRecursive);
        let entries = self.tree.files().list(folder);
        self.folder_entries.lock().entry(folder.clone()).or_insert_with(|| entries.as_ref().ok().cloned());
        entries
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        let version = self.version(file);
        self.file_versions.lock().entry(file.clone()).or_insert(version);
        self.tree.files().read(file, limit)
    }
}
