//! Which addresses a repository's content may name.

use std::path::Path;

use serde::Serialize;

use super::{Error, address::Address};
use crate::config::{self, is_local_path};

#[derive(Clone, Serialize)]
pub struct Policy {
    allowed: Option<Vec<String>>,
    /// The repository's folder, if its authors are trusted with this machine's files.
    home: Option<String>,
}

impl Policy {
    pub fn of(repository: &config::Repository) -> Self {
        let url = &repository.url;
        let is_trusted =
            repository.service_account.is_none() && (is_local_path(url) || url.starts_with("file://"));
        Self { allowed: repository.allowed_urls.clone(), home: is_trusted.then(|| url.clone()) }
    }

    /// The policy for what was downloaded from `parent`, which has no business with local files if remote.
    pub fn within(&self, parent: &Address) -> Self {
        let home = self.home.clone().filter(|_| matches!(parent, Address::Local(_)));
        Self { allowed: self.allowed.clone(), home }
    }

    /// Reads an address from a Release, where a relative path starts from the repository's folder.
    pub fn admit_text(&self, text: &str) -> Result<Address, Error> {
        match self.home.as_deref().map(Address::parse).transpose()? {
            Some(Address::Local(folder)) => self.admit(Address::parse_in(&folder, text)?),
            _ => self.admit(Address::parse_in(Path::new("/"), text)?),
        }
    }

    pub fn admit(&self, address: Address) -> Result<Address, Error> {
        let covers = |prefix: &String| match (&address, prefix.strip_suffix("://")) {
            (Address::Remote(remote), Some(scheme)) => remote.url.scheme() == scheme,
            _ => Address::parse(prefix).is_ok_and(|prefix| address.is_under(&prefix)),
        };
        let is_local = matches!(address, Address::Local(_));
        let is_admitted = match &self.allowed {
            Some(allowed) => allowed.iter().any(covers),
            None => !is_local || self.home.is_some(),
        };
        match (is_admitted, is_local) {
            (true, _) => Ok(address),
            (false, true) => Err(Error::LocalNotAllowed(address.to_string())),
            (false, false) => Err(Error::NotAllowed(address.to_string())),
        }
    }
}
