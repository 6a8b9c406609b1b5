//! Nothing reads as Ready while no daemon runs it, or while its cluster does not answer.

use std::time::Instant;

use super::*;

const LIMIT: Duration = Duration::from_secs(30);

#[track_caller]
fn within_limit(since: Instant, what: &str, holds: impl FnMut() -> bool) {
    eventually(what, holds);
    assert!(since.elapsed() < LIMIT, "{what} took {:?}", since.elapsed());
}

fn exit_code(world: &World) -> Option<i32> {
    world.run(&["status"]).code
}

fn listing(daemon: &Daemon) -> Value {
    daemon.get("/api/v1/releases").success().json()
}

fn ready(daemon: &Daemon, release: &str) -> f64 {
    daemon.metric("moorline_release_ready", &[&format!("release=\"{release}\"")])
}

#[track_caller]
fn assert_no_daemon(report: &Value) {
    let outage = &report["repositories"][0]["outage"];
    assert!(outage["reason"] == "noDaemon" && outage["since"].is_string(), "{report}");
    assert_eq!(report["releases"][0]["phase"], "Unknown", "{report}");
}

#[test]
fn status_says_that_no_daemon_runs_a_repository_until_one_does_or_sync_takes_over() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    let report = || world.run(&["status", "-o", "json"]).exits(1).json();
    world.run(&["status"]).exits(0);

    daemon.kill();
    world.run(&["status"]).exits(1).mentions(&["no daemon has run deploy since"]).never_mentions(&["Ready"]);
    assert_no_daemon(&report());
    world.run(&["status", "--wait", "--timeout", "2s"]).exits(1).mentions(&["waiting for a daemon"]);
    let since = report()["repositories"][0]["outage"]["since"].clone();
    world.run(&["resume", "shop"]).exits(0);
    assert_eq!(report()["repositories"][0]["outage"]["since"], since);

    let mut waiting = world.moorline(&["status", "--wait"]).spawn();
    let daemon = world.daemon();
    waiting.finish().exits(0);

    daemon.terminate().exits(0);
    assert_no_daemon(&report());
    world.api.delete("Repository", &world.state_namespace, "deploy");
    assert_no_daemon(&report());
    world.sync_with(&["--override"]).exits(0);
    assert_no_daemon(&report());

    world.sync().exits(0);
    world.run(&["status"]).exits(0);
    world.run(&["status", "--wait"]).exits(0);
}

#[test]
fn a_frozen_daemon_shows_in_status_on_its_own_page_and_on_another_shards() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    let shard = world.daemon_with(&["--selector", "shard=other"]);
    let browser = Browser::start();
    browser.open(&daemon.url());
    browser.sees(".tile.good", &["1"]);

    daemon.freeze();
    let frozen = Instant::now();
    within_limit(frozen, "status to notice", || exit_code(&world) == Some(1));
    within_limit(frozen, "the shard to notice", || listing(&shard)["releases"][0]["phase"] != "Ready");
    within_limit(frozen, "the page to notice", || browser.texts(".tile.good strong") == ["0"]);
    assert_no_daemon(&listing(&shard));
    browser.sees("#errors", &["has not answered since"]);
    browser.sees("#rows tr", &["deploy/shop", "Unknown"]);
    browser.screenshot("frozen-daemon");

    daemon.thaw();
    browser.sees("#rows tr", &["deploy/shop", "Ready"]);
    eventually_eq(|| exit_code(&world), Some(0));
    daemon.kill();
    browser.sees("#rows tr", &["deploy/shop", "Unknown"]);
    browser.open(&shard.url());
    browser.sees(".repository", &["no daemon has run deploy since"]);
    browser.screenshot("no-daemon");
}

