//! Why a source could not be read. URLs in these errors have no login and no query.

use std::path::PathBuf;

use crate::config::SecretError;

/// Causes are kept as text, so that one failure can be handed to every release that waited for it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the source's URL is not valid ({0}): check it, and percent-encode any login in it")]
    InvalidUrl(String),
    #[error("{url} cannot be used here: give {expected}")]
    Scheme { url: String, expected: &'static str },
    #[error("cannot read {}: {cause}; give a folder, a file or a git URL that exists", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("{} is not a git repository: leave out the ref to read it as a folder", .0.display())]
    NotARepository(PathBuf),
    #[error("the path {0} leaves the repository: give one that is relative to its root")]
    PathOutside(String),
    #[error("`source` needs exactly one of git, chart, oci and archive")]
    NotOneSource,
    #[error("{0} is not allowed for this repository: add it to `allowedUrls` in the config")]
    NotAllowed(String),
    #[error("{0} is a local path, which this repository may not read: add it to `allowedUrls` in the config")]
    LocalNotAllowed(String),

    #[error("{0}")]
    Credential(String),
    #[error(
        "{program} gave no login for {server} ({problem}): run `echo {server} | {program} get` to see why"
    )]
    Helper { program: String, server: String, problem: String },
    #[error("cannot run {0}, as it is not on PATH: install it there")]
    MissingHelper(String),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the download of {url} broke off ({cause})")]
    BrokenOff { url: String, cause: String },
    #[error("{0} is limiting the rate of requests: wait, ask less often, or add a login with a higher limit")]
    RateLimited(String),
    #[error("{0} timed out: check the server, and any proxy in between")]
    TimedOut(String),
    #[error(
        "the certificate of {url} is not trusted ({cause}): for a private CA, set `caFile` under \
         `credentials` in the config"
    )]
    Certificate { url: String, cause: String },
    #[error("{0} requires authentication: add its prefix under `credentials` in the config")]
    LoginNeeded(String),
    #[error(
        "{0} requires authentication, and the `helper` or `dockerConfig` for it has no login for that host"
    )]
    NoStoredLogin(String),
    #[error("{0}; a version range also needs the right to list tags, and an exact version does not")]
    TagsRefused(Box<Error>),
    #[error("{0} refused the credentials: check that the password or token is current and may read it")]
    LoginRefused(String),
    #[error(
        "{0} accepted no SSH key: add one to the agent, or set `sshKey` under `credentials` in the config \
         (with `password` if it has a passphrase)"
    )]
    KeyRefused(String),
    #[error("{url} answered {status}{}", if *status == 404 { ": check the URL and the credentials" } else { "" })]
    Status { url: String, status: http::StatusCode },
    #[error("{url} gave an unusable answer: {problem}")]
    Answer { url: String, problem: String },
    #[error(
        "the host key of {host} is unknown ({key}): check it with the server's owner, then run \
         `ssh-keyscan -p {port} {host} >> {}`", file.display()
    )]
    UnknownHost { host: String, port: u16, key: String, file: PathBuf },
    #[error(
        "the host key of {host} has changed or was revoked (it is now {key}), so this may be another \
         server: check it with the server's owner, then replace its line in {}", file.display()
    )]
    ChangedHost { host: String, key: String, file: PathBuf },

    #[error("{url} has no branch, tag or commit named {reference}: push it, or change the ref")]
    MissingRef { url: String, reference: String },
    #[error("{0} has no default branch with a commit: push one, or name a ref")]
    NoHead(String),
    #[error("{url} has both a branch and a tag named {name}: write refs/heads/{name} or refs/tags/{name}")]
    AmbiguousRef { url: String, name: String },
    #[error(
        "{what} has no version that matches {range}{}",
        newest.as_ref().map_or(": it has no released version".to_owned(), |it| format!(": its newest is {it}"))
    )]
    MissingVersion { what: String, range: String, newest: Option<String> },
    #[error("{url} has no tag or digest {tag}: push it, or change the ref")]
    MissingTag { url: String, tag: String },
    #[error("{url} has no chart named {name}: check `name` and `repo`")]
    MissingChart { url: String, name: String },
    #[error("cannot read the git repository {url}: {cause}")]
    Git { url: String, cause: String },
    /// Talking to a server failed in a way that libgit2 does not tell from a connection that broke.
    #[error("cannot read the git repository {url}: {cause}")]
    GitTransfer { url: String, cause: String },
    #[error(
        "the git repository at {0} keeps its refs in a reftable, which moorline cannot read: run \
         `git refs migrate --ref-format=files` in it (git 2.48 or later), or clone it with `--ref-format=files`"
    )]
    Reftable(String),
    #[error("submodule {path}: {cause}")]
    Submodule { path: String, cause: Box<Error> },
    #[error("{0}")]
    SubmoduleSetup(&'static str),

    #[error("commit {0} is not signed: sign it with one of the repository's `trustedKeys`")]
    Unsigned(String),
    #[error("commit {0} is not signed by a trusted key: sign it with one, or add its key to `trustedKeys`")]
    Untrusted(String),
    #[error("{} is a folder, which has no signature to check against `trustedKeys`: name a ref", .0.display())]
    UnsignedFolder(PathBuf),
    #[error("cannot read the trusted keys in {}: {cause}", path.display())]
    TrustedKeys { path: PathBuf, cause: String },
    #[error("{url} is not signed: run `cosign sign --key KEY` on its digest, {digest}")]
    UnsignedArtifact { url: String, digest: String },
    #[error(
        "{url} has no signature of {digest} by a trusted key: sign that digest with one, or add its key under \
         `signatures` in the config"
    )]
    UntrustedArtifact { url: String, digest: String },
    #[error(
        "{0} is under a prefix in `signatures`, but only what is pulled from a registry has a cosign signature: \
         publish it to an oci:// URL, or narrow the prefix"
    )]
    Unverifiable(String),
    #[error("cannot use the cosignKey {}: {cause}", path.display())]
    CosignKey { path: PathBuf, cause: String },

    #[error("{0:?} is not a SHA-256 checksum: give the 64 digits that sha256sum prints")]
    InvalidChecksum(String),
    #[error(
        "{url} has the checksum {actual}, not {expected}: find out why it changed before you trust the new one"
    )]
    Checksum { url: String, expected: String, actual: String },
    #[error("{url} is larger than the limit of {} MiB: publish a smaller one", limit >> 20)]
    TooLarge { url: String, limit: u64 },
    #[error("cannot unpack {url}: {problem}")]
    Unpack { url: String, problem: String },
    #[error("cannot write to the cache in {}: {cause}; free some space, or change --cache-dir", path.display())]
    Cache { path: PathBuf, cause: String },
    #[error("reading {0} was interrupted")]
    Interrupted(String),
}

impl Error {
    /// Whether it may pass by itself, so that trying again soon may help. Otherwise someone must act first.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. }
            | Self::BrokenOff { .. }
            | Self::RateLimited(_)
            | Self::TimedOut(_)
            | Self::GitTransfer { .. }
            | Self::Interrupted(_)
            // A helper usually asks a cloud's token service, and does not say why that failed.
            | Self::Helper { .. }
            // The folder may have been deleted while it was in use.
            | Self::Cache { .. } => true,
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..),
            Self::Submodule { cause, .. } => cause.is_transient(),
            _ => false,
        }
    }
}

impl From<SecretError> for Error {
    fn from(error: SecretError) -> Self {
        Self::Credential(error.to_string())
    }
}
