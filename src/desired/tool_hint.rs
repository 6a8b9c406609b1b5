//! Tells those who deploy Flux's or Argo CD's objects as plain manifests that `--from` exists.

use std::sync::Once;

use crate::{config::Tool, manifest::Objects};

/// Some people mean to hand these objects to that tool, so this is said once and changes nothing.
pub fn mention_from(objects: &Objects) {
    static MENTIONED: Once = Once::new();
    let tool_of = |kind| match kind {
        ("kustomize.toolkit.fluxcd.io", "Kustomization") | ("helm.toolkit.fluxcd.io", "HelmRelease") => {
            Some(Tool::Flux)
        }
        ("argoproj.io", "Application" | "ApplicationSet") => Some(Tool::ArgoCd),
        _ => None,
    };
    if let Some((object, tool)) = objects.iter().find_map(|it| Some((it, tool_of(it.kind.pair())?))) {
        MENTIONED.call_once(|| {
            tracing::warn!(
                "{} {} is for {tool}, and is treated like any other object. With --from {}, moorline deploys \
                 what it declares instead",
                object.kind.kind,
                object.name,
                tool.flag_value()
            );
        });
    }
}
