//! References to secrets. The config names a file or an environment variable, and never holds the value.

use std::{
    env, fmt, fs, io,
    path::{Path, PathBuf},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};

use super::{MalformedText, decode_text};

const FORM: &str = "{file: PATH} or {env: NAME}";

/// Where a secret is kept. It is read at each use, so a rotated one takes effect at once.
#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    File(PathBuf),
    Env(String),
    /// It was read from a Secret in the cluster. The config cannot say this.
    Value(Hidden),
}

/// A text that is never printed.
#[derive(Clone, PartialEq)]
pub struct Hidden(std::sync::Arc<str>);

impl Hidden {
    pub fn new(text: String) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Hidden")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("cannot read the secret in {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot read the secret in {}: {cause}", path.display())]
    Malformed { path: PathBuf, cause: MalformedText },
    #[error("the environment variable {0} is not set: set it to the secret, or correct the config")]
    Unset(String),
    #[error("{0} is empty: put the secret in it")]
    Empty(Secret),
}

impl Secret {
    /// The value, without the trailing newline that editors and `echo` add.
    pub fn read(&self) -> Result<String, SecretError> {
        let text = match self {
            Self::File(path) => {
                let bytes =
                    fs::read(path).map_err(|cause| SecretError::File { path: path.clone(), cause })?;
                let malformed = |cause| SecretError::Malformed { path: path.clone(), cause };
                decode_text(&bytes).map_err(malformed)?.into_owned()
            }
            Self::Env(name) => env::var(name).map_err(|_| SecretError::Unset(name.clone()))?,
            Self::Value(text) => text.reveal().to_owned(),
        };
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(SecretError::Empty(self.clone())),
            value => Ok(value.to_owned()),
        }
    }

    /// Makes a relative file relative to `folder`.
    pub(super) fn resolve_path(&mut self, folder: &Path) {
        if let Self::File(path) = self {
            super::load::resolve_path(path, folder);
        }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::Value(_) => f.write_str("a key of the source's Secret"),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

/// Replaces serde's own errors, which quote what they found. Here that may be the secret itself.
struct SecretVisitor;

fn not_a_reference<T, E: de::Error>() -> Result<T, E> {
    Err(E::custom(format_args!("write where the secret is kept, as {FORM}, and not the secret itself")))
}

macro_rules! refuse {
    ($($method:ident($found:ty)),*) => {$(
        fn $method<E: de::Error>(self, _: $found) -> Result<Secret, E> {
            not_a_reference()
        }
    )*};
}

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(FORM)
    }

    refuse!(
        visit_str(&str),
        visit_u64(u64),
        visit_i64(i64),
        visit_u128(u128),
        visit_i128(i128),
        visit_f64(f64)
    );

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Secret, A::Error> {
        let is_variable = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let secret = match map.next_entry::<String, String>() {
            Ok(Some((_, location))) if location.is_empty() || location.contains('\n') => {
                return not_a_reference();
            }
            Ok(Some((key, path))) if key == "file" => Secret::File(path.into()),
            Ok(Some((key, name))) if key == "env" && is_variable(&name) => Secret::Env(name),
            _ => return not_a_reference(),
        };
        match map.next_key::<de::IgnoredAny>() {
            Ok(None) => Ok(secret),
            _ => not_a_reference(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_is_not_utf8_is_refused_instead_of_altered() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"hunter\xfc\n").unwrap();
        let message = Secret::File(file.path().into()).read().unwrap_err().to_string();
        assert!(message.contains("line 1 is not UTF-8") && !message.contains("hunter"), "{message}");
    }
}
