//! A Flux repository that is read with no cluster, and the real `flux` to compare with.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;

use super::*;

pub struct Checkout {
    pub repo: Repo,
    moorline: Invocation,
    _folder: TempDir,
}

impl Checkout {
    pub fn new() -> Self {
        let folder = scratch("flux");
        let moorline = offline(folder.path()).env("SSL_CERT_FILE", &PKI.ca_file);
        Self { repo: Repo::create(folder.path(), "fleet"), moorline, _folder: folder }
    }

    /// Puts a Kustomization of the folder `name` into `cluster`.
    pub fn declare(&self, name: &str, spec: Value) -> &Repo {
        self.repo.put(&format!("cluster/{name}.yaml"), &[of_folder(name, spec)])
    }

    pub fn command(&self, verb: &str) -> Invocation {
        self.moorline.clone().args(&[verb, self.repo.folder()]).args(&FROM_FLUX)
    }

    pub fn tree(&self) -> Output {
        self.command("tree").args(&["-o", "json"]).run()
    }

    #[track_caller]
    pub fn rendered(&self) -> Vec<Value> {
        self.command("render").run().exits(0).documents()
    }
}

/// An object in `flux-system`, of one of Flux's kinds.
pub fn flux_object(kind: &str, name: &str, spec: Value) -> Value {
    let api_version = match kind {
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        "ArtifactGenerator" => "source.extensions.fluxcd.io/v1beta1",
        "ResourceSet" | "ResourceSetInputProvider" => "fluxcd.controlplane.io/v1",
        "Alert" | "Provider" | "Receiver" => "notification.toolkit.fluxcd.io/v1",
        "ImagePolicy" => "image.toolkit.fluxcd.io/v1",
        _ => "source.toolkit.fluxcd.io/v1",
    };
    object(api_version, kind, name).in_namespace("flux-system").with("/spec", spec)
}

/// A Kustomization of the folder `name`. `spec` comes over the defaults.
pub fn of_folder(name: &str, spec: Value) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    let mut all =
        json!({"interval": "1h0m0s", "path": format!("./{name}"), "prune": true, "sourceRef": source});
    all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    flux_object("Kustomization", name, all)
}

pub fn secret_with(name: &str, data: Value) -> Value {
    object("v1", "Secret", name).with("/stringData", data)
}

#[track_caller]
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind && name_of(it) == name);
    found.unwrap_or_else(|| panic!("no {kind}/{name} in\n{}", yaml(objects)))
}

/// In the JSON of `tree`, the releases with these names fail for these reasons, and no other fails.
#[track_caller]
pub fn only_these_fail(tree: &Output, expected: &[(&str, &str)]) {
    let json = tree.json();
    let failures = json["releases"].as_array().unwrap().iter().filter_map(|release| {
        Some((release["declaredBy"]["name"].as_str().unwrap_or_default(), release["unknown"].as_str()?))
    });
    let mut failures: BTreeMap<_, _> = failures.collect();
    for (name, reason) in expected {
        let found = failures.remove(name);
        assert!(found.is_some_and(|it| it.contains(reason)), "{name}: expected {reason:?}, got {found:?}");
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Of `rendered`, those with the Kustomization's labels equal what `flux build` makes of `folder`. Gives their number.
#[track_caller]
pub fn assert_built_as_by_flux(kustomization: &Value, folder: &Path, rendered: &[Value]) -> usize {
    let (name, namespace) =
        (name_of(kustomization), kustomization["metadata"]["namespace"].as_str().unwrap());
    let home = scratch("kustomization");
    let file = write_file(home.path().join("kustomization.yaml"), kustomization.to_string());
    let built = Invocation::new(tools::FLUX.path(), home.path())
        .args(&["build", "kustomization", name, "--namespace", namespace, "--dry-run", "--path"])
        .arg(folder)
        .arg("--kustomization-file")
        .arg(file)
        .run();
    let is_own = |object: &&Value| {
        let label = |key| &object["metadata"]["labels"][format!("kustomize.toolkit.fluxcd.io/{key}")];
        label("name") == name && label("namespace") == namespace
    };
    let theirs = by_identity(built.exits(0).documents().iter());
    let ours = by_identity(rendered.iter().filter(is_own));
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "the objects of {name}");
    for (id, object) in &ours {
        assert_eq!(object, &theirs[id], "{id} of {name}");
    }
    ours.len()
}

/// As the API server takes them: with `stringData` moved into `data`, and without the fields that it sets itself.
fn by_identity<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    let entry = |object: &Value| {
        let mut object = object.clone();
        object.as_object_mut().unwrap().remove("status");
        object["metadata"].as_object_mut().unwrap().remove("creationTimestamp");
        if let Some(Value::Object(texts)) = object.as_object_mut().unwrap().remove("stringData") {
            for (key, text) in texts {
                object["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap()).into();
            }
        }
        (format!("{} {} {}", object["kind"], object["metadata"]["namespace"], name_of(&object)), object)
    };
    objects.map(entry).collect()
}
