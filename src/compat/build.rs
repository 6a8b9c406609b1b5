//! How a translated release is rendered: what to fetch, what to give the renderer, and what to do afterwards.

use std::sync::Arc;

use serde_json::Value;

use super::{Artifact, Fetched, Remote, argocd, flux};
use crate::{
    config::Tool,
    manifest::{Digest, Object, Objects, Tree},
    release::{Dialect, Spec, is_tool_object},
};

#[derive(Clone, PartialEq)]
pub enum Build {
    Kustomization(Box<flux::KustomizationBuild>),
    HelmRelease(Box<flux::HelmBuild>),
    Application(Box<argocd::ApplicationBuild>),
    ApplicationSet(Box<argocd::ApplicationSetBuild>),
}

/// One render, in moorline's own terms.
pub struct Layout {
    /// `spec.path` starts from its root.
    pub tree: Tree,
    pub spec: Spec,
    pub dialect: Dialect,
    /// What the chart sees as `.Chart.Version`.
    pub chart_version: Option<String>,
}

/// A release's objects, once they are finished.
#[derive(Clone, Default)]
pub struct Finished {
    pub applied: Objects,
    /// The old tool's own.
    pub unapplied: Objects,
}

impl Build {
    pub fn artifacts(&self) -> Vec<&Artifact> {
        match self {
            Self::Kustomization(build) => vec![&build.artifact],
            Self::HelmRelease(build) => vec![&build.chart.artifact],
            Self::Application(build) => build.artifacts(),
            Self::ApplicationSet(build) => vec![&build.applications],
        }
    }

    /// The first one's version is recorded with a revision.
    pub fn remotes(&self) -> Vec<&Remote> {
        self.artifacts().into_iter().flat_map(Artifact::remotes).collect()
    }

    /// Where two have the same object, the later one's counts. `chart_version` is the one last deployed.
    pub fn lay_out(&self, fetched: &Fetched, chart_version: Option<&str>) -> Result<Vec<Layout>, String> {
        match self {
            Self::Kustomization(build) => Ok(vec![build.lay_out(fetched)?]),
            Self::HelmRelease(build) => Ok(vec![build.lay_out(fetched, chart_version)?]),
            Self::Application(build) => build.lay_out(fetched),
            Self::ApplicationSet(build) => Ok(vec![build.lay_out(fetched)?]),
        }
    }

    /// A chart is rendered to find children or settings only if it mentions the old tool's kinds.
    pub fn is_chart(&self) -> bool {
        matches!(self, Self::HelmRelease(_)) || matches!(self, Self::Application(build) if build.is_chart())
    }

    /// For a remote chart: all that its render depends on, short of fetching it.
    pub fn remote_chart_digest(&self, own: &Tree) -> Option<Digest> {
        self.is_chart().then(|| self.unfetched_digest(own)).flatten()
    }

    /// As `remote_chart_digest`, for any release that takes at most value files from this repository.
    pub fn unfetched_digest(&self, own: &Tree) -> Option<Digest> {
        match self {
            Self::Application(build) => build.unfetched_digest(own),
            _ => (!self.artifacts().into_iter().any(Artifact::reads_own)).then(|| self.digest()),
        }
    }

    /// What Helm's record has as the user's values, if that was made from the same.
    pub fn helm_values(&self) -> Option<&serde_json::Map<String, Value>> {
        if let Self::HelmRelease(build) = self { Some(build.values()) } else { None }
    }

    /// There was no cluster to read some of them from.
    pub fn lacks_values(&self) -> bool {
        matches!(self, Self::HelmRelease(build) if build.lacks_values())
    }

    pub fn may_lack_variables(&self) -> bool {
        matches!(self, Self::Kustomization(build) if build.may_lack_variables())
    }

    /// Of all but the files and the credentials.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Kustomization(build) => build.digest(),
            Self::HelmRelease(build) => build.digest(),
            Self::Application(build) => build.digest(),
            Self::ApplicationSet(build) => build.digest(),
        }
    }

    /// Of what changes the objects and is no input of a layout's render. It is stored, so it must stay stable.
    pub fn finishing_digest(&self) -> Digest {
        match self {
            Self::Kustomization(build) => build.finishing_digest(),
            Self::HelmRelease(build) => build.finishing_digest(),
            Self::Application(build) => build.finishing_digest(),
            Self::ApplicationSet(_) => Digest::of(""),
        }
    }

    /// Gives each object the old tool's marks. With a `tool`, its own objects are set apart.
    pub fn finish(&self, objects: &[Arc<Object>], tool: Option<Tool>) -> Result<Finished, String> {
        let (mut applied, mut unapplied) = (Vec::new(), Vec::new());
        for object in objects {
            let mut value = object.to_value();
            let is_tools = tool.is_some_and(|tool| is_tool_object(tool, &object.kind, &value));
            let is_excluded = matches!(self, Self::Application(build) if build.excludes(&object.kind));
            let stays = self.finish_one(object, &mut value);
            if !stays.map_err(|error| format!("{}: {error}", object.origin))? {
                continue;
            }
            let mut finished =
                object.with_value(value).map_err(|error| format!("{}: {error}", object.origin))?;
            if self.is_all_secret() {
                (finished.decrypted, finished.secret_parts) = (true, None);
            }
            let finished = Arc::new(finished);
            let finished = match self {
                Self::Kustomization(_) => finished.as_ordinary(),
                Self::HelmRelease(_) => finished,
                Self::Application(_) | Self::ApplicationSet(_) => finished.as_argo_cd_reads_it(),
            };
            if is_tools || is_excluded { &mut unapplied } else { &mut applied }.push(finished);
        }
        Ok(Finished { applied: Objects::new(applied), unapplied: Objects::new(unapplied) })
    }

    fn is_all_secret(&self) -> bool {
        match self {
            Self::Kustomization(build) => build.is_all_secret(),
            Self::HelmRelease(_) => false,
            Self::Application(build) => build.is_all_secret(),
            Self::ApplicationSet(build) => build.is_all_secret,
        }
    }

    /// Whether the object stays in the release.
    fn finish_one(&self, object: &Object, value: &mut Value) -> Result<bool, String> {
        match self {
            Self::Kustomization(build) => build.mark(value),
            Self::HelmRelease(build) => return Ok(build.finish(object, value)),
            Self::Application(build) => build.finish(object, value)?,
            Self::ApplicationSet(_) => {}
        }
        Ok(true)
    }
}
