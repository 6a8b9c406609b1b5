//! An unpacked asset: one file with all its contents concatenated, and a table of their offsets.
//!
//! No name from an archive ever reaches the file system, and one open file keeps the whole asset readable.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::manifest::{Digest, Entry, EntryKind, Files, Hasher, RepoPath, Tree};

pub const CONTENT: &str = "content";
pub const TABLE: &str = "table.json";

/// By path. Each folder above an item is an item too.
pub type Table = BTreeMap<String, Item>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Item {
    File { offset: u64, size: u64 },
    Folder,
    Symlink(String),
}

struct Bundle {
    content: File,
    table: Table,
    listings: HashMap<String, Arc<[Entry]>>,
}

/// `key` differs whenever the content does.
pub fn open(folder: &Path, key: Digest) -> io::Result<Tree> {
    let content = File::open(folder.join(CONTENT))?;
    let table: Table = serde_json::from_slice(&fs::read(folder.join(TABLE))?)?;
    let mut listings = HashMap::from([(String::new(), Vec::new())]);
    for (path, item) in &table {
        let kind = match item {
            Item::File { .. } => EntryKind::File,
            Item::Symlink(target) => EntryKind::Symlink { target: target.clone() },
            Item::Folder => {
                listings.entry(path.clone()).or_default();
                EntryKind::Folder
            }
        };
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let id = Some(Hasher::default().add(key).add(path).finish());
        listings.entry(parent.to_owned()).or_default().push(Entry { name: name.to_owned(), kind, id });
    }
    let listings = listings.into_iter().map(|(path, entries)| (path, entries.into())).collect();
    Ok(Tree::new(Bundle { content, table, listings }))
}

impl Files for Bundle {
    fn list(&self, folder: &RepoPath) -> io::Result<Arc<[Entry]>> {
        self.listings.get(folder.as_str()).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn read(&self, file: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        match self.table.get(file.as_str()) {
            Some(Item::File { size, .. }) if *size > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Some(Item::File { offset, size }) => {
                let mut bytes = vec![0; *size as usize];
                self.content.read_exact_at(&mut bytes, *offset)?;
                Ok(bytes)
            }
            Some(_) => Err(io::ErrorKind::IsADirectory.into()),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }
}