#[test]
fn a_daemon_that_has_lent_its_lease_does_not_count_as_running() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    let outage = || daemon.metric("moorline_outage_start_timestamp_seconds", &[r#"reason="noDaemon""#]);
    world.repo.put_release("blog", &[config_map("b", "1")]);
    world.repo.put("blog/moorline.yaml", &[release("blog", json!({}))]);
    deploy(&world, &daemon);
    world.run(&["suspend", "shop"]).exits(0);
    world.repo.put("shop/web.yaml", &[deployment("web", image::GATED)]);

    let fix = world.moorline(&["sync", world.repo.folder(), "-n", &world.namespace, "--override"]);
    let mut fix = fix.args(&["--release", "shop"]).spawn();
    daemon.eventually("the fix", || world.exists("Deployment", "web") && outage() > 0.0);

    assert_no_daemon(&listing(&daemon));
    assert_eq!(ready(&daemon, "blog"), 0.0);
    world.run(&["status", "blog"]).exits(1).mentions(&["a command holds its Lease"]);

    world.open_gate(image::GATED);
    fix.finish();
    eventually_eq(|| (ready(&daemon, "blog"), outage()), (1.0, 0.0));
    world.run(&["status", "blog"]).exits(0);
}

/// One test, since it needs a control plane to itself. That is the home of one daemon, and another
/// cluster to the second.
#[test]
fn an_api_server_that_freezes_or_stops_shows_everywhere_until_it_is_back() {
    let (edge, world) = (World::light(), World::new());
    set(&edge.repo, "1");
    let on_edge = edge.daemon();
    deploy(&edge, &on_edge);
    let standby = edge.daemon();
    standby.wait_for_log("standing by");
    let browser = Browser::start();
    browser.open(&on_edge.url());
    browser.sees("#link", &["Live"]);
    for (name, spec) in [("near", json!({})), ("far", json!({"cluster": "edge"}))] {
        world.repo.put_release(name, &[config_map(name, "1")]);
        world.repo.put(&format!("{name}/moorline.yaml"), &[release(name, spec)]);
    }
    world.repo.push("First");
    let config = json!({
        "repositories": [{"url": world.repo.url(), "namespace": world.namespace}],
        "clusters": [{"name": "edge", "kubeconfig": edge.kubeconfig}],
    });
    let daemon = run_config(&world, &write_config(&world, config)).daemon();
    let recover = || {
        daemon.eventually("both releases", || ready(&daemon, "near") + ready(&daemon, "far") == 2.0);
        for replica in [&on_edge, &standby] {
            eventually_eq(|| replica.get("/readyz").status, 200);
            eventually_eq(|| listing(replica)["releases"][0]["phase"].clone(), "Ready");
        }
        browser.sees("#link", &["Live"]);
        eventually_eq(|| ready(&on_edge, "shop") + ready(&standby, "shop"), 1.0);
        eventually_eq(|| [exit_code(&world), exit_code(&edge)], [Some(0); 2]);
    };
    let notice = || {
        let (since, mut at_home) = (Instant::now(), edge.moorline(&["status"]).spawn());
        for replica in [&on_edge, &standby] {
            within_limit(since, "/readyz to notice", || replica.get("/readyz").status == 503);
            assert!(replica.get("/readyz").body.contains("since 20"));
            assert_eq!(ready(replica, "shop"), 0.0);
            assert!(replica.metric("moorline_outage_start_timestamp_seconds", &[]) > 0.0);
            let listed = listing(replica);
            assert_eq!(listed["releases"][0]["phase"], "Unknown");
            assert_eq!(listed["repositories"][0]["outage"]["reason"], "clusterUnreachable");
        }
        within_limit(since, "the page to notice", || browser.texts("#link") == ["Stale"]);
        browser.sees("#errors", &["stale", "has not answered since"]);
        assert_eq!(browser.texts(".tile.good strong"), ["0"]);
        browser.screenshot("frozen-cluster");
        within_limit(since, "the far release to notice", || !world.is_ready("far"));
        world.run(&["status"]).exits(1).mentions(&["deploy/far", "(edge) has not answered since"]);
        eventually_eq(|| [ready(&daemon, "near"), ready(&daemon, "far")], [1.0, 0.0]);
        assert!(daemon.metric("moorline_cluster_outage_start_timestamp_seconds", &["edge"]) > 0.0);
        assert_eq!(daemon.get("/readyz").status, 200);
        at_home.finish_within(LIMIT.saturating_sub(since.elapsed())).exits(2).mentions(&["the cluster at"]);
    };
    recover();

    edge.plane.freeze_api_server();
    notice();
    edge.plane.thaw_api_server();
    recover();

    edge.plane.stop_api_server();
    notice();
    edge.plane.start_api_server();
    recover();
}
