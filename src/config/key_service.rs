//! The services, beside age, that SOPS may ask for a repository's keys.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyService {
    Pgp,
    AwsKms,
    GcpKms,
    AzureKv,
    Vault,
}

/// As the config writes it.
impl fmt::Display for KeyService {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
