//! The files of one commit, read from the object store as they are asked for.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use git2::{FileMode, Oid, Repository};
use parking_lot::Mutex;

use super::submodule::{Parent, Submodules};
use crate::{
    manifest::{Digest, Entry, EntryKind, Files, RepoPath},
    source::{Error, job::Job},
};

/// For `.gitmodules` and the target of a symlink.
const SMALL_FILE_LIMIT: u64 = 1 << 20;

pub struct CommitFiles {
    pub commit: Oid,
    pub repository: Mutex<Repository>,
    root: Oid,
    /// Cached listings, by the id of the git tree.
    listings: Mutex<HashMap<Oid, Arc<Listing>>>,
    submodules: Submodules,
    is_damaged: AtomicBool,
}

struct Listing {
    entries: Arc<[Entry]>,
    /// What each entry points to.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
enum Node {
    Tree(Oid),
    Blob(Oid),
    Submodule(Oid),
}

enum Location {
    InRepository(Node),
    /// A path within a submodule.
    InSubmodule(Arc<CommitFiles>, RepoPath),
}

impl CommitFiles {
    pub(super) fn new(repository: Repository, commit: Oid, parent: Parent) -> Result<Self, git2::Error> {
        let (root, declared) = {
            let tree = repository.find_commit(commit)?.tree()?;
            let declared =
                tree.get_name(".gitmodules").map(|it| read_blob(&repository, it.id(), SMALL_FILE_LIMIT));
            (tree.id(), declared.transpose()?.flatten().unwrap_or_default())
        };
        Ok(Self {
            commit,
            repository: Mutex::new(repository),
            root,
            listings: Mutex::default(),
            submodules: Submodules::new(parent, &declared),
            is_damaged: AtomicBool::new(false),
        })
    }

    /// False after a failed read, when the commit must be fetched again.
    pub fn is_readable(&self) -> bool {
        !self.is_damaged.load(Ordering::Relaxed)
    }

    /// Fetches the submodules that contain `path` or lie below it.
    pub fn fetch_submodules(&self, job: &Job, path: &RepoPath) -> Result<(), Error> {
        for submodule_path in self.submodules.paths() {
            if !submodule_path.parts().zip(path.parts()).all(|(a, b)| a == b) {
                continue;
            }
            // `.gitmodules` may still list one that was removed.
            if let Ok((Node::Submodule(commit), depth)) = self.descend(submodule_path)
                && depth == submodule_path.parts().count()
            {
                self.submodules
                    .get(Some(job), submodule_path, commit)?
                    .fetch_submodules(job, &split(path, depth).1)?;
            }
        }
        Ok(())
    }

    /// Follows `path` to its end or to a submodule. Also says how many parts that took.
    fn descend(&self, path: &RepoPath) -> io::Result<(Node, usize)> {
        let (mut node, mut depth) = (Node::Tree(self.root), 0);
        for part in path.parts() {
            let listing = match node {
                Node::Tree(tree) => self.listing(tree)?,
                Node::Blob(_) => return Err(io::ErrorKind::NotADirectory.into()),
                Node::Submodule(_) => break,
            };
            let at = listing.entries.binary_search_by(|entry| entry.name.as_str().cmp(part));
            (node, depth) = (listing.nodes[at.map_err(|_| io::ErrorKind::NotFound)?], depth + 1);
        }
        Ok((node, depth))
    }

    fn locate(&self, path: &RepoPath) -> io::Result<Location> {
        match self.descend(path)? {
            (Node::Submodule(commit), depth) => {
                let (submodule_path, rest) = split(path, depth);
                let files = self.submodules.get(None, &submodule_path, commit).map_err(|error| {
                    let kind =
                        if error.is_transient() { io::ErrorKind::Interrupted } else { io::ErrorKind::Other };
                    io::Error::new(kind, error)
                })?;
                Ok(Location::InSubmodule(files, rest))
            }
            (node, _) => Ok(Location::InRepository(node)),
        }
    }

