//! Repositories that were written for Flux, read with `--from flux`.

mod building;
mod charts;
mod checkout;
mod corpus;
mod decrypting;
mod generators;
mod left_by_flux;
mod lifecycle;
mod refusals;
mod takeover;
mod tenants;
mod trees;

use crate::support::*;

pub const FROM_FLUX: [&str; 4] = ["--from", "flux", "--path", "cluster"];

/// Reads `path` of the repository itself. `spec` comes over the defaults.
pub fn kustomization(world: &World, name: &str, path: &str, spec: Value) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let mut all = json!({"interval": "10m", "path": path, "prune": true, "sourceRef": source});
    all["targetNamespace"] = world.namespace.as_str().into();
    all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name)
        .with("/metadata/namespace", &*world.namespace)
        .with("/spec", all)
}

/// For a chart in the repository itself.
pub fn helm_release(name: &str, chart: &str, spec: Value) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let mut all = json!({"interval": "10m", "chart": {"spec": {"chart": chart, "sourceRef": source}}});
    all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name).with("/spec", all)
}

/// `charts/web`, whose ConfigMap has `.Values.setting`.
pub fn put_chart(repo: &Repo) {
    let template = yaml(&[config_map("{{ .Release.Name }}", "{{ .Values.setting }}")]);
    repo.write("charts/web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n")
        .write("charts/web/values.yaml", "setting: default\n")
        .write("charts/web/templates/settings.yaml", template);
}
