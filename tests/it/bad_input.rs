//! Mistakes give exit 2 quickly, say where they are, and change nothing.

use crate::support::*;

/// Generous for a loaded machine, and far below any retry or health timeout.
const SOON: Duration = Duration::from_secs(30);

/// A deployed release, and in the work tree a good change and a removal that a mistake must hold back.
fn world_with_pending_changes() -> World {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("changed", "1"), config_map("removed", "1")]);
    world.repo.put("shop/web.yaml", &[deployment("web", image::GOOD).with("/spec/replicas", 0)]);
    world.deploy();
    world.repo.put_release("shop", &[config_map("changed", "2")]);
    world
}

/// Pushes, and returns what `diff` and `sync` said.
#[track_caller]
fn refused(world: &World, flags: &[&str]) -> [Output; 2] {
    world.repo.push("A mistake");
    let mark = world.mark();
    let outputs = ["diff", "sync"].map(|verb| world.on_repo(verb).args(flags).deadline(SOON).run().exits(2));
    world.managed_writes_since(mark).assert_none();
    outputs
}

/// A manifest that starts on line 12.
fn on_line_12(manifest: &str) -> String {
    "# A comment\n".repeat(11) + manifest
}

#[test]
fn broken_yaml_names_its_file_and_line() {
    let world = world_with_pending_changes();
    world.repo.write("shop/web.yaml", on_line_12("apiVersion: apps/v1\nkind: Deployment: oops\n"));
    for output in refused(&world, &[]) {
        output.points_at("shop/web.yaml", 13);
    }
}

#[test]
fn a_misspelt_api_version_key_is_not_taken_for_a_removal() {
    let world = world_with_pending_changes();
    let manifest = world.repo.read("shop/web.yaml").replace("apiVersion", "apiVerison");
    world.repo.write("shop/web.yaml", on_line_12(&manifest));
    for output in refused(&world, &[]) {
        output.points_at("shop/web.yaml", 12).mentions(&["apiVersion"]);
    }
}

#[test]
fn a_misspelt_group_or_version_is_not_taken_for_a_removal() {
    let world = world_with_pending_changes();
    let manifest = world.repo.read("shop/web.yaml");
    for misspelt in ["aps/v1", "apps/v11"] {
        world.repo.write("shop/web.yaml", on_line_12(&manifest.replace("apps/v1", misspelt)));
        for output in refused(&world, &[]) {
            output.points_at("shop/web.yaml", 12).mentions(&[misspelt]);
        }
    }
}

#[test]
fn an_unknown_release_field_names_its_line_and_the_likely_field() {
    let world = world_with_pending_changes();
    let manifest =
        "apiVersion: moorline.dev/v1\nkind: Release\nmetadata:\n  name: shop\nspec:\n  dependOn: []\n";
    world.repo.write("shop/moorline.yaml", manifest);
    for output in refused(&world, &[]) {
        output.points_at("shop/moorline.yaml", 6).mentions(&["dependOn", "dependsOn"]);
    }
}

#[test]
fn a_missing_ref_is_named() {
    let world = world_with_pending_changes();
    for output in refused(&world, &["--ref", "no-such-branch"]) {
        output.mentions(&["no-such-branch"]);
    }
}

#[test]
fn every_rejected_object_is_reported_at_once() {
    let world = world_with_pending_changes();
    let negative = deployment("web", image::GOOD).with("/spec/replicas", -1);
    let unknown_field = config_map("typo", "1").with("/metadata/lables/a", "b");
    world.repo.write("shop/web.yaml", on_line_12(&yaml(&[negative]))).put("shop/typo.yaml", &[unknown_field]);
    for output in refused(&world, &[]) {
        output
            .points_at("shop/web.yaml", 12)
            .points_at("shop/typo.yaml", 1)
            .mentions(&["spec.replicas", "lables"]);
    }
}

#[test]
fn an_object_declared_twice_with_different_content_names_both_places() {
    let world = world_with_pending_changes();
    world.repo.write("shop/again.yaml", on_line_12(&yaml(&[config_map("changed", "3")])));
    for output in refused(&world, &[]) {
        output.points_at("shop/again.yaml", 12).points_at("shop/objects.yaml", 1);
    }
}

#[test]
fn an_unreachable_cluster_is_named() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    let address = format!("127.0.0.1:{}", free_port());
    let kubeconfig = write_kubeconfig(&world.path(""), &format!("https://{address}"), &world.user);
    for verb in ["diff", "sync"] {
        let output = world.on_repo(verb).kubeconfig(&kubeconfig).deadline(SOON).run();
        output.exits(2).mentions(&[&address]).never_mentions(&[&world.user.token]);
    }
}

#[test]
fn a_missing_kubeconfig_is_an_error_and_no_other_is_tried() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    let sync = world.on_repo("sync").env("KUBECONFIG", &world.kubeconfig);

    sync.kubeconfig(&world.path("absent-kubeconfig")).run().exits(2).mentions(&["absent-kubeconfig"]);

    world.calls().assert_none();
}

#[test]
fn other_releases_go_on_past_a_broken_one_but_their_deletes_wait() {
    let world = World::new();
    world.repo.put_release("broken", &[config_map("a", "1")]);
    world.repo.put_release("sound", &[config_map("b", "1"), config_map("c", "1")]);
    world.deploy();

    world
        .repo
        .write("broken/objects.yaml", "kind: [")
        .put_release("sound", &[config_map("b", "2")])
        .push("Break");

    world.sync().exits(2);
    assert_eq!(world.setting("b"), "2");
    assert_eq!(world.managed("ConfigMap"), ["a", "b", "c"]);

    world.repo.put_release("broken", &[config_map("a", "1")]);
    world.deploy().has_steps(&["delete ConfigMap/c"]);
}
