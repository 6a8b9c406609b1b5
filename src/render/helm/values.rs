//! A release's values, merged as Helm merges its `--values` files.

use serde_json::{Map, Value};

use crate::{
    manifest::yaml,
    render::{
        Error, Job,
        input::Input,
        sops::{self, Secrets},
    },
};

/// What `valuesFrom` gave.
#[derive(Default)]
pub struct SecretValues {
    pub values: Map<String, Value>,
    /// One for each Secret that there was no cluster to read from.
    pub warnings: Vec<String>,
}

impl SecretValues {
    pub async fn read(job: Job<'_>) -> Result<Self, Error> {
        let mut all = Self::default();
        for from in job.release.spec.values_from() {
            let key = from.key.as_deref().unwrap_or("values.yaml");
            let name = format!("Secret {}/{}, key {key}", job.namespace, from.secret);
            match job.context.secret_value(&from.secret, key).await.map_err(Error::Outside)? {
                Some(bytes) => merge_file(&mut all.values, &name, &bytes).map_err(Error::Outside)?,
                None => all
                    .warnings
                    .push(format!("{name}: left out of the values, as there is no cluster to read it from")),
            }
        }
        Ok(all)
    }
}

/// Files, then Secrets, then inline values. Adds what is secret to `secrets`.
pub async fn merge(
    job: Job<'_>,
    files: &[Input],
    from_secrets: &SecretValues,
    secrets: &mut Secrets,
) -> Result<Value, Error> {
    let mut values = Map::new();
    for file in files {
        let plaintext = sops::open(job, file).await?;
        secrets.extend(&plaintext.secrets);
        merge_file(&mut values, &file.name, &plaintext.bytes).map_err(Error::invalid)?;
    }
    from_secrets.values.values().for_each(|value| secrets.add(value));
    merge_into(&mut values, from_secrets.values.clone());
    merge_into(
        &mut values,
        job.release.spec.helm.as_ref().map(|helm| helm.values.clone()).unwrap_or_default(),
    );
    Ok(values.into())
}

fn merge_file(values: &mut Map<String, Value>, name: &str, bytes: &[u8]) -> Result<(), String> {
    for document in yaml::read(bytes).map_err(|error| error.in_file(name))? {
        let Value::Object(fields) = document.value else {
            return Err(format!("{name}:{}: values must be a mapping", document.line));
        };
        merge_into(values, fields);
    }
    Ok(())
}

/// A null is kept, so that Helm removes the chart's default for that key.
fn merge_into(values: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (values.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(ancestors)) => merge_into(below, ancestors),
            (_, value) => drop(values.insert(key, value)),
        }
    }
}
