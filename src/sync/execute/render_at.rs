//! Rendering a release as an earlier commit declared it.

use super::{UnitExecutor, state};
use crate::{
    config::{self, Reference},
    desired::Rendering,
    plan::{Candidate, Declared, Failure, Part, RenderRequest, place_on},
    release::{Commit, Finder},
    render::Renderer,
    sync::worker::Worker,
};

pub(super) async fn render_at(
    unit: UnitExecutor<'_>,
    commit: &Commit,
    mut request: RenderRequest,
    worker: &Worker,
) -> Result<Candidate, Failure> {
    let (session, policy) = (unit.executor.session, &unit.executor.round.inputs.policy);
    let at_commit =
        config::Repository { reference: Some(Reference::Name(commit.id.clone())), ..policy.clone() };
    let snapshot = session.services.sources.fetch(&at_commit, None).await;
    let snapshot = snapshot.map_err(|error| Failure::permanent(Part::Source, error))?;

    let (to_search, repository) = (snapshot.clone(), session.name.clone());
    let found = tokio::task::spawn_blocking(move || {
        Finder::default().find(&to_search.tree, &to_search.path, &repository)
    });
    let unreadable = |cause: String| Failure::permanent(Part::Render, cause);
    let found = found.await.map_err(|error| unreadable(error.to_string()))?;
    let found = found.map_err(|error| unreadable(error.to_string()))?;
    let release = found.releases.iter().find(|release| release.name == request.release.name);
    let release = release.ok_or_else(|| unreadable("that commit does not declare it".to_owned()))?;
    match place_on(release, request.target.cluster.clone(), policy, &session.services.clusters.known().0) {
        Declared::Present { release, target } => (request.release, request.target) = (release, target),
        Declared::Broken(error) => return Err(unreadable(error.to_string())),
        Declared::Removed | Declared::Unknown => {}
    }

    let rendering = Rendering {
        sources: &session.services.sources,
        policy,
        own: crate::desired::Own { tree: &snapshot.tree, commit: &snapshot.commit.id },
        build: None,
        access: unit.access(&request.target.cluster)?,
        renderer: &Renderer::default(),
        stored: &state::Revisions { unit, memory: &worker.memory },
        max_age: worker.opened.elapsed(),
    };
    Box::pin(rendering.candidate(&request, &mut Vec::new())).await
}
