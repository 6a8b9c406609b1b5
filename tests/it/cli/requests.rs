//! `history`, `rollback`, `suspend`, `resume` and the finer points of `approve` and `uninstall`.

use super::*;

#[test]
fn a_rollback_goes_to_the_last_good_revision_or_a_named_one_and_stays_until_resumed() {
    let world = world_with_revisions(&["one", "two", "three"]);
    world.run(&["history", "shop"]).exits(0).mentions(&["Set it to one", "Test Author", "3 (in force)"]);

    world.run(&["rollback", "shop", "-o", "json"]).exits(0).has_steps(&["update ConfigMap/a"]);
    assert_eq!(world.setting("a"), "two");
    world.run(&["rollback", "shop", "9"]).exits(2).mentions(&["no revision 9"]);
    world.run(&["rollback", "shop", "1"]).exits(0);

    world.sync().exits(1);
    assert_eq!(world.setting("a"), "one");
    world.run(&["status"]).exits(1).mentions(&["1 (pinned)", "moorline resume"]);
    let history = world.run(&["history", "shop", "-o", "json"]).json();
    assert_eq!(history["releases"][0]["revisions"][0]["inForce"], true, "{history}");
    world.run(&["resume", "shop"]).exits(0);
    world.run(&["status"]).never_mentions(&["pinned"]);
    world.sync().exits(0);
    assert_eq!(world.setting("a"), "three");
}

#[test]
fn a_first_revision_has_nothing_to_roll_back_to() {
    let world = world_with_revisions(&["one"]);
    world.run(&["rollback", "shop"]).exits(2).mentions(&["moorline history deploy/shop"]);
    world.run(&["rollback", "shpo"]).exits(2).mentions(&["did you mean deploy/shop?"]);
}

#[test]
fn suspend_all_covers_every_repository() {
    let world = world_with_revisions(&["one"]);
    let other = world.another_repo("other");
    other.put("b.yaml", &[config_map("b", "1")]).push("First");
    world.run(&["sync", &other.url(), "-n", &world.namespace]).exits(0);

    let report = world.run(&["suspend", "--all", "--reason", "a freeze", "-o", "json"]).exits(0).json();

    let phases: Vec<_> =
        report["releases"].as_array().unwrap().iter().map(|it| (&it["name"], &it["phase"])).collect();
    assert_eq!(json!(phases), json!([["deploy/shop", "Suspended"], ["other/other", "Suspended"]]));
    world.repo.put_release("shop", &[config_map("a", "two")]).push("Change");
    world.sync().exits(1).mentions(&["a freeze"]);
    assert_eq!(world.setting("a"), "one");

    world.run(&["resume", "--all"]).exits(0);
    world.sync().exits(0).has_steps(&["update ConfigMap/a"]);
}

#[test]
fn suspending_all_of_nothing_is_an_error_as_it_may_be_the_wrong_cluster() {
    let world = World::new();
    world.run(&["suspend", "--all"]).exits(2).mentions(&["--context"]);
    world.run(&["suspend"]).exits(2).mentions(&["--all"]);
    world.calls().writes().assert_none();
}

#[test]
fn approve_refuses_an_object_that_is_ambiguous_or_not_held() {
    let world = World::new();
    let second = world.unique("second");
    world.api.apply("test", "", &namespace(&second));
    let claims = [volume_claim("data"), volume_claim("data").in_namespace(&second)];
    world.repo.put_release("shop", &[config_map("a", "1")]).put("shop/claims.yaml", &claims);
    world.deploy();
    world.run(&["approve", "shop"]).exits(0).mentions(&["Nothing is held"]);
    world.repo.remove("shop/claims.yaml").push("Drop the claims");
    world.sync().exits(1);
    let approve = |object: &str| world.run(&["approve", "shop", object, "--yes"]);

    approve("PersistentVolumeClaim/data").exits(2).mentions(&[&second, "Kind.group/namespace/name"]);
    approve("ConfigMap/a").exits(2).mentions(&["not held"]);
    assert_eq!(world.managed("PersistentVolumeClaim").len(), 2);

    approve(&format!("persistentvolumeclaim/{second}/data")).exits(1);
    assert_eq!(world.managed("PersistentVolumeClaim").len(), 1);
    world.uid("PersistentVolumeClaim", "data");
}

#[test]
fn uninstall_holds_data_unless_that_is_approved_too() {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("a", "1"), volume_claim("data")]);
    world.deploy();
    let uninstall = |flags: &[&str]| world.moorline(&["uninstall", "shop", "-o", "json"]).args(flags).run();
    let steps = ["delete ConfigMap/a", "hold PersistentVolumeClaim/data"];
    let mark = world.mark();

    uninstall(&[]).exits(2).has_steps(&steps).mentions(&["--yes"]);
    world.calls_since(mark).writes().assert_none();
    uninstall(&["--yes"]).exits(1).has_steps(&steps);
    world.uid("PersistentVolumeClaim", "data");

    uninstall(&["--yes", "--approve"]).exits(0).has_steps(&["delete PersistentVolumeClaim/data"]);
    world.run(&["uninstall", "--repository", "absent", "--yes"]).exits(2).mentions(&["absent", "deploy"]);
}
