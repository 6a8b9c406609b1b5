//! Flux's objects to Release specs.

mod artifact_generator;
mod chart;
mod common;
mod controllers;
mod envsubst;
mod helm_build;
mod helm_release;
mod helm_values;
mod ignore;
mod kustomization;
mod kustomization_build;
mod post_build;
mod resource_set;
mod source;
mod source_access;

pub use artifact_generator::Copy;
pub use helm_build::HelmBuild;
pub use ignore::Filter;
pub use kustomization::{entry, is_bootstrap};
pub use kustomization_build::KustomizationBuild;
use serde_json::Value;

use super::{Declaration, Known, Stop, Translation};
use crate::manifest::GroupKind;

const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
const OPERATOR_GROUP: &str = "fluxcd.controlplane.io";
/// The namespace and the name of the source and the Kustomization that a bootstrap makes.
pub const FLUX_SYSTEM: &str = "flux-system";

pub fn deploys(kind: &GroupKind) -> bool {
    matches!(
        kind.pair(),
        (KUSTOMIZE_GROUP, "Kustomization") | (HELM_GROUP, "HelmRelease") | (OPERATOR_GROUP, "ResourceSet")
    )
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        _ => "fluxcd.controlplane.io/v1",
    }
}

pub fn translate(declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    match &*declaration.object.id.kind.kind {
        "Kustomization" => kustomization::translate(declaration, known),
        "HelmRelease" => helm_release::translate(declaration, known),
        _ => resource_set::translate(declaration, known),
    }
}

pub fn not_carried_over(kind: &GroupKind) -> Option<&'static str> {
    match kind.pair() {
        ("notification.toolkit.fluxcd.io", "Receiver") => {
            Some("give the repository a `webhookSecret`, and point the forge at moorline's webhook")
        }
        ("notification.toolkit.fluxcd.io", _) => Some("use `notifications` in the config"),
        ("image.toolkit.fluxcd.io", _) => {
            Some("keep Flux's image controllers running on their own, or use Renovate to commit new tags")
        }
        _ => None,
    }
}

pub fn is_tracked(metadata: &Value) -> bool {
    let groups = [KUSTOMIZE_GROUP, HELM_GROUP, resource_set::LABEL_GROUP];
    groups.iter().any(|group| metadata["labels"][format!("{group}/name")].is_string())
}
