//! `diff --base`: two renders compared, with no cluster.

use super::*;

#[test]
fn it_foresees_the_steps_that_a_cluster_then_takes() {
    let world = World::new();
    let hook = job("migrate", image::GOOD).annotated("moorline.dev/hook", "pre-sync");
    let kept = config_map("kept", "1").annotated("moorline.dev/prune", "never");
    let shared = [config_map("same", "1"), hook];
    let before = [
        deployment("web", image::GOOD),
        job("once", image::GOOD),
        config_map("moved", "1"),
        config_map("gone", "1"),
        volume_claim("data"),
        secret("login", "word"),
        kept,
    ];
    world.repo.put_release("shop", &[&shared[..], &before].concat()).put_release("blog", &[service("gone")]);
    world.repo.put_release("old", &[config_map("relic", "1")]);
    world.deploy();
    let after = [deployment("web", image::GOOD_V2), job("once", image::GOOD_V2), config_map("new", "1")];
    world
        .repo
        .put_release("shop", &[&shared[..], &after].concat())
        .remove("old/moorline.yaml")
        .remove("old/objects.yaml");
    world.repo.put_release("blog", &[service("gone"), config_map("moved", "1")]);
    let steps = [
        "hook Job/migrate",
        "update Deployment/web",
        "replace Job/once",
        "create ConfigMap/new",
        "move ConfigMap/moved",
        "delete ConfigMap/gone",
        "delete ConfigMap/relic",
        "keep ConfigMap/kept",
        "hold PersistentVolumeClaim/data",
        "hold Secret/login",
    ];

    let diff =
        against_head(&world.repo, "json").args(&["-n", &world.namespace]).run().exits(1).has_steps(&steps);

    assert_eq!(diff.step("Deployment", "web").json["restarts"], true);
    assert_eq!(diff.step("ConfigMap", "moved").json["from"], "shop");
    assert_eq!(diff.step("ConfigMap", "gone").namespace, world.namespace);
    world.repo.push("Change");
    world.sync().exits(1).has_steps(&steps);
}

#[test]
fn equal_renders_are_no_change_however_the_files_are_laid_out() {
    let (_folder, repo) = checkout();
    repo.put("all.yaml", &[config_map("a", "1"), config_map("b", "1")]).push("First");
    repo.put("all.yaml", &[config_map("b", "1")]).put("sub/a.yaml", &[config_map("a", "1")]).commit("Split");

    let diff = offline(&repo.work).args(&["diff", ".", "--base", "origin/main", "-o", "json"]).run();

    assert_eq!(diff.exits(0).has_steps(&[]).json()["releases"][0]["unchanged"], 2);
}

#[test]
fn a_charts_random_values_are_no_change() {
    let (_folder, repo) = checkout();
    repo.copy_in(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/repository"), ".")
        .commit("First");
    let diff = against_head(&repo, "json").args(&["--path", "clusters/staging"]);
    diff.run().exits(0).has_steps(&[]);

    repo.edit("clusters/staging/moorline.yaml", "1.27.4", "1.27.5");

    diff.run().exits(1).has_steps(&["update Deployment/shop", "hook Job/migrate"]);
}

#[test]
fn a_new_default_namespace_moves_nothing_that_is_cluster_scoped() {
    let (_folder, repo) = checkout();
    let widgets = CustomKind { group: "example.com".to_owned(), kind: "Widget".to_owned() };
    let crd = widgets.definition().with("/spec/scope", "Cluster");
    repo.put(
        "all.yaml",
        &[rbac("ClusterRole", "reader"), crd, widgets.instance("w", json!({})), config_map("a", "1")],
    );
    repo.put("moorline.yaml", &[release("shop", json!({"namespace": "one"}))]).commit("First");

    repo.put("moorline.yaml", &[release("shop", json!({"namespace": "two"}))]);

    against_head(&repo, "json").run().exits(1).has_steps(&["create ConfigMap/a", "delete ConfigMap/a"]);
}

#[test]
fn secret_values_are_masked_though_no_cluster_is_involved() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let (_folder, repo) = checkout();
    let words = ["old-password", "new-password", "dropped-password"];
    repo.put("all.yaml", &[secret("login", words[0]), secret("dropped", words[2])]).commit("First");
    repo.put("all.yaml", &[secret("login", words[1])]);
    let encoded = words.map(|word| BASE64_STANDARD.encode(word));

    for format in ["text", "json", "markdown"] {
        let diff = against_head(&repo, format).run().exits(1).mentions(&["hidden, new value", "dropped"]);
        diff.never_mentions(&words).never_mentions(&encoded.each_ref().map(String::as_str));
    }
}

#[test]
fn a_release_that_breaks_is_an_error_and_never_a_deletion() {
    let (_folder, repo) = checkout();
    repo.put_release("shop", &[config_map("a", "1")])
        .put_release("blog", &[config_map("b", "1"), config_map("c", "1")]);
    repo.commit("First");
    repo.put_release("blog", &[config_map("b", "1")]);

    for file in ["shop/objects.yaml", "shop/moorline.yaml"] {
        repo.write(file, "kind: [");
        against_head(&repo, "json").run().exits(2).has_steps(&[]).mentions(&[file, "deletes wait"]);
    }
}

#[test]
fn a_change_that_repairs_the_base_is_no_error() {
    let (_folder, repo) = checkout();
    repo.write("a.yaml", "kind: [").commit("Broken");
    repo.put("a.yaml", &[config_map("a", "1")]);

    against_head(&repo, "json").run().exits(1).has_steps(&["create ConfigMap/a"]).mentions(&["at the base"]);
}

#[test]
fn naming_a_release_does_not_make_a_move_look_like_a_deletion() {
    let (_folder, repo) = checkout();
    repo.put_release("shop", &[config_map("a", "1"), config_map("moved", "1")]).commit("First");
    repo.put_release("shop", &[config_map("a", "1")]).put_release("blog", &[config_map("moved", "1")]);
    let only = |release| against_head(&repo, "json").args(&["--release", release]).run();

    only("shop").exits(0).has_steps(&[]);
    only("blog").exits(1).has_steps(&["move ConfigMap/moved"]);
    only("absent").exits(2).mentions(&["absent"]);
}

#[test]
fn a_second_release_that_declares_an_object_is_refused() {
    let (_folder, repo) = checkout();
    repo.put_release("shop", &[config_map("a", "1")]).commit("First");
    repo.put_release("blog", &[config_map("a", "2")]);

    against_head(&repo, "text").run().exits(2).points_at("blog/objects.yaml", 1).mentions(&["release shop"]);
}

#[test]
fn a_missing_base_is_named() {
    let (_folder, repo) = checkout();
    repo.put("a.yaml", &[config_map("a", "1")]).commit("First");
    offline(&repo.work).args(&["diff", ".", "--base", "absent"]).run().exits(2).mentions(&["base absent"]);
}
