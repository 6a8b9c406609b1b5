//! Commits, retries and schedules in a daemon that keeps running.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use chrono::{DateTime, TimeDelta, Timelike, Utc};

use super::*;

fn writes_a(request: &Passing) -> bool {
    request.is_write() && request.path.ends_with("/configmaps/a")
}

fn proxied(world: &World, flags: &[&str]) -> (FaultProxy, Daemon) {
    let proxy = FaultProxy::start(world);
    let daemon = world.on_repo("run").args(&NO_POLL).args(flags).kubeconfig(&proxy.kubeconfig).daemon();
    (proxy, daemon)
}

#[test]
fn a_force_push_in_the_middle_of_a_pass_is_not_mixed_into_it_and_wins_next() {
    let world = Arc::new(World::new());
    let put = |world: &World, value| {
        world.repo.put_release("shop", &[config_map("a", value), config_map("b", value)]);
    };
    put(&world, "1");
    let (proxy, daemon) = proxied(&world, &[]);
    deploy(&world, &daemon);
    let pusher = world.clone();
    let force_push = move || {
        pusher.repo.git(&["reset", "--quiet", "--hard", "HEAD~"]);
        put(&pusher, "3");
        pusher.repo.push("Rewrite history");
    };
    proxy.once(writes_a, Fault::before(force_push));
    let (sender, seen) = std::sync::mpsc::channel();
    let watcher = world.clone();
    let plans_a = |request: &Passing| request.is_dry_run() && request.path.ends_with("/configmaps/a");
    let note = move || drop(sender.send([watcher.setting("a"), watcher.setting("b")]));
    proxy.always(plans_a, Fault::before(note));

    put(&world, "2");
    world.repo.push("Second");

    daemon.eventually("the newest commit", || [world.setting("a"), world.setting("b")] == ["3", "3"]);
    let at_the_start_of_each_pass: Vec<_> = seen.try_iter().collect();
    assert_eq!(at_the_start_of_each_pass[..2], [["1", "1"], ["2", "2"]]);
    eventually_eq(|| world.repository_status()["status"]["commit"]["id"].clone(), world.repo.head());
}

#[test]
fn a_fix_starts_at_once_while_a_commit_waits_to_become_healthy() {
    let spec = json!({"health": {"timeout": "1h"}});
    let (world, daemon) = running_with(spec, &[deployment("web", image::GOOD)], &[]);
    world.repo.put("shop/objects.yaml", &[deployment("web", image::GATED)]);
    push(&world, &daemon);
    wait_for_phase(&world, &daemon, "shop", "Upgrading");

    world.repo.put("shop/objects.yaml", &[deployment("web", image::GOOD).labelled("fixed", "yes")]);
    let fix = deploy(&world, &daemon);

    assert_eq!(status(&world, "shop")["commit"], fix);
}

#[test]
fn a_slow_a_broken_and_a_hanging_release_delay_no_other() {
    let world = World::new();
    set(&world.repo, "1")
        .put_release("slow", &[deployment("web", image::GATED)])
        .put_release("broken", &[config_map("c", "1").with("/datum", "x")])
        .put_release("hanging", &[config_map("hangs", "1")]);
    let (proxy, daemon) = proxied(&world, &[]);
    proxy.always(|request| request.is_write() && request.path.ends_with("/hangs"), Fault::Hang);
    world.repo.push("First");
    wait_for_phase(&world, &daemon, "shop", "Ready");
    wait_for_phase(&world, &daemon, "broken", "Failed");
    eventually("the write to hang", || proxy.faults() > 0);

    set(&world.repo, "2").push("Second");
    wait_for_setting(&world, &daemon, "a", "2");
    expect_repair(&world, &daemon, "a");

    assert_eq!(proxy.faults(), 1, "the others waited for its deadline");
}

