//! Docker's `config.json`, which is also what a Secret of type `kubernetes.io/dockerconfigjson` holds.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::Deserialize;
use url::Url;

use super::RegistryLogin;
use crate::{
    config::{DockerHelper, Secret},
    source::{Error, credentials::bearer, prefix::Prefix},
};

pub struct DockerConfig<'a> {
    origin: &'a Secret,
    content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub enum HelperScope {
    /// From `credHelpers`.
    ThisRegistry,
    /// From `credsStore`.
    AnyRegistry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    auths: Option<BTreeMap<String, Auth>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct Auth {
    /// `USERNAME:PASSWORD` in base64.
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl<'a> DockerConfig<'a> {
    pub fn read(origin: &'a Secret) -> Result<Self, Error> {
        // serde's message may quote a value, so only the line is given.
        let content = serde_json::from_str(&origin.read()?).map_err(|error| {
            let line = error.line();
            Error::Credential(format!("{origin} is not a Docker config: check the JSON in its line {line}"))
        })?;
        Ok(Self { origin, content })
    }

    /// As in Docker, an empty name under `credHelpers` exempts a registry from `credsStore`.
    pub fn helper(&self, registry: &Url) -> Result<Option<(DockerHelper, HelperScope)>, Error> {
        let own = matching(self.content.cred_helpers.as_ref(), registry).next();
        let scope = if own.is_some() { HelperScope::ThisRegistry } else { HelperScope::AnyRegistry };
        let name = own.or(self.content.creds_store.as_ref()).filter(|name| !name.is_empty());
        let helper = name.map(|name| name.parse().map(|helper| (helper, scope))).transpose();
        helper.map_err(|error| Error::Credential(format!("in {}, {error}", self.origin)))
    }

    /// `docker login` adds a registry to `auths` also where `credsStore` keeps its login.
    pub fn lists(&self, registry: &Url) -> bool {
        matching(self.content.auths.as_ref(), registry).next().is_some()
    }

    pub fn login(&self, registry: &Url) -> Result<Option<RegistryLogin>, Error> {
        let mut entries = matching(self.content.auths.as_ref(), registry);
        entries.find_map(|entry| self.login_in(entry, registry).transpose()).transpose()
    }

    fn login_in(&self, entry: &Auth, registry: &Url) -> Result<Option<RegistryLogin>, Error> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        if let Some(token) = given(&entry.registrytoken) {
            return Ok(Some(RegistryLogin::Token(bearer(&token)?)));
        }
        if let Some(token) = given(&entry.identitytoken) {
            return Ok(Some(RegistryLogin::IdentityToken(token)));
        }
        let Some(encoded) = given(&entry.auth) else {
            let username = entry.username.as_deref().unwrap_or_default();
            return given(&entry.password).map(|it| RegistryLogin::password(username, &it)).transpose();
        };
        // `base64` wraps its lines, and `echo` adds a newline to what it encodes.
        let decoded = BASE64_STANDARD_NO_PAD.decode(encoded.replace(['\r', '\n', '='], "")).ok();
        let text = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (username, password) = text.trim_end_matches(['\r', '\n']).split_once(':').ok_or_else(|| {
            let (origin, host) = (self.origin, registry.authority());
            Error::Credential(format!(
                "in {origin}, the `auth` for {host} is not USERNAME:PASSWORD in base64"
            ))
        })?;
        RegistryLogin::password(username, password).map(Some)
    }
}

/// The entries whose key covers `registry`, the longest key first.
fn matching<'a, T>(entries: Option<&'a BTreeMap<String, T>>, registry: &Url) -> impl Iterator<Item = &'a T> {
    let mut found: Vec<_> = entries
        .into_iter()
        .flatten()
        .filter_map(|(key, entry)| Some((prefix_of(key).filter(|it| it.covers(registry))?.length(), entry)))
        .collect();
    found.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
    found.into_iter().map(|(_, entry)| entry)
}

/// A key is a host, perhaps with a scheme and an API version, as in `https://index.docker.io/v1/`. Any other
/// path limits the entry to that part of the registry.
fn prefix_of(key: &str) -> Option<Prefix> {
    let place = key.split_once("://").map_or(key, |(_, place)| place).trim_end_matches('/');
    let place = match place.split_once('/') {
        Some((host, "v1" | "v2")) => host,
        _ => place,
    };
    // The slash keeps an empty key from becoming the prefix of every registry.
    Prefix::parse(&format!("oci://{place}/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_covers_only_its_own_registry() {
        let covers = |key, url| prefix_of(key).is_some_and(|it| it.covers(&Url::parse(url).unwrap()));
        for key in ["https://index.docker.io/v1/", "index.docker.io", "docker.io", "registry-1.docker.io/v2/"]
        {
            assert!(
                covers(key, "oci://docker.io/a/b") && covers(key, "oci://registry-1.docker.io/a/b"),
                "{key}"
            );
        }
        for key in ["example.com", "https://Example.com/", "example.com:443", "example.com/team"] {
            assert!(covers(key, "oci://example.com/team/app"), "{key}");
        }
        for key in
            ["", "https://", "com", "example.com:5000", "a.example.com", "example.com/tea", "docker.io"]
        {
            assert!(!covers(key, "oci://example.com/team/app"), "{key}");
        }
    }
}
