//! The services, beside age, that SOPS may ask for a repository's keys.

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
