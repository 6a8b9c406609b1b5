//! Repositories that were written for Argo CD, run with `--from argocd`.

mod corpus;
mod destinations;
mod policy;
mod previews;
mod sets;
mod takeover;

use tempfile::TempDir;

use crate::support::*;

/// What the Applications call their repository.
const URL: &str = "https://git.example.com/team/deploy";
const FLAGS: [&str; 6] = ["--from", "argocd", "--alias", URL, "--path", "root"];
const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";
const HOOK: &str = "argocd.argoproj.io/hook";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

fn argo(kind: &str, name: &str, spec: Value) -> Value {
    object("argoproj.io/v1alpha1", kind, name).with("/spec", spec)
}

/// Deploys the folder of its name, with prune and self-heal.
fn application(name: &str, namespace: &str) -> Value {
    let spec = json!({
        "project": "default",
        "source": {"repoURL": URL, "targetRevision": "HEAD", "path": name},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
        "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
    });
    argo("Application", name, spec).with("/metadata/finalizers", json!([FINALIZER]))
}

/// An Application for each folder in `apps`.
fn set_of_folders(namespace: &str) -> Value {
    let spec = application("apps/{{path.basename}}", namespace)["spec"].take();
    let generator = json!({"git": {"repoURL": URL, "revision": "HEAD", "directories": [{"path": "apps/*"}]}});
    let template = json!({"metadata": {"name": "{{path.basename}}"}, "spec": spec});
    argo("ApplicationSet", "apps", json!({"generators": [generator], "template": template}))
}

fn settings(key: &str, value: &str) -> Value {
    let labelled = object("v1", "ConfigMap", "argocd-cm").labelled("app.kubernetes.io/part-of", "argocd");
    labelled.with("/data", json!({key: value}))
}

fn checkout() -> (TempDir, Repo) {
    let folder = scratch("argocd");
    let repo = Repo::create(folder.path(), "deploy");
    (folder, repo)
}

/// The world's namespace is Argo CD's own too.
#[track_caller]
fn sync(world: &World) -> Output {
    world.sync_with(&FLAGS)
}

#[track_caller]
fn push_and_sync(world: &World) -> Output {
    world.repo.push("Change");
    sync(world)
}

/// The entry of `tree` for an Application.
#[track_caller]
fn listed(tree: &Value, name: &str) -> Value {
    let mut releases = tree["releases"].as_array().unwrap().iter();
    releases
        .find(|it| it["declaredBy"]["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {tree:#}"))
        .clone()
}
