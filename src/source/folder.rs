//! A local folder, read as it is.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Error, Snapshot, git};
use crate::{
    manifest::{Entry, EntryKind, Files, RepoPath, Tree},
    release::Commit,
};

pub fn snapshot(root: PathBuf, path: RepoPath) -> Result<Snapshot, Error> {
    let commit = git::discover(&root)?.map(|checkout| head(&checkout, &path)).unwrap_or_default();
    let tree = Tree::new(Folder { root, listings: Mutex::default() });
    Ok(Snapshot { tree, path, commit, resolved: None })
}

fn head(checkout: &git2::Repository, path: &RepoPath) -> Commit {
    let head = checkout.head().and_then(|head| head.peel_to_commit());
    // The result only labels a revision, so an index that libgit2 cannot read must not stop a deploy.
    let uncommitted_edits = git::has_uncommitted_edits(checkout, path)
        .inspect_err(|error| tracing::debug!(%error, "cannot check for uncommitted edits"))
        .unwrap_or(false);
    Commit { uncommitted_edits, ..head.map(|head| git::describe(&head)).unwrap_or_default() }
}

struct Folder {
    root: PathBuf,
    listings: Mutex<HashMap<RepoPath, Arc<[Entry]>>>,
}

impl Folder {
    fn read_entries(&self, folder: &RepoPath) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in fs::read_dir(self.root.join(folder.as_str()))? {
            let found = found?;
            let name = found.file_name().to_string_lossy().into_owned();
            let kind = match found.file_type()? {
                _ if name == ".git" => continue,
                kind if kind.is_dir() => EntryKind::Folder,
                kind if kind.is_file() => EntryKind::File,
                kind if kind.is_symlink() => {
                    EntryKind::Symlink { target: fs::read_link(found.path())?.to_string_lossy().into_owned() }
                }
                // Sockets and pipes, which git leaves out too.
                _ => continue,
            };
            entries.push(Entry { name, kind, id: None });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn is_submodule(&self, folder: &RepoPath) -> bool {
        let declared = fs::read(self.root.join(".gitmodules")).unwrap_or_default();
        git::declared_submodules(&declared).contains_key(folder)
    }
}

impl Files for Folder {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        if let Some(known) = self.listings.lock().get(folder) {
            return Ok(known.clone());
        }
        let entries: Arc<[Entry]> = self.read_entries(folder)?.into();
        // Treating a submodule that is not checked out as empty would prune its objects.
        if entries.is_empty() && self.is_submodule(folder) {
            return Err(io::Error::other(
                "this submodule is not checked out: run `git submodule update --init`",
            ));
        }
        self.listings.lock().insert(folder.clone(), entries.clone());
        Ok(entries)
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        let file = File::open(self.root.join(file.as_str()))?;
        if file.metadata()?.len() > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // The file may grow while it is read.
        let mut content = Vec::new();
        file.take(limit.saturating_add(1)).read_to_end(&mut content)?;
        if content.len() as u64 > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(content)
    }
}
