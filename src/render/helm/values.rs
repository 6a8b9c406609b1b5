//! A release's values, merged as Helm merges its `--values` files.

use serde_json::{Map, Value};

use crate::{
    release::{DataKind, TargetPath, ValuesFrom, merge_values_file, variables},
    render::{
        Data, Error, Job,
        input::Input,
        sops::{self, Secrets},
    },
};

/// What `valuesFrom` gave.
#[derive(Clone, Default)]
pub struct ClusterValues {
    pub values: Map<String, Value>,
    /// What the Secrets alone gave.
    pub secret: Map<String, Value>,
    /// One for each object that there was no cluster to read from.
    pub warnings: Vec<String>,
}

impl ClusterValues {
    pub async fn read(job: Job<'_>) -> Result<Self, Error> {
        let mut all = Self::default();
        for from in job.release.spec.values_from() {
            let (object, key) = (from.object(), from.key.as_deref().unwrap_or("values.yaml"));
            let name = format!("{} {}/{}", object.kind, job.namespace, object.name);
            let lacks = match job.context.data(object, Some(key)).await.map_err(Error::Outside)? {
                Data::Found(data) => match data.get(key) {
                    Some(bytes) => {
                        all.add(from, &format!("{name}, key {key}"), bytes).map_err(Error::Outside)?;
                        continue;
                    }
                    None => format!("has no key {key}"),
                },
                Data::Missing => "does not exist".to_owned(),
                Data::Unknown => {
                    let cause = "left out of the values, as there is no cluster to read it from";
                    all.warnings.push(format!("{name}, key {key}: {cause}"));
                    continue;
                }
            };
            if !from.optional {
                return Err(Error::Outside(format!(
                    "{}/{}/{} {lacks}",
                    object.kind, job.namespace, object.name
                )));
            }
        }
        Ok(all)
    }

    fn add(&mut self, from: &ValuesFrom, name: &str, bytes: &[u8]) -> Result<(), String> {
        let secret = (from.object().kind == DataKind::Secret).then_some(&mut self.secret);
        for values in secret.into_iter().chain([&mut self.values]) {
            match from.target_path.as_deref().and_then(TargetPath::parse) {
                Some(path) => {
                    let text = str::from_utf8(bytes).map_err(|_| format!("{name}: is not UTF-8 text"))?;
                    path.set(values, text.into());
                }
                None => merge_values_file(values, name, bytes)?,
            }
        }
        Ok(())
    }

    /// For values that are filled afterwards: a password in the cluster may have `${` in it.
    pub fn escaped(&self) -> Map<String, Value> {
        let mut values = Value::Object(self.values.clone());
        variables::escape(&mut values);
        values.as_object_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// Merges files in order, and adds what is secret in them to `secrets`.
pub async fn merge_files(
    job: Job<'_>,
    files: &[Input],
    secrets: &mut Secrets,
) -> Result<Map<String, Value>, Error> {
    let mut values = Map::new();
    for file in files {
        let plaintext = sops::open(job, file).await?;
        secrets.extend(&plaintext.secrets);
        merge_values_file(&mut values, &file.name, &plaintext.bytes).map_err(Error::invalid)?;
    }
    Ok(values)
}
