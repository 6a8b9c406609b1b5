//! Commands on a unit, and on a release for all its units.

use super::*;

#[test]
fn a_rollback_takes_back_only_what_the_rollout_has_reached() {
    let fleet = Fleet::new();
    for version in ["1", "2"] {
        fleet.declare(two_stages(), version).sync().exits(0);
    }
    fleet.declare(two_stages(), "bad").sync().exits(1);

    let preview = fleet.run(&["rollback", "shop", "--dry-run", "-o", "json"]).exits(1);
    assert_eq!(preview.step("ConfigMap", "web").release, "deploy/shop@canary");
    assert_eq!(
        (fleet.versions()[CANARY].as_str(), &fleet.status(CANARY)["phase"]),
        ("bad", &json!("Failed"))
    );
    fleet.run(&["rollback", "shop", "-o", "json"]).exits(0).has_steps(&["update ConfigMap/web"]);
    assert_eq!(fleet.versions(), ["2", "2", "2"]);

    fleet.declare(two_stages(), "3").sync().exits(1);
    assert_eq!(fleet.phases(), ["RolledBack"; 3]);
    fleet.run(&["resume", "shop"]);
    fleet.sync().exits(0);
    fleet.run(&["rollback", "shop", "3"]).exits(2).mentions(&["of shop@eu is another change"]);
    fleet.run(&["rollback", "shop@us"]).exits(0);
    assert_eq!(fleet.versions(), ["3", "3", "2"]);
    fleet.run(&["history", "shop"]).exits(0).mentions(&["deploy/shop@canary", "deploy/shop@us"]);
}

#[test]
fn a_rollout_is_of_the_commit_that_began_it_to_forges_and_to_a_rollback() {
    let (fleet, server) = (Fleet::new(), FileServer::start(Scheme::Http));
    let soaking = |soak: &str| stages(json!({"soak": soak}), json!({})).with("/vars", json!({}));
    fleet.declare(soaking("0s"), "1 on ${CLUSTER_NAME}").sync().exits(0);
    let forge = json!({
        "type": "gitea",
        "token": {"file": fleet.world.file("token", "abc")},
        "api": server.url("/api/v1"),
        "repositories": ["deploy"],
        "project": "platform/deploy",
    });
    let webhook = json!({"type": "webhook", "url": {"file": fleet.world.file("url", server.url("/hook"))}, "events": ["held"]});
    let config: Value = serde_yaml::from_str(&std::fs::read_to_string(fleet.config()).unwrap()).unwrap();
    let config =
        fleet.world.file("forge.yaml", yaml(&[config.with("/notifications", json!([forge, webhook]))]));

    let commit = fleet.declare(soaking("1h"), "2 on ${CLUSTER_NAME}").world.repo.head();
    let told = || {
        let visits = server.visits.to(&format!("/api/v1/repos/platform/deploy/statuses/{commit}"));
        let bodies = visits.iter().map(|visit| serde_json::from_slice::<Value>(&visit.body).unwrap());
        let own = bodies.filter(|body| body["context"] == "moorline/deploy/shop@eu");
        own.map(|body| body["state"].clone()).collect::<Vec<_>>()
    };
    let daemon = fleet.world.moorline(&["run", "--config", &config]).daemon();
    eventually_eq(told, ["pending"]);
    fleet.wait_for_message(&daemon, US, "waiting for stage canary");
    fleet.declare(soaking("0s"), "2 on ${CLUSTER_NAME}");
    eventually_eq(told, ["pending", "success"]);
    eventually_eq(|| fleet.phases(), ["Ready"; 3]);
    assert_eq!(fleet.status(US)["commit"], commit);
    assert!(server.visits.to("/hook").is_empty());

    fleet.run(&["rollback", "shop"]).exits(0);
    assert_eq!(fleet.versions(), ["1 on canary", "1 on eu", "1 on us"]);
}

#[test]
fn a_suspended_unit_stays_behind_and_an_uninstall_takes_all() {
    let fleet = Fleet::new();
    fleet.declare(two_stages(), "1").sync().exits(0);
    fleet.run(&["suspend", "shop@eu"]).exits(0);
    assert_eq!(fleet.run(&["status", "shop@eu", "-o", "json"]).json()["releases"][0]["stage"], "rest");
    fleet.declare(two_stages(), "2").sync().exits(1);
    assert_eq!(fleet.versions(), ["2", "1", "2"]);
    fleet.run(&["status", "shop@ue"]).exits(2).mentions(&["did you mean deploy/shop@"]);

    let status = fleet.run(&["status", "shop", "-o", "json"]).exits(1).json();
    let clusters =
        |unit: &Value| unit["inventory"].as_array().unwrap().iter().map(|it| it["cluster"].clone()).collect();
    let inventories: Vec<Value> = status["releases"].as_array().unwrap().iter().map(clusters).collect();
    assert_eq!(inventories, [json!(["canary"]), json!(["eu"]), json!(["us"])]);
    assert_eq!((&status["stages"][1]["name"], &status["stages"][1]["ready"]), (&json!("rest"), &json!(1)));

    fleet.run(&["uninstall", "shop", "--yes"]).exits(0);
    fleet.sync().exits(1);
    assert_eq!(fleet.versions(), ["-"; 3]);
}

#[test]
fn refresh_resolves_a_range_again_and_the_new_version_goes_through_the_stages() {
    let fleet = Fleet::new();
    let upstream = fleet.world.another_repo("upstream");
    let publish = |tag: &str, version: &str| {
        upstream.put("web.yaml", &[config_map("web", version)]).push("Release");
        upstream.tag(tag);
    };
    publish("v1.0.0", "1");
    let source = json!({"git": {"url": upstream.url(), "ref": "semver:1.x"}});
    fleet.declare_with(stages(json!({}), json!({"approval": "manual"})).with("/source", source.clone()), &[]);
    fleet.run(&["sync", "--approve"]).exits(0);
    fleet.run(&["refresh"]).exits(2).mentions(&["sync --refresh"]);

    // The later stage gets the version that the canary has resolved, also from a command that resolves nothing.
    publish("v1.1.0", "2");
    fleet.run(&["sync", "--refresh", "--release", "shop@canary"]).exits(0);
    fleet.run(&["sync", "--approve"]).exits(0);
    assert_eq!(fleet.versions(), ["2"; 3]);

    let daemon = fleet.daemon();
    daemon.wait_for_log("read the source");
    fleet.run(&["status", "--wait"]).exits(0);
    publish("v1.2.0", "bad");
    fleet.run(&["refresh", "shop"]).exits(1).mentions(&["Failed"]);
    assert_eq!(fleet.versions(), ["bad", "2", "2"]);
}
