//! When a release counts as Ready.

use super::*;

#[test]
fn cel_checks_judge_a_custom_kind_and_say_why() {
    let world = World::new();
    let kind = world.custom_kind("Database");
    world.apply(&with_status(&kind));
    let check = json!({
        "group": kind.group,
        "kind": "Database",
        "ready": "self.status.phase == 'Running'",
        "failed": "self.status.phase == 'Failed'",
        "message": "self.status.reason",
    });
    declare(&world, "shop", json!({"health": {"checks": [check]}}), &[kind.instance("main", json!({}))]);
    let report = |phase: &str, reason: &str| {
        world.patch_as(
            "operator",
            &kind.path(),
            "main/status",
            json!({"status": {"phase": phase, "reason": reason}}),
        )
    };
    world.repo.push("First");
    world.sync_with(&["--timeout", "200ms"]).exits(1).mentions(&["main", "not ready after"]);

    report("Starting", "restoring a backup");
    let mut sync = world.on_repo("sync").spawn();
    eventually("the reason", || message(&world, "shop").contains("restoring a backup"));
    report("Failed", "the disk is full");
    sync.finish().exits(1).mentions(&["main", "the disk is full"]);
    world.run(&["status", "shop"]).mentions(&["the disk is full"]);

    report("Running", "");
    world.sync().exits(0).has_steps(&[]);
    assert!(world.is_ready("shop"));
}

#[test]
fn a_release_that_timed_out_turns_ready_by_itself_and_only_then_prunes() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("old", "1")]);
    world.deploy();
    let after = job("announce", image::GOOD).annotated(HOOK, "post-sync");
    declare(&world, "shop", json!({"health": {"timeout": "1s"}}), &[deployment("web", image::GATED), after]);
    declare(&world, "mail", json!({"dependsOn": ["shop"]}), &[config_map("mail", "1")]);
    world.repo.push("Start slowly");

    let daemon = world.daemon_with(&["--poll", "1h"]);
    daemon.eventually("the timeout", || message(&world, "shop").contains("not ready after 1s"));
    assert_eq!(phase(&world, "shop"), "Failed");
    assert_eq!(world.managed("ConfigMap"), ["old"]);
    world.calls().writes().named("announce").assert_none();

    world.open_gate(image::GATED);
    daemon.eventually("both to be Ready", || world.is_ready("shop") && world.is_ready("mail"));
    eventually_eq(|| world.managed("ConfigMap"), ["mail"]);
    assert_eq!(world.calls().writes().verb("patch").named("announce").len(), 1);
    let history = world.run(&["history", "shop", "-o", "json"]).exits(0).json();
    assert_eq!(history["releases"][0]["revisions"][1]["outcome"], "deployed");
}

#[test]
fn a_new_resource_gets_time_for_a_first_status_and_one_that_never_has_any_fails_nothing() {
    let world = World::new();
    let kind = world.custom_kind("Route");
    world.apply(&with_status(&kind));
    declare(&world, "shop", json!({}), &[kind.instance("served", json!({}))]);
    world.repo.push("First");
    let mut sync = world.on_repo("sync").spawn();
    eventually("the wait", || message(&world, "shop").contains("no controller has written its status"));
    let stalled = json!([{"type": "Stalled", "status": "True", "message": "no such gateway"}]);
    world.patch_as("operator", &kind.path(), "served/status", json!({"status": {"conditions": stalled}}));
    sync.finish().exits(1).mentions(&["no such gateway"]);

    declare(&world, "shop", json!({}), &[kind.instance("silent", json!({}))]);
    world.repo.push("Second");
    world.sync_with(&["--timeout", "1s"]).exits(0);

    // Only a new object is waited for, or every commit would pay for it.
    world.repo.put("shop/more.yaml", &[config_map("more", "1")]).push("Third");
    world.on_repo("sync").run().exits(0).never_mentions(&["no controller"]);
}

#[test]
fn a_job_that_its_ttl_removed_runs_again_only_when_its_manifest_changes() {
    let world = World::new();
    let once = |image| job("once", image).with("/spec/ttlSecondsAfterFinished", 0);
    let removed = || eventually("the TTL", || !world.exists("Job", "once"));
    world.repo.put("job.yaml", &[once(image::GOOD)]);
    world.deploy();
    removed();

    world.assert_converged();
    world.repo.put("more.yaml", &[config_map("more", "1")]);
    world.deploy().has_steps(&["create ConfigMap/more"]);
    world.repo.put("job.yaml", &[once(image::GOOD_V2)]);
    world.deploy().has_steps(&["create Job/once"]);
    removed();

    world.repo.put("job.yaml", &[once(image::EXIT_1)]);
    push_and_sync(&world).exits(1);
    removed();
    world.sync().exits(1).has_steps(&[]).mentions(&["once", "failed"]);
}

#[test]
fn with_wait_off_a_release_is_ready_once_applied() {
    let world = World::new();
    declare(&world, "shop", json!({"health": {"wait": false}}), &[deployment("web", image::MISSING)]);
    world.deploy();
    assert!(world.is_ready("shop"));
}
