//! Tells one set of age keys from another, without running sops.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use crate::{
    manifest::{Digest, Hasher},
    render::{Error, Job},
};

/// Of the keys that sops would be given or would find. `None` if there are none.
pub fn key_digest(job: Job) -> Result<Option<Digest>, Error> {
    let keys = match job.age_key {
        Some(key) => vec![key.read()?.into_bytes()],
        None => ambient_keys(),
    };
    let mut hasher = Hasher::default();
    for key in &keys {
        hasher.add(key.trim_ascii());
    }
    Ok((!keys.is_empty()).then(|| hasher.finish()))
}

fn ambient_keys() -> Vec<Vec<u8>> {
    let variables: BTreeMap<_, _> = env::vars_os().collect();
    let named =
        variables.into_iter().filter_map(|(name, value)| match name.to_str()?.strip_prefix("SOPS_AGE_")? {
            "KEY_FILE" | "SSH_PRIVATE_KEY_FILE" => fs::read(value).ok(),
            "KEY" | "KEY_CMD" | "SSH_PRIVATE_KEY_CMD" => Some(value.into_encoded_bytes()),
            _ => None,
        });
    let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(dirs::config_dir);
    named.chain(config.and_then(|folder| fs::read(folder.join("sops/age/keys.txt")).ok())).collect()
}
