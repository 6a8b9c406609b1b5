//! What moorline cannot honour fails one release, by name.

use super::{checkout::*, *};

#[test]
fn cycles_print_their_path_and_a_bootstrap_is_none() {
    let checkout = Checkout::new();
    let source = json!({"url": checkout.repo.url(), "ref": {"branch": "main"}});
    let bootstrap = [
        of_folder("flux-system", json!({"path": "./cluster"})),
        flux_object("GitRepository", "flux-system", source),
    ];
    checkout.repo.put("cluster/flux-system/gotk-sync.yaml", &bootstrap);
    checkout.declare("a", json!({})).put("a/b.yaml", &[of_folder("b", json!({}))]);
    checkout.repo.put("b/a.yaml", &[of_folder("a", json!({}))]).write("empty/README.md", "");
    checkout.declare("c", json!({"path": "empty", "dependsOn": [{"name": "d"}]}));
    checkout.declare("d", json!({"path": "empty", "dependsOn": [{"name": "c"}]}));
    let includes = json!({"url": checkout.repo.url(), "include": [{"repository": {"name": "loop"}}]});
    checkout
        .declare("e", json!({"sourceRef": {"kind": "GitRepository", "name": "loop"}}))
        .put("cluster/loop.yaml", &[flux_object("GitRepository", "loop", includes)]);

    let tree = checkout.command("tree").args(&["--offline", "-o", "json", "--alias"]);
    let tree = tree.arg(checkout.repo.url() + "#main").run().falls_short();

    let path = |names: [&str; 3]| names.map(|name| format!("Kustomization/flux-system/{name}")).join(" -> ");
    let sources = "GitRepository/flux-system/loop -> GitRepository/flux-system/loop";
    only_these_fail(&tree, &[("b", &path(["a", "b", "a"])), ("d", &path(["d", "c", "d"])), ("e", sources)]);
}

#[test]
fn a_tree_that_grows_without_end_or_too_wide_stops_at_a_limit() {
    let checkout = Checkout::new();
    let next =
        |name: &str| of_folder(name, json!({"path": "./deep", "postBuild": {"substitute": {"NAME": name}}}));
    checkout.repo.put("cluster/deep.yaml", &[next("x")]).put("deep/next.yaml", &[next("${NAME}x")]);
    // A chart, since kustomize takes minutes over this many objects.
    let many =
        format!("{{{{ range until 10001 }}}}\n---\n{}\n{{{{ end }}}}", of_folder("n{{ . }}", json!({})));
    put_chart(&checkout.repo);
    checkout.repo.write("charts/web/templates/many.yaml", many);
    checkout.repo.put("cluster/wide.yaml", &[helm_release("wide", "charts/web", json!({}))]);

    let tree = checkout.tree().falls_short();

    only_these_fail(&tree, &[(&"x".repeat(31), "limit of 32 levels"), ("wide", "limit of 10000 releases")]);
}

#[test]
fn each_refusal_names_its_field_and_what_is_not_carried_over_is_named_once() {
    let checkout = Checkout::new();
    let from = |kind: &str, name: &str| json!({"sourceRef": {"kind": kind, "name": name}});
    let kustomizations = [
        ("unknown", json!({"pruning": true}), "spec.pruning: moorline cannot honour"),
        ("identity", json!({"kubeConfig": {"configMapRef": {"name": "a"}}}), "spec.kubeConfig.configMapRef"),
        ("timeout", json!({"timeout": "soon"}), "spec.timeout"),
        ("missing", json!({}), "spec.path: ./missing is not in the source"),
        ("outside", json!({"path": "../.."}), "outside the repository"),
        ("bucket", from("Bucket", "a"), "Bucket/flux-system/a"),
        ("proxied", from("GitRepository", "proxied"), "spec.proxySecretRef"),
        ("blank", from("GitRepository", "blank"), "spec.url is empty"),
        ("keyless", from("OCIRepository", "keyless"), "--waive keyless-verification"),
        ("misspelt", from("OCIRepository", "misspelt"), "spec.verify.secretReff"),
        ("pattern", from("ExternalArtifact", "shop"), "spec.pathPattern"),
    ];
    for (name, spec, _) in &kustomizations {
        checkout.declare(name, spec.clone());
    }
    let signed = |verify| json!({"url": "oci://registry.invalid/a", "verify": verify});
    let pattern =
        json!({"sources": [], "pathPattern": "@a/{app}", "artifacts": [{"name": "{app}", "copy": []}]});
    let others = [
        flux_object(
            "GitRepository",
            "proxied",
            json!({"url": "https://git.invalid/a", "proxySecretRef": {"name": "a"}}),
        ),
        flux_object("GitRepository", "blank", json!({"url": ""})),
        flux_object("OCIRepository", "keyless", signed(json!({"matchOIDCIdentity": [{"issuer": "a"}]}))),
        flux_object("OCIRepository", "misspelt", signed(json!({"secretReff": {"name": "a"}}))),
        flux_object("ArtifactGenerator", "pattern", pattern),
        helm_release("preserves", "charts/web", json!({"upgrade": {"preserveValues": true}})),
        flux_object("ResourceSet", "permutes", json!({"inputStrategy": {"name": "Permute"}})),
    ];
    let left_behind = ["Alert", "Provider", "Receiver", "ImagePolicy"]
        .map(|kind| ["a", "b"].map(|it| flux_object(kind, it, json!({}))));
    checkout.repo.put("cluster/others.yaml", &others).put("cluster/left.yaml", left_behind.as_flattened());
    checkout.declare("fine", json!({"retryInterval": "1m"})).put("fine/a.yaml", &[config_map("fine", "1")]);

    let tree = checkout.command("tree").args(&["--offline", "-o", "json"]).run().falls_short();

    let others = [("preserves", "spec.upgrade.preserveValues"), ("permutes", "spec.inputStrategy")];
    let expected: Vec<_> = kustomizations.iter().map(|(name, _, why)| (*name, *why)).chain(others).collect();
    only_these_fail(&tree, &expected);
    for kinds in ["Alert and Provider", "Receiver", "ImagePolicy"] {
        assert_eq!(
            tree.text().matches(&format!("{kinds} objects are not carried over")).count(),
            1,
            "{tree}"
        );
    }
}

#[test]
fn a_refused_field_deletes_nothing_and_holds_up_no_other_release() {
    let world = World::new();
    let declare = |spec| {
        let both = [kustomization(&world, "a", "./a", spec), kustomization(&world, "b", "./b", json!({}))];
        world.repo.put("cluster/all.yaml", &both)
    };
    put_chart(&world.repo);
    let objects = [config_map("a", "1"), helm_release("web", "charts/web", json!({}))];
    declare(json!({})).put("a/a.yaml", &objects).put("b/b.yaml", &[config_map("b", "1")]).push("Add");
    world.sync_with(&FROM_FLUX).exits(0);

    declare(json!({"fromTheFuture": true})).put("b/b.yaml", &[config_map("b", "2")]).push("Use a new field");

    let sync = world.sync_with(&[&FROM_FLUX[..], &["--approve"]].concat());
    sync.exits(2).has_steps(&["update ConfigMap/b"]).mentions(&["spec.fromTheFuture"]);
    assert!(world.exists("ConfigMap", "a") && world.exists("ConfigMap", "web"));
}
