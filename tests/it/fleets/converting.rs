//! From `cluster` to `clusters`, and back.

use super::*;

/// A hook, and a Job that its TTL has removed. Neither may run again.
fn objects(version: &str) -> [Value; 3] {
    let once = job("once", "migrate").with("/spec/ttlSecondsAfterFinished", 0);
    [
        config_map("web", version),
        job("migrate", "migrate")
            .annotated("argocd.argoproj.io/hook", "PreSync")
            .annotated("argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation"),
        once,
    ]
}

#[track_caller]
fn convert(fleet: &Fleet, spec: Value, unit: &str) {
    let (uid, hook) = (fleet.uids()[CANARY].clone(), fleet.world.uid("Job", "migrate"));
    let preview = fleet.declare_with(spec, &objects("2")).run(&["diff", "-o", "json"]).exits(1);
    assert_eq!(preview.step("ConfigMap", "web").action, "move");
    fleet.sync().exits(0).has_steps(&["move ConfigMap/web"]);
    assert_eq!((&fleet.uids()[CANARY], fleet.world.uid("Job", "migrate")), (&uid, hook));
    assert_eq!(revisions(fleet, unit), [1, 2]);
    let status = fleet.run(&["status", "-o", "json"]).exits(0).json();
    assert_eq!(
        status["releases"].as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        [unit]
    );
    fleet.run(&["diff", "--full"]).exits(0);
}

fn deployed_twice(spec: Value) -> Fleet {
    let fleet = Fleet::new();
    for version in ["1", "2"] {
        fleet.declare_with(spec.clone(), &objects(version)).sync().exits(0);
    }
    eventually("the TTL", || !fleet.world.exists("Job", "once"));
    fleet
}

#[test]
fn every_uid_and_the_history_stay_and_no_hook_runs() {
    let fleet = deployed_twice(json!({"cluster": "canary"}));
    convert(&fleet, json!({"clusters": "ring=0"}), "deploy/shop@canary");
    convert(&fleet, json!({"cluster": "canary"}), "deploy/shop");
    fleet.run(&["rollback", "shop"]).exits(0);
    assert_eq!(fleet.versions(), ["1", "-", "-"]);
}

#[test]
fn the_cluster_that_holds_the_state_may_join_a_fleet_under_a_name() {
    let fleet = deployed_twice(json!({}));
    let (uid, hook) = (fleet.uids()[CANARY].clone(), fleet.world.uid("Job", "migrate"));
    fleet
        .declare_with(json!({"clusters": "ring=0"}), &objects("2"))
        .sync()
        .exits(0)
        .has_steps(&["move ConfigMap/web"]);
    assert_eq!((&fleet.uids()[CANARY], fleet.world.uid("Job", "migrate")), (&uid, hook));
    assert_eq!(revisions(&fleet, "shop"), [1, 2]);
    assert_eq!(
        fleet.world.get("Job", "migrate")["metadata"]["labels"]["moorline.dev/release-cluster"],
        "canary"
    );
    fleet.sync().exits(0).has_steps(&[]);
}

#[test]
fn a_unit_that_the_same_commit_has_not_reached_keeps_its_revision() {
    let fleet = Fleet::new();
    fleet.declare(json!({"cluster": "eu"}), "1").sync().exits(0);
    let uid = fleet.uids()[EU].clone();
    fleet.declare(two_stages(), "bad").sync().exits(1);
    assert_eq!((&fleet.versions()[..2], &fleet.uids()[EU]), (&["bad", "1"].map(String::from)[..], &uid));
    assert_eq!(revisions(&fleet, "shop@eu"), [1]);
    assert!(fleet.world.release_status("shop").is_null());
}
