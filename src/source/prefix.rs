//! The URL prefixes to which the config gives credentials and signing keys.

use url::Url;

use super::address::{Address, is_under};
use crate::config::ANY_REGISTRY;

/// Where Docker Hub's API is. The other two names are how people write it.
pub const DOCKER_HUB: &str = "registry-1.docker.io";
const DOCKER_HUB_NAMES: [&str; 3] = [DOCKER_HUB, "docker.io", "index.docker.io"];

pub enum Prefix {
    AnyRegistry,
    Under(Url),
}

impl Prefix {
    pub fn parse(text: &str) -> Option<Self> {
        match Address::parse(text) {
            _ if text == ANY_REGISTRY => Some(Self::AnyRegistry),
            Ok(Address::Remote(remote)) => Some(Self::Under(remote.url)),
            _ => None,
        }
    }

    pub fn covers(&self, url: &Url) -> bool {
        match self {
            Self::AnyRegistry => url.scheme() == "oci",
            Self::Under(prefix) => is_under(&with_registry_host(url), &with_registry_host(prefix)),
        }
    }

    /// Of two prefixes that cover one URL, the one that says more about it has the greater length.
    pub fn length(&self) -> usize {
        match self {
            Self::AnyRegistry => 0,
            Self::Under(prefix) => 1 + prefix.path().trim_end_matches('/').len(),
        }
    }
}

/// An `oci://` URL with the host that is really asked. Any other URL stays as it is.
pub fn with_registry_host(url: &Url) -> Url {
    let mut url = url.clone();
    if url.scheme() == "oci" && url.host_str().is_some_and(|host| DOCKER_HUB_NAMES.contains(&host)) {
        // This fails only for a host that is not valid.
        let _ = url.set_host(Some(DOCKER_HUB));
    }
    url
}
