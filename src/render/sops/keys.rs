//! Which of a file's keys sops may try.
//!
//! Whoever can commit writes a file's metadata, and sops calls what it names with the credentials that it is
//! given. So only the keys of services that are turned on are kept, and none of them chooses where a
//! credential goes.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use crate::config::KeyService;

/// Segments of a URL's path, none of which leads upwards.
const PATH: &str = r"[\w@-][\w.@-]*(/[\w@-][\w.@-]*)*";
const SEGMENT: &str = r"[\w@-][\w.@-]*";
const AZURE_VAULT: &str =
    r"https://[A-Za-z0-9-]+\.(vault|managedhsm)\.(azure\.net|azure\.cn|usgovcloudapi\.net)(:443)?/?";

/// The fields that become part of a request's address, each with the form that it must have.
static ADDRESS_FIELDS: LazyLock<Vec<(KeyService, &str, Regex)>> = LazyLock::new(|| {
    let forms = [
        (KeyService::AwsKms, "arn", r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d+:(key|alias)/[\w/-]+"),
        (KeyService::AwsKms, "role", r"(arn:aws[a-z-]*:iam::\d+:role/[\w+=,.@/-]+)?"),
        (
            KeyService::GcpKms,
            "resource_id",
            r"projects/\w[\w.:-]*/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+",
        ),
        (KeyService::AzureKv, "vault_url", AZURE_VAULT),
        (KeyService::AzureKv, "name", SEGMENT),
        (KeyService::AzureKv, "version", r"\w*"),
        (KeyService::Vault, "engine_path", PATH),
        (KeyService::Vault, "key_name", SEGMENT),
    ];
    let compile =
        |(service, field, form)| Some((service, field, Regex::new(&format!("^(?-u:{form})$")).ok()?));
    forms.into_iter().filter_map(compile).collect()
});

/// Why a file is not given to sops.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("its `sops` metadata is not as sops writes it; encrypt the file again")]
    Malformed,
    #[error("the `{field}` of its {service} key is not one that moorline sends credentials to")]
    Address { service: KeyService, field: &'static str },
}

/// What becomes of one field of a service's key.
#[derive(Debug, PartialEq)]
pub enum Field {
    Keep,
    Drop,
    /// Written anew, so that sops reads exactly what was checked.
    Set(String),
}

/// The keys that were found in one file, and those of them that are kept.
#[derive(Default)]
pub struct Keys {
    allowed: BTreeSet<KeyService>,
    vault_address: Option<String>,
    found: BTreeSet<KeyService>,
    pub has_age: bool,
}

impl Keys {
    /// `vault_address` is the only Vault that is called.
    pub fn new(allowed: &[KeyService], vault_address: Option<String>) -> Self {
        Self { allowed: allowed.iter().copied().collect(), vault_address, ..Self::default() }
    }

    /// Records that the metadata has a list of this name. Returns its service if the list is kept.
    pub fn admit(&mut self, list: &str) -> Option<KeyService> {
        let service = match list {
            "pgp" => KeyService::Pgp,
            "kms" => KeyService::AwsKms,
            "gcp_kms" => KeyService::GcpKms,
            "azure_kv" => KeyService::AzureKv,
            "hc_vault" => KeyService::Vault,
            _ => return None,
        };
        self.found.insert(service);
        self.is_usable(service).then_some(service)
    }

    /// `value` is `None` unless it is text.
    pub fn field(&self, service: KeyService, name: &str, value: Option<&str>) -> Result<Field, Refusal> {
        if let Some((_, field, form)) = ADDRESS_FIELDS.iter().find(|it| (it.0, it.1) == (service, name)) {
            let checked = value.filter(|value| form.is_match(value));
            return checked
                .map(|value| Field::Set(value.to_owned()))
                .ok_or(Refusal::Address { service, field });
        }
        Ok(match (service, name) {
            (_, "enc" | "created_at") | (KeyService::Pgp, "fp") | (KeyService::AwsKms, "context") => {
                Field::Keep
            }
            (KeyService::Vault, "vault_address") => {
                self.vault_address.clone().map_or(Field::Drop, Field::Set)
            }
            // Among these is `aws_profile`, by which a file would choose among the machine's logins.
            _ => Field::Drop,
        })
    }

    fn is_usable(&self, service: KeyService) -> bool {
        self.allowed.contains(&service) && (service != KeyService::Vault || self.vault_address.is_some())
    }

    /// The services that sops will ask.
    pub fn services(&self) -> impl Iterator<Item = KeyService> {
        self.found.iter().copied().filter(|service| self.is_usable(*service))
    }

    pub fn any_is_kept(&self) -> bool {
        self.has_age || self.services().next().is_some()
    }

    /// What would let the keys that are not kept be tried.
    pub fn ways_out(&self) -> Vec<String> {
        let way_out = |service: &KeyService| match self.allowed.contains(service) {
            true => "it has a vault key, but VAULT_ADDR is not set".to_owned(),
            false => format!(
                "to use its {service} key, add {service} to the repository's sopsKeyServices in the config"
            ),
        };
        self.found.iter().filter(|service| !self.is_usable(**service)).map(way_out).collect()
    }
}

#[cfg(test)]
mod tests {
    use KeyService::*;

    use super::*;

    #[test]
    fn fields_that_form_an_address_are_checked() {
        let keys = Keys::default();
        for (service, field, good, bad) in [
            (AwsKms, "arn", "arn:aws:kms:eu-west-1:123:key/ab-12", "arn:aws:kms:example.com/:123:key/ab"),
            (AwsKms, "role", "arn:aws:iam::123:role/team/sops", "sops"),
            (GcpKms, "resource_id", "projects/a/locations/global/keyRings/b/cryptoKeys/c", "projects/../a"),
            (
                AzureKv,
                "vault_url",
                "https://team.vault.azure.net",
                "https://team.vault.azure.net.example.com",
            ),
            (
                AzureKv,
                "vault_url",
                "https://team.managedhsm.azure.net/",
                "https://example.com/.vault.azure.net",
            ),
            (AzureKv, "name", "sops-key", "../secrets/a"),
            (AzureKv, "version", "0a1b", "a?b"),
            (Vault, "engine_path", "teams/a/transit", "transit/../sys"),
            (Vault, "key_name", "shop.v1", ".."),
        ] {
            assert_eq!(keys.field(service, field, Some(good)), Ok(Field::Set(good.to_owned())));
            assert_eq!(keys.field(service, field, Some(bad)), Err(Refusal::Address { service, field }));
        }
        assert_eq!(keys.field(AwsKms, "aws_profile", Some("admin")), Ok(Field::Drop));
    }
}
