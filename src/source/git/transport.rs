//! Talking to a git server over any transport, and saying why that failed.

use std::sync::Arc;

use git2::{AutotagOption, Direction, ErrorClass, ErrorCode, FetchOptions, RemoteCallbacks, Repository};
use parking_lot::Mutex;

use super::{configure, failure, refs::Refs, smart_http, ssh};
use crate::source::{
    Context, Error,
    address::{Address, Remote},
    job::Job,
};

const DOWNLOAD_LIMIT: u64 = 1 << 30;
/// How git, GitHub, GitLab and Gitea say over SSH that a repository is missing or closed to the key.
const NO_SUCH_REPOSITORY: [&str; 4] = [
    "does not appear to be a git repository",
    "repository not found",
    "could not be found",
    "cannot find repo",
];

/// Where a callback leaves its error, since libgit2 would replace it with one of its own.
#[derive(Clone, Default)]
pub struct CallbackError(Arc<Mutex<Option<Error>>>);

impl CallbackError {
    pub fn set(&self, error: Error) -> git2::Error {
        self.0.lock().get_or_insert(error);
        git2::Error::from_str("stopped by a callback")
    }
}

/// Applies the user's `url.BASE.insteadOf` settings.
pub fn rewritten(address: &Address) -> Result<Address, Error> {
    configure();
    let Address::Remote(remote @ Remote { password: None, .. }) = address else { return Ok(address.clone()) };
    let written = match (&remote.username, remote.git_url()) {
        (Some(user), url) if url.contains("://") => url.replacen("://", &format!("://{user}@"), 1),
        (Some(user), url) => format!("{user}@{url}"),
        (None, url) => url,
    };
    let mut matches = Vec::new();
    let read = git2::Config::open_default().and_then(|config| {
        config.entries(Some(r"^url\..*\.insteadof$"))?.for_each(|entry| {
            let base =
                entry.name().ok().and_then(|name| name.strip_prefix("url.")?.strip_suffix(".insteadof"));
            let prefix = entry.has_value().then(|| entry.value().ok()).flatten();
            if let (Some(base), Some(rest)) = (base, prefix.and_then(|prefix| written.strip_prefix(prefix))) {
                matches.push((rest.len(), format!("{base}{rest}")));
            }
        })
    });
    read.map_err(|error| failure(address, error))?;
    matches.into_iter().min().map_or_else(|| Ok(address.clone()), |(_, url)| Address::parse(&url))
}

pub struct Server<'a> {
    pub context: &'a Arc<Context>,
    pub job: &'a Job,
    pub remote: &'a Remote,
}

/// An open connection, with the refs that the server listed on it.
pub struct Connection<'a, 'repo> {
    pub refs: Refs,
    git: &'a mut git2::Remote<'repo>,
    server: &'a Server<'a>,
    cause: &'a CallbackError,
}

impl Server<'_> {
    /// Without a `repository`, the connection can only list refs.
    pub fn connect<T>(
        &self,
        repository: Option<&Repository>,
        use_connection: impl FnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let cause = CallbackError::default();
        let failed = |error| self.explain(&cause, error);
        let url = match self.remote.url.scheme() {
            _ if self.job.should_stop() => return Err(Error::TimedOut(self.remote.to_string())),
            "http" | "https" => smart_http::prepare(self, &cause)?,
            "ssh" | "git" => self.remote.git_url(),
            _ => {
                let expected = "a git URL that starts with https://, ssh:// or USER@HOST:";
                return Err(Error::Scheme { url: self.remote.to_string(), expected });
            }
        };
        let git = match repository {
            Some(repository) => repository.remote_anonymous(&url),
            None => git2::Remote::create_detached(url),
        };
        let mut git = git.map_err(failed)?;
        let callbacks = ssh::callbacks(&self.context.credentials, self.remote, &cause);
        let mut open = git.connect_auth(Direction::Fetch, Some(callbacks), None).map_err(failed)?;
        let refs = Refs::advertised(open.remote()).map_err(failed)?;
        use_connection(&mut Connection { refs, git: open.remote(), server: self, cause: &cause })
    }

    fn explain(&self, cause: &CallbackError, error: git2::Error) -> Error {
        let (url, message) = (self.remote.to_string(), error.message().to_lowercase());
        let text = error.message().replace(char::is_control, " ");
        match cause.0.lock().take() {
            Some(cause) => cause,
            None if self.job.should_stop() || error.code() == ErrorCode::Timeout => Error::TimedOut(url),
            None if message.contains("timed out") => Error::TimedOut(url),
            None if message.contains("failed to authenticate") => Error::KeyRefused(url),
            None if NO_SUCH_REPOSITORY.iter().any(|words| message.contains(words)) => {
                Error::Answer { url, problem: text }
            }
            None if error.class() == ErrorClass::Ssh
                || message.starts_with("failed to connect")
                || message.starts_with("failed to resolve address") =>
            {
                Error::Unreachable { url, cause: text }
            }
            None if error.class() == ErrorClass::Invalid || message.contains("sha256") => {
                failure(&url, error)
            }
            None => Error::GitTransfer { url, cause: text },
        }
    }
}

impl Connection<'_, '_> {
    /// Adds a pack to the repository, and changes no ref. A `depth` of 0 is all history.
    pub fn download(&mut self, refspecs: &[&str], depth: i32) -> Result<(), Error> {
        let (Server { job, remote, .. }, cause) = (self.server, self.cause);
        let mut callbacks = RemoteCallbacks::new();
        callbacks.sideband_progress(|_| !job.should_stop()).transfer_progress(|progress| {
            let is_too_large = progress.received_bytes() as u64 > DOWNLOAD_LIMIT;
            if is_too_large {
                cause.set(Error::TooLarge { url: remote.to_string(), limit: DOWNLOAD_LIMIT });
            }
            !is_too_large && !job.should_stop()
        });
        let mut options = FetchOptions::new();
        options.remote_callbacks(callbacks).download_tags(AutotagOption::None).depth(depth);
        let downloaded = self.git.download(refspecs, Some(&mut options));
        // The connection points into `options`, so it must not outlast them.
        let _ = self.git.disconnect();
        downloaded.map_err(|error| self.server.explain(cause, error))
    }
}
