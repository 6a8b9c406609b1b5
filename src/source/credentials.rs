//! Finding the credentials for a URL: in the config, or from git's credential helpers.

use std::{collections::HashMap, process::Stdio, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use parking_lot::{Mutex, RwLock};
use tokio::{io::AsyncWriteExt, process::Command};
use url::Url;

use super::{
    Error,
    address::{Address, Remote},
    prefix::Prefix,
};
use crate::{config::Credential, watchdog::Watchdog};

const HELPER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Credentials {
    /// The longest prefix comes first.
    configured: RwLock<Vec<(Prefix, Credential)>>,
    /// Cached logins from git's helpers. This saves a rejected request and a process at each poll.
    from_helpers: Mutex<HashMap<Url, HeaderValue>>,
}

/// Whether reaching `url` takes a key or known hosts from the user's home folder.
pub fn needs_home_folder(url: &str, configured: &[Credential]) -> bool {
    let Ok(Address::Remote(Remote { url, .. })) = Address::parse(url) else { return false };
    let credentials = Credentials::new(configured.to_vec());
    let key = credentials.find(&url, |entry| entry.ssh_key.clone());
    url.scheme() == "ssh" && key.and(credentials.find(&url, |entry| entry.known_hosts.clone())).is_none()
}

impl Credentials {
    pub fn new(configured: Vec<Credential>) -> Self {
        let credentials = Self::default();
        credentials.set(configured);
        credentials
    }

    pub fn set(&self, credentials: Vec<Credential>) {
        let mut parsed = Vec::new();
        for (at, credential) in credentials.into_iter().enumerate() {
            match Prefix::parse(&credential.prefix) {
                Some(prefix) => parsed.push((prefix, credential)),
                None => tracing::warn!("credentials[{at}] is not used: its prefix is not a valid URL"),
            }
        }
        parsed.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.length()));
        *self.configured.write() = parsed;
    }

    /// Searches all matching entries, longest prefix first, so a host's CA and a project's password can
    /// be separate.
    pub fn find<T>(&self, url: &Url, pick: impl Fn(&Credential) -> Option<T>) -> Option<T> {
        let configured = self.configured.read();
        configured.iter().filter(|(prefix, _)| prefix.covers(url)).find_map(|(_, entry)| pick(entry))
    }

    /// The entry that says how to log in at `url`.
    pub fn login_entry(&self, url: &Url) -> Option<Credential> {
        self.find(url, |entry| entry.has_login().then(|| entry.clone()))
    }

    pub fn has_login(&self, url: &Url) -> bool {
        self.login_entry(url).is_some()
    }

    /// The `Authorization` header for the `password` or `token` that the config gives for `url`.
    pub fn configured(&self, url: &Url) -> Result<Option<HeaderValue>, Error> {
        match self.login_entry(url) {
            Some(Credential { token: Some(token), .. }) => bearer(&token.read()?).map(Some),
            Some(Credential { password: Some(password), username, .. }) => {
                basic(username.as_deref().unwrap_or("git"), &password.read()?).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The header for a login in the URL itself. A user name alone may be a token, but the config takes
    /// priority.
    pub fn embedded(&self, remote: &Remote) -> Result<Option<HeaderValue>, Error> {
        match (&remote.username, &remote.password) {
            (name, Some(password)) => basic(name.as_deref().unwrap_or(""), password).map(Some),
            (Some(name), None) if !self.has_login(&remote.url) => basic(name, "").map(Some),
            _ => Ok(None),
        }
    }

    pub fn last_from_helpers(&self, url: &Url) -> Option<HeaderValue> {
        self.from_helpers.lock().get(url).cloned()
    }

    /// Asks the user's credential helpers, if git is installed. Nothing may prompt.
    pub async fn ask_helpers(&self, url: &Url, username: Option<&str>) -> Option<HeaderValue> {
        self.from_helpers.lock().remove(url);
        let mut asked = url.clone();
        asked.set_username(username.unwrap_or("")).ok()?;
        let mut command = Command::new("git");
        command
            .args(["-c", "credential.interactive=false", "credential", "fill"])
            .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ASKPASS", ""), ("GCM_INTERACTIVE", "never")])
            // Run outside any checkout, because a checkout's git config could name a program to run.
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let (mut git, watchdog) = Watchdog::spawn(&mut command).await.ok()?;
        let answer = async {
            git.stdin.take()?.write_all(format!("url={asked}\n\n").as_bytes()).await.ok()?;
            String::from_utf8(git.wait_with_output().await.ok()?.stdout).ok()
        };
        let answer = tokio::time::timeout(HELPER_TIMEOUT, answer).await.ok()??;
        watchdog.dismiss().await;
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        let header = basic(field("username=")?, field("password=")?).ok()?;
        self.from_helpers.lock().insert(url.clone(), header.clone());
        Some(header)
    }
}

pub fn bearer(token: &str) -> Result<HeaderValue, Error> {
    sensitive(format!("Bearer {token}"))
}

pub fn basic(username: &str, password: &str) -> Result<HeaderValue, Error> {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
}

fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::Credential("a token holds a line break or a control character".to_owned()))?;
    value.set_sensitive(true);
    Ok(value)
}
