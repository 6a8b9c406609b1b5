//! Commands that leave their request for a running daemon.

use super::*;

fn world_with_daemon() -> (World, Daemon) {
    let world = world_with_revisions(&["one", "two"]);
    let daemon = world.daemon();
    let commit = world.repo.push("For the daemon");
    world.run(&["status", "--wait", "--commit", &commit]).exits(0);
    (world, daemon)
}

fn letters(world: &World) -> Vec<String> {
    let annotations = &world.repository_status()["metadata"]["annotations"];
    annotations.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

fn holder(world: &World) -> Value {
    world.api.list("Lease", &world.state_namespace, "")[0]["spec"]["holderIdentity"].clone()
}

#[test]
fn the_daemon_does_the_work_and_the_command_prints_its_answer() {
    let (mut world, _daemon) = world_with_daemon();
    let before = holder(&world);
    world.act_as(world.plane.new_admin());

    world.run(&["rollback", "shop", "-o", "json"]).exits(0).has_steps(&["update ConfigMap/a"]);
    assert_eq!(world.setting("a"), "one");
    world.run(&["rollback", "shop", "9"]).exits(2).mentions(&["no revision 9"]);
    world.run(&["resume", "shop"]).exits(0).mentions(&["deploy/shop", "Ready"]);
    assert_eq!(world.setting("a"), "two");

    world.calls().writes().matching(|call| call.resource != "repositories").assert_none();
    assert_eq!((holder(&world), letters(&world)), (before, Vec::new()));
}

#[test]
fn a_command_whose_daemon_dies_withdraws_its_request_and_does_the_work() {
    let (world, daemon) = world_with_daemon();
    daemon.freeze();
    let mut rollback = world.moorline(&["rollback", "shop"]).spawn();
    eventually_eq(|| letters(&world).len(), 1);

    daemon.kill();

    rollback.finish().exits(0);
    assert_eq!(world.setting("a"), "one");
    assert!(letters(&world).is_empty());
}

#[test]
fn a_request_is_carried_out_only_until_it_expires() {
    let (world, daemon) = world_with_daemon();
    let leave = |expires: &str| {
        let letter = json!({"expires": expires, "request": {"rollback": {"release": "shop", "revision": 1}}});
        let patch = json!({"metadata": {"annotations": {"request.moorline.dev/left": letter.to_string()}}});
        world.api.patch("test", "Repository", &world.state_namespace, "deploy", &patch);
    };

    leave("2020-01-01T00:00:00Z");
    world.run(&["suspend", "shop"]).exits(0);
    assert_eq!(world.run(&["history", "shop", "-o", "json"]).json()["releases"][0]["pin"], Value::Null);
    assert!(letters(&world).is_empty());

    leave("2100-01-01T00:00:00Z");
    daemon.eventually("the rollback", || world.setting("a") == "one");
}

#[test]
fn status_gives_the_next_drift_check_and_the_age_of_the_last_good_fetch() {
    let (world, daemon) = world_with_daemon();
    let status = || world.run(&["status", "-o", "json"]).json();
    daemon.eventually("a drift check to be due", || status()["releases"][0]["nextDriftCheck"].is_string());

    std::fs::remove_dir_all(&world.repo.remote).unwrap();

    daemon.eventually("the failure to show", || status()["repositories"][0]["problem"].is_string());
    world.run(&["status"]).exits(1).mentions(&["The last good fetch was", "DRIFT CHECK", "Ready"]);
}

#[test]
fn a_request_that_was_withdrawn_is_not_carried_out_by_a_daemon_that_lags() {
    let (world, daemon) = world_with_daemon();
    daemon.freeze();
    let mut rollback = world.moorline(&["rollback", "shop"]).spawn();
    eventually_eq(|| letters(&world).len(), 1);
    rollback.process.signal(Signal::INT);
    rollback.finish().exits(2).mentions(&["stopped waiting"]);
    assert!(letters(&world).is_empty());

    daemon.thaw();

    world.run(&["suspend", "shop"]).exits(0);
    assert_eq!(world.run(&["history", "shop", "-o", "json"]).json()["releases"][0]["pin"], Value::Null);
}
