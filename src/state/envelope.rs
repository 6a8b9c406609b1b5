//! How state is packed into Secrets: gzipped JSON, labelled, with a format version.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Error;
use crate::{config::UnitName, manifest::Live};

const FORMAT: &str = "1";
const FORMAT_LABEL: &str = "moorline.dev/state-format";
pub const REPOSITORY_LABEL: &str = "moorline.dev/state-repository";
pub const RELEASE_LABEL: &str = "moorline.dev/state-release";
/// Only for the units of a release that has `clusters`.
const CLUSTER_LABEL: &str = "moorline.dev/state-cluster";
pub const PART_LABEL: &str = "moorline.dev/state-part";
pub const BUCKET_LABEL: &str = "moorline.dev/state-bucket";
/// The most state that goes into one Secret, which can hold 1 MiB.
pub const MAX_SECRET_BYTES: usize = 1000 * 1000;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let compress = || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&serde_json::to_vec(value)?)?;
        encoder.finish()
    };
    compress().map_err(|error: std::io::Error| Error::Damaged(error.to_string()))
}

/// The parser's message is left out: it could quote a stored Secret.
pub fn unpack<T: DeserializeOwned>(name: &str, packed: &[u8]) -> Result<T, Error> {
    let mut json = Vec::new();
    let read = GzDecoder::new(packed).read_to_end(&mut json).ok();
    read.and_then(|_| serde_json::from_slice(&json).ok()).ok_or_else(|| unreadable(name))
}

fn unreadable(name: &str) -> Error {
    Error::Damaged(format!("the Secret {name} cannot be read"))
}

pub fn to_secret(name: &str, labels: &[(&str, &str)], bytes: &[u8]) -> Value {
    let labels = labels.iter().chain(&[(FORMAT_LABEL, FORMAT)]).map(|(key, value)| (*key, *value));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "moorline.dev/state",
        "metadata": {"name": name, "labels": labels.collect::<Value>()},
        "data": {"state": BASE64_STANDARD.encode(bytes)},
    })
}

pub fn unit_labels(unit: &UnitName) -> impl Iterator<Item = (&'static str, &str)> {
    let (release, cluster) = unit.parts();
    std::iter::once((RELEASE_LABEL, release)).chain(cluster.map(|cluster| (CLUSTER_LABEL, cluster)))
}

/// Requirements to add to a label selector.
pub fn unit_selector(unit: &UnitName) -> String {
    match unit.parts() {
        (release, Some(cluster)) => format!(",{RELEASE_LABEL}={release},{CLUSTER_LABEL}={cluster}"),
        (release, None) => format!(",{RELEASE_LABEL}={release},!{CLUSTER_LABEL}"),
    }
}

/// `None` for the repository's own Secret.
pub fn unit_of(secret: &Live) -> Option<UnitName> {
    UnitName::from_labels(secret.label(RELEASE_LABEL)?, secret.label(CLUSTER_LABEL))
}

/// The labels and data of one state Secret.
pub struct StateSecret {
    pub name: String,
    pub version: String,
    pub unit: Option<UnitName>,
    pub part: String,
    pub bucket: String,
    /// Empty where only metadata was listed.
    pub bytes: Vec<u8>,
}

impl StateSecret {
    pub fn open(secret: Live) -> Result<Self, Error> {
        let label = |key| secret.label(key).unwrap_or_default().to_owned();
        let name = secret.name().to_owned();
        if label(FORMAT_LABEL) != FORMAT {
            return Err(Error::NewerFormat { secret: name, found: label(FORMAT_LABEL) });
        }
        let encoded = secret.0["data"]["state"].as_str().unwrap_or_default();
        Ok(Self {
            bytes: BASE64_STANDARD.decode(encoded).map_err(|_| unreadable(&name))?,
            version: secret.resource_version().to_owned(),
            unit: unit_of(&secret),
            part: label(PART_LABEL),
            bucket: label(BUCKET_LABEL),
            name,
        })
    }
}
