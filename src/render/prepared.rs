//! A release whose inputs are known, and the steps from there to its objects.

use std::sync::Arc;

use super::{
    Error, Job, Rendered, Renderer, UndecryptedFiles, blocking,
    collector::{Collector, Part},
    helm::{ClusterValues, Settings},
    pipeline::{Pipeline, finish},
    sops,
    variables::{self, Filler, Literal, MentionFinder},
};
use crate::{
    manifest::{Digest, Hasher, Objects},
    release::variables::Mentions,
};

pub struct Prepared<'a> {
    renderer: &'a Renderer,
    job: Job<'a>,
    inputs: Digest,
    work: Work,
}

enum Work {
    Finished(Rendered),
    Programs(Box<Pipeline>),
}

impl<'a> Prepared<'a> {
    pub(super) fn finished(renderer: &'a Renderer, job: Job<'a>, inputs: Digest, rendered: Rendered) -> Self {
        Self { renderer, job, inputs, work: Work::Finished(rendered) }
    }

    pub(super) async fn new(
        renderer: &'a Renderer,
        job: Job<'a>,
        collector: Collector,
        cluster_values: ClusterValues,
    ) -> Result<Self, Error> {
        let Collector {
            mut plain,
            plain_inputs: mut inputs,
            parts,
            values_files,
            patches,
            warnings,
            left_out,
            variables,
            source_files,
            ..
        } = collector;
        plain.warnings = warnings;
        inputs.add(&**job.namespace);
        let filler = Filler { variables: variables.clone(), files: Arc::new(source_files) };
        let filler = job.release.spec.fills_variables().then_some(filler);
        let mut mentions = Mentions::default();
        if filler.is_some() {
            (mentions, plain) = blocking(move || (variables::in_batch(&plain), plain)).await?;
        }
        if plain.is_full() || parts.is_empty() && patches.is_none() {
            renderer.cache.lock().forget_programs();
            if let Some(filler) = filler {
                plain = blocking(move || filler.fill(plain, &Literal::default())).await?;
            }
            variables.digest(&mentions).map(|used| inputs.add(used));
            return Ok(Self::finished(renderer, job, inputs.finish(), finish(plain, job).await?));
        }

        let mut finder = MentionFinder::new(renderer, job);
        let files =
            parts.iter().flat_map(Part::filled_files).chain(patches.iter().flat_map(|own| own.files()));
        let files = files.collect();
        mentions.extend(&finder.in_files(files).await?);
        let in_values = finder.in_files(values_files.iter().collect()).await?;
        finder.remember();

        plain.warnings.extend_from_slice(&cluster_values.warnings);
        let capabilities = match parts.iter().any(Part::has_chart) {
            true => job.context.capabilities().await.map_err(Error::Outside)?,
            false => None,
        };
        let mut helm = Settings::new(job, values_files, cluster_values, capabilities);
        if let Some(filler) = &filler {
            helm.fill_with(filler.clone(), in_values);
        }
        let decrypts = job.context.decrypts();
        let digest = |part: &Part| match part {
            Part::Encrypted(file) => {
                Hasher::default().add(&*file.name).add(file.digest).add_json(&decrypts).finish()
            }
            Part::Kustomization(kustomization) => kustomization.inputs(decrypts),
            Part::Chart(chart) => helm.inputs(chart, decrypts),
        };
        let parts: Vec<_> = parts.into_iter().map(|part| (digest(&part), part)).collect();
        let of_patches = patches.iter().map(|own| own.inputs(decrypts));
        for digest in parts.iter().map(|part| part.0).chain(of_patches).chain(variables.digest(&mentions)) {
            inputs.add(digest);
        }

        let work = Work::Programs(Box::new(Pipeline { plain, parts, helm, patches, filler, left_out }));
        Ok(Self { renderer, job, inputs: inputs.finish(), work })
    }

    /// A digest of all that the output depends on, except Helm's install-or-upgrade flag, its revision number
    /// and `lookup` results.
    pub fn inputs(&self) -> Digest {
        self.inputs
    }

    /// Whether rendering runs helm, kustomize or sops, so that `render` may give another result each time.
    pub fn runs_programs(&self) -> bool {
        self.result().is_none()
    }

    /// Whether a chart may read `.Release.Revision`.
    pub fn uses_helm_revision(&self) -> bool {
        matches!(&self.work, Work::Programs(programs) if programs.uses_helm_revision())
    }

    /// What charts see as `.Release.Revision`. It is 1 unless set.
    pub fn set_helm_revision(&mut self, number: u32) {
        if let Work::Programs(programs) = &mut self.work {
            programs.helm.revision = number;
        }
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
    pub async fn reuse(&self, objects: Objects) -> Result<Rendered, Error> {
        sops::decrypt_secrets(self.job, Rendered { objects, warnings: Vec::new() }).await
    }

    pub async fn render(&self) -> Result<Rendered, Error> {
        let rendered = match &self.work {
            Work::Finished(rendered) => rendered.clone(),
            Work::Programs(programs) => programs.run(self.renderer, self.job).await?,
        };
        sops::decrypt_secrets(self.job, rendered).await
    }
}
