//! Finds the releases under a path, reading only what changed since the last call.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{Release, Spec, document::Declarations, extends, graph, is_release_file};
use crate::{
    config::{ReleaseName, RepositoryName},
    manifest::{Digest, EntryKind, Node, RepoPath, Tree, TreeError, limits},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the path {0} does not exist in the repository; check --path")]
    Missing(RepoPath),
    #[error("{0} lies deeper than the limit of {limit} folders", limit = limits::DEPTH)]
    TooDeep(RepoPath),
    #[error(transparent)]
    Read(#[from] TreeError),
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Sorted by name. A repository that declares none has one, with its own name.
    pub releases: Vec<Arc<Release>>,
    /// Whether any `moorline.yaml` exists.
    pub declared: bool,
    pub broken: Vec<Broken>,
    pub unread_bases: extends::UnreadBases,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broken {
    /// `None` if the name could not be read.
    pub name: Option<ReleaseName>,
    pub error: String,
}

#[derive(Default)]
pub struct Finder {
    /// The path, and the folders that symlinks under it lead to.
    roots: HashMap<RepoPath, Arc<Folder>>,
    bases: extends::Cache,
}

/// The cached scan of a folder. Symlinks are only listed, because the folder's id does not cover their targets.
#[derive(Default)]
struct Folder {
    path: RepoPath,
    id: Option<Digest>,
    files: BTreeMap<String, (Digest, Arc<Declarations>)>,
    folders: BTreeMap<String, Arc<Folder>>,
    links: Vec<String>,
}

impl Finder {
    /// Blocks. `path` is a folder or a file.
    pub fn find(
        &mut self,
        tree: &Tree,
        path: &RepoPath,
        repository: &RepositoryName,
    ) -> Result<Found, Error> {
        let start = tree.find(path, "")?.ok_or_else(|| Error::Missing(path.clone()))?;
        let files = if start.is_folder {
            self.search(tree, start.clone())?
        } else if is_release_file(path.name()) {
            vec![Arc::new(read(tree, path, Ok(start.clone()))?)]
        } else {
            Vec::new()
        };
        let mut found = self.gather(tree, &files)?;
        if !found.declared {
            found.releases.push(Arc::new(implicit(start, repository)));
        }
        graph::check(&mut found, repository);
        Ok(found)
    }

    /// What the files declare, each Release merged with its bases.
    fn gather(&mut self, tree: &Tree, files: &[Arc<Declarations>]) -> Result<Found, Error> {
        let mut found = Found { declared: !files.is_empty(), ..Found::default() };
        let mut resolver = extends::Resolver::new(tree, &self.bases);
        for declarations in files {
            found.releases.extend_from_slice(&declarations.releases);
            found.broken.extend_from_slice(&declarations.broken);
            found.warnings.extend_from_slice(&declarations.warnings);
            for written in &declarations.extending {
                match resolver.resolve(written)? {
                    Ok(release) => found.releases.push(release),
                    Err(broken) => found.broken.push(broken),
                }
            }
        }
        found.unread_bases = resolver.unread;
        let (mut warnings, bases) = resolver.finish();
        // A base may be one of the files.
        warnings.retain(|warning| !found.warnings.contains(warning));
        found.warnings.extend(warnings);
        self.bases = bases;
        Ok(found)
    }

    /// The `moorline.yaml` files under a folder.
    fn search(&mut self, tree: &Tree, start: Node) -> Result<Vec<Arc<Declarations>>, Error> {
        let mut files = Vec::new();
        let mut roots = HashMap::new();
        let mut seen = HashSet::new();
        let mut pending = vec![start];
        while let Some(root) = pending.pop() {
            if seen.contains(&root.path) {
                continue;
            }
            let scanned = scan(tree, &root, self.roots.get(&root.path))?;
            let mut folders = vec![&scanned];
            while let Some(folder) = folders.pop() {
                if !seen.insert(folder.path.clone()) {
                    continue;
                }
                files.extend(folder.files.values().map(|(_, declarations)| declarations.clone()));
                folders.extend(folder.folders.values().rev());
                for name in &folder.links {
                    match tree.resolve(&folder.path, name) {
                        target if is_release_file(name) => {
                            files.push(Arc::new(read(tree, &folder.path.child(name), target)?))
                        }
                        Ok(target) if target.is_folder => pending.push(target),
                        Err(error @ TreeError::Unreadable(..)) => return Err(error.into()),
                        // A bad link is an error only for a release that renders it.
                        _ => {}
                    }
                }
            }
            roots.insert(root.path, scanned);
        }
        self.roots = roots;
        Ok(files)
    }
}

fn scan(tree: &Tree, node: &Node, before: Option<&Arc<Folder>>) -> Result<Arc<Folder>, Error> {
    if let Some(same) = before.filter(|before| node.id.is_some() && before.id == node.id) {
        return Ok(same.clone());
    } else if node.path.parts().count() > limits::DEPTH {
        return Err(Error::TooDeep(node.path.clone()));
    }
    let mut folder = Folder { path: node.path.clone(), id: node.id, ..Folder::default() };
    for entry in tree.list(&node.path)?.iter().filter(|entry| !entry.name.starts_with('.')) {
        let name = &entry.name;
        match entry.kind {
            EntryKind::Symlink { .. } => folder.links.push(name.clone()),
            EntryKind::Folder => {
                let before = before.and_then(|before| before.folders.get(name));
                folder.folders.insert(name.clone(), scan(tree, &tree.follow(&node.path, entry)?, before)?);
            }
            EntryKind::File if is_release_file(name) => {
                let file = tree.follow(&node.path, entry)?;
                let id = file.id.unwrap_or_else(|| Digest::of(tree.read(&file).unwrap_or_default()));
                let declarations = match before.and_then(|before| before.files.get(name)) {
                    Some((known, declarations)) if *known == id => declarations.clone(),
                    _ => Arc::new(read(tree, &node.path.child(name), Ok(file))?),
                };
                folder.files.insert(name.clone(), (id, declarations));
            }
            EntryKind::File => {}
        }
    }
    Ok(Arc::new(folder))
}

/// An invalid file breaks only its own releases. An I/O error fails the whole search, and is not cached.
fn read(tree: &Tree, path: &RepoPath, file: Result<Node, TreeError>) -> Result<Declarations, Error> {
    match file.and_then(|file| tree.read(&file)) {
        Ok(bytes) => Ok(Declarations::read(path, &bytes)),
        Err(error @ TreeError::Unreadable(..)) => Err(error.into()),
        Err(error) => Ok(Declarations::unreadable(error.to_string())),
    }
}

fn implicit(start: Node, repository: &RepositoryName) -> Release {
    let (folder, path) = match start.is_folder {
        true => (start.path, None),
        false => (start.path.parent().unwrap_or_default(), Some(start.path.name().to_owned())),
    };
    let spec = Spec { path, ..Spec::default() };
    Release {
        name: repository.into(),
        labels: BTreeMap::new(),
        spec,
        folder,
        origin: None,
        cluster_vars: BTreeMap::new(),
    }
}
