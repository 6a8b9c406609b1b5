//! ArtifactGenerators, included repositories and ResourceSets.

use super::{checkout::*, *};

#[test]
fn artifacts_are_copied_merged_and_included() {
    let (checkout, other) = (Checkout::new(), Checkout::new());
    other.repo.put("base/a.yaml", &[config_map("included", "1")]).push("Add");
    let server = GitServer::start(&other.repo, Scheme::Https, Some("git-password"));
    let copies = json!([
        {"name": "apps", "copy": [
            {"from": "@own/apps/**", "to": "@artifact/flat/", "exclude": ["*-draft.yaml"]},
            {"from": "@other/base/", "to": "@artifact/flat/"},
        ]},
        {"name": "chart", "copy": [
            {"from": "@own/charts/web/**", "to": "@artifact/"},
            {"from": "@own/prod.yaml", "to": "@artifact/values.yaml", "strategy": "Merge"},
        ]},
    ]);
    let sources = [("own", "flux-system"), ("other", "other")]
        .map(|(alias, name)| json!({"alias": alias, "kind": "GitRepository", "name": name}));
    let remote =
        json!({"url": server.url(&other.repo), "ref": {"branch": "main"}, "secretRef": {"name": "login"}});
    let include = json!([{"repository": {"name": "other"}, "fromPath": "base", "toPath": "vendor"}]);
    let from = |kind: &str, name: &str| json!({"kind": kind, "name": name});
    let objects = [
        secret_with("login", json!({"username": GitServer::USERNAME, "password": "git-password"}))
            .in_namespace("flux-system"),
        flux_object("GitRepository", "other", remote.clone()),
        flux_object("GitRepository", "both", remote.with("/include", include)),
        flux_object("ArtifactGenerator", "all", json!({"sources": sources, "artifacts": copies})),
        flux_object("HelmRelease", "web", json!({"chartRef": from("ExternalArtifact", "chart")})),
        of_folder("flat", json!({"sourceRef": from("ExternalArtifact", "apps")})),
        of_folder("vendor", json!({"sourceRef": from("GitRepository", "both"), "namePrefix": "vendor-"})),
    ];
    put_chart(&checkout.repo);
    checkout
        .repo
        .put("cluster/all.yaml", &objects)
        .put("apps/shop/a.yaml", &[config_map("shop", "1")])
        .put("apps/shop/b-draft.yaml", &[config_map("draft", "1")])
        .write("prod.yaml", "setting: merged");

    let rendered = checkout.rendered();

    let mut names: Vec<_> = rendered.iter().filter(|it| it["kind"] == "ConfigMap").map(name_of).collect();
    names.sort_unstable();
    assert_eq!(names, ["included", "shop", "vendor-included", "web"]);
    assert_eq!(find(&rendered, "ConfigMap", "web")["data"]["key"], "merged");
}

#[test]
fn a_resource_set_renders_once_for_each_input_and_may_declare_releases() {
    let checkout = Checkout::new();
    let spec = json!({
        "size": "<< inputs.size | int >>",
        "text": "<< inputs.size | quote >>",
        "from": "<< inputs.provider.name >>",
        "on": ["yes", "n", "1_000", "0755", "true", ""],
    });
    let only_for_a = r#"<< if eq inputs.team "a" >>enabled<< else >>disabled<< end >>"#;
    let set = json!({
        "inputs": [{"team": "a", "size": "2"}],
        "inputsFrom": [{"kind": "ResourceSetInputProvider", "name": "more"}],
        "resources": [
            config_map("shared", "<< inputs.team >>"),
            config_map("only-<< inputs.team >>", "1").annotated("fluxcd.controlplane.io/reconcile", only_for_a),
            object("example.com/v1", "Thing", "<< inputs.team >>").with("/spec", spec.clone()),
        ],
        "resourcesTemplate": yaml(&[of_folder("<< inputs.team >>", json!({"path": "./app", "namePrefix": "<< inputs.team >>-"}))]),
    });
    let provider = json!({"type": "Static", "defaultValues": {"team": "b", "size": 3}});
    let objects =
        [flux_object("ResourceSet", "teams", set), flux_object("ResourceSetInputProvider", "more", provider)];
    // As JSON, so that every text is in quotes.
    checkout.repo.write("cluster/teams.yaml", objects.map(|it| it.to_string()).join("\n---\n"));
    checkout.repo.put("app/a.yaml", &[config_map("app", "1")]);

    let rendered = checkout.rendered();

    let mut names: Vec<_> = rendered.iter().filter(|it| it["kind"] == "ConfigMap").map(name_of).collect();
    names.sort_unstable();
    assert_eq!(names, ["a-app", "b-app", "only-a", "shared"]);
    assert_eq!(find(&rendered, "ConfigMap", "shared")["data"]["key"], "a");
    for (team, size, from) in [("a", 2, "teams"), ("b", 3, "more")] {
        let expected = json!({"size": size, "text": size.to_string(), "from": from, "on": spec["on"]});
        assert_eq!(find(&rendered, "Thing", team)["spec"], expected);
    }
}
