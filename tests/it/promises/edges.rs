//! Corners where two releases, or a crash and a setting, meet.

use super::snapshot::assert_no_stray_state;
use crate::support::*;

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|number| config_map(&format!("n{number}"), "1")).collect()
}

/// Pushes the work tree, and gives the result of a sync that took the steps that `diff` showed.
#[track_caller]
fn sync_as_foretold(world: &World) -> Output {
    world.repo.push("Change");
    let (diff, sync) = (world.diff(), world.sync());
    assert_eq!(sync.actions(), diff.actions(), "\n{diff}\n{sync}");
    sync
}

#[test]
fn an_update_that_a_crash_cut_short_is_reverted_even_where_drift_is_not_repaired() {
    for mode in ["report", "ignore"] {
        let world = World::new();
        world.repo.put("moorline.yaml", &[release("app", json!({"drift": {"mode": mode}}))]);
        world.repo.put("a.yaml", &[config_map("a", "1")]);
        world.deploy();
        world.repo.put("a.yaml", &[config_map("a", "2")]).push("Change it");
        let proxy = FaultProxy::start(&world);
        proxy.once(|request| request.is_write() && request.path.ends_with("/configmaps/a"), Fault::KillAfter);
        assert_eq!(proxy.run(world.on_repo("sync")).code, None);

        world.repo.revert();

        world.sync().exits(0).has_steps(&["update ConfigMap/a"]);
        assert_eq!(world.setting("a"), "1");
    }
}

#[test]
fn a_revision_that_a_crash_left_half_stored_is_cleared_away() {
    let world = World::new();
    world.repo.put("a.yaml", &[secret("a", "first")]);
    world.deploy();
    world.repo.put("a.yaml", &[secret("a", "second")]).push("Change it");
    let proxy = FaultProxy::start(&world);
    let is_bucket =
        |request: &Passing| request.is_write() && request.path.contains("moorline.deploy.deploy.");
    proxy.once(is_bucket, Fault::KillAfter);
    assert_eq!(proxy.run(world.on_repo("sync")).code, None);

    world.repo.revert();

    world.sync().exits(0).has_steps(&[]);
    assert_no_stray_state(&world);
}

#[test]
fn a_mass_delete_is_counted_alike_whichever_release_is_quicker() {
    let world = World::new();
    world.repo.put_release("large", &numbered(12));
    world.repo.put_release("small", &[config_map("stays", "1"), config_map("goes", "1")]);
    world.deploy();
    world.repo.put_release("large", &[]).put_release("small", &[config_map("stays", "2")]).push("Drop most");
    let (diff, proxy) = (world.diff(), FaultProxy::start(&world));
    let (api, state) = (world.api.clone(), world.state_namespace.clone());
    let holds = move || api.get("Release", &state, "deploy.large").unwrap().to_string().contains("n11");
    let slow = |request: &Passing| request.is_write() && request.path.ends_with("/configmaps/stays");
    proxy.once(slow, Fault::before(move || eventually("the large release to hold", &holds)));

    let sync = proxy.run(world.on_repo("sync").args(&["-o", "json"]));

    assert_eq!(sync.actions(), diff.actions());
    assert!(world.exists("ConfigMap", "goes"));
}

#[test]
fn a_delete_is_foretold_when_another_release_adds_another_kind_of_that_name() {
    let world = World::new();
    world.repo.put_release("first", &[config_map("a", "1"), config_map("shared", "1")]);
    world.repo.put_release("second", &[config_map("b", "1")]);
    world.deploy();

    world.repo.put_release("first", &[config_map("a", "1")]);
    world.repo.put_release("second", &[config_map("b", "1"), secret("shared", "word")]);

    sync_as_foretold(&world).exits(0).has_steps(&["delete ConfigMap/shared", "create Secret/shared"]);
}

#[test]
fn an_object_that_leaves_one_release_for_two_others_goes_to_one() {
    let world = World::new();
    world.repo.put_release("old", &[config_map("anchor", "1"), config_map("prize", "1")]);
    world.deploy();

    world.repo.put_release("old", &[config_map("anchor", "1")]);
    world.repo.put_release("ash", &[config_map("prize", "ash")]);
    world.repo.put_release("beech", &[config_map("prize", "beech")]);

    sync_as_foretold(&world).exits(2).has_steps(&["move ConfigMap/prize"]);
    assert_eq!(world.setting("prize"), "ash");
}

