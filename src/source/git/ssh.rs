//! Logging in over SSH, with the configured key or the user's usual ones. Nothing prompts.

use std::{env, fs, os::unix::net::UnixStream};

use git2::{CertificateCheckStatus, Cred, CredentialType, RemoteCallbacks};

use super::{known_hosts, transport::CallbackError};
use crate::source::{Error, address::Remote, credentials::Credentials};

enum Key {
    Agent,
    Text { key: String, passphrase: Option<String> },
}

pub fn callbacks<'a>(
    credentials: &'a Credentials,
    remote: &'a Remote,
    cause: &'a CallbackError,
) -> RemoteCallbacks<'a> {
    let mut callbacks = RemoteCallbacks::new();
    callbacks.certificate_check(|certificate, host| {
        let key = certificate.as_hostkey().and_then(|key| key.hostkey()).unwrap_or_default();
        let file = credentials.find(&remote.url, |entry| entry.known_hosts.clone());
        known_hosts::check(file, host, remote.url.port().unwrap_or(22), key).map_err(|it| cause.set(it))?;
        Ok(CertificateCheckStatus::CertificateOk)
    });
    // libgit2 asks again after each refusal, so each key is offered once.
    let mut untried = None;
    callbacks.credentials(move |_, _, wanted| {
        let username = remote
            .username
            .clone()
            .or_else(|| credentials.find(&remote.url, |entry| entry.username.clone()))
            .or_else(|| env::var("USER").ok())
            .unwrap_or_else(|| "git".to_owned());
        if wanted == CredentialType::USERNAME {
            return Cred::username(&username);
        }
        let untried = match &mut untried {
            Some(untried) => untried,
            None => untried.insert(keys(credentials, remote).map_err(|it| cause.set(it))?.into_iter()),
        };
        match untried.next().filter(|_| wanted.contains(CredentialType::SSH_KEY)) {
            Some(Key::Agent) => Cred::ssh_key_from_agent(&username),
            Some(Key::Text { key, passphrase }) => {
                Cred::ssh_key_from_memory(&username, None, &key, passphrase.as_deref())
            }
            None => Err(cause.set(Error::KeyRefused(remote.to_string()))),
        }
    });
    callbacks
}

fn keys(credentials: &Credentials, remote: &Remote) -> Result<Vec<Key>, Error> {
    if let Some((key, passphrase)) =
        credentials.find(&remote.url, |entry| Some((entry.ssh_key.clone()?, entry.password.clone())))
    {
        let key = key.read()?.replace("\r\n", "\n") + "\n";
        // Without a passphrase, even an empty one, OpenSSL would prompt on the terminal.
        let passphrase = passphrase.map(|passphrase| passphrase.read()).transpose()?.or(Some(String::new()));
        return Ok(vec![Key::Text { key, passphrase }]);
    }
    // A dead agent or a locked key would end the whole attempt, so those are left out.
    let agent = env::var_os("SSH_AUTH_SOCK").filter(|socket| UnixStream::connect(socket).is_ok());
    let is_locked = |key: &String| {
        key.contains("ENCRYPTED")
            || ssh_key::PrivateKey::from_openssh(key).is_ok_and(|key| key.is_encrypted())
    };
    let files = ["id_ed25519", "id_ecdsa", "id_rsa"]
        .into_iter()
        .filter_map(|name| fs::read_to_string(dirs::home_dir()?.join(".ssh").join(name)).ok())
        .filter(|key| !is_locked(key))
        .map(|key| Key::Text { key, passphrase: None });
    Ok(agent.map(|_| Key::Agent).into_iter().chain(files).collect())
}
