//! When a change reaches each cluster.

use super::*;

#[test]
fn a_bad_commit_stops_at_the_canary_and_its_fix_reaches_all() {
    let fleet = Fleet::new();
    let first = fleet.declare(two_stages(), "1").sync().exits(0);
    let units: Vec<_> =
        first.steps().into_iter().filter(|step| step.name == "web").map(|step| step.release).collect();
    assert_eq!(units, ["deploy/shop@canary", "deploy/shop@eu", "deploy/shop@us"]);

    fleet.others[0].api.delete("ConfigMap", &fleet.world.namespace, "web");
    fleet.declare(two_stages(), "bad").sync().exits(1).mentions(&["stopped at shop@canary, in stage canary"]);
    assert_eq!(fleet.versions(), ["bad", "1", "1"]);
    assert_eq!(fleet.phases(), ["Failed", "Waiting", "Waiting"]);
    let status = fleet.run(&["status"]).exits(1).mentions(&["0/1", "1 Failed", "0/2", "2 Waiting"]);
    assert_eq!(status.stdout.matches("has stopped at").count(), 1, "{status}");
    fleet.run(&["status", "shop@us", "--wait"]).exits(1).mentions(&["waits for deploy/shop@canary"]);

    fleet.run(&["sync", "--release", "shop@eu"]).exits(1);
    assert_eq!(fleet.versions(), ["bad", "1", "1"]);

    fleet.declare(two_stages(), "2").sync().exits(0);
    assert_eq!(fleet.versions(), ["2", "2", "2"]);
    assert_eq!([revisions(&fleet, "shop@canary"), revisions(&fleet, "shop@eu")], [vec![1, 2, 3], vec![1, 2]]);
    fleet.run(&["diff", "--full"]).exits(0);
}

#[test]
fn a_command_watches_a_short_soak_and_leaves_a_long_one_to_the_next() {
    let fleet = Fleet::new();
    let soaking = |soak: &str| stages(json!({"soak": soak}), json!({}));
    let short = fleet.declare(soaking("2s"), "1").sync().exits(0);
    assert!(short.elapsed >= Duration::from_secs(2), "{short}");
    assert_eq!(fleet.versions(), ["1", "1", "1"]);

    fleet.declare(soaking("1h"), "2").sync().exits(1).mentions(&["waiting for stage canary to soak until"]);
    let until = fleet.status(CANARY)["soaksUntil"].clone();
    assert!(until.is_string());
    fleet.sync().exits(1);
    assert_eq!(
        (fleet.versions(), &fleet.status(CANARY)["soaksUntil"]),
        (["2", "1", "1"].map(String::from), &until)
    );

    fleet.world.api.delete("Release", &fleet.world.state_namespace, "deploy.shop.eu");
    let mut watching = fleet.moorline(&["sync", "--timeout", "2h"]).spawn();
    eventually("the command to wait", || fleet.status(EU)["phase"] == "Waiting");
    fleet.set_health(CANARY, "down");
    watching.finish().exits(1).mentions(&["stopped at shop@canary"]);
    assert_eq!(fleet.versions(), ["2", "1", "1"]);
}

#[test]
fn the_daemon_keeps_a_soak_across_a_kill_and_repairs_what_it_has_not_reached() {
    let fleet = Fleet::new();
    fleet.declare(two_stages(), "1").sync().exits(0);
    let daemon = fleet.declare(stages(json!({"soak": "1h"}), json!({})), "2").daemon();
    fleet.wait_for_message(&daemon, EU, "to soak until");
    let message = fleet.status(EU)["message"].clone();

    daemon.kill();
    drop(daemon);
    fleet.others[0].api.delete("ConfigMap", &fleet.world.namespace, "web");
    fleet.world.api.delete("Release", &fleet.world.state_namespace, "deploy.shop.eu");
    let daemon = fleet.daemon();
    daemon.eventually("the same soak", || fleet.status(EU)["message"] == message);
    eventually_eq(|| fleet.versions(), ["2", "1", "1"]);

    fleet.set_health(CANARY, "down");
    fleet.wait_for_message(&daemon, US, "stopped at shop@canary");
    fleet.declare(stages(json!({"soak": "1s"}), json!({})), "2");
    daemon.eventually("the commit", || {
        fleet.world.repository_status()["status"]["commit"]["id"] == fleet.world.repo.head()
    });
    assert_eq!(fleet.versions(), ["2", "1", "1"]);
    fleet.set_health(CANARY, "up");
    fleet.wait_for_message(&daemon, CANARY, "is deployed");
    fleet.run(&["status", "--wait", "--commit", &fleet.world.repo.head()]).exits(0);
    assert_eq!(fleet.versions(), ["2", "2", "2"]);
}

