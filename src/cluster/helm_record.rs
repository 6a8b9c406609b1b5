//! Helm's own record of a release, which it keeps in a Secret.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Client, Error, Query, kinds};
use crate::manifest::{Digest, Hasher, Live, limits, yaml};

#[derive(Deserialize)]
pub struct HelmRecord {
    /// Helm's `.Release.Revision`.
    pub version: u32,
    pub namespace: String,
    chart: Chart,
    config: Option<Map<String, Value>>,
    #[serde(default)]
    manifest: String,
}

#[derive(Deserialize)]
struct Chart {
    metadata: ChartMetadata,
}

#[derive(Deserialize)]
struct ChartMetadata {
    version: String,
}

impl HelmRecord {
    pub fn chart_version(&self) -> &str {
        &self.chart.metadata.version
    }

    /// Changes with each revision that Helm makes.
    pub fn digest(&self) -> Digest {
        Hasher::default().add_json(&(self.version, &self.manifest)).finish()
    }

    pub fn has_values(&self, values: &Map<String, Value>) -> bool {
        self.config.as_ref().map_or(values.is_empty(), |config| are_equal(config, values))
    }

    /// What was applied, without hooks and `crds/`.
    pub fn objects(&self) -> Vec<Value> {
        let documents = yaml::Reader::new(&self.manifest).flatten();
        documents.map(|document| document.value).filter(Value::is_object).collect()
    }

    /// Helm stores gzipped JSON in base64, which the Secret encodes once more.
    fn decode(secret: &Live) -> Option<Self> {
        let stored = BASE64_STANDARD.decode(secret.0["data"]["release"].as_str()?).ok()?;
        let gzipped = BASE64_STANDARD.decode(stored).ok()?;
        let json = flate2::read::GzDecoder::new(&gzipped[..]).take(limits::OUTPUT.bytes() as u64);
        serde_json::from_reader(std::io::BufReader::new(json)).ok()
    }
}

/// Helm records `1.0` as `1`.
fn are_equal(a: &Map<String, Value>, b: &Map<String, Value>) -> bool {
    fn is_same(a: &Value, b: &Value) -> bool {
        match (a, b) {
            (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
            }
            (Value::Object(a), Value::Object(b)) => are_equal(a, b),
            _ => a == b,
        }
    }
    a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
}

impl Client {
    /// The newest that Helm calls deployed. An account that may not list Secrets finds none.
    pub async fn helm_record(&self, namespace: &str, name: &str) -> Result<Option<HelmRecord>, Error> {
        let selector = format!("owner=helm,name={name},status=deployed");
        match self.list(&Query::new(&kinds::secrets(), Some(namespace)).labelled(selector)).await {
            Err(error) if error.has_code(403) => Ok(None),
            listed => Ok(listed?.iter().filter_map(HelmRecord::decode).max_by_key(|record| record.version)),
        }
    }
}
