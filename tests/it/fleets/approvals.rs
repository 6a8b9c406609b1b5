//! `approval: manual`, on a release and on a stage.

use super::*;

fn manual() -> Value {
    json!({"approval": "manual"})
}

fn version(fleet: &Fleet) -> String {
    fleet.versions()[CANARY].clone()
}

#[test]
fn a_revision_waits_whole_and_an_approval_covers_no_later_one() {
    let fleet = Fleet::new();
    let world = &fleet.world;
    fleet.declare(manual(), "1").sync().exits(1).has_steps(&[]).mentions(&["moorline approve deploy/shop"]);
    assert_eq!(world.release_status("shop")["status"]["phase"], "Held");
    fleet.run(&["approve", "shop"]).exits(2).mentions(&["create", "ConfigMap", "--yes"]);
    assert_eq!(version(&fleet), "-");
    fleet.run(&["approve", "shop", "--yes"]).exits(0);
    assert_eq!(version(&fleet), "1");
    fleet.sync().exits(0).has_steps(&[]);

    world.delete("ConfigMap", "web");
    fleet.declare(manual(), "2").sync().exits(1).has_steps(&["create ConfigMap/web"]);
    assert_eq!(version(&fleet), "1");
    fleet
        .run(&["diff", "-o", "json"])
        .exits(1)
        .has_steps(&["update ConfigMap/web"])
        .mentions(&["moorline approve"]);

    // The approval is stored, and the closed window keeps it from being used.
    let closed = manual().with("/windows", json!([{"deny": "* * * * *", "duration": "1h"}]));
    fleet.declare(closed, "2").sync().exits(1);
    fleet.run(&["approve", "shop", "--yes"]).exits(0).mentions(&["the next sync deploys it"]);
    fleet.declare(manual(), "3").sync().exits(1).has_steps(&[]);
    fleet.run(&["sync", "--approve"]).exits(0);
    assert_eq!((version(&fleet), revisions(&fleet, "shop")), ("3".to_owned(), vec![1, 2]));
}

#[test]
fn taking_the_approval_or_the_release_out_is_held_too() {
    let fleet = Fleet::new();
    fleet.declare(json!({}), "1").sync().exits(0);
    fleet.declare(manual(), "1").sync().exits(0);
    fleet.declare(json!({}), "1").sync().exits(1);
    fleet.declare(json!({}), "2").sync().exits(1).has_steps(&[]);

    let other = release("other", json!({}));
    fleet.world.repo.remove("shop").put("other/moorline.yaml", &[other]).push("Remove");
    fleet.sync().exits(1).has_steps(&["hold ConfigMap/web"]).mentions(&["had `approval: manual`"]);

    // Nor does a new name get round it.
    fleet.world.repo.put_release("store", &[config_map("web", "2")]).push("Rename");
    fleet.sync().exits(1).mentions(&["moorline approve deploy/store"]);
    assert_eq!(version(&fleet), "1");

    fleet.world.repo.remove("store");
    fleet.declare(json!({}), "2").sync().exits(1);
    fleet.run(&["approve", "shop", "--yes"]).exits(0);
    fleet.declare(json!({}), "3").sync().exits(0);
    assert_eq!(version(&fleet), "3");
}

#[test]
fn what_is_deployed_is_the_render_that_was_held() {
    let world = World::new();
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {key: {{ randAlphaNum 20 | quote }}}}";
    world.repo.put("moorline.yaml", &[release("shop", manual().with("/path", "chart"))]);
    world.repo.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    world.repo.write("chart/templates/all.yaml", template.replace("}}}}", "}} } }")).push("Add");
    world.sync().exits(1);
    let shown = world.diff().exits(1).stdout;

    let daemon = world.daemon();
    daemon.wait_for_log("read the source");
    world.run(&["approve", "shop", "--yes"]).exits(0);
    assert!(shown.contains(world.setting("web").as_str().unwrap()), "{shown}");
}

#[test]
fn a_stage_asks_for_its_approval_once_its_turn_has_come() {
    let fleet = Fleet::new();
    let spec = stages(json!({}), manual());
    fleet.declare(spec.clone(), "1").run(&["sync", "--approve"]).exits(0);
    let daemon = fleet.declare(spec, "slow").daemon();
    fleet.wait_for_message(&daemon, EU, "must be Ready first");
    fleet.run(&["approve", "shop", "--yes"]).exits(0).mentions(&["Nothing is held"]);

    [CANARY, EU, US].into_iter().for_each(|cluster| fleet.set_health(cluster, "up"));
    eventually_eq(|| fleet.phases(), ["Ready", "Held", "Held"]);
    fleet.run(&["status", "--wait"]).exits(1).mentions(&["waiting for `moorline approve deploy/shop`"]);
    fleet.run(&["status"]).never_mentions(&["approve deploy/shop@"]);
    // Without the config, the daemon lists the steps.
    fleet.world.run(&["approve", "shop"]).exits(2).mentions(&["update", "eu", "us"]);
    assert_eq!(fleet.versions(), ["slow", "1", "1"]);
    fleet.world.run(&["approve", "shop", "--yes"]).exits(0);
    assert_eq!(fleet.versions(), ["slow"; 3]);
}
