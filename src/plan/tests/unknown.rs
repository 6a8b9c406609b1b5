//! Deletes wait while it is unknown what another release wants.

use serde_json::json;

use super::simulation::{Faults, World, config_map, manifest, name, object_ref};

#[test]
fn an_object_survives_a_move_to_a_release_that_returns_to_git_with_a_broken_file() {
    let (mut world, moved) = (World::default(), config_map("moved", 1));
    let claim = manifest("PersistentVolumeClaim", Some("default"), "data", 1, json!({}));
    world.commit("blog", [claim.clone()]);
    world.commit("shop", [moved.clone(), config_map("prices", 1)]);
    world.sync(Faults::default());
    let uid = world.clusters.objects[&object_ref(&None, &moved)].uid.clone();
    // The held claim keeps the uninstall from finishing.
    world.git.remove(&name("blog"));
    world.sync(Faults::default());

    world.commit("blog", [claim, moved.clone()]);
    world.commit("shop", [config_map("prices", 1)]);
    world.sync(Faults { broken_release_file: Some(name("blog")), ..Faults::default() });
    world.sync(Faults::default());

    let live = &world.clusters.objects[&object_ref(&None, &moved)];
    assert_eq!((&live.uid, live.release()), (&uid, Some(&name("blog"))));
}

#[test]
fn without_git_an_approval_ends_the_wait_for_a_new_release_only_for_the_uid_that_was_listed() {
    for is_recreated in [false, true] {
        let (mut world, old) = (World::default(), config_map("old", 1));
        world.commit("shop", [old.clone(), config_map("prices", 1)]);
        world.sync(Faults::default());
        world.commit("shop", [config_map("prices", 1)]);
        world.commit("blog", [config_map("posts", 1)]);
        world.sync(Faults { failing_render: Some(name("blog")), ..Faults::default() });
        world.approve(&name("shop"), false);
        if is_recreated {
            world.clusters.recreate(&object_ref(&None, &old));
        }

        world.sync(Faults { git_unreadable: true, ..Faults::default() });

        assert_eq!(world.clusters.objects.contains_key(&object_ref(&None, &old)), is_recreated);
    }
}
