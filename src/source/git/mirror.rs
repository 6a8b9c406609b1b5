//! Shallow mirrors in the cache. Each fetch builds a new one on the packs of the last, so none is ever repaired.

use std::{collections::HashSet, fs, path::Path, sync::Arc};

use git2::{ObjectType, OdbLookupFlags, Oid, Repository, RepositoryInitOptions};
use tempfile::TempDir;

use super::{
    Found, Request, failure,
    refs::{Target, is_commit_id, pinned},
    transport::{Connection, Server},
};
use crate::{
    manifest::{Digest, Hasher},
    source::{Context, Error, address::Remote, job::Job},
};

/// Each fetch adds a pack. At this many the mirror starts afresh, which bounds its size and its open files.
const MAX_PACKS: usize = 16;
/// Tells the server what we have, so that it sends only the difference.
const TIP: &str = "refs/tip";
pub const ALL_REFS: [&str; 2] = ["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"];

pub struct Mirror<'a>(pub Server<'a>);

/// The ways to ask for a commit, cheapest first.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Incremental,
    Afresh,
    /// For a server that has no shallow fetches, or sends no commit by its id.
    WithHistory,
}

impl<'a> Mirror<'a> {
    pub fn new(context: &'a Arc<Context>, job: &'a Job, remote: &'a Remote) -> Self {
        Self(Server { context, job, remote })
    }

    /// When the ref still stands at `known`, this costs one list of refs and touches no file.
    pub fn find(&self, request: &Request, known: Option<Oid>) -> Result<Found, Error> {
        let key =
            Hasher::default().add("git").add(request.address.key()).add_json(&request.reference).finish();
        if (known.is_some() || self.0.context.cache.has(key))
            && let Some(found) = self.find_at_hand(request, key, known)?
        {
            return Ok(found);
        }
        let mut way = Way::Incremental;
        loop {
            way = match (self.fetch(request, key, way), way) {
                // Also when the cache was deleted under it.
                (Err(Error::Git { .. } | Error::Cache { .. }), Way::Incremental) => Way::Afresh,
                (Err(Error::Git { .. }), Way::Afresh) => Way::WithHistory,
                (outcome, _) => return outcome,
            };
        }
    }

    fn find_at_hand(
        &self,
        request: &Request,
        key: Digest,
        known: Option<Oid>,
    ) -> Result<Option<Found>, Error> {
        let target = match pinned(request.reference.as_ref()) {
            Some(commit) => Target::Other(commit.to_string()),
            None => self.0.connect(None, |connection| connection.refs.select(request))?,
        };
        let version_at = |at: Oid| match &target {
            Target::Ref { version, commit, .. } => (*commit == at).then(|| version.clone()),
            Target::Other(id) => {
                Some(at.to_string()).filter(|at| is_commit_id(id) && at.starts_with(&id.to_lowercase()))
            }
        };
        if let Some((commit, version)) = known.and_then(|commit| Some((commit, version_at(commit)?))) {
            return Ok(Some(Found { version, commit, repository: None }));
        }
        // Another process may have fetched it, or this one and then refused its signature.
        Ok(self.0.context.cache.find(key).and_then(|folder| {
            let repository = Repository::open_bare(folder).ok()?;
            let commit = repository.refname_to_id(TIP).ok()?;
            let version = version_at(commit)?;
            hold(&repository, commit).ok()?;
            Some(Found { version, commit, repository: Some(repository) })
        }))
    }

    fn fetch(&self, request: &Request, key: Digest, way: Way) -> Result<Found, Error> {
        let cache = &self.0.context.cache;
        let inherited = (way == Way::Incremental).then(|| cache.draft_from(key)).flatten();
        let draft = match inherited.filter(|draft| count_packs(draft.path()) < MAX_PACKS) {
            Some(draft) => draft,
            None => self.empty_draft()?,
        };
        // The ref is resolved on the connection that fetches it, so a push in between does no harm.
        let (target, repository) = self.download(&draft, |connection| {
            let target = connection.refs.select(request)?;
            download_target(connection, request, &target, way)?;
            Ok(target)
        })?;
        let (version, commit) = match target {
            Target::Ref { version, commit, .. } => (version, commit),
            Target::Other(reference) => {
                let found = repository.find_commit_by_prefix(&reference);
                let commit = found.map_err(|_| missing(request, &reference))?.id();
                (commit.to_string(), commit)
            }
        };
        hold(&repository, commit)
            .and_then(|()| repository.reference(TIP, commit, true, "").map(drop))
            .map_err(|error| failure(&request.address, error))?;
        cache.publish(draft, key);
        Ok(Found { version, commit, repository: Some(repository) })
    }

    pub fn empty_draft(&self) -> Result<TempDir, Error> {
        let cache = &self.0.context.cache;
        let draft = cache.draft()?;
        Repository::init_opts(&draft, RepositoryInitOptions::new().bare(true).external_template(false))
            .map_err(|error| cache.error(&error.message()))?;
        Ok(draft)
    }

    pub fn download<T>(
        &self,
        draft: &TempDir,
        talk: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<(T, Repository), Error> {
        let open =
            || Repository::open_bare(draft).map_err(|error| self.0.context.cache.error(&error.message()));
        let outcome = self.0.connect(Some(&open()?), talk)?;
        // A repository reads where its history is cut off only when it is opened.
        Ok((outcome, open()?))
    }
}

fn download_target(
    connection: &mut Connection,
    request: &Request,
    target: &Target,
    way: Way,
) -> Result<(), Error> {
    let depth = if way == Way::WithHistory { 0 } else { 1 };
    match (target, pinned(request.reference.as_ref())) {
        (Target::Ref { name, .. }, _) => connection.download(&[name], depth),
        (_, Some(commit)) if depth > 0 => {
            let name = connection.refs.name_of(commit).map_or_else(|| commit.to_string(), str::to_owned);
            connection.download(&[&name], depth)
        }
        (Target::Other(id), _) if is_commit_id(id) => connection.download(&ALL_REFS, 0),
        (Target::Other(name), _) => Err(missing(request, name)),
    }
}

fn missing(request: &Request, reference: &str) -> Error {
    Error::MissingRef { url: request.address.to_string(), reference: reference.to_owned() }
}

fn count_packs(mirror: &Path) -> usize {
    fs::read_dir(mirror.join("objects/pack")).map_or(0, |packs_and_indexes| packs_and_indexes.count() / 2)
}

/// Checks that the commit is complete. That also opens each pack it needs, and libgit2 keeps them open,
/// so the commit stays readable after the folder is renamed, evicted or deleted.
fn hold(repository: &Repository, commit: Oid) -> Result<(), git2::Error> {
    let objects = repository.odb()?;
    let (mut trees, mut seen) = (vec![repository.find_commit(commit)?.tree_id()], HashSet::new());
    while let Some(tree) = trees.pop() {
        for entry in &repository.find_tree(tree)? {
            match entry.kind() {
                Some(ObjectType::Tree) if seen.insert(entry.id()) => trees.push(entry.id()),
                Some(ObjectType::Blob) if !objects.exists_ext(entry.id(), OdbLookupFlags::NO_REFRESH) => {
                    return Err(git2::Error::from_str("the server sent an incomplete commit"));
                }
                _ => {}
            }
        }
    }
    Ok(())
}
