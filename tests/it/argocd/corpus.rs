//! Two public repositories, against the lists of their Applications and objects.

use std::{collections::BTreeMap, path::PathBuf};

use super::*;

/// Leaves out the hash of a generated ConfigMap. The lists have that of files which the corpus has since emptied.
fn objects(rows: impl Iterator<Item = [Value; 3]>) -> Vec<String> {
    let hash = regex::Regex::new("^(ConfigMap/.*)-[245-9bcdfghkmt]{10}$").unwrap();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let line = |row: [Value; 3]| hash.replace(&row.each_ref().map(text).join("/"), "$1-HASH").into_owned();
    let mut lines: Vec<_> = rows.map(line).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs MOORLINE_CORPUS"]
fn corpus_repositories_give_their_applications_and_objects() {
    let corpus =
        PathBuf::from(std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus"));
    for name in ["eks-blueprints-workloads", "vehagn-homelab"] {
        let folder = corpus.join("repositories").join(name);
        let expected = std::fs::read(folder.with_extension("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let text = |key: &str| expected[key].as_str().unwrap();
        let alias = format!("{}#{}", text("url"), text("branch"));
        let flags =
            ["--from", "argocd", "--alias", &alias, "--path", text("path"), "--offline", "-o", "json"];
        let tree = offline(&folder).args(&["tree", ".", "--plugin", "kustomize-build-with-helm=kustomize"]);
        let tree = tree.args(&flags).deadline(Duration::from_secs(300)).run().exits(1).json();

        let releases = tree["releases"].as_array().unwrap().iter().filter(|it| it["declaredBy"].is_object());
        let found = releases.map(|release| {
            let rows = release["objects"].as_array().map(|all| {
                objects(all.iter().map(|it| ["kind", "namespace", "name"].map(|key| it[key].clone())))
            });
            let id = ["kind", "namespace", "name"].map(|key| release["declaredBy"][key].to_string());
            (id, (release["namespace"].clone(), rows))
        });
        let wanted = expected["releases"].as_array().unwrap().iter().map(|release| {
            let rows = release["objects"]
                .as_array()
                .map(|all| objects(all.iter().map(|it| [0, 1, 2].map(|at| it[at].clone()))));
            (
                ["kind", "namespace", "name"].map(|key| release[key].to_string()),
                (release["targetNamespace"].clone(), rows),
            )
        });
        let (found, wanted) = (BTreeMap::from_iter(found), BTreeMap::from_iter(wanted));
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(wanted.keys()), "{name}");
        for (id, release) in &wanted {
            assert_eq!(&found[id], release, "{name}: {id:?}");
        }
    }
}
