//! Public Flux repositories, against their expected trees and against the real `flux build`.

use std::{collections::BTreeSet, path::PathBuf};

use super::checkout::*;
use crate::support::*;

fn corpus(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus")).join(name)
}

fn identity(object: &Value) -> String {
    ["kind", "namespace", "name"].map(|field| object[field].as_str().unwrap_or_default()).join("/")
}

#[track_caller]
fn has_the_expected_tree(name: &str) {
    let text = std::fs::read_to_string(corpus(&format!("repositories/{name}.expected.json"))).unwrap();
    let expected: Value = serde_json::from_str(&text).unwrap();
    let text = |field: &str| expected[field].as_str().unwrap();
    let (folder, alias) =
        (corpus(&format!("repositories/{name}")), format!("{}#{}", text("url"), text("branch")));
    let home = tempfile::tempdir().unwrap();
    let flags = ["--from", "flux", "--path", text("path"), "--alias", &alias, "--offline", "-o", "json"];
    let tree =
        offline(home.path()).args(&["tree", folder.to_str().unwrap()]).args(&flags).run().exits(1).json();

    let releases = tree["releases"].as_array().unwrap();
    let any_namespace = expected["anyNamespaceKinds"].as_array().unwrap();
    let objects = |listed: &Value| {
        let id = |object: &Value| {
            let [kind, namespace, name] = [("kind", 0), ("namespace", 1), ("name", 2)]
                .map(|(field, index)| object.get(field).unwrap_or(&object[index]));
            let namespace = namespace.as_str().filter(|_| !any_namespace.contains(kind));
            format!("{kind} {} {name}", namespace.unwrap_or_default())
        };
        listed.as_array().map(|objects| objects.iter().map(id).collect::<BTreeSet<_>>())
    };
    let declared = |id: &str| releases.iter().find(|it| identity(&it["declaredBy"]) == id).expect(id);
    assert_eq!(objects(&declared("//")["objects"]), objects(&expected["entry"]));
    assert_eq!(releases.len(), expected["releases"].as_array().unwrap().len() + 1);
    for release in expected["releases"].as_array().unwrap() {
        let found = declared(&identity(release));
        assert_eq!(objects(&found["objects"]), objects(&release["objects"]), "{found}");
        assert_eq!(found["parent"], declared(release["parent"].as_str().unwrap_or("//"))["name"], "{found}");
        if let Some(namespace) = release["targetNamespace"].as_str() {
            assert_eq!(found["namespace"], namespace);
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_trees_are_as_expected() {
    has_the_expected_tree("gitops-istio");
    has_the_expected_tree("bjw-s-home-ops");
}

/// `folder_of` gives the folder of the repository that a Kustomization builds. Gives how many were compared.
#[track_caller]
fn builds_as_flux(name: &str, flags: &[&str], folder_of: impl Fn(&Value) -> String) -> usize {
    // `flux build` writes into the folders that it reads.
    let copy = Checkout::new();
    copy.repo.copy_in(&corpus(name), ".");
    let moorline = |verb| {
        offline(&copy.repo.work).args(&[verb, copy.repo.folder(), "--from", "flux", "--offline"]).args(flags)
    };
    let tree = moorline("tree").args(&["-o", "json"]).run().json();
    let releases = tree["releases"].as_array().unwrap().iter();
    let render = releases
        .filter(|release| release["declaredBy"]["kind"] != "HelmRelease")
        .fold(moorline("render"), |render, it| render.args(&["--release", it["name"].as_str().unwrap()]));
    let rendered = render.run().exits(0).documents();

    let is_kustomization = |object: &&Value| object["kind"] == "Kustomization";
    for kustomization in rendered.iter().filter(is_kustomization) {
        let mut kustomization = kustomization.clone().with("/apiVersion", "kustomize.toolkit.fluxcd.io/v1");
        // A dry run reads no ConfigMap, so it is given the variables inline.
        for from in
            kustomization["spec"]["postBuild"]["substituteFrom"].as_array().cloned().unwrap_or_default()
        {
            let settings = find(&rendered, "ConfigMap", from["name"].as_str().unwrap());
            for (key, value) in settings["data"].as_object().unwrap() {
                kustomization["spec"]["postBuild"]["substitute"][key] = value.clone();
            }
        }
        let folder = copy.repo.work.join(folder_of(&kustomization));
        assert!(assert_built_as_by_flux(&kustomization, &folder, &rendered) > 0);
    }
    rendered.iter().filter(is_kustomization).count()
}

#[test]
#[ignore = "needs the corpus"]
fn each_kustomization_has_the_content_that_flux_builds() {
    let path = |kustomization: &Value| kustomization["spec"]["path"].as_str().unwrap().to_owned();
    for (name, count) in [("gitops-istio", 3), ("bjw-s-home-ops", 93)] {
        let text = std::fs::read_to_string(corpus(&format!("repositories/{name}.expected.json"))).unwrap();
        let expected: Value = serde_json::from_str(&text).unwrap();
        let [url, branch, entry] = ["url", "branch", "path"].map(|field| expected[field].as_str().unwrap());
        let flags = ["--path", entry, "--alias", &format!("{url}#{branch}")];
        assert_eq!(builds_as_flux(&format!("repositories/{name}"), &flags, path), count);
    }
    // Each of its generated artifacts is a copy of the folder with that name.
    let in_artifact =
        |it: &Value| format!("{}/{}", it["spec"]["sourceRef"]["name"].as_str().unwrap(), path(it));
    for cluster in ["clusters/staging", "clusters/production"] {
        assert_eq!(builds_as_flux("flux-example", &["--path", cluster], in_artifact), 3);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn fluxs_own_example_has_its_tree() {
    let flags = ["tree", ".", "--from", "flux", "--path", "clusters/staging", "--offline", "-o", "json"];
    let tree = offline(&corpus("flux-example")).args(&flags).run().exits(1).json();

    let releases = tree["releases"].as_array().unwrap();
    let declared =
        |name: &Value| identity(&releases.iter().find(|it| it["name"] == *name).unwrap()["declaredBy"]);
    let children = releases.iter().filter(|release| !release["parent"].is_null());
    let edges: BTreeSet<_> =
        children.map(|it| format!("{} in {}", declared(&it["name"]), declared(&it["parent"]))).collect();
    let expected = [
        "HelmRelease/cert-manager/cert-manager in Kustomization/flux-system/infra-controllers",
        "HelmRelease/envoy-gateway-system/envoy-gateway in Kustomization/flux-system/infra-controllers",
        "HelmRelease/podinfo/podinfo in Kustomization/flux-system/apps",
        "Kustomization/flux-system/apps in //",
        "Kustomization/flux-system/infra-configs in //",
        "Kustomization/flux-system/infra-controllers in //",
    ];
    assert_eq!(Vec::from_iter(edges), expected);
}
