//! A release's variables in a render: reading them, finding which are used, and filling objects.

mod locate;
mod objects;

use std::{collections::HashMap, sync::Arc};

pub use locate::SourceFiles;
pub use objects::{Filler, Literal};
use serde_json::Value;

use super::{
    Data, Error, Job, Renderer, blocking,
    input::{Input, Role},
    objects::Batch,
    sops,
};
use crate::{
    manifest::{Digest, yaml},
    release::{
        DataKind,
        variables::{Mentions, OPENING, Secrecy, Variables, opts_out},
    },
};

/// The variables of the release, and a warning for each object that there was no cluster to read.
pub async fn read(job: Job<'_>) -> Result<(Arc<Variables>, Vec<String>), Error> {
    let (mut variables, mut warnings) = (Variables::default(), Vec::new());
    variables.set(job.release.cluster_vars.clone(), Secrecy::Public);
    for from in &job.release.spec.vars_from {
        let object = from.object();
        let name = format!("{} {}/{}", object.kind, job.namespace, object.name);
        match job.context.data(object, None).await.map_err(Error::Outside)? {
            Data::Found(data) => {
                // Binary data is an error only where it is used.
                let text = |bytes| String::from_utf8(bytes).map_or(Value::Null, Value::from);
                let secrecy = if object.kind == DataKind::Secret { Secrecy::Secret } else { Secrecy::Public };
                variables.set(data.into_iter().map(|(key, bytes)| (key, text(bytes))), secrecy);
            }
            Data::Missing if from.optional => {}
            Data::Missing => {
                let advice = "create it, or mark it `optional: true` in varsFrom";
                return Err(Error::Outside(format!("{name} does not exist; {advice}")));
            }
            Data::Unknown => {
                variables.are_incomplete = true;
                warnings.push(format!(
                    "{name}: its variables stay as they are written, as there is no cluster to read it from"
                ));
            }
        }
    }
    variables.set(job.release.spec.vars.clone().unwrap_or_default(), Secrecy::Public);
    Ok((Arc::new(variables), warnings))
}

/// What each file mentions, by the digest of its content.
pub type MentionsByFile = HashMap<Digest, Arc<Mentions>>;

/// Finds the variables in files that programs will read. Only new files are read, and decrypted.
pub struct MentionFinder<'a> {
    renderer: &'a Renderer,
    job: Job<'a>,
    found: MentionsByFile,
}

impl<'a> MentionFinder<'a> {
    pub fn new(renderer: &'a Renderer, job: Job<'a>) -> Self {
        Self { renderer, job, found: MentionsByFile::new() }
    }

    pub async fn in_files(&mut self, files: Vec<&Input>) -> Result<Mentions, Error> {
        let mut all = Mentions::default();
        if !self.job.release.spec.fills_variables() {
            return Ok(all);
        }
        for file in files {
            let cached = self.renderer.cache.lock().mentions.get(&file.digest).cloned();
            let mentions = match cached {
                Some(mentions) => mentions,
                None => {
                    let (bytes, role) = (sops::open(self.job, file).await?.bytes, file.role);
                    Arc::new(blocking(move || in_file(&bytes, role)).await?)
                }
            };
            all.extend(&mentions);
            self.found.insert(file.digest, mentions);
        }
        Ok(all)
    }

    pub fn remember(self) {
        self.renderer.cache.lock().mentions = self.found;
    }
}

/// The comments of a YAML file do not count.
fn in_file(bytes: &[u8], role: Role) -> Mentions {
    let (text, mut mentions) = (String::from_utf8_lossy(bytes), Mentions::default());
    if role == Role::Data {
        mentions.add_text(&text);
    } else if text.contains('$') {
        yaml::Reader::new(&text).flatten().for_each(|document| mentions.add_document(&document.value));
    }
    mentions
}

/// The variables that a batch of plain manifests uses. Blocks.
pub fn in_batch(batch: &Batch) -> Mentions {
    let mut mentions = Mentions::default();
    let objects = batch.objects.iter().filter(|object| object.json().contains(OPENING));
    let unfilled = batch.unfilled.iter().map(|document| document.value.clone());
    for value in objects.map(|object| object.to_value()).chain(unfilled).filter(|value| !opts_out(value)) {
        mentions.add_document(&value);
    }
    mentions
}
