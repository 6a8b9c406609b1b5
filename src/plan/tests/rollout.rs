//! The order of a rollout's steps, and what each of them waits for.

use fastrand::Rng;

use super::simulation::{Faults, What, World, config_map, deployment, hook, name};
use crate::plan::Phase;

/// One round's renders, writes to objects and waits for health, each with its object or else its release.
fn steps(world: &mut World, faults: Faults) -> (Vec<String>, Vec<Phase>) {
    world.events.clear();
    let phases = world.sync(faults).iter().map(|outcome| outcome.phase()).collect();
    let steps = world.events.iter().filter_map(|event| match (event.what, &event.object_ref) {
        (What::Rendered, _) => Some(format!("Rendered {}", event.release.as_ref()?)),
        (what, object_ref) => Some(format!("{what:?} {}", object_ref.as_ref()?.id.name)),
    });
    (steps.collect(), phases)
}

/// `blog` comes first by name, so it runs until it has to wait, and only then does `shop` render.
fn blog_and_shop() -> World {
    let mut world = World::default();
    world.commit("blog", [config_map("posts", 1), config_map("old", 1)]);
    world.commit("shop", [config_map("prices", 1)]);
    world.sync(Faults::default());
    world
}

#[test]
fn an_update_waits_for_no_other_render_and_a_delete_waits_for_all() {
    let mut world = blog_and_shop();
    world.commit("blog", [config_map("posts", 2)]);

    let (steps, _) = steps(&mut world, Faults::default());

    assert_eq!(steps, ["Rendered blog", "Updated posts", "Rendered shop", "Deleted old"]);
}

#[test]
fn a_create_waits_for_the_renders_of_its_cluster_as_another_release_may_declare_the_object() {
    let mut world = blog_and_shop();
    world.commit("blog", [config_map("posts", 1), config_map("old", 1), config_map("new", 1)]);

    let (steps, _) = steps(&mut world, Faults::default());

    assert_eq!(steps, ["Rendered blog", "Rendered shop", "Created new"]);
}

/// The next commit has both hooks, changes the Deployment, and drops the ConfigMap.
fn upgrade_with_hooks() -> World {
    let mut world = World::default();
    world.commit("shop", [deployment("web", 1), config_map("old", 1)]);
    world.sync(Faults::default());
    world.commit("shop", [hook("migrate", "pre-sync"), deployment("web", 2), hook("smoke", "post-sync")]);
    world
}

#[test]
fn a_rollout_runs_the_pre_sync_hook_applies_awaits_health_runs_the_post_sync_hook_and_prunes() {
    let (steps, phases) =
        steps(&mut upgrade_with_hooks(), Faults { slow_workloads: true, ..Faults::default() });

    let expected = [
        "Rendered shop",
        "HookSucceeded migrate",
        "HookDeleted migrate",
        "Updated web",
        "BecameReady web",
        "HookSucceeded smoke",
        "HookDeleted smoke",
        "Deleted old",
    ];
    assert_eq!(steps, expected);
    assert_eq!(phases, [Phase::Ready]);
}

#[test]
fn a_failed_hook_ends_the_rollout_and_nothing_is_pruned_then_or_in_the_next_round() {
    for failing in ["migrate", "smoke"] {
        let mut world = upgrade_with_hooks();

        let (first, phases) = steps(&mut world, Faults { failing_hook: Some(failing), ..Faults::default() });
        assert_eq!(first.last(), Some(&format!("HookFailed {failing}")));
        assert_eq!(phases, [Phase::Failed]);

        let (second, phases) = steps(&mut world, Faults::default());
        assert_eq!(second, ["Rendered shop"], "{failing}");
        assert_eq!(phases, [Phase::Failed]);
        assert!(world.clusters.objects.keys().any(|it| &*it.id.name == "old"), "{failing}");
    }
}

#[test]
fn a_revision_that_cannot_be_saved_has_not_begun_and_so_runs_no_sync_failed_hook() {
    let mut world = World::default();
    world.commit("shop", [config_map("prices", 1)]);
    world.sync(Faults::default());
    world.commit("shop", [config_map("prices", 2), hook("alert", "sync-failed")]);

    let (steps, phases) = steps(&mut world, Faults { forbidden_saves: true, ..Faults::default() });

    assert_eq!(steps, ["Rendered shop"]);
    assert_eq!(phases, [Phase::Failed]);
}

#[test]
fn a_delete_never_waits_for_an_update_to_an_object_of_its_name_on_another_cluster() {
    for seed in 0..200 {
        let mut world = World::default();
        world.commit("blog", [config_map("posts", 1), config_map("settings", 1)]);
        world.commit("shop", [config_map("settings", 1)]);
        world.git.get_mut(&name("shop")).unwrap().cluster = Some("edge".parse().unwrap());
        world.sync(Faults::default());
        world.commit("blog", [config_map("posts", 1)]);
        world.commit("shop", [config_map("settings", 2)]);

        let (steps, _) = steps(&mut world, Faults { rng: Some(Rng::with_seed(seed)), ..Faults::default() });

        assert!(steps.iter().any(|step| step == "Deleted settings"), "seed {seed}: {steps:?}");
    }
}
