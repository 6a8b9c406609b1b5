//! A tree of files held in memory.

use std::{collections::BTreeMap, io, sync::Arc};

use parking_lot::Mutex;

use super::{Digest, Entry, EntryKind, Files, Hasher, RepoPath};

#[derive(Default)]
pub struct MemoryFiles {
    folders: BTreeMap<RepoPath, BTreeMap<String, EntryKind>>,
    files: BTreeMap<RepoPath, (Digest, Vec<u8>)>,
    listed: Mutex<BTreeMap<RepoPath, Arc<[Entry]>>>,
}

impl MemoryFiles {
    pub fn add(&mut self, path: RepoPath, content: Vec<u8>) {
        self.enter(path.clone(), EntryKind::File);
        self.files.insert(path, (Digest::of(&content), content));
    }

    fn enter(&mut self, mut path: RepoPath, mut kind: EntryKind) {
        while let Some(parent) = path.parent() {
            self.folders.entry(parent.clone()).or_default().insert(path.name().to_owned(), kind);
            (path, kind) = (parent, EntryKind::Folder);
        }
    }

    fn entries(&self, folder: &RepoPath) -> impl Iterator<Item = Entry> {
        self.folders.get(folder).into_iter().flatten().map(|(name, kind)| {
            let id = self.id(&folder.child(name), kind);
            Entry { name: name.clone(), kind: kind.clone(), id }
        })
    }

    fn id(&self, path: &RepoPath, kind: &EntryKind) -> Option<Digest> {
        match kind {
            EntryKind::File => self.files.get(path).map(|(id, _)| *id),
            EntryKind::Symlink { target } => Some(Digest::of(target)),
            EntryKind::Folder => {
                let mut hasher = Hasher::default();
                for entry in self.entries(path) {
                    hasher.add(&entry.name).add(entry.id?);
                }
                Some(hasher.finish())
            }
        }
    }
}

impl Files for MemoryFiles {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        Ok(self.listed.lock().entry(folder.clone()).or_insert_with(|| self.entries(folder).collect()).clone())
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        let (_, content) = self.files.get(file).ok_or(io::ErrorKind::NotFound)?;
        if content.len() as u64 > limit {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(content.clone())
        }
    }
}

#[cfg(test)]
impl super::Tree {
    /// Paths with their content, or with `-> TARGET` for a symlink.
    pub fn of(entries: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut files = MemoryFiles::default();
        for (path, content) in entries {
            let path = RepoPath::default().join(path.as_ref()).unwrap();
            match content.as_ref().strip_prefix("-> ") {
                Some(target) => files.enter(path, EntryKind::Symlink { target: target.to_owned() }),
                None => files.add(path, content.as_ref().into()),
            }
        }
        Self::new(files)
    }
}
