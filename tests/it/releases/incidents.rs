//! Rollbacks, stuck rollouts and suspensions during an incident.

use super::*;

fn web(app: &str, image: &str) -> Value {
    deployment("web", image)
        .with("/spec/selector/matchLabels/app", app)
        .with("/spec/template/metadata/labels/app", app)
}

fn selector(world: &World) -> Value {
    world.field("Deployment", "web", "/spec/selector/matchLabels/app")
}

fn replaceable(object: Value) -> Value {
    object.annotated("moorline.dev/replace", "true")
}

#[test]
fn a_rollback_replaces_back_what_the_bad_revision_replaced() {
    for on_failure in ["retry", "rollback"] {
        let (world, spec) = (World::new(), json!({"onFailure": on_failure}));
        declare(&world, "shop", spec.clone(), &[web("one", image::GOOD)]);
        world.deploy();
        let check = job("check", image::EXIT_1).annotated(HOOK, "post-sync");
        declare(&world, "shop", spec, &[replaceable(web("two", image::GOOD)), check]);
        push_and_sync(&world).exits(1);

        if on_failure == "retry" {
            world.run(&["rollback", "shop"]).exits(0);
        }

        assert_eq!((selector(&world), phase(&world, "shop")), ("one".into(), "RolledBack".into()));
    }
}

#[test]
fn a_rollback_that_the_server_rejects_is_not_recorded() {
    for on_failure in ["retry", "rollback"] {
        let (world, spec) = (World::new(), json!({"onFailure": on_failure}));
        declare(&world, "shop", spec.clone(), &[config_map("shop", "1")]);
        world.deploy();
        let mut objects = vec![config_map("shop", "2").with("/immutable", true)];
        if on_failure == "rollback" {
            objects.push(job("check", image::EXIT_1).annotated(HOOK, "post-sync"));
        }
        declare(&world, "shop", spec, &objects);
        let mut output = push_and_sync(&world);
        if on_failure == "retry" {
            output = world.run(&["rollback", "shop"]);
        }

        output.exits(2).mentions(&["not rolled back", "immutable"]);
        let last = if on_failure == "retry" { "2 deployed" } else { "2 failed" };
        assert_eq!(history(&world), ["1 deployed", last]);
        let report = world.run(&["history", "shop", "-o", "json"]).json()["releases"][0].clone();
        assert_eq!((&report["pin"], &report["revisions"][1]["inForce"]), (&Value::Null, &json!(true)));
        assert_eq!(world.release_status("shop")["status"]["revision"], 2);
    }
}

#[test]
fn a_rollback_that_is_held_is_not_done_until_it_is_approved() {
    let world = World::new();
    let claim = |mode| replaceable(volume_claim("data")).with("/spec/accessModes", json!([mode]));
    for mode in ["ReadWriteOnce", "ReadWriteMany"] {
        declare(&world, "shop", json!({}), &[claim(mode)]);
        world.repo.push("Change");
        world.sync_with(&["--approve"]).exits(0);
    }

    world.run(&["rollback", "shop"]).exits(1).never_mentions(&["rolled back"]);
    assert_eq!(phase(&world, "shop"), "Held");
    assert_eq!(history(&world), ["1 deployed", "2 deployed"]);

    world.run(&["approve", "shop", "--yes"]).exits(1).mentions(&["rolled back to revision 1"]);
    assert_eq!(history(&world), ["1 deployed", "2 rolledBack"]);
}

#[test]
fn what_a_stuck_revision_has_not_reached_is_repaired_as_it_was() {
    let hook = job("migrate", image::EXIT_1).annotated(HOOK, "pre-sync");
    let earlier_wave = job("migrate", image::EXIT_1).annotated(WAVE, "-1");
    for obstacle in [hook, earlier_wave] {
        let world = World::new();
        declare(&world, "shop", json!({}), &[config_map("shop", "1"), secret("dropped", "1")]);
        world.deploy();
        for value in ["2", "3"] {
            declare(&world, "shop", json!({}), &[config_map("shop", value), obstacle.clone()]);
            push_and_sync(&world).exits(1);
        }

        world.delete("ConfigMap", "shop");
        world.delete("Secret", "dropped");
        world.sync().exits(1);
        assert_eq!((world.setting("shop"), world.exists("Secret", "dropped")), ("1".into(), true));

        let daemon = world.daemon();
        daemon.wait_for_log("Failed");
        world.edit("ConfigMap", "shop", json!({"data": {"key": "by hand"}}));
        world.delete("Secret", "dropped");
        daemon
            .eventually("the repairs", || world.setting("shop") == "1" && world.exists("Secret", "dropped"));
        assert_eq!(phase(&world, "shop"), "Failed");

        declare(&world, "shop", json!({}), &[config_map("shop", "4")]);
        world.repo.push("Mend it");
        daemon.eventually("the fix", || world.setting("shop") == "4" && !world.exists("Secret", "dropped"));
    }
}

