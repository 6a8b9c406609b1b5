//! Several daemons on the same repositories.

use std::time::Instant;

use super::*;

fn leases(daemon: &Daemon) -> f64 {
    daemon.metric("moorline_lease_held", &[])
}

#[test]
fn a_second_daemon_writes_nothing_until_the_first_stops_and_then_takes_over_at_once() {
    let (mut world, first) = running(&[config_map("a", "1")]);
    world.act_as(world.plane.new_admin());
    let second = world.daemon();
    second.wait_for_log("standing by");
    assert_eq!(second.get("/readyz").status, 200);

    set(&world.repo, "2");
    deploy(&world, &first);
    expect_repair(&world, &first, "a");
    world.calls().writes().assert_none();

    first.terminate().exits(0);
    let holder =
        world.api.get("Lease", &world.state_namespace, "moorline.deploy").unwrap()["spec"].to_string();
    assert!(!holder.contains(&format!("/{}/", first.pid().as_raw_pid())), "{holder}");
    expect_repair(&world, &second, "a");
}

#[test]
fn replicas_share_repositories_and_take_over_from_a_frozen_one_which_then_writes_nothing() {
    let mut world = World::new();
    let names = ["one", "two", "three", "four"];
    let entries = names.map(|name| listed_repo(&world, name).1);
    let file = write_config(&world, json!({"repositories": entries}));
    let (first, first_user) = (run_config(&world, &file).daemon(), world.user.name.clone());
    first.eventually("the first deploy", || world.managed("ConfigMap").len() == 4);

    world.act_as(world.plane.new_admin());
    let second = run_config(&world, &file).daemon();
    eventually_eq(|| [leases(&first), leases(&second)], [2.0, 2.0]);

    first.freeze();
    let frozen = Instant::now();
    eventually_eq(|| leases(&second), 4.0);
    assert!(frozen.elapsed() < Duration::from_secs(20), "{:?}", frozen.elapsed());

    // What it hears first when it wakes is drift in repositories that it still takes for its own.
    names.iter().for_each(|name| expect_repair(&world, &second, name));
    second.freeze();
    names.iter().for_each(|name| edit_by_hand(&world, name));
    let mark = world.mark();
    first.thaw();
    first.eventually("it to notice", || first.logs().matches("lost the Lease").count() == 2);
    world.plane.audit.calls(&first_user, mark).writes().without_upkeep().assert_none();
    second.thaw();
    names.iter().for_each(|name| wait_for_setting(&world, &second, name, "1"));
}

#[test]
fn a_killed_holders_lease_is_waited_for_also_on_the_same_host() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    daemon.signal(Signal::KILL);
    eventually("the daemon to end", || !daemon.is_running());

    let sync = world.sync_with(&["--override"]).exits(0);

    assert!(sync.elapsed >= Duration::from_secs(14), "{sync}");
}
