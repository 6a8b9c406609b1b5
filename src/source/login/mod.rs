//! Logins that are looked up or issued, and so may expire: Docker's, and a GitHub App's.

mod docker_config;
mod docker_helper;
mod github_app;

use http::HeaderValue;
use url::Url;

pub use github_app::AppTokens;

use self::{docker_config::DockerConfig, docker_helper::Helpers};
use super::{
    Error,
    credentials::{Credentials, basic, bearer},
    prefix::with_registry_host,
};
use crate::config::Credential;

/// It has no `Debug`, since each variant is a secret.
#[derive(Clone, PartialEq)]
pub enum RegistryLogin {
    /// A Basic header, for the registry or for its token service.
    Password(HeaderValue),
    /// A Bearer header for the registry itself.
    Token(HeaderValue),
    /// An OAuth 2 refresh token, which the token service trades for an access token.
    IdentityToken(String),
}

#[derive(Default)]
pub struct RegistryLogins {
    helpers: Helpers,
}

impl RegistryLogins {
    /// The login for an `oci://` URL. One that was `refused` is not taken from a cache again.
    pub async fn get(
        &self,
        credentials: &Credentials,
        url: &Url,
        refused: Option<&RegistryLogin>,
    ) -> Result<Option<RegistryLogin>, Error> {
        let registry = with_registry_host(url);
        match credentials.login_entry(url) {
            Some(Credential { helper: Some(helper), .. }) => {
                self.helpers.get(&helper, &registry, refused).await
            }
            Some(Credential { docker_config: Some(file), .. }) => {
                let config = DockerConfig::read(&file)?;
                if let Some(helper) = config.helper(&registry)?
                    && let Some(login) = self.helpers.get(&helper, &registry, refused).await?
                {
                    return Ok(Some(login));
                }
                config.login(&registry)
            }
            Some(Credential { token: Some(token), .. }) => {
                Ok(Some(RegistryLogin::Token(bearer(&token.read()?)?)))
            }
            _ => Ok(credentials.configured(url)?.map(RegistryLogin::Password)),
        }
    }

    pub fn evict_unused(&self) {
        self.helpers.evict_unused();
    }
}

impl RegistryLogin {
    fn password(username: &str, password: &str) -> Result<Self, Error> {
        basic(username, password).map(Self::Password)
    }
}
