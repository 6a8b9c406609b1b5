//! What a release that is suspended, or has steps held, means to the previews of the others.

use super::*;

#[test]
fn an_object_does_not_move_out_of_a_suspended_release_in_a_preview_either() {
    let world = World::new();
    declare(&world, "blog", json!({}), &[config_map("blog", "1"), config_map("shared", "1")]);
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.deploy();
    world.run(&["suspend", "blog"]).exits(0);
    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), config_map("shared", "1")]);
    world.repo.push("Move it");

    for refused in [world.diff(), world.sync(), world.sync_with(&["--release", "shop"])] {
        refused.exits(2).has_steps(&[]).mentions(&["release blog has it", "suspended"]);
    }

    world.run(&["suspend", "--all"]).exits(0);
    world.diff().exits(1).has_steps(&["move ConfigMap/shared"]);
    world.run(&["resume", "--all"]).exits(1).mentions(&["deploy/blog: suspended"]);
    world.run(&["resume", "blog"]).exits(0);
    world.sync().exits(0).has_steps(&["move ConfigMap/shared"]);
}

#[test]
fn a_suspended_releases_deletes_count_towards_no_mass_delete() {
    let world = World::new();
    let fill = |name: &str, count: usize| {
        let objects: Vec<_> = (0..count).map(|number| config_map(&format!("{name}-{number}"), "1")).collect();
        declare(&world, name, json!({}), &objects);
    };
    fill("blog", 7);
    fill("shop", 7);
    world.deploy();
    world.run(&["suspend", "blog"]).exits(0);
    fill("blog", 1);
    fill("shop", 1);
    world.repo.push("Drop most of both");

    let preview = world.diff_with(&["--release", "shop"]).exits(1);

    assert_eq!(preview.step("ConfigMap", "shop-1").action, "delete");
    assert_eq!(world.sync().exits(1).actions(), preview.actions());
}

#[test]
fn a_held_delete_stays_in_the_preview_while_another_release_is_broken() {
    let world = World::new();
    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), volume_claim("data")]);
    world.deploy();
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    push_and_sync(&world).exits(1);

    world.repo.write("blog/broken.yaml", "a: [").push("Break the blog");

    world.diff_with(&["--release", "shop"]).exits(1).has_steps(&["hold PersistentVolumeClaim/data"]);
}

#[test]
fn an_override_takes_nothing_from_a_release_that_the_daemon_still_runs() {
    let world = World::new();
    declare(&world, "blog", json!({}), &[config_map("blog", "1"), config_map("shared", "1")]);
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.repo.push("First");
    let daemon = world.daemon();
    daemon.eventually("both to be Ready", || world.is_ready("blog") && world.is_ready("shop"));
    daemon.terminate();
    world.run(&["suspend", "shop"]).exits(0);

    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), config_map("shared", "1")]);
    let sync = ["sync", world.repo.folder(), "-n", &world.namespace, "--override", "--release", "shop"];

    world.run(&sync).exits(2).mentions(&["release blog has it"]);
    assert_eq!(world.owner("ConfigMap", "shared"), "blog");
}

#[test]
fn a_release_that_has_never_been_deployed_can_be_suspended() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[deployment("web", image::GOOD).with("/spec/replicas", -1)]);
    push_and_sync(&world).exits(2);

    world.run(&["suspend", "shop"]).exits(0);

    declare(&world, "shop", json!({}), &[deployment("web", image::GOOD)]);
    push_and_sync(&world).exits(1).has_steps(&[]).mentions(&["suspended"]);
}
