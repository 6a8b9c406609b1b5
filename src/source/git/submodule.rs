//! Submodules, each fetched at the commit that its parent pins.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use git2::Oid;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{Request, check_out_at, files::CommitFiles};
use crate::{
    config::{MalformedText, Reference, decode_text},
    manifest::RepoPath,
    source::{Context, Error, address::Address, job::Job, policy::Policy},
};

const MAX_DEPTH: usize = 5;
/// Releases that read a submodule one after another share a failure, so they do not each wait out a timeout.
/// This is shorter than any pause before a retry.
const FAILURE_LIFETIME: Duration = Duration::from_millis(500);

/// The repository that declares the submodules.
pub(super) struct Parent {
    pub context: Arc<Context>,
    pub runtime: Handle,
    pub address: Address,
    /// A checkout's relative URLs start from its remote.
    pub origin: Option<Address>,
    pub policy: Policy,
    pub depth: usize,
}

pub(super) struct Submodules {
    parent: Parent,
    urls: BTreeMap<RepoPath, String>,
    fetched: Mutex<HashMap<RepoPath, Fetched>>,
}

enum Fetched {
    Files(Arc<CommitFiles>),
    Failed(Error, Instant),
}

impl Submodules {
    pub fn new(parent: Parent, gitmodules: &[u8]) -> Self {
        Self { parent, urls: declared_submodules(gitmodules), fetched: Mutex::default() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.urls.keys()
    }

    pub fn get(&self, job: Option<&Job>, path: &RepoPath, commit: Oid) -> Result<Arc<CommitFiles>, Error> {
        let mut fetched = self.fetched.lock();
        match fetched.get(path) {
            Some(Fetched::Files(files)) if files.is_readable() => return Ok(files.clone()),
            Some(Fetched::Failed(error, at)) if at.elapsed() < FAILURE_LIFETIME => return Err(error.clone()),
            _ => {}
        }
        let job = job.cloned().unwrap_or_else(|| Job::new(self.parent.runtime.clone()));
        let files = self.fetch(&job, path, commit);
        let files =
            files.map_err(|cause| Error::Submodule { path: path.to_string(), cause: Box::new(cause) });
        let outcome =
            files.clone().map_or_else(|error| Fetched::Failed(error, Instant::now()), Fetched::Files);
        fetched.insert(path.clone(), outcome);
        files
    }

    fn fetch(&self, job: &Job, path: &RepoPath, commit: Oid) -> Result<Arc<CommitFiles>, Error> {
        let Parent { context, address, origin, policy, depth, .. } = &self.parent;
        if *depth >= MAX_DEPTH {
            return Err(Error::SubmoduleSetup("submodules nest more than 5 deep"));
        }
        let read = |address| {
            let request = Request::new(address, Some(Reference::Name(commit.to_string())), policy.clone());
            check_out_at(depth + 1, context, job, &request, None).map(|checkout| checkout.files)
        };
        // A checkout's own copy needs no network, and has commits that were not pushed yet.
        if let Ok(own @ Address::Local(_)) = address.join(path.as_str())
            && own.is_under(address)
            && let Ok(files) = read(own)
        {
            return Ok(files);
        }
        let address = match self.urls.get(path) {
            None => Err(Error::SubmoduleSetup("it has no URL in .gitmodules: add one, or `git rm` it")),
            Some(url) if url.starts_with("./") || url.starts_with("../") => {
                origin.as_ref().unwrap_or(address).join(url)
            }
            Some(url) => Address::parse(url),
        }?;
        read(policy.check(address)?)
    }
}

/// The URLs in a `.gitmodules` file, by path. libgit2's reader needs a file, and would follow its includes.
pub fn declared_submodules(gitmodules: &[u8]) -> BTreeMap<RepoPath, String> {
    let mut declared = BTreeMap::new();
    let (mut path, mut url) = (None, None);
    // git accepts any bytes here. File names in a tree get the same replacement characters, so paths still match.
    let text = decode_text(gitmodules).unwrap_or_else(MalformedText::into_lossy);
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            (path, url) = (None, None);
        } else if let Some((key, value)) = line.split_once('=') {
            let value = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next().map(str::trim),
            };
            match key.trim().to_lowercase().as_str() {
                "path" => path = value.and_then(|value| RepoPath::default().join(value)),
                "url" => url = value.map(str::to_owned),
                _ => {}
            }
            declared.extend(path.clone().zip(url.clone()));
        }
    }
    declared
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latin1_comment_hides_no_submodule() {
        let declared =
            declared_submodules(b"# J\xfcrgen\n[submodule \"a\"]\npath = a\nurl = ../a.git ; f\xfcr a\n");
        assert_eq!(declared, [(RepoPath::default().child("a"), "../a.git".to_owned())].into());
    }
}