    fn listing(&self, tree: Oid) -> io::Result<Arc<Listing>> {
        if let Some(known) = self.listings.lock().get(&tree) {
            return Ok(known.clone());
        }
        let listing = Arc::new(self.with_objects(|repository| read_tree(repository, tree))?);
        self.listings.lock().insert(tree, listing.clone());
        Ok(listing)
    }

    /// Never fails with `NotFound`, so that a missing git object is not mistaken for a deleted file.
    fn with_objects<T>(&self, read: impl FnOnce(&Repository) -> Result<T, git2::Error>) -> io::Result<T> {
        read(&self.repository.lock()).map_err(|error| {
            self.is_damaged.store(true, Ordering::Relaxed);
            io::Error::other(error.message().to_owned())
        })
    }
}

impl Files for Arc<CommitFiles> {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        match self.locate(folder)? {
            Location::InRepository(Node::Tree(tree)) => Ok(self.listing(tree)?.entries.clone()),
            Location::InRepository(_) => Err(io::ErrorKind::NotADirectory.into()),
            Location::InSubmodule(submodule, rest) => submodule.list(&rest),
        }
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        match self.locate(file)? {
            Location::InRepository(Node::Blob(blob)) => self
                .with_objects(|repository| read_blob(repository, blob, limit))?
                .ok_or_else(|| io::ErrorKind::FileTooLarge.into()),
            Location::InRepository(_) => Err(io::ErrorKind::IsADirectory.into()),
            Location::InSubmodule(submodule, rest) => submodule.read(&rest, limit),
        }
    }
}

/// The first `depth` parts, and the rest.
fn split(path: &RepoPath, depth: usize) -> (RepoPath, RepoPath) {
    let parts: Vec<_> = path.parts().collect();
    let (first, rest) = parts.split_at(depth.min(parts.len()));
    let joined = |parts: &[&str]| RepoPath::default().join(&parts.join("/")).unwrap_or_default();
    (joined(first), joined(rest))
}

/// `None` if it is longer than `limit`.
fn read_blob(repository: &Repository, blob: Oid, limit: u64) -> Result<Option<Vec<u8>>, git2::Error> {
    let objects = repository.odb()?;
    if objects.read_header(blob)?.0 as u64 > limit {
        return Ok(None);
    }
    Ok(Some(objects.read(blob)?.data().to_vec()))
}

fn read_tree(repository: &Repository, tree: Oid) -> Result<Listing, git2::Error> {
    let mut found = Vec::new();
    for entry in &repository.find_tree(tree)? {
        let (name, id) = (String::from_utf8_lossy(entry.name_bytes()).into_owned(), entry.id());
        let (kind, node) = match entry.filemode() {
            mode if mode == i32::from(FileMode::Tree) => (EntryKind::Folder, Node::Tree(id)),
            mode if mode == i32::from(FileMode::Commit) => (EntryKind::Folder, Node::Submodule(id)),
            mode if mode == i32::from(FileMode::Link) => {
                let target = read_blob(repository, id, SMALL_FILE_LIMIT)?;
                let target = target.ok_or_else(|| git2::Error::from_str("a symlink's target is too long"))?;
                (EntryKind::Symlink { target: String::from_utf8_lossy(&target).into_owned() }, Node::Blob(id))
            }
            _ => (EntryKind::File, Node::Blob(id)),
        };
        found.push((Entry { name, kind, id: Some(Digest::of(id)) }, node));
    }
    found.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    let (entries, nodes): (Vec<_>, _) = found.into_iter().unzip();
    // git never writes such a tree, and a renderer that copied it could write outside its folder.
    if entries.iter().any(|entry| matches!(&*entry.name, "" | "." | "..") || entry.name.contains('/'))
        || entries.windows(2).any(|pair| pair[0].name == pair[1].name)
    {
        return Err(git2::Error::from_str("a folder in this commit has an invalid or repeated file name"));
    }
    Ok(Listing { entries: entries.into(), nodes })
}
