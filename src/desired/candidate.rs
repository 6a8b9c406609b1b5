//! What git says a release should be: its source fetched and rendered, unless the inputs are known.

use std::{sync::atomic::Ordering, time::Duration};

use futures::future::BoxFuture;

use super::{ValuesKey, context::RenderContext};
use crate::{
    cluster::Access,
    config::{self, UnitName},
    manifest::{HelmOperation, Objects, Tree},
    plan::{Candidate, DesiredState, Failure, Part, RenderRequest, Reuse, Revision},
    render::{self, Job, Prepared, Rendered, Renderer},
    source::{Asset, Sources},
};

/// Gives the objects of a stored revision.
pub trait StoredObjects: Sync {
    fn objects<'a>(
        &'a self,
        release: &'a UnitName,
        revision: &'a Revision,
    ) -> BoxFuture<'a, Result<Objects, Failure>>;
}

/// What one release is rendered with.
pub struct Rendering<'a> {
    pub sources: &'a Sources,
    pub policy: &'a config::Repository,
    pub tree: &'a Tree,
    pub access: Access,
    pub renderer: &'a Renderer,
    pub stored: &'a dyn StoredObjects,
    /// No cached answer about a source that is older than this is used, whatever its `interval` allows.
    pub max_age: Duration,
}

impl Rendering<'_> {
    /// Also where it fails, `values_keys` gets what it has read of `valuesFrom` and `varsFrom`.
    pub async fn candidate(
        &self,
        request: &RenderRequest,
        values_keys: &mut Vec<ValuesKey>,
    ) -> Result<Candidate, Failure> {
        let (asset, namespace) = (self.asset(request).await?, &request.target.namespace);
        let mut context = RenderContext::new(self.sources, self.policy, namespace, Some(self.access.clone()));
        context.max_age = context.max_age.min(self.max_age);
        context.upgrades.store(request.operation == HelmOperation::Upgrade, Ordering::Relaxed);
        let job = Job {
            release: &request.release,
            tree: self.tree,
            source: asset.as_ref().map(|asset| &asset.tree),
            namespace,
            age_key: self.policy.sops_age_key.as_ref(),
            key_services: &self.policy.sops_key_services,
            context: &context,
        };
        let failed = |error: render::Error| match (context.unreachable.get(), error) {
            (Some(error), _) => Failure::transient(Part::Cluster, error),
            (None, render::Error::Fetch(error)) => {
                Failure::permanent(Part::Source, &error).transient_if(error.is_transient)
            }
            (None, error) => Failure::permanent(Part::Render, &error).transient_if(!error.is_permanent()),
        };
        let prepared = self.renderer.prepare(job).await;
        values_keys.append(&mut context.values_keys.lock());
        let mut prepared = prepared.map_err(failed)?;
        let (inputs, is_numbered) = (prepared.inputs(), prepared.uses_helm_revision());
        let reuse = if is_numbered { request.reuse_current(inputs) } else { request.reuse(inputs) };
        let (rendered, operation, helm_revision) = match reuse.filter(|_| prepared.runs_programs()) {
            Some(Reuse::Stored { release, revision }) => {
                let objects = self.stored.objects(release, revision).await?;
                (prepared.reuse(objects).await, request.operation, revision.helm_revision)
            }
            Some(Reuse::Unrecorded(known)) => {
                let objects = known.desired_state.objects.clone();
                (prepared.reuse(objects).await, known.operation, known.helm_revision)
            }
            None => {
                let (rendered, number) = render(&mut prepared, request, &context).await.map_err(failed)?;
                let upgrades = context.upgrades.load(Ordering::Relaxed);
                (Ok(rendered), if upgrades { HelmOperation::Upgrade } else { HelmOperation::Install }, number)
            }
        };
        let rendered = rendered.map_err(failed)?;
        Ok(Candidate {
            desired_state: DesiredState { target: request.target.clone(), objects: rendered.objects },
            inputs,
            source: asset.as_ref().map(|asset| asset.resolved.clone()),
            operation,
            helm_revision,
            warnings: rendered.warnings,
            has_chart: context.has_chart.load(Ordering::Relaxed),
            looks_up: context.looks_up.load(Ordering::Relaxed),
        })
    }

    async fn asset(&self, request: &RenderRequest) -> Result<Option<Asset>, Failure> {
        let Some(source) = &request.release.spec.source else { return Ok(None) };
        let asset = self.sources.asset(
            source,
            self.policy,
            request.recorded.as_ref(),
            source.interval().min(self.max_age),
        );
        asset
            .await
            .map(Some)
            .map_err(|error| Failure::permanent(Part::Source, &error).transient_if(error.is_transient()))
    }
}

/// Also gives the `.Release.Revision` that it rendered with, if a chart uses that.
async fn render(
    prepared: &mut Prepared<'_>,
    request: &RenderRequest,
    context: &RenderContext<'_>,
) -> Result<(Rendered, Option<u32>), render::Error> {
    if !prepared.uses_helm_revision() {
        return Ok((prepared.render().await?, None));
    }
    // A new number alone is no change, so the chart first gets the number that it had.
    if let Some((number, content)) = request.current_helm_revision() {
        prepared.set_helm_revision(number);
        match prepared.render().await {
            Ok(rendered) if rendered.objects.digest == content => return Ok((rendered, Some(number))),
            Err(error) if !error.is_permanent() => return Err(error),
            _ => {}
        }
    }
    let name = request.release.spec.helm_name(&request.release.name);
    let by_helm = context.last_helm_revision(&name).await.map_err(render::Error::Outside)?;
    let number = request.next_helm_revision(by_helm);
    prepared.set_helm_revision(number);
    Ok((prepared.render().await?, Some(number)))
}