#[test]
fn max_parallel_updates_one_at_a_time_and_a_failure_stops_the_rest() {
    let fleet = Fleet::new();
    let spec = json!({"clusters": [{"name": "all", "select": "env=prod", "maxParallel": 1}]});
    fleet.declare(spec.clone(), "1").sync().exits(0);
    fleet.declare(spec.clone(), "bad").sync().exits(1);
    assert_eq!(fleet.versions(), ["bad", "1", "1"]);
    // A paused unit keeps its place, and holds up a later stage too. Those behind it do not wait for each other.
    for spec in [spec.clone(), two_stages()] {
        fleet.declare(spec, "paused").sync().exits(1);
        assert_eq!(fleet.phases(), ["Paused", "Waiting", "Waiting"]);
    }

    let daemon = fleet.declare(spec, "slow").daemon();
    for (ready, versions) in [(CANARY, ["slow", "1", "1"]), (EU, ["slow", "slow", "1"]), (US, ["slow"; 3])] {
        daemon.eventually("its turn", || fleet.status(ready)["phase"] == "Upgrading");
        assert_eq!(fleet.versions(), versions);
        fleet.set_health(ready, "up");
    }
    fleet.run(&["status", "--wait"]).exits(0);
}

#[test]
fn an_unreachable_cluster_holds_up_the_next_stage_unless_it_is_tolerated() {
    let mut fleet = Fleet::new();
    fleet.clusters[EU]["labels"]["ring"] = json!("0");
    let mut proxy = fleet.proxy(EU);
    fleet.declare(two_stages(), "1").sync().exits(0);

    proxy.server.stop();
    fleet.declare(two_stages(), "2").sync().exits(2).mentions(&["cannot reach shop@eu", "`tolerate` is 0"]);
    assert_eq!(fleet.versions(), ["2", "1", "1"]);

    // A new release that waits there for the first is tolerated with it.
    let tolerant = stages(json!({"tolerate": 1}), json!({}));
    let client = release("client", tolerant.clone().with("/dependsOn", json!(["shop"])));
    fleet
        .world
        .repo
        .put_release("client", &[config_map("client", "1")])
        .put("client/moorline.yaml", &[client]);
    let daemon = fleet.declare(tolerant, "3").daemon();
    eventually_eq(|| fleet.versions(), ["3", "1", "3"]);
    daemon.eventually("the client", || !fleet.find(US, "ConfigMap", "client").is_null());
    daemon.eventually("the metric", || {
        daemon.metric("moorline_release_ready", &["release=\"shop@us\""]) == 1.0
    });
    proxy.server.resume();
    daemon.eventually("eu to catch up", || fleet.versions() == ["3", "3", "3"]);
}

#[test]
fn a_dependency_is_awaited_on_the_same_cluster() {
    let fleet = Fleet::new();
    let everywhere = json!({"clusters": "env=prod"});
    let client = release("client", everywhere.clone().with("/dependsOn", json!(["shop"])));
    let declare_client = |version| {
        fleet
            .world
            .repo
            .put_release("client", &[config_map("client", version)])
            .put("client/moorline.yaml", std::slice::from_ref(&client));
    };
    declare_client("1");
    fleet.declare(everywhere, "1").sync().exits(0);

    declare_client("2");
    fleet
        .declare(stages(json!({"soak": "1h"}), json!({})), "2")
        .sync()
        .exits(1)
        .mentions(&["release shop@eu"]);
    assert_eq!(
        [CANARY, EU].map(|it| fleet.find(it, "ConfigMap", "client")["data"]["key"].clone()),
        ["2", "1"]
    );
    fleet.run(&["uninstall", "shop@eu", "--yes"]).exits(2).mentions(&["client@eu depends on it"]);
}

#[test]
fn a_mistake_in_the_stages_names_its_line_and_changes_nothing() {
    let fleet = Fleet::new();
    fleet.declare(two_stages(), "1").sync().exits(0);
    fleet.world.repo.put_release("shop", &[config_map("web", "2")]);
    for (clusters, line, cause) in [
        ("\n  - {name: a, select: ring=0}\n  - {name: a, select: ring=1}", 7, "two stages named a"),
        ("\n  - {name: a, select: 'ring: 0'}", 6, "not a label requirement"),
        ("\n  - {name: a, select: ring=0, soke: 1m}", 6, "did you mean \"soak\""),
        ("\n  - {name: a, select: ring=0, maxParallel: 0}", 6, "maxParallel"),
        (" env=prod\n  dependsOn: [db@eu]", 6, "not a valid release name"),
        (" env=prod\n  cluster: eu", 5, "beside `cluster`"),
    ] {
        let head = "apiVersion: moorline.dev/v1\nkind: Release\nmetadata: {name: shop}\nspec:\n  clusters:";
        fleet.world.repo.write("shop/moorline.yaml", format!("{head}{clusters}\n")).push("Break");
        fleet.run(&["sync"]).exits(2).points_at("shop/moorline.yaml", line).mentions(&[cause]);
        assert_eq!(fleet.versions(), ["1", "1", "1"]);
    }
}
