//! Argo CD's objects to Release specs.

mod application;
mod build;
mod clusters;
mod differences;
mod directory;
mod environment;
mod files;
mod helm;
mod installation;
mod kustomize;
mod merge;
mod order;
mod project;
mod render_settings;
mod repositories;
mod selector;
mod set;
mod source;
mod sync_policy;
#[cfg(test)]
mod tests;
mod tracking;
mod windows;

pub use application::{entry, is_root};
pub use build::ApplicationBuild;
pub use installation::USUAL_NAMESPACE;
pub use order::Inherited;
use serde_json::Value;
pub use set::ApplicationSetBuild;

use super::{Declaration, Known, Stop, Translation};
use crate::{
    config::Tool,
    manifest::{ARGO_CD_TRACKING, GroupKind},
    release::is_tool_kind,
};

const GROUP: &str = "argoproj.io";

pub fn deploys(kind: &GroupKind) -> bool {
    matches!(kind.pair(), (GROUP, "Application" | "ApplicationSet"))
}

pub fn translate(declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    match &*declaration.object.id.kind.kind {
        "Application" => application::translate(declaration, known),
        _ => set::translate(declaration, known),
    }
}

/// The project `default` is left out: without it everything is allowed, so even a stale copy is better.
pub fn is_tracked(metadata: &Value) -> bool {
    metadata["annotations"][ARGO_CD_TRACKING].is_string() && metadata["name"] != project::DEFAULT
}

fn is_own_kind(kind: &GroupKind) -> bool {
    is_tool_kind(Tool::ArgoCd, kind)
}