/// Deploys a Namespace in one release and `inside` it in another, and takes the Namespace out of the work tree.
fn let_a_room(world: &World, lodger: Value, inside: Value) -> String {
    let home = world.unique("home");
    world.repo.put_release("landlord", &[namespace(&home), config_map("anchor", "1")]);
    world.repo.put_release("lodger", &[inside]);
    world.repo.put("lodger/moorline.yaml", &[release("lodger", lodger.with("/namespace", &*home))]);
    world.deploy();
    world.repo.put_release("landlord", &[config_map("anchor", "1")]);
    home
}

#[test]
fn an_approved_namespace_stays_for_what_a_release_that_never_prunes_keeps_there() {
    let world = World::new();
    let home = let_a_room(&world, json!({"prune": "never"}), config_map("belongings", "1"));
    world.repo.remove("lodger").push("Drop both");

    let steps = ["keep ConfigMap/belongings", &format!("hold Namespace/{home}")];
    world.sync_with(&["--approve", "--dry-run"]).has_steps(&steps);
    world.sync_with(&["--approve", "--timeout", "1s"]).exits(1).has_steps(&steps);
    world.uid("Namespace", &home);
}

#[test]
fn an_approved_namespace_stays_for_a_claim_that_was_approved_with_keep() {
    let world = World::new();
    let home = world.unique("home");
    world.repo.put("anchor.yaml", &[config_map("anchor", "1")]);
    world.repo.put("home.yaml", &[namespace(&home), volume_claim("data").in_namespace(&home)]);
    world.deploy();
    world.repo.remove("home.yaml").push("Drop both");
    world.sync().exits(1);

    world.run(&["approve", "deploy", "PersistentVolumeClaim/data", "--keep", "--yes"]);
    world.sync_with(&["--approve", "--timeout", "1s"]).exits(1).mentions(&["PersistentVolumeClaim/data"]);

    world.uid("Namespace", &home);
}

#[test]
fn an_approved_namespace_stays_for_a_wanted_object_that_has_an_owner() {
    let world = World::new();
    let home = let_a_room(&world, json!({}), config_map("belongings", "1"));
    let parent = world.apply(&service_account("parent").in_namespace(&home));
    let owner = json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "parent", "uid": parent["metadata"]["uid"]});
    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    world.api.patch("operator", "ConfigMap", &home, "belongings", &patch);
    world.repo.push("Drop the Namespace");

    world.sync_with(&["--approve", "--timeout", "1s"]).exits(1).mentions(&["belongings"]);

    world.uid("Namespace", &home);
}

#[test]
fn an_object_that_could_not_be_read_is_not_taken_for_absent_and_overwritten() {
    let world = World::new();
    let theirs = ["release", "repository", "instance"]
        .into_iter()
        .fold(config_map("theirs", "theirs"), |object, key| {
            object.labelled(&format!("moorline.dev/{key}"), "other")
        });
    world.apply(&theirs);
    world.repo.put("all.yaml", &[config_map("theirs", "ours"), service_account("new")]).push("Deploy");
    let proxy = FaultProxy::start(&world);
    let reads = |request: &Passing| request.method == "GET" && request.path.ends_with("/configmaps/theirs");
    proxy.once(reads, Fault::Status(403));

    proxy.run(world.on_repo("sync")).exits(2);

    assert_eq!(world.setting("theirs"), "theirs");
}

#[test]
fn replacing_what_may_own_volume_claims_is_held_where_they_cannot_be_listed() {
    let world = World::new();
    let database = |service: &str| {
        (deployment("database", image::GOOD).with("/kind", "StatefulSet").with("/spec/replicas", 0))
            .with("/spec/serviceName", service)
            .annotated("moorline.dev/replace", "true")
    };
    world.repo.put("all.yaml", &[database("old")]);
    world.deploy();
    world.repo.put("all.yaml", &[database("new")]).push("Change an immutable field");
    let proxy = FaultProxy::start(&world);
    proxy.always(|request| request.path.ends_with("/persistentvolumeclaims"), Fault::Status(403));

    proxy.run(world.on_repo("sync").args(&["-o", "json"])).exits(1).has_steps(&["hold StatefulSet/database"]);
}
