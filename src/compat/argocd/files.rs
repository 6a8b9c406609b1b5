//! Listing a source's files.

use crate::manifest::{EntryKind, Node, RepoPath, Tree, TreeError, limits};

/// The paths of the files and symlinks in a folder, relative to it and sorted. No symlink is followed.
pub fn names_in(tree: &Tree, root: &RepoPath, recurse: bool) -> Result<Vec<String>, String> {
    let (mut names, mut folders, mut seen) = (Vec::new(), vec![(root.clone(), RepoPath::default())], 0);
    while let Some((folder, relative)) = folders.pop() {
        for entry in tree.list(&folder).map_err(|error| error.to_string())?.iter() {
            match entry.kind {
                EntryKind::Folder if !recurse || entry.name == ".git" => {}
                EntryKind::Folder => folders.push((folder.child(&entry.name), relative.child(&entry.name))),
                _ => names.push(relative.child(&entry.name)),
            }
            seen += 1;
        }
        if seen > limits::ENTRIES {
            return Err(format!("{root} has more than the limit of {} files", limits::ENTRIES));
        }
    }
    names.sort_by(|a, b| a.parts().cmp(b.parts()));
    Ok(names.iter().map(|name| name.as_str().to_owned()).collect())
}

/// The paths of all files that a glob from the root could match: those below the folder that it starts with.
pub fn names_for_glob(tree: &Tree, pattern: &str) -> Result<Vec<String>, String> {
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let start = literal.rsplit_once('/').map_or("", |(folder, _)| folder);
    match tree.find(&RepoPath::default(), start).map_err(|error| error.to_string())? {
        Some(folder) if folder.is_folder => {
            let names = names_in(tree, &folder.path, true)?.into_iter();
            Ok(names.map(|name| if start.is_empty() { name } else { format!("{start}/{name}") }).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// `None` if there is nothing, or a folder.
pub fn read(tree: &Tree, folder: &RepoPath, name: &str) -> Result<Option<(Node, Vec<u8>)>, String> {
    let read = || {
        let Some(file) = tree.find(folder, name)?.filter(|node| !node.is_folder) else { return Ok(None) };
        tree.read(&file).map(|bytes| Some((file, bytes)))
    };
    read().map_err(|error: TreeError| error.to_string())
}
