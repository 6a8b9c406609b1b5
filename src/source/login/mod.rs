//! Logins that are looked up or issued, and so may expire: Docker's, and a GitHub App's.

mod docker_config;
mod docker_helper;
mod github_app;

use http::HeaderValue;
use url::Url;

pub use github_app::AppTokens;

use self::{
    docker_config::{DockerConfig, HelperScope},
    docker_helper::Helpers,
};
use super::{
    Error,
    credentials::{Credentials, basic, bearer},
    prefix::with_registry_host,
};
use crate::config::{ANY_REGISTRY, Credential, Secret};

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
            Some(Credential { docker_config: Some(file), prefix, .. }) => {
                self.in_docker_config(&file, &prefix, &registry, refused).await
            }
            Some(Credential { token: Some(token), .. }) => {
                Ok(Some(RegistryLogin::Token(bearer(&token.read()?)?)))
            }
            _ => Ok(credentials.configured(url)?.map(RegistryLogin::Password)),
        }
    }

    async fn in_docker_config(
        &self,
        file: &Secret,
        prefix: &str,
        registry: &Url,
        refused: Option<&RegistryLogin>,
    ) -> Result<Option<RegistryLogin>, Error> {
        let config = DockerConfig::read(file)?;
        let Some((helper, scope)) = config.helper(registry)? else { return config.login(registry) };
        let (is_store, host) = (scope == HelperScope::AnyRegistry, registry.authority());
        match self.helpers.get(&helper, registry, refused).await {
            Ok(Some(login)) => {
                if is_store && prefix == ANY_REGISTRY && !config.lists(registry) {
                    tracing::warn!(
                        "the credsStore {helper} gave a login for {host}, which {file} does not list. Under the \
                         prefix oci:// it is asked for any host that a repository names: list your registries \
                         under credHelpers instead"
                    );
                }
                Ok(Some(login))
            }
            Ok(None) => config.login(registry),
            // A file that was copied from a laptop names a store that only the laptop has.
            Err(Error::MissingHelper(program)) if is_store => {
                tracing::warn!(
                    "{program}, the credsStore of {file}, is not on PATH, so only its `auths` count"
                );
                config.login(registry)
            }
            Err(error) => Err(error),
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
