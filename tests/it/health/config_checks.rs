//! The config's `healthChecks`.

use super::*;

#[test]
fn they_judge_objects_dependencies_and_hooks_follow_a_reload_and_yield_to_a_releases_own() {
    let world = World::new();
    let kind = install(&world, world.custom_kind("Database"));
    let check =
        |size: u8| json!({"group": kind.group, "kind": "*", "ready": format!("self.status.size >= {size}")});
    let configure = |size: u8| {
        let repository = json!({"url": world.repo.url(), "namespace": world.namespace});
        world.file(
            "config/config.yaml",
            yaml(&[json!({"repositories": [repository], "healthChecks": [check(size)]})]),
        )
    };
    let database = |name: &str| kind.instance(name, json!({}));
    let objects = [database("seed").annotated(HOOK, "pre-sync"), database("main")];
    let depends_on =
        json!([{"apiVersion": format!("{}/v1", kind.group), "kind": "Database", "name": "shared"}]);
    world.apply(&database("shared"));
    report(&world, &kind, "shared", json!({"size": 1}));
    declare(&world, json!({"dependsOn": depends_on}), &objects);
    world.repo.push("First");
    let daemon = world.moorline(&["run", "--poll", "1h", "--config", &configure(2)]).daemon();
    let says = |text: &str| daemon.eventually(text, || message(&world).contains(text));

    says("Database/shared: waiting for `self.status.size >= 2`");
    report(&world, &kind, "shared", json!({"size": 2}));
    says("the pre-sync hook is running");
    report(&world, &kind, "seed", json!({"size": 2}));
    says("main: waiting for `self.status.size >= 2`");
    report(&world, &kind, "main", json!({"size": 2}));
    daemon.eventually("Ready", || world.is_ready("shop"));

    configure(3);
    says("main: waiting for `self.status.size >= 3`");
    assert_eq!(phase(&world), "Degraded");

    declare(&world, json!({"health": {"checks": [check(1)]}}), &objects);
    world.repo.push("Judge it here");
    daemon.eventually("Ready by its own check", || world.is_ready("shop"));
}
