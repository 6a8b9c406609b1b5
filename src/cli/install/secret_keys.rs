//! Every file and variable that the config names becomes a key of one mounted Secret.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::Error;
use crate::config::{Namespace, Secret};

pub const SECRET: &str = "moorline-secrets";
pub const FOLDER: &str = "/secrets";
pub const DASHBOARD_TOKEN: &str = "dashboard-token";

/// For each key of the Secret, where its value is on this machine.
#[derive(Default)]
pub struct SecretKeys(BTreeMap<String, Secret>);

impl SecretKeys {
    /// A variable becomes a file too, since a running Pod sees a changed file and never a changed variable.
    pub fn secret(&mut self, secret: Option<&Secret>) -> Result<Value, Error> {
        secret.map_or(Ok(Value::Null), |secret| Ok(json!({"file": self.mount(secret)?})))
    }

    pub fn file(&mut self, path: Option<&Path>) -> Result<Value, Error> {
        path.map_or(Ok(Value::Null), |path| Ok(self.mount(&Secret::File(path.to_owned()))?.into()))
    }

    fn mount(&mut self, secret: &Secret) -> Result<String, Error> {
        let key = match secret {
            Secret::File(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
            Secret::Env(name) => name,
            Secret::Value(_) => "",
        };
        let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=253).contains(&key.len()) || key.starts_with("..") || !key.chars().all(fits) {
            return Err(Error::usage(format!(
                "{secret} cannot be a key of a Secret: rename it to letters, digits, dashes, underscores and dots"
            )));
        }
        if key == DASHBOARD_TOKEN {
            return Err(Error::usage(format!("{secret} would become the dashboard's token: rename it")));
        }
        match self.0.insert(key.to_owned(), secret.clone()) {
            Some(other) if other != *secret => Err(Error::usage(format!(
                "{other} and {secret} would both be the key {key} of the Secret {SECRET}: rename one"
            ))),
            _ => Ok(format!("{FOLDER}/{key}")),
        }
    }

    /// The command that creates the Secret, if the config needs one.
    pub fn command(&self, namespace: &Namespace) -> Option<String> {
        let flag = |(key, secret): (&String, &Secret)| match secret {
            Secret::File(path) => {
                format!(" --from-file={key}='{}'", path.to_string_lossy().replace('\'', r"'\''"))
            }
            Secret::Env(name) => format!(" --from-literal={key}=\"${name}\""),
            Secret::Value(_) => String::new(),
        };
        let flags: String = self.0.iter().map(flag).collect();
        (!flags.is_empty()).then(|| format!("kubectl -n {namespace} create secret generic {SECRET}{flags}"))
    }
}
