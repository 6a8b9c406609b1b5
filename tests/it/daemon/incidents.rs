//! Commands that reach a running daemon, and deploying by hand beside one.

use super::*;

fn sync_folder(world: &World, flags: &[&str]) -> Output {
    world.moorline(&["sync", world.repo.folder(), "-n", &world.namespace, "-o", "json"]).args(flags).run()
}

#[test]
fn a_suspended_release_is_left_alone_until_it_is_resumed() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    world.run(&["suspend", "shop", "--reason", "an incident"]).exits(0);
    assert_eq!(status(&world, "shop")["phase"], "Suspended");
    let mark = world.mark();

    edit_by_hand(&world, "a");
    set(&world.repo, "2");
    push(&world, &daemon);
    daemon.terminate().exits(0);
    let daemon = world.daemon();
    push(&world, &daemon);

    world.managed_writes_since(mark).assert_none();
    world.run(&["status"]).mentions(&["an incident"]);
    world.run(&["resume", "shop", "-o", "json"]).exits(0).has_steps(&["update ConfigMap/a"]);
    assert_eq!(world.setting("a"), "2");
    daemon.wait_for_log("took a request");
}

#[test]
fn suspend_returns_while_a_rollout_waits() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    world.repo.put("shop/web.yaml", &[deployment("web", image::GATED)]);
    push(&world, &daemon);

    world.moorline(&["suspend", "--all"]).deadline(Duration::from_secs(40)).run().exits(0);

    assert_eq!(status(&world, "shop")["phase"], "Suspended");
}

#[test]
fn a_daemon_approves_rolls_back_refuses_and_uninstalls_on_request() {
    let (world, daemon) = running(&[config_map("a", "1"), volume_claim("data")]);
    set(&world.repo, "2");
    deploy(&world, &daemon);
    eventually_eq(|| daemon.metric("moorline_held_objects", &[]), 1.0);
    let ask = |args: &[&str]| world.moorline(args).args(&["-o", "json"]).run();

    ask(&["approve", "shop", "--yes"]).exits(0).has_steps(&["delete PersistentVolumeClaim/data"]);
    set(&world.repo, "3");
    deploy(&world, &daemon);

    ask(&["rollback", "shop"]).exits(0).has_steps(&["update ConfigMap/a"]);
    assert_eq!(world.setting("a"), "2");
    expect_repair(&world, &daemon, "a");
    ask(&["resume", "shop"]).exits(0);
    assert_eq!(world.setting("a"), "3");

    ask(&["rollback", "shop", "9"]).exits(2).mentions(&["no revision 9"]);
    expect_repair(&world, &daemon, "a");

    ask(&["uninstall", "shop", "--yes"]).exits(0).has_steps(&["delete ConfigMap/a"]);
    push(&world, &daemon);
    assert!(!world.exists("ConfigMap", "a"));
    assert_eq!(status(&world, "shop")["phase"], "Suspended");
    assert_eq!(world.repository_status()["metadata"]["annotations"], Value::Null);
}

#[test]
fn an_override_borrows_the_lease_for_a_suspended_release_and_the_daemon_carries_on() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    world.run(&["suspend", "shop"]).exits(0);

    set(&world.repo, "hotfix");
    sync_folder(&world, &["--override"]).has_steps(&["update ConfigMap/a"]);

    assert_eq!(world.setting("a"), "hotfix");
    daemon.eventually("the Lease to come back", || daemon.logs().matches("took the Lease").count() == 2);
    world.run(&["resume", "shop"]).exits(0);
    wait_for_setting(&world, &daemon, "a", "1");
    expect_repair(&world, &daemon, "a");
}

#[test]
fn a_stale_checkout_is_refused_while_the_daemon_is_down_and_an_override_deletes_nothing() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    world.repo.put_release("shop", &[config_map("a", "2"), config_map("b", "1")]);
    deploy(&world, &daemon);
    daemon.terminate().exits(0);
    world.repo.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    let mark = world.mark();

    sync_folder(&world, &[]).exits(2).mentions(&["--override"]);
    sync_folder(&world, &["--override"]).exits(2).mentions(&["moorline suspend"]);
    world.managed_writes_since(mark).assert_none();

    world.run(&["suspend", "shop"]).exits(0);
    sync_folder(&world, &["--override"]).exits(1).has_steps(&["update ConfigMap/a", "hold ConfigMap/b"]);
    world.uid("ConfigMap", "b");
}
