//! A source's Secrets: its login, its certificates, and the keys that must have signed it.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::common::{LocalRef, given, required};
use crate::{
    compat::{Known, KnownObject, Stop, data_id, refuse},
    config::{Credential, GitHubApp, GitHubAppId, Hidden, Secret, Waiver},
    manifest::{GroupKind, ObjectId},
    release::{DataKind, SourceAccess},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Verify {
    provider: Option<String>,
    secret_ref: Option<LocalRef>,
    // These two serve keyless signatures, which are refused or waived as a whole.
    #[serde(rename = "matchOIDCIdentity")]
    _identities: Option<IgnoredAny>,
    #[serde(rename = "trustedRootSecretRef")]
    _trusted_root: Option<IgnoredAny>,
}

/// Secrets are read only in the source's own namespace, and a login goes only to its URL.
pub struct Login<'a> {
    known: &'a dyn Known,
    source: &'a KnownObject,
    url: &'a str,
    pub access: SourceAccess,
}

type Texts = BTreeMap<String, String>;

impl<'a> Login<'a> {
    pub fn new(known: &'a dyn Known, source: &'a KnownObject, url: &'a str) -> Self {
        Self { known, source, url, access: SourceAccess::default() }
    }

    fn namespace(&self) -> &str {
        self.source.id.namespace.as_deref().unwrap_or_default()
    }

    /// `None` if there is no cluster to read it from. The config's credentials may do instead.
    fn secret(&self, name: &str) -> Result<Option<Texts>, Stop> {
        Ok(required(self.known, &data_id(DataKind::Secret, self.namespace(), name))?.map(|it| it.texts()))
    }

    pub fn add_secret(&mut self, reference: Option<&LocalRef>) -> Result<(), Stop> {
        let Some(LocalRef { name }) = reference else { return Ok(()) };
        let Some(texts) = self.secret(name)? else { return Ok(()) };
        let secret = |key: &str| texts.get(key).map(|text| Secret::Value(Hidden::new(text.clone())));
        let mut credential = Credential { prefix: self.url.to_owned(), ..Credential::default() };
        if let Some(key) = secret("githubAppPrivateKey") {
            let number = |key: &str| texts.get(key).and_then(|text| text.trim().parse().ok());
            let Some((id, installation)) = number("githubAppID").zip(number("githubAppInstallationID"))
            else {
                let id = &self.source.id;
                return refuse(format!("{id}: Secret {name} needs githubAppID and githubAppInstallationID"));
            };
            credential.github_app = Some(GitHubApp { id: GitHubAppId::App(id), installation, key });
        } else if let Some(config) = secret(".dockerconfigjson") {
            credential.docker_config = Some(config);
        } else {
            credential.token = secret("bearerToken").filter(|_| !texts.contains_key("password"));
            (credential.username, credential.password) = (texts.get("username").cloned(), secret("password"));
            credential.ssh_key = secret("identity");
        }
        self.access.credential = Some(credential);
        self.access.known_hosts = texts.get("known_hosts").cloned();
        self.take_certificates(name, &texts)
    }

    pub fn add_pull_secret_of(&mut self, account: Option<&str>) -> Result<(), Stop> {
        let Some(name) = account else { return Ok(()) };
        let id = ObjectId::new(GroupKind::new("", "ServiceAccount"), Some(self.namespace()), name);
        let Some(account) = required(self.known, &id)? else { return Ok(()) };
        let host = self.url.trim_start_matches("oci://").split('/').next().unwrap_or_default();
        let names = account.value["imagePullSecrets"].as_array().into_iter().flatten();
        for name in names.filter_map(|entry| entry["name"].as_str()) {
            let config = self.secret(name)?.and_then(|mut texts| texts.remove(".dockerconfigjson"));
            if config.is_some_and(|config| config.contains(host)) {
                return self.add_secret(Some(&LocalRef { name: name.to_owned() }));
            }
        }
        Ok(())
    }

    pub fn add_certificates(&mut self, reference: Option<&LocalRef>) -> Result<(), Stop> {
        let Some(LocalRef { name }) = reference else { return Ok(()) };
        self.secret(name)?.map_or(Ok(()), |texts| self.take_certificates(name, &texts))
    }

    fn take_certificates(&mut self, name: &str, texts: &Texts) -> Result<(), Stop> {
        if texts.contains_key("tls.key") || texts.contains_key("keyFile") {
            let id = &self.source.id;
            return refuse(format!(
                "{id}: Secret {name} has a client certificate, which moorline does not send"
            ));
        }
        let found = ["ca.crt", "caFile"].iter().find_map(|key| texts.get(*key)).cloned();
        self.access.certificates = found.or(self.access.certificates.take());
        self.access
            .credential
            .get_or_insert_with(|| Credential { prefix: self.url.to_owned(), ..Credential::default() });
        Ok(())
    }

    pub fn add_git_keys(&mut self, reference: &LocalRef) -> Result<(), Stop> {
        self.access.git_keys = self.public_keys(&reference.name, "")?;
        Ok(())
    }

    pub fn add_cosign_keys(&mut self, verify: Option<&Verify>) -> Result<(), Stop> {
        let (Some(Verify { provider, secret_ref, .. }), id) = (verify, &self.source.id) else {
            return Ok(());
        };
        match (given(provider).unwrap_or("cosign"), secret_ref) {
            ("cosign", Some(LocalRef { name })) => {
                self.access.cosign_keys = self.public_keys(name, ".pub")?
            }
            ("cosign", None) if self.known.policy().waive.contains(&Waiver::KeylessVerification) => {}
            ("cosign", None) => {
                return refuse(format!(
                    "{id}: spec.verify: moorline cannot check keyless signatures; to deploy without that check, \
                     pass --waive keyless-verification"
                ));
            }
            _ => {
                return refuse(format!(
                    "{id}: spec.verify.provider: moorline checks only cosign's signatures"
                ));
            }
        }
        Ok(())
    }

    /// No keys would mean no check, so that is an error wherever the Secret can be read.
    fn public_keys(&self, name: &str, suffix: &str) -> Result<Vec<String>, Stop> {
        let Some(texts) = self.secret(name)? else { return Ok(Vec::new()) };
        let keys: Vec<_> =
            texts.into_iter().filter(|(key, _)| key.ends_with(suffix)).map(|(_, it)| it).collect();
        if keys.is_empty() {
            return refuse(format!("{}: spec.verify: Secret {name} has no public key", self.source.id));
        }
        Ok(keys)
    }
}
