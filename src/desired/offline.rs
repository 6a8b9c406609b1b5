//! Rendering a repository with no cluster and no keys.

use futures::future::join_all;

use super::context::RenderContext;
use crate::{
    config::{self, ReleaseId, ReleaseName},
    manifest::{Digest, Objects},
    plan::{Target, target_of},
    release::{self, Commit, Finder, Release, Spec},
    render::{Job, Rendered, Renderer, UndecryptedFiles},
    source::{self, Snapshot, Sources},
};

pub struct Offline {
    pub commit: Commit,
    /// Whether the repository has a `moorline.yaml`.
    pub declared: bool,
    pub releases: Vec<OfflineRelease>,
}

pub struct OfflineRelease {
    pub id: ReleaseId,
    pub spec: Spec,
    pub target: Target,
    pub rendered: Result<Rendered, Unrendered>,
    /// Equal inputs are the same revision, whatever random values a render makes.
    pub inputs: Option<Digest>,
    pub left_out: UndecryptedFiles,
    pub has_chart: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unrendered {
    #[error("{0}")]
    Broken(String),
    /// It may well render with a cluster.
    #[error(
        "{0}\nWhat `valuesFrom` and `varsFrom` name was left out, as no cluster was asked. If the release needs it, \
         use `moorline diff` without --base, or put stand-ins in `valuesFiles` or in the variables' defaults"
    )]
    LacksValues(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    Find(#[from] release::Error),
    #[error("there is no release {0}")]
    NoSuchRelease(ReleaseId),
}

impl Offline {
    /// A broken file that names no release has the repository's name, which a sound release must not hide.
    pub fn release(&self, id: &ReleaseId) -> Option<&OfflineRelease> {
        self.releases
            .iter()
            .filter(|release| release.id == *id)
            .min_by_key(|release| release.rendered.is_ok())
    }

    /// Where both sides have equal inputs, they get one render, as a deploy would keep its revision.
    pub fn share_renders(base: &mut Self, head: &mut Self) {
        for new in head.releases.iter_mut().filter(|new| new.inputs.is_some()) {
            let Some(old) =
                base.releases.iter_mut().find(|old| (&old.id, old.inputs) == (&new.id, new.inputs))
            else {
                continue;
            };
            let is_untouched = (&old.spec.helm, &old.spec.vars_from, &old.target)
                == (&new.spec.helm, &new.spec.vars_from, &new.target);
            if is_untouched && matches!(old.rendered, Err(Unrendered::LacksValues(_))) {
                let warning = "it does not render without what `valuesFrom` or `varsFrom` names; \
                               its inputs are the same on both sides, so it counts as unchanged";
                old.rendered =
                    Ok(Rendered { objects: Objects::default(), warnings: vec![warning.to_owned()] });
            }
            if old.rendered.is_ok() {
                new.rendered = old.rendered.clone();
            }
        }
    }
}

/// With names in `only`, just those releases are rendered.
pub async fn render_offline(
    sources: &Sources,
    repository: &config::Repository,
    only: &[ReleaseName],
) -> Result<Offline, Error> {
    let name = source::identify(repository)?.name;
    let id = |release: &ReleaseName| ReleaseId { repository: name.clone(), name: release.clone() };
    let snapshot = sources.fetch(repository, None).await?;
    let found = Finder::default().find(&snapshot.tree, &snapshot.path, &name)?;
    found.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let is_chosen = |release: &ReleaseName| only.is_empty() || only.contains(release);
    let renders = found.releases.iter().filter(|release| is_chosen(&release.name)).map(|release| async {
        let target = target_of(repository, release);
        let context = RenderContext::new(sources, repository, &target.namespace, None);
        let prepared = render(sources, repository, &snapshot, release, &context, &target).await;
        let has_chart = context.has_chart.into_inner();
        let (inputs, left_out, rendered) = match prepared {
            Ok((inputs, left_out, rendered)) => (Some(inputs), left_out, rendered),
            Err(error) => (None, UndecryptedFiles::new(), Err(Unrendered::Broken(error))),
        };
        OfflineRelease {
            id: id(&release.name),
            spec: release.spec.clone(),
            target,
            rendered,
            inputs,
            left_out,
            has_chart,
        }
    });
    let mut releases = join_all(renders).await;
    for broken in found.broken.into_iter().filter(|broken| broken.name.as_ref().is_none_or(is_chosen)) {
        let id = id(&broken.name.unwrap_or_else(|| ReleaseName::from(&name)));
        releases.push(OfflineRelease {
            id,
            spec: Spec::default(),
            target: Target::default(),
            rendered: Err(Unrendered::Broken(broken.error)),
            inputs: None,
            left_out: UndecryptedFiles::new(),
            has_chart: false,
        });
    }
    let all_read = releases.iter().all(|release| release.rendered.is_ok());
    match only.iter().find(|name| all_read && releases.iter().all(|release| release.id.name != **name)) {
        Some(missing) => Err(Error::NoSuchRelease(id(missing))),
        None => Ok(Offline { commit: snapshot.commit, declared: found.declared, releases }),
    }
}

/// Fails if not even the inputs can be found.
async fn render(
    sources: &Sources,
    repository: &config::Repository,
    snapshot: &Snapshot,
    release: &Release,
    context: &RenderContext<'_>,
    target: &Target,
) -> Result<(Digest, UndecryptedFiles, Result<Rendered, Unrendered>), String> {
    let asset = match &release.spec.source {
        Some(source) => Some(
            sources
                .asset(source, repository, None, source.interval())
                .await
                .map_err(|error| error.to_string())?,
        ),
        None => None,
    };
    let renderer = Renderer::new();
    let source = asset.as_ref().map(|asset| &asset.tree);
    let job = Job {
        release,
        tree: &snapshot.tree,
        source,
        namespace: &target.namespace,
        age_key: None,
        key_services: &[],
        context,
    };
    let prepared = renderer.prepare(job).await.map_err(|error| error.to_string())?;
    let (inputs, left_out) = (prepared.inputs(), prepared.left_out());
    let rendered = prepared.render().await.map_err(|error| {
        if error.is_permanent()
            && !(release.spec.values_from().is_empty() && release.spec.vars_from.is_empty())
        {
            Unrendered::LacksValues(error.to_string())
        } else {
            Unrendered::Broken(error.to_string())
        }
    });
    Ok((inputs, left_out, rendered))
}
