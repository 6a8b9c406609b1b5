//! A release whose inputs are known, and the steps from there to its objects.

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;

use super::{
    Error, Job, Rendered, Renderer, UndecryptedFiles, blocking,
    collector::{Collector, Part},
    error::Problems,
    helm::{SecretValues, Settings},
    kustomize::Kustomization,
    objects::Batch,
    sops,
};
use crate::manifest::{Digest, Hasher, Objects};

pub struct Prepared<'a> {
    renderer: &'a Renderer,
    job: Job<'a>,
    inputs: Digest,
    work: Work,
}

enum Work {
    Finished(Rendered),
    Programs(Box<Programs>),
}

struct Programs {
    plain: Batch,
    /// Each with the digest of its own inputs.
    parts: Vec<(Digest, Part)>,
    helm: Settings,
    patches: Option<Kustomization>,
    left_out: UndecryptedFiles,
}

impl<'a> Prepared<'a> {
    pub(super) fn finished(renderer: &'a Renderer, job: Job<'a>, inputs: Digest, rendered: Rendered) -> Self {
        Self { renderer, job, inputs, work: Work::Finished(rendered) }
    }

    pub(super) async fn new(
        renderer: &'a Renderer,
        job: Job<'a>,
        collector: Collector,
        secret_values: SecretValues,
    ) -> Result<Self, Error> {
        let Collector {
            mut plain,
            plain_inputs: mut inputs,

            parts,
            values_files,
            patches,
            warnings,
            left_out,
            ..
        } = collector;
        plain.warnings = warnings;
        inputs.add(&**job.namespace);
        if plain.is_full() || parts.is_empty() && patches.is_none() {
            renderer.cache.lock().parts = HashMap::new();
            return Ok(Self::finished(renderer, job, inputs.finish(), finish(plain, job).await?));
        }
        plain.warnings.extend_from_slice(&secret_values.warnings);
        let has_chart = parts.iter().any(|part| matches!(part, Part::Chart(_)));
        let capabilities =
            if has_chart { job.context.capabilities().await.map_err(Error::Outside)? } else { None };
        let helm = Settings::new(job, values_files, secret_values, capabilities);
        let decrypts = job.context.decrypts();
        let digest = |part: &Part| match part {
            Part::Encrypted(file) => {
                Hasher::default().add(&*file.name).add(file.digest).add_json(&decrypts).finish()
            }
            Part::Kustomization(kustomization) => kustomization.inputs(decrypts),
            Part::Chart(chart) => helm.inputs(chart, decrypts),
        };
        let parts: Vec<_> = parts.into_iter().map(|part| (digest(&part), part)).collect();
        for digest in parts.iter().map(|part| part.0).chain(patches.iter().map(|own| own.inputs(decrypts))) {
            inputs.add(digest);
        }

        let work = Work::Programs(Box::new(Programs { plain, parts, helm, patches, left_out }));
        Ok(Self { renderer, job, inputs: inputs.finish(), work })
    }

    /// A digest of all that the output depends on, except Helm's install-or-upgrade flag and `lookup` results.
    pub fn inputs(&self) -> Digest {
        self.inputs
    }

    /// Whether rendering runs helm, kustomize or sops, so that `render` may give another result each time.
    pub fn runs_programs(&self) -> bool {
        self.result().is_none()
    }

    /// The files that are missing from a render that does not decrypt.
    pub fn left_out(&self) -> UndecryptedFiles {
        match &self.work {
            Work::Finished(_) => UndecryptedFiles::new(),
            Work::Programs(programs) => programs.left_out.clone(),
        }
    }

    pub(super) fn result(&self) -> Option<&Rendered> {
        match &self.work {
            Work::Finished(rendered) => Some(rendered),
            Work::Programs(_) => None,
        }
    }

    /// Reuses the objects of an earlier render with equal inputs. Values that stayed encrypted are tried again.
    pub async fn reuse(self, objects: Objects) -> Result<Rendered, Error> {
        sops::decrypt_secrets(self.job, Rendered { objects, warnings: Vec::new() }).await
    }

    pub async fn render(self) -> Result<Rendered, Error> {
        let job = self.job;
        sops::decrypt_secrets(job, self.run_programs().await?).await
    }

    async fn run_programs(self) -> Result<Rendered, Error> {
        let Self { renderer, job, work, .. } = self;
        let Programs { plain: mut all, parts, helm, patches, .. } = match work {
            Work::Finished(rendered) => return Ok(rendered),
            Work::Programs(programs) => *programs,
        };
        // Parts are cached so that a change elsewhere in the release does not run their programs again.
        let has_other_content = parts.len() > 1 || !all.objects.is_empty() || patches.is_some();
        let results = join_all(parts.iter().map(|(digest, part)| {
            let known = renderer.cache.lock().parts.get(digest).cloned();
            render_part(job, &helm, part, known)
        }));
        let batches = all_or_problems(results.await)?;
        batches.iter().for_each(|batch| all.extend(batch));
        let remembered = parts.iter().map(|part| part.0).zip(batches).filter(|_| has_other_content);
        renderer.cache.lock().parts = remembered.collect();

        let rendered = finish(all, job).await?;
        match patches {
            Some(patches) => finish(patches.apply(job, rendered).await?, job).await,
            None => Ok(rendered),
        }
    }
}

async fn render_part(
    job: Job<'_>,
    helm: &Settings,
    part: &Part,
    known: Option<Arc<Batch>>,
) -> Result<Arc<Batch>, Error> {
    Ok(match (known, part) {
        (Some(known), _) => known,
        (None, Part::Encrypted(file)) => sops::manifest(job, file).await?.into(),
        (None, Part::Kustomization(kustomization)) => kustomization.build(job).await?.into(),
        (None, Part::Chart(chart)) => helm.template(job, chart).await?.into(),
    })
}

/// Merges the permanent errors of all parts into one. Any other error is returned by itself.
fn all_or_problems<T>(results: Vec<Result<T, Error>>) -> Result<Vec<T>, Error> {
    let (mut done, mut problems) = (Vec::new(), Problems::default());
    for result in results {
        match result {
            Ok(value) => done.push(value),
            Err(error) if error.is_permanent() => problems.add(error),
            Err(error) => return Err(error),
        }
    }
    problems.check().map(|()| done)
}

async fn finish(batch: Batch, job: Job<'_>) -> Result<Rendered, Error> {
    let namespace = job.namespace.clone();
    blocking(move || batch.finish(&namespace)).await?
}
