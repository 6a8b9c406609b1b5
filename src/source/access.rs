//! Sources that bring a login, certificates or keys of their own.
//!
//! Each such set has its own connections and its own entries in the cache, so that what one login has fetched
//! never serves a source that lacks it.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Error, Sources};
use crate::{
    config::{Config, Credential, Secret},
    manifest::{Digest, Hasher},
    release::{RegistryOptions, SourceAccess},
};

const UNUSED_FOR: Duration = Duration::from_secs(86400);

/// What a set of sources does beyond the config.
#[derive(Default)]
pub struct Extras {
    pub partition: Option<Digest>,
    pub git_keys: Vec<PathBuf>,
    pub cosign_keys: Vec<PathBuf>,
    pub registry: RegistryOptions,
}

impl Sources {
    pub fn with_access(&self, access: &SourceAccess) -> Result<Arc<Self>, Error> {
        let key = digest(access);
        if let Some((known, last_used)) = self.with_access.lock().get_mut(&key) {
            *last_used = Instant::now();
            return Ok(known.clone());
        }
        let folder = self.cache_dir.join("public-keys");
        let unwritable =
            |error: io::Error| Error::Credential(format!("cannot write {}: {error}", folder.display()));
        // Only public keys and certificates are written. Passwords and private keys stay in memory.
        let write = |text: &String| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let (draft, file) =
                (tempfile::NamedTempFile::new_in(&folder)?, folder.join(Digest::of(text).to_string()));
            fs::write(&draft, text)?;
            draft.persist(&file).map(|_| file).map_err(io::Error::from)
        };
        let write_all =
            |texts: &[String]| texts.iter().map(write).collect::<io::Result<Vec<_>>>().map_err(unwritable);
        let own = access.credential.clone().map(|credential| {
            Ok::<_, Error>(Credential {
                known_hosts: write_all(access.known_hosts.as_slice())?.pop(),
                ca_file: write_all(access.certificates.as_slice())?.pop(),
                ..credential
            })
        });
        let config = self.config.read().clone();
        // The repository's content must not be able to have the config's logins sent in the clear.
        let configured = config.credentials.iter().filter(|_| !access.registry.uses_plain_http).cloned();
        let credentials = own.transpose()?.into_iter().chain(configured).collect();
        let extras = Extras {
            partition: Some(key),
            git_keys: write_all(&access.git_keys)?,
            cosign_keys: write_all(&access.cosign_keys)?,
            registry: access.registry.clone(),
        };
        let sources =
            Arc::new(Self::with_extras(self.cache_dir.clone(), &Config { credentials, ..config }, extras));
        Ok(self.with_access.lock().entry(key).or_insert((sources, Instant::now())).0.clone())
    }

    /// A login that has been rotated is never used again.
    pub(super) fn evict_unused_access(&self) {
        let mut all = self.with_access.lock();
        all.retain(|_, (_, last_used)| last_used.elapsed() < UNUSED_FOR);
        all.values().for_each(|(sources, _)| sources.evict_unused());
    }
}

fn digest(access: &SourceAccess) -> Digest {
    let SourceAccess { credential, known_hosts, certificates, git_keys, cosign_keys, registry } = access;
    let mut hasher = Hasher::default();
    hasher.add_json(&(known_hosts, certificates, git_keys, cosign_keys, registry));
    if let Some(login) = credential {
        let app = login.github_app.as_ref();
        let secrets =
            [&login.password, &login.token, &login.docker_config, &login.ssh_key].map(Option::as_ref);
        let secrets = secrets
            .into_iter()
            .chain([app.map(|app| &app.key)])
            .map(|it| it.and_then(|it| Secret::read(it).ok()));
        let app = app.map(|app| (&app.id, app.installation));
        hasher.add_json(&(&login.prefix, &login.username, secrets.collect::<Vec<_>>(), app));
    }
    hasher.finish()
}
