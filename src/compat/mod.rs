//! Flux's and Argo CD's objects to Release specs. It only translates: it fetches nothing and reads no cluster.

mod argocd;
mod artifact;
mod build;
mod fields;
mod flux;
mod helm_set;
mod known;
mod kustomization;
mod links;
mod metadata;
mod overlay;
mod template;
mod translation;

pub use artifact::{Artifact, Fetched, Remote};
pub use build::{Build, Finished, Layout};
pub use known::{
    ConfiguredCluster, Known, KnownObject, ListQuery, Listed, Lookup, Need, Provenance, Review, Secrecy,
    Stop, data_id, refuse,
};
pub use links::{Links, link};
pub use translation::{Awaited, Declaration, Parent, Translation};

use crate::{
    config::Tool,
    manifest::{GroupKind, RepoPath},
    release::is_tool_kind,
};

/// Whether an object of this kind becomes a release.
pub fn deploys(tool: Tool, kind: &GroupKind) -> bool {
    match tool {
        Tool::Flux => flux::deploys(kind),
        Tool::ArgoCd => argocd::deploys(kind),
    }
}

/// Of a kind that deploys.
pub fn api_version(tool: Tool, kind: &str) -> &'static str {
    match tool {
        Tool::Flux => flux::api_version(kind),
        Tool::ArgoCd => "argoproj.io/v1alpha1",
    }
}

/// For a root in `--assume` that names none.
pub fn default_namespace(tool: Tool) -> &'static str {
    match tool {
        Tool::Flux => flux::FLUX_SYSTEM,
        Tool::ArgoCd => argocd::USUAL_NAMESPACE,
    }
}

/// Whether a translation may ask for an object of this kind.
pub fn is_setting(tool: Tool, kind: &GroupKind) -> bool {
    is_tool_kind(tool, kind) || matches!(kind.pair(), ("", "ConfigMap" | "Secret" | "ServiceAccount"))
}

/// The release that `--path` itself gives.
pub fn entry(tool: Tool, path: &RepoPath, known: &dyn Known) -> Result<Translation, Stop> {
    match tool {
        Tool::Flux => flux::entry(path, known),
        Tool::ArgoCd => argocd::entry(path, known),
    }
}

/// Whether an object under `--path` deploys that very path, and so stands in for the entry.
pub fn deploys_entry(
    tool: Tool,
    declaration: &Declaration,
    path: &RepoPath,
    known: &dyn Known,
) -> Result<bool, Stop> {
    match tool {
        Tool::Flux => flux::is_bootstrap(declaration, path, known),
        Tool::ArgoCd => Ok(argocd::is_root(declaration, path, known)),
    }
}

pub fn translate(tool: Tool, declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    match tool {
        Tool::Flux => flux::translate(declaration, known),
        Tool::ArgoCd => argocd::translate(declaration, known),
    }
}

/// For one of the tool's kinds that deploys nothing and has no counterpart: what to use instead.
pub fn not_carried_over(tool: Tool, kind: &GroupKind) -> Option<&'static str> {
    match tool {
        Tool::Flux => flux::not_carried_over(kind),
        Tool::ArgoCd => None,
    }
}

/// Whether the old tool applied this live object of one of its own kinds. Once the tool has stopped, such a copy
/// goes stale, so it never stands in for what git lacks.
pub fn was_applied_by(tool: Tool, object: &KnownObject) -> bool {
    let metadata = &object.value["metadata"];
    is_tool_kind(tool, &object.id.kind)
        && match tool {
            Tool::Flux => flux::is_tracked(metadata),
            Tool::ArgoCd => argocd::is_tracked(metadata),
        }
}
