//! A canary at a step is not Ready, does not time out, and is not rolled back.

use super::*;

#[test]
fn sync_stops_at_a_manual_step_and_the_next_one_carries_on() {
    let world = World::new();
    let kind = install(&world, CustomKind { group: "argoproj.io".into(), kind: "Rollout".into() });
    let steps = json!({"canary": {"steps": [{"pause": {"duration": "1h"}}, {"pause": {}}]}});
    let rollout = kind.instance("web", json!({"strategy": steps}));
    let at_step = |index: u8| {
        let pause = json!([{"reason": "CanaryPauseStep"}]);
        report(
            &world,
            &kind,
            "web",
            json!({"phase": "Paused", "pauseConditions": pause, "currentStepIndex": index}),
        );
    };
    let spec = json!({"onFailure": "rollback"});
    declare(&world, spec.clone(), &[config_map("old", "1")]);
    world.deploy();
    declare(&world, spec, &[rollout, job("announce", image::GOOD).annotated(HOOK, "post-sync")]);
    world.repo.push("Canary");

    let mut sync = world.on_repo("sync").spawn();
    at_step(0);
    eventually("the timed step", || message(&world).contains("at a step that ends by itself"));
    at_step(1);
    sync.finish().exits(1).mentions(&["Rollout/", "paused until it is promoted"]);
    world.run(&["status", "shop"]).exits(1).mentions(&["Paused"]);
    world.run(&["status", "shop", "--wait"]).exits(1).mentions(&["paused"]);

    at_step(0);
    world.sync_with(&["--timeout", "200ms"]).exits(1).has_steps(&[]).never_mentions(&["not ready after"]);
    assert_eq!(phase(&world), "Upgrading");
    assert_eq!(world.managed("ConfigMap"), ["old"]);
    world.calls().writes().named("announce").assert_none();

    report(&world, &kind, "web", json!({"phase": "Healthy", "pauseConditions": null}));
    world.sync().exits(0).mentions(&["announce"]);
    assert!(!world.exists("ConfigMap", "old"));
}

#[test]
fn the_daemon_outwaits_a_pause_starts_a_new_commit_at_once_and_finishes_with_a_fresh_timeout() {
    let world = World::new();
    let kind = install(&world, world.custom_kind("Canary"));
    let check = json!({
        "group": kind.group, "kind": "Canary",
        "ready": "self.status.step == 'done'", "paused": "self.status.step == 'manual'", "message": "self.status.step",
    });
    let spec = json!({"onFailure": "rollback", "health": {"timeout": "4s", "checks": [check]}});
    let version = |setting: &str| {
        let announce = job("announce", image::GOOD).annotated(HOOK, "post-sync");
        declare(
            &world,
            spec.clone(),
            &[kind.instance("web", json!({})), config_map("new", setting), announce],
        );
        world.repo.push("Canary");
    };
    declare(&world, spec.clone(), &[config_map("old", "1")]);
    world.deploy();
    let daemon = world.daemon_with(&["--poll", "1h"]);

    version("1");
    report(&world, &kind, "web", json!({"step": "manual"}));
    daemon.eventually("the pause", || phase(&world) == "Paused");
    version("2");
    daemon.eventually("the new commit", || world.release_status("shop")["status"]["revision"] == 3);
    daemon.eventually("the pause", || phase(&world) == "Paused");
    assert_eq!(world.setting("new"), "2");
    throughout(Duration::from_millis(4500), "the pause to outlast the timeout", || phase(&world) == "Paused");
    assert!(world.exists("ConfigMap", "old"));

    report(&world, &kind, "web", json!({"step": "promoting"}));
    daemon.eventually("the promotion", || message(&world).contains("promoting"));
    assert_eq!(phase(&world), "Upgrading");
    report(&world, &kind, "web", json!({"step": "done"}));
    daemon.eventually("the end of the rollout", || world.is_ready("shop"));
    eventually_eq(|| world.managed("ConfigMap"), ["new"]);
    assert_eq!(world.calls().writes().verb("patch").named("announce").len(), 1);
    daemon.terminate().exits(0);

    // A pause excuses no other object.
    report(&world, &kind, "web", json!({"step": "manual"}));
    world.repo.put("shop/broken.yaml", &[deployment("broken", image::MISSING)]).push("Break");
    world.sync_with(&["--timeout", "200ms"]).exits(1).mentions(&["rolled back", "broken: not ready after"]);
}
