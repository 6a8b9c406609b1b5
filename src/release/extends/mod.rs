//! `spec.extends`: follows a Release to its bases, and gives the release that they declare together.

mod merge;
mod paths;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use super::{
    Broken, Error, Release,
    document::{FieldError, Written, read_documents},
};
use crate::manifest::{Digest, Node, RepoPath, Tree, TreeError, limits};

const POINTER: &str = "/spec/extends";

/// A Release, then its base, then that one's base.
type Chain = Vec<Arc<Written>>;
type Resolution = Result<Arc<Release>, Broken>;

/// What one search read and merged, for the next to reuse.
#[derive(Default)]
pub struct Cache {
    files: HashMap<RepoPath, Arc<BaseFile>>,
    /// By the file and line of the Release that extends.
    releases: HashMap<(RepoPath, u32), (Chain, Resolution)>,
}

struct BaseFile {
    id: Digest,
    releases: Result<Vec<Arc<Written>>, String>,
}

/// Looks up every base anew, because the id of a Release's folder does not cover a base that lies elsewhere.
pub struct Resolver<'a> {
    tree: &'a Tree,
    before: &'a Cache,
    now: Cache,
    pub unread: UnreadBases,
}

/// The releases that are broken only because a base could not be read. That may end without a new commit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UnreadBases {
    pub count: usize,
    /// Whether any of the failures may pass by itself.
    pub is_transient: bool,
}

enum Failure {
    Invalid(String),
    Unreadable(TreeError),
}

impl From<TreeError> for Failure {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Unreadable(..) => Self::Unreadable(error),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl<'a> Resolver<'a> {
    pub fn new(tree: &'a Tree, before: &'a Cache) -> Self {
        Self { tree, before, now: Cache::default(), unread: UnreadBases::default() }
    }

    pub fn resolve(&mut self, written: &Arc<Written>) -> Result<Resolution, Error> {
        let mut chain = vec![written.clone()];
        if let Err(failure) = self.follow(&mut chain) {
            let cause = match failure {
                Failure::Invalid(cause) => cause,
                Failure::Unreadable(error) => {
                    self.unread.count += 1;
                    self.unread.is_transient |= error.is_transient();
                    error.to_string()
                }
            };
            let error = FieldError { pointer: POINTER.to_owned(), cause };
            return Ok(Err(broken(&chain, chain.len() - 1, &error)));
        }
        let key = (written.file.clone(), written.document.line);
        let is_same = |known: &Chain| known.iter().map(Arc::as_ptr).eq(chain.iter().map(Arc::as_ptr));
        let resolution = match self.before.releases.get(&key) {
            Some((known, resolution)) if is_same(known) => resolution.clone(),
            // `..` starts from the real folder, if `--path` leads through a symlink.
            _ => declare(&chain, &self.tree.resolve(&written.folder(), "")?.path),
        };
        self.now.releases.insert(key, (chain, resolution.clone()));
        Ok(resolution)
    }

    /// The warnings about the bases' files, and what the next search can reuse.
    pub fn finish(self) -> (Vec<String>, Cache) {
        let bases = self.now.files.values().filter_map(|file| file.releases.as_ref().ok()).flatten();
        let mut warnings: Vec<_> = bases.flat_map(|base| base.warnings()).collect();
        warnings.sort();
        (warnings, self.now)
    }

    /// Adds bases to the chain. On an error, its last is the Release whose `extends` is at fault.
    fn follow(&mut self, chain: &mut Chain) -> Result<(), Failure> {
        while let Some(base) = chain.last().map_or(Ok(None), |last| self.base_of(last))? {
            if chain.iter().any(|earlier| earlier.is_at(&base)) {
                let steps: Vec<_> = chain.iter().chain([&base]).map(|step| step.label()).collect();
                return Err(Failure::Invalid(format!("forms a cycle: {}", steps.join(" -> "))));
            } else if chain.len() > limits::BASES {
                return Err(Failure::Invalid(format!(
                    "goes deeper than the limit of {} bases",
                    limits::BASES
                )));
            }
            chain.push(base);
        }
        Ok(())
    }

