//! How a translated release is rendered: what to fetch, what to give the renderer, and what to do afterwards.

use std::sync::Arc;

use serde_json::Value;

use super::{Artifact, Fetched, Remote, flux};
use crate::{
    config::Tool,
    manifest::{Digest, Object, Objects, Tree},
    release::{Dialect, Spec, is_tool_object},
};

#[derive(Clone, PartialEq)]
pub enum Build {
    Kustomization(Box<flux::KustomizationBuild>),
    HelmRelease(Box<flux::HelmBuild>),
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
        }
    }

    /// A chart is rendered to find children or settings only if it mentions the old tool's kinds.
    pub fn is_chart(&self) -> bool {
        matches!(self, Self::HelmRelease(_))
    }

    /// For a chart that reads nothing of this repository: all that its render depends on, short of fetching it.
    pub fn remote_chart_digest(&self, _own: &Tree) -> Option<Digest> {
        (self.is_chart() && !self.artifacts().into_iter().any(Artifact::reads_own)).then(|| self.digest())
    }

    /// What Helm's record has as the user's values, if that was made from the same.
    pub fn helm_values(&self) -> Option<&serde_json::Map<String, Value>> {
        if let Self::HelmRelease(build) = self { Some(build.values()) } else { None }
    }

    /// There was no cluster to read some of them from.
    pub fn lacks_values(&self) -> bool {
        matches!(self, Self::HelmRelease(build) if build.lacks_values())
    }

    /// Of all but the files and the credentials.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Kustomization(build) => build.digest(),
            Self::HelmRelease(build) => build.digest(),
        }
    }

    /// Of what changes the objects and is no input of a layout's render. It is stored, so it must stay stable.
    pub fn finishing_digest(&self) -> Digest {
        match self {
            Self::Kustomization(build) => build.finishing_digest(),
            Self::HelmRelease(build) => build.finishing_digest(),
        }
    }

    /// Gives each object the old tool's marks. With a `tool`, its own objects are set apart.
    pub fn finish(&self, objects: &[Arc<Object>], tool: Option<Tool>) -> Result<Finished, String> {
        let (mut applied, mut unapplied) = (Vec::new(), Vec::new());
        for object in objects {
            let mut value = object.to_value();
            let is_tools = tool.is_some_and(|tool| is_tool_object(tool, &object.kind, &value));
            if !self.finish_one(object, &mut value) {
                continue;
            }
            let mut finished =
                object.with_value(value).map_err(|error| format!("{}: {error}", object.origin))?;
            if matches!(self, Self::Kustomization(build) if build.is_all_secret()) {
                (finished.decrypted, finished.secret_parts) = (true, None);
            }
            let finished = Arc::new(finished);
            let finished =
                if matches!(self, Self::Kustomization(_)) { finished.as_ordinary() } else { finished };
            if is_tools { &mut unapplied } else { &mut applied }.push(finished);
        }
        Ok(Finished { applied: Objects::new(applied), unapplied: Objects::new(unapplied) })
    }

    /// Whether the object stays in the release.
    fn finish_one(&self, object: &Object, value: &mut Value) -> bool {
        match self {
            Self::Kustomization(build) => {
                build.mark(value);
                true
            }
            Self::HelmRelease(build) => build.finish(object, value),
        }
    }
}
