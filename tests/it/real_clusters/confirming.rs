//! `prune: confirm`.

use super::*;

fn version(world: &World, prune: &str, names: &[&str]) -> String {
    let marked = |name: &&str| config_map(name, "1").annotated("moorline.dev/prune", "always");
    declare(world, "shop", json!({"prune": prune}), &names.iter().map(marked).collect::<Vec<_>>());
    world.repo.push("Change")
}

#[track_caller]
fn holds(world: &World, steps: &[&str]) {
    world.diff().has_steps(steps);
    world.sync().exits(1).has_steps(steps).mentions(&["prune: confirm"]);
}

#[test]
fn every_delete_is_held_for_the_object_that_was_listed() {
    let world = World::new();
    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    version(&world, "confirm", &["a", "b"]);
    world.sync().exits(0);

    version(&world, "confirm", &["a"]);
    holds(&world, &["hold ConfigMap/b"]);
    let labels = world.field("ConfigMap", "b", "/metadata/labels");
    world.delete("ConfigMap", "b");
    world.apply(&config_map("b", "again").with("/metadata/labels", labels));
    world.run(&["approve", "shop", "--yes"]);
    assert_eq!(world.setting("b"), "again");
    world.run(&["approve", "shop", "--yes"]).exits(0);
    assert!(!world.exists("ConfigMap", "b"));

    version(&world, "confirm", &["a", "c"]);
    world.sync().exits(0);
    world.run(&["rollback", "shop", "-o", "json"]).has_steps(&["hold ConfigMap/c"]);
    world.run(&["resume", "shop"]);
    world.sync().exits(0);

    world.repo.remove("shop").push("Remove the release");
    holds(&world, &["hold ConfigMap/a", "hold ConfigMap/c"]);
    world.sync_with(&["--approve"]).exits(0).has_steps(&["delete ConfigMap/a", "delete ConfigMap/c"]);
}

#[test]
fn the_commit_that_takes_it_out_is_held_too_even_if_it_is_deployed_late() {
    let world = World::new();
    let base = version(&world, "confirm", &["a", "b", "c"]);
    world.sync().exits(0);

    version(&world, "first", &["a", "b"]);
    world.diff_with(&["--base", &base]).has_steps(&["hold ConfigMap/c"]);
    world.repo.write("shop/broken.yaml", "{").push("Break it");
    world.sync().exits(2);
    world.repo.remove("shop/broken.yaml").push("Mend it");
    holds(&world, &["hold ConfigMap/c"]);

    version(&world, "first", &["a"]);
    holds(&world, &["delete ConfigMap/b", "hold ConfigMap/c"]);
}
