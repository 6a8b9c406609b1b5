//! Which release an object belongs to: adoption, hand-over and refusal.

use crate::support::*;

#[test]
fn an_object_that_moves_between_releases_keeps_its_uid_in_either_direction() {
    let world = World::new();
    world.repo.put_release("alpha", &[config_map("a", "1")]).put_release("omega", &[config_map("z", "1")]);
    world.repo.put("alpha/moving.yaml", &[config_map("moving", "1")]);
    world.deploy();
    let uid = world.uid("ConfigMap", "moving");

    for (from, to) in [("alpha", "omega"), ("omega", "alpha")] {
        world.repo.rename(&format!("{from}/moving.yaml"), &format!("{to}/moving.yaml"));

        world.deploy().has_steps(&["move ConfigMap/moving"]);
        assert_eq!(world.uid("ConfigMap", "moving"), uid);
        assert_eq!(world.owner("ConfigMap", "moving"), to);
        world.assert_converged();
    }
}

#[test]
fn a_move_is_safe_whichever_release_is_synced_first() {
    for order in [["giver", "taker"], ["taker", "giver"]] {
        let world = World::new();
        world
            .repo
            .put_release("giver", &[config_map("a", "1")])
            .put_release("taker", &[config_map("b", "1")]);
        world.repo.put("giver/moving.yaml", &[config_map("moving", "1")]);
        world.deploy();
        let uid = world.uid("ConfigMap", "moving");

        world.repo.rename("giver/moving.yaml", "taker/moving.yaml").push("Move");

        for release in order {
            let sync = world.sync_with(&["--release", release]);
            assert!(matches!(sync.code, Some(0 | 1)), "{sync}");
            assert_eq!(world.uid("ConfigMap", "moving"), uid);
        }
        assert_eq!(world.owner("ConfigMap", "moving"), "taker");
    }
}

#[test]
fn a_renamed_release_keeps_its_objects() {
    let world = World::new();
    world.repo.put_release("before", &[config_map("a", "1"), volume_claim("data")]);
    world.deploy();
    let uids = || [world.uid("ConfigMap", "a"), world.uid("PersistentVolumeClaim", "data")];
    let before = uids();

    world.repo.edit("before/moorline.yaml", "before", "after");

    world.deploy().has_steps(&["move ConfigMap/a", "move PersistentVolumeClaim/data"]);
    assert_eq!(uids(), before);
    assert_eq!(world.owner("ConfigMap", "a"), "after");
    assert!(world.release_status("before").is_null());
}

#[test]
fn a_second_release_that_declares_an_object_is_refused_and_told_the_first() {
    let world = World::new();
    world.repo.put_release("veteran", &[config_map("contested", "veteran's")]);
    world.deploy();
    let mark = world.mark();

    // The newcomer sorts first, so that order cannot be what decides.
    world.repo.put_release("newcomer", &[config_map("contested", "newcomer's")]).push("Declare it again");

    world.sync_with(&["--release", "newcomer"]).exits(2).mentions(&["contested", "veteran"]);
    world.sync().exits(2);
    world.managed_writes_since(mark).assert_none();
    assert!(world.is_ready("veteran"));
}

#[test]
fn an_object_that_two_new_releases_declare_does_not_flip_between_them() {
    let world = World::new();
    world.repo.put_release("one", &[config_map("contested", "1")]);
    world.repo.put_release("two", &[config_map("contested", "2")]).push("First");

    for _ in 0..3 {
        world.sync().exits(2).mentions(&["contested"]);
    }

    world.calls().writes().named("contested").assert_at_most(1);
}

#[test]
fn an_existing_object_is_adopted_with_a_warning_if_another_tool_may_manage_it() {
    let world = World::new();
    world.apply_as(
        "helm",
        &config_map("a", "1")
            .labelled("app.kubernetes.io/managed-by", "Helm")
            .annotated("meta.helm.sh/release-name", "old"),
    );
    let uid = world.uid("ConfigMap", "a");
    world.repo.put("a.yaml", &[config_map("a", "2")]);

    world.deploy().has_steps(&["adopt ConfigMap/a"]).mentions(&["Helm"]);

    assert_eq!(world.uid("ConfigMap", "a"), uid);
    assert_eq!(world.setting("a"), "2");
}

#[test]
fn another_repository_with_the_same_release_names_touches_nothing_of_the_first() {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("first", "1")]);
    world.deploy();
    let other = world.another_repo("other");
    let sync_other = world.moorline(&["sync", &other.url(), "-n", &world.namespace, "--approve"]);
    let mark = world.mark();

    other.put_release("shop", &[config_map("second", "1")]).push("First");
    sync_other.run().exits(0);
    other.put_release("shop", &[config_map("second", "1"), config_map("first", "taken")]).push("Take");
    sync_other.run().exits(2).mentions(&["deploy/shop"]);

    world.managed_writes_since(mark).named("first").assert_none();
    assert_eq!(world.managed("ConfigMap"), ["first", "second"]);
    world.assert_converged();
}

#[test]
fn another_path_with_the_same_release_names_touches_nothing_of_the_first() {
    let world = World::new();
    for environment in ["staging", "production"] {
        world.repo.put(&format!("{environment}/moorline.yaml"), &[release("shop", json!({}))]);
        world.repo.put(&format!("{environment}/all.yaml"), &[config_map(environment, "1")]);
    }
    world.repo.push("First");

    world.sync_with(&["--path", "staging"]).exits(0).has_steps(&["create ConfigMap/staging"]);
    world.sync_with(&["--path", "production"]).exits(0).has_steps(&["create ConfigMap/production"]);

    world.diff_with(&["--path", "staging"]).exits(0);
}

#[test]
fn a_different_repository_with_the_same_default_name_is_refused() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("first", "1")]);
    world.deploy();
    let namesake = Repo::create(&world.path("elsewhere"), "deploy");
    namesake.put("b.yaml", &[config_map("second", "1")]).push("First");
    let mark = world.mark();

    world.run(&["sync", &namesake.url(), "-n", &world.namespace, "--approve"]).exits(2).mentions(&["--name"]);

    world.managed_writes_since(mark).assert_none();
}

#[test]
fn an_object_of_another_instance_is_refused() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy();

    world
        .sync_with(&["--state-namespace", &world.unique("rival")])
        .exits(2)
        .mentions(&[&world.state_namespace]);

    assert_eq!(world.managed("ConfigMap"), ["a"]);
}
