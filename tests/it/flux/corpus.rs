//! Public Flux repositories, against their expected trees and against the real `flux build`.

use std::{collections::BTreeSet, path::PathBuf};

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
