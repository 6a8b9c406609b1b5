//! How people sign in to the daemon's dashboard and API.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::{Host, Url};

use super::{Secret, load::resolve_path};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// Bearer tokens of the cluster that holds the state are accepted.
    pub kubernetes: bool,
    pub oidc: Option<Oidc>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Oidc {
    /// Kept as written, since it must equal the provider's own spelling.
    pub issuer: String,
    pub client_id: String,
    /// Absent for a public client.
    pub client_secret: Option<Secret>,
    pub redirect_url: Url,
    /// By default a verified `email`, or else `sub`.
    pub username_claim: Option<String>,
    #[serde(default = "default_groups_claim")]
    pub groups_claim: String,
    /// Goes before the user's name and each group, so that they cannot pass for the cluster's own.
    #[serde(default = "default_prefix")]
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

fn default_groups_claim() -> String {
    "groups".to_owned()
}

fn default_prefix() -> String {
    "oidc:".to_owned()
}

/// Whether a secret sent to this URL cannot be read on the network.
pub fn is_private_transport(url: &Url) -> bool {
    match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Domain(name))) => name == "localhost",
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

impl Access {
    /// With `tls` alone there are no users, only the shared token.
    pub fn has_users(&self) -> bool {
        self.kubernetes || self.oidc.is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !self.has_users() && self.tls.is_none() {
            return Err("it is empty: give `kubernetes: true`, `oidc` or `tls`, or remove it".to_owned());
        }
        let Some(oidc) = &self.oidc else { return Ok(()) };
        if !Url::parse(&oidc.issuer).is_ok_and(|url| is_private_transport(&url)) {
            return Err("`oidc.issuer` must be an https URL".to_owned());
        }
        if !is_private_transport(&oidc.redirect_url) || oidc.redirect_url.path() == "/" {
            return Err("write `oidc.redirectUrl` as https://HOST/auth/callback; only loopback may use http"
                .to_owned());
        }
        if oidc.client_id.is_empty() {
            return Err("`oidc.clientId` is empty: give the ID that the provider issued".to_owned());
        }
        Ok(())
    }

    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        if let Some(secret) = self.oidc.as_mut().and_then(|oidc| oidc.client_secret.as_mut()) {
            secret.resolve_path(folder);
        }
        if let Some(Tls { cert, key }) = &mut self.tls {
            resolve_path(cert, folder);
            resolve_path(key, folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_that_would_cross_the_network_in_plain_text_is_refused() {
        let check = |issuer: &str, redirect: &str| {
            let text = format!("oidc: {{issuer: '{issuer}', clientId: a, redirectUrl: '{redirect}'}}");
            serde_yaml::from_str::<Access>(&text).unwrap().check()
        };
        assert_eq!(check("https://id.example.com", "https://cd.example.com/auth/callback"), Ok(()));
        assert_eq!(check("http://127.0.0.1:3000/", "http://localhost:8080/auth/callback"), Ok(()));
        assert!(check("http://id.example.com", "https://cd.example.com/a").unwrap_err().contains("issuer"));
        for redirect in ["http://cd.example.com/auth/callback", "https://cd.example.com"] {
            assert!(check("https://id.example.com", redirect).unwrap_err().contains("redirectUrl"));
        }
        assert!(Access::default().check().unwrap_err().contains("empty"));
    }
}