    fn base_of(&mut self, written: &Written) -> Result<Option<Arc<Written>>, Failure> {
        let Some(reference) = written.extends() else { return Ok(None) };
        let invalid = |cause: &str| Failure::Invalid(cause.to_owned());
        let reference = reference.as_str().filter(|text| !text.is_empty());
        let reference = reference.ok_or_else(|| invalid("must be one FILE, or FILE#NAME"))?;
        if reference.contains("://") || reference.starts_with('/') {
            return Err(invalid("must be a file in this repository, relative to this one"));
        }
        let (path, name) =
            reference.rsplit_once('#').map_or((reference, None), |(path, name)| (path, Some(name)));
        let path = if path.is_empty() { written.file.name() } else { path };
        let node = self.tree.resolve(&written.folder(), path)?;
        let file = self.read(&node)?;
        let releases = file.releases.as_ref().map_err(|error| invalid(error))?;
        choose(&node.path, releases, name).map(Some).map_err(Failure::Invalid)
    }

    fn read(&mut self, node: &Node) -> Result<Arc<BaseFile>, TreeError> {
        if let Some(file) = self.now.files.get(&node.path) {
            return Ok(file.clone());
        }
        let known = |id| self.before.files.get(&node.path).filter(|file| file.id == id).cloned();
        let file = match node.id.and_then(known) {
            Some(file) => file,
            None => {
                let bytes = self.tree.read(node)?;
                let id = node.id.unwrap_or_else(|| Digest::of(&bytes));
                known(id)
                    .unwrap_or_else(|| Arc::new(BaseFile { id, releases: read_bases(&node.path, &bytes) }))
            }
        };
        self.now.files.insert(node.path.clone(), file.clone());
        Ok(file)
    }
}

/// A base's spec may be incomplete, so it is checked only once it is merged.
fn read_bases(file: &RepoPath, bytes: &[u8]) -> Result<Vec<Arc<Written>>, String> {
    let check = |written: Result<Written, String>| {
        let written = written?;
        written.check_without_spec().map_err(|error| written.message(&error))?;
        Ok(Arc::new(written))
    };
    read_documents(file, bytes).into_iter().map(check).collect()
}

fn choose(file: &RepoPath, releases: &[Arc<Written>], name: Option<&str>) -> Result<Arc<Written>, String> {
    let names = || releases.iter().map(|release| release.written_name()).collect::<Vec<_>>().join(", ");
    let fitting: Vec<_> =
        releases.iter().filter(|it| name.is_none_or(|name| it.written_name() == name)).collect();
    match (&fitting[..], name) {
        ([one], _) => Ok(Arc::clone(one)),
        _ if releases.is_empty() => Err(format!("{file} holds no Release")),
        (_, None) => Err(format!("{file} holds several Releases; write FILE#NAME, with one of: {}", names())),
        ([], Some(name)) => Err(format!("{file} has no Release {name:?}; it has: {}", names())),
        (_, Some(name)) => Err(format!("{file} has more than one Release {name:?}; rename one")),
    }
}

/// `folder` is that of the first Release in the chain.
fn declare(chain: &Chain, folder: &RepoPath) -> Resolution {
    let mut specs: Vec<_> = chain.iter().map(|written| written.own_spec()).collect();
    let folders: Vec<_> = chain.iter().skip(1).map(|base| base.folder()).collect();
    paths::rebase(&mut specs[..], &folders, folder);
    let spec = merge::merge(&specs);
    chain[0].release_with(spec.clone()).map_err(|FieldError { pointer, cause }| {
        let (writer, pointer) = match pointer.strip_prefix("/spec") {
            Some(within) => {
                let (writer, within) = merge::writer_of(&specs, &spec, within);
                (writer, format!("/spec{within}"))
            }
            None => (0, pointer),
        };
        broken(chain, writer, &FieldError { pointer, cause })
    })
}

/// `writer` is the position in the chain of the Release that wrote the bad field.
fn broken(chain: &Chain, writer: usize, error: &FieldError) -> Broken {
    let mut message = chain[writer].message(error);
    if writer > 0 {
        message += &format!(" (a base of {}:{})", chain[0].file, chain[0].document.line_of(POINTER));
    }
    Broken { name: chain[0].name(), error: message }
}
