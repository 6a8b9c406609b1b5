//! Which addresses a repository's content may name.

use std::path::Path;

use serde::Serialize;

use super::{Error, address::Address};
use crate::config::{self, is_local_path};

#[derive(Clone, Serialize)]
pub struct Policy {
    allowed: Option<Vec<String>>,
    /// The repository's folder, if its authors are trusted with this machine's files.
    trusted_folder: Option<String>,
}

impl Policy {
    pub fn of(repository: &config::Repository) -> Self {
        let url = &repository.url;
        let is_trusted =
            repository.service_account.is_none() && (is_local_path(url) || url.starts_with("file://"));
        Self { allowed: repository.allowed_urls.clone(), trusted_folder: is_trusted.then(|| url.clone()) }
    }

    /// The policy for addresses found in `parent`. Content from a remote address loses the trust for
    /// local paths.
    pub fn within(&self, parent: &Address) -> Self {
        let trusted_folder = self.trusted_folder.clone().filter(|_| matches!(parent, Address::Local(_)));
        Self { allowed: self.allowed.clone(), trusted_folder }
    }

    /// Reads an address from a Release, where a relative path starts from the repository's folder.
    pub fn parse_and_check(&self, text: &str) -> Result<Address, Error> {
        match self.trusted_folder.as_deref().map(Address::parse).transpose()? {
            Some(Address::Local(folder)) => self.check(Address::parse_in(&folder, text)?),
            _ => self.check(Address::parse_in(Path::new("/"), text)?),
        }
    }

    pub fn check(&self, address: Address) -> Result<Address, Error> {
        let covers = |prefix: &String| match (&address, prefix.strip_suffix("://")) {
            (Address::Remote(remote), Some(scheme)) => remote.url.scheme() == scheme,
            _ => Address::parse(prefix).is_ok_and(|prefix| address.is_under(&prefix)),
        };
        let is_local = matches!(address, Address::Local(_));
        let is_allowed = match &self.allowed {
            Some(allowed) => allowed.iter().any(covers),
            None => !is_local || self.trusted_folder.is_some(),
        };
        match (is_allowed, is_local) {
            (true, _) => Ok(address),
            (false, true) => Err(Error::LocalNotAllowed(address.to_string())),
            (false, false) => Err(Error::NotAllowed(address.to_string())),
        }
    }
}