#[test]
fn a_passing_error_is_retried_soon_and_a_permanent_one_is_not() {
    let world = World::new();
    set(&world.repo, "1").put_release("broken", &[config_map("c", "1").with("/datum", "x")]);
    let (proxy, daemon) = proxied(&world, &[]);
    proxy.always(writes_a, Fault::Status(500));
    world.repo.push("First");
    wait_for_phase(&world, &daemon, "broken", "Failed");
    let mark = world.mark();

    eventually("two retries", || proxy.faults() >= 3);
    proxy.clear();

    wait_for_phase(&world, &daemon, "shop", "Ready");
    world.calls_since(mark).named("c").assert_none();
}

#[test]
fn no_more_requests_are_in_flight_than_concurrency_allows() {
    let world = World::new();
    for name in ["one", "two", "three"] {
        world.repo.put_release(name, &[1, 2, 3, 4, 5, 6].map(|at| config_map(&format!("{name}-{at}"), "1")));
    }
    let (proxy, daemon) = proxied(&world, &["--concurrency", "2"]);
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let shared = counts.clone();
    let linger = move || {
        shared[1].fetch_max(shared[0].fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(30));
        shared[0].fetch_sub(1, SeqCst);
    };
    proxy.always(|request| request.path.contains("/configmaps/"), Fault::before(linger));

    world.repo.push("First");

    daemon.eventually("the deploy", || world.managed("ConfigMap").len() == 18);
    assert_eq!(counts[1].load(SeqCst), 2);
}

/// One test, since both wait for the clock.
#[test]
fn a_window_opens_and_a_full_check_runs_at_their_times_which_status_shows() {
    let world = World::new();
    set(&world.repo, "1").put_release("late", &[config_map("b", "1")]);
    let daemon = world.daemon_with(&["--poll", "1h", "--drift-schedule", "* * * * *"]);
    deploy(&world, &daemon);
    wait_for_phase(&world, &daemon, "late", "Ready");
    let (now, zone) = (Utc::now(), chrono_tz::Asia::Kathmandu);
    let closed = (now - TimeDelta::minutes(1)).with_timezone(&zone);
    let start = format!("{} {} * * *", closed.minute(), closed.hour());
    let window = json!({"deny": start, "duration": format!("{}s", 60 + now.second() + 12)});
    let late = release("late", json!({"windows": [window], "timeZone": zone.name()}));

    world.repo.put("late/objects.yaml", &[config_map("b", "2")]).put("late/moorline.yaml", &[late]);
    push(&world, &daemon);

    let listed = world.run(&["status", "-o", "json"]).json();
    assert_eq!([&listed["releases"][0]["phase"], &world.setting("b")], ["Waiting", "1"], "{listed}");
    assert!(listed["releases"][0]["message"].as_str().unwrap().contains("closed until"), "{listed}");
    let check: DateTime<Utc> = listed["releases"][1]["nextDriftCheck"].as_str().unwrap().parse().unwrap();
    assert!(check > now && check <= Utc::now() + TimeDelta::minutes(1), "{listed}");
    let mark = world.mark();
    wait_for_setting(&world, &daemon, "b", "2");
    daemon.eventually("a full check", || !world.calls_since(mark).dry_runs().named("a").is_empty());
    world.managed_writes_since(mark).named("a").assert_none();
}

#[test]
fn a_dry_run_reports_commits_and_drift_and_never_writes() {
    let world = World::new();
    set(&world.repo, "1").push("First");
    let daemon = world.daemon_with(&["--dry-run", "--poll", "1h"]);
    daemon.wait_for_log("would create ConfigMap");
    assert_eq!(daemon.get("/readyz").status, 200);
    world.calls().writes().assert_none();

    world.sync().exits(0);
    let mark = world.mark();
    world.repo.push("Nothing");
    daemon.wait_for_log("would change nothing");
    edit_by_hand(&world, "a");
    daemon.wait_for_log("by kubectl-edit");
    world.repo.put_release("shop", &[config_map("b", "1")]).push("Replace a");
    daemon.wait_for_log("would delete ConfigMap");

    daemon.terminate().exits(0);
    world.calls_since(mark).writes().assert_none();
}