#[test]
fn a_revert_goes_as_soon_as_its_dependency_recovers() {
    let world = World::new();
    let shop = |image| declare(&world, "shop", json!({"dependsOn": ["db"]}), &[deployment("web", image)]);
    let image = || world.field("Deployment", "web", "/spec/template/spec/containers/0/image");
    declare(&world, "db", json!({}), &[deployment("db", image::GOOD)]);
    shop(image::GOOD);
    world.deploy();
    let daemon = world.daemon();
    shop(image::MISSING);
    world.repo.push("Break shop");
    daemon.eventually("the bad revision", || image() == image::MISSING);

    declare(&world, "db", json!({}), &[deployment("db", image::GATED)]);
    shop(image::GOOD);
    world.repo.push("Revert shop, and upgrade the database");
    daemon.eventually("shop to wait", || message(&world, "shop").contains("waiting for release db"));
    world.open_gate(image::GATED);

    daemon.eventually("the revert", || image() == image::GOOD);
}

#[test]
fn resume_all_ends_only_the_blanket_suspension() {
    let world = World::new();
    let names = ["shop", "db", "later", "other"];
    let version = |value| {
        names.iter().for_each(|name| declare(&world, name, json!({}), &[config_map(name, value)]));
        world.deploy();
    };
    version("1");
    version("2");
    world.run(&["rollback", "shop"]).exits(0);
    world.run(&["suspend", "db", "--reason", "Restoring"]).exits(0);
    world.run(&["suspend", "--all", "--reason", "Freeze"]).exits(0);
    world.run(&["suspend", "later"]).exits(0);
    for name in &names[1..] {
        world.edit("ConfigMap", name, json!({"data": {"key": "by hand"}}));
    }

    let listed = ["deploy/shop", "rolled back to revision 1", "deploy/db", "Restoring", "deploy/later"];
    world.run(&["resume", "--all"]).exits(1).mentions(&listed).never_mentions(&["Freeze"]);
    world.sync().exits(1);
    assert_eq!(names.map(|name| world.setting(name)), ["1", "by hand", "by hand", "2"]);

    world.run(&["resume", "--all"]).exits(0);
    world.sync().exits(0);
    assert_eq!(names.map(|name| world.setting(name)), ["2"; 4]);
}

#[test]
fn resume_all_keeps_the_pins_of_a_repository_that_came_during_the_blanket_suspension() {
    let world = World::new();
    declare(&world, "other", json!({}), &[config_map("other", "1")]);
    world.deploy();
    world.run(&["suspend", "--all"]).exits(0);
    let base = world.another_repo("base");
    let sync = || world.run(&["sync", &base.url(), "-n", &world.namespace]);
    for value in ["1", "2"] {
        base.put_release("db", &[config_map("db", value)]).push("Change");
        sync().exits(0);
    }
    world.run(&["rollback", "db"]).exits(0);

    let output = world.run(&["resume", "--all"]);
    sync();

    assert_eq!(world.setting("db"), "1", "{output}");
}

#[test]
fn a_hot_fix_whose_hook_fails_leaves_edits_by_hand() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.deploy();
    world.run(&["suspend", "shop"]).exits(0);
    world.edit("ConfigMap", "shop", json!({"data": {"key": "by hand"}}));
    declare(
        &world,
        "shop",
        json!({}),
        &[config_map("shop", "2"), job("m", image::EXIT_1).annotated(HOOK, "pre-sync")],
    );
    let output =
        world.run(&["sync", world.repo.folder(), "-n", &world.namespace, "--release", "shop", "--override"]);
    assert_eq!(world.setting("shop"), "by hand", "{output}");
}
