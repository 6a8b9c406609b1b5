//! What sops gets of moorline's environment: the age key, and the logins of the services that it will ask.

use std::{
    env, fs,
    path::{self, PathBuf},
};

use crate::{
    config::{KeyService, Secret},
    render::{Error, program::Program},
};

/// Variables that name a file or folder. They are made absolute, because sops runs in another folder.
const PATHS: [&str; 15] = [
    "SOPS_AGE_KEY_FILE",
    "GNUPGHOME",
    "AWS_CA_BUNDLE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "AZURE_CONFIG_DIR",
    "AZURE_FEDERATED_TOKEN_FILE",
    "VAULT_CACERT",
    "VAULT_CAPATH",
    "VAULT_CLIENT_CERT",
    "VAULT_CLIENT_KEY",
    "SSL_CERT_FILE",
];

pub fn vault_address() -> Option<String> {
    let set = |name| env::var(name).ok().filter(|address| !address.is_empty());
    set("VAULT_ADDR").or_else(|| set("VAULT_AGENT_ADDR"))
}

pub fn give_age_key(sops: &mut Program, key: Option<&Secret>) -> Result<(), Error> {
    match key {
        Some(key) => {
            sops.command.env("SOPS_AGE_KEY", key.read()?);
        }
        None => {
            inherit(sops, |name| name.starts_with("SOPS_AGE_") || matches!(name, "HOME" | "XDG_CONFIG_HOME"))
        }
    }
    Ok(())
}

/// `HOME` is not passed on, since sops would find age keys there too. The service's own files are named instead.
pub fn give_login(sops: &mut Program, service: KeyService) {
    let (prefixes, in_home): (&[&str], &[(&str, &str)]) = match service {
        KeyService::Pgp => (&["GNUPGHOME", "SOPS_GPG_EXEC"], &[("GNUPGHOME", ".gnupg")]),
        KeyService::AwsKms => (
            &["AWS_"],
            &[("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")],
        ),
        KeyService::GcpKms => (
            &["GOOGLE_", "GCE_METADATA_", "SOPS_GCP_KMS_"],
            &[("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud/application_default_credentials.json")],
        ),
        KeyService::AzureKv => (&["AZURE_", "IDENTITY_", "MSI_"], &[("AZURE_CONFIG_DIR", ".azure")]),
        KeyService::Vault => (&["VAULT_"], &[]),
    };
    for (variable, relative) in in_home {
        sops.command.envs(home_file(relative).map(|file| (variable, file)));
    }
    if service == KeyService::Vault {
        let token = home_file(".vault-token").and_then(|file| fs::read_to_string(file).ok());
        sops.command.envs(token.map(|token| ("VAULT_TOKEN", token.trim().to_owned())));
    }
    inherit(sops, |name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    if service != KeyService::Pgp {
        inherit(sops, is_network_setting);
    }
}

fn is_network_setting(name: &str) -> bool {
    name.starts_with("SSL_CERT_")
        || matches!(&*name.to_uppercase(), "HTTP_PROXY" | "HTTPS_PROXY" | "NO_PROXY")
}

fn home_file(relative: &str) -> Option<PathBuf> {
    dirs::home_dir().map(|home| home.join(relative)).filter(|file| file.exists())
}

fn inherit(sops: &mut Program, wanted: impl Fn(&str) -> bool) {
    sops.inherit(&wanted);
    let absolute = |name| Some((name, path::absolute(env::var_os(name)?).ok()?));
    sops.command.envs(PATHS.into_iter().filter(|name| wanted(name)).filter_map(absolute));
}
