//! Content digests: the first 128 bits of SHA-256.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] [u8; 16]);

impl Digest {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Hasher::default().add(content).finish()
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    /// Parts are length-prefixed, so `ab`, `c` differs from `a`, `bc`.
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    /// Adds the JSON form of a value.
    pub fn add_json(&mut self, value: &impl Serialize) -> &mut Self {
        self.add(serde_json::to_vec(value).unwrap_or_default())
    }

    pub fn finish(&mut self) -> Digest {
        let mut digest = [0; 16];
        digest.copy_from_slice(&self.0.finalize_reset()[..16]);
        Digest(digest)
    }
}
