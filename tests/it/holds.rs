//! What cannot be undone waits for a person.

use crate::support::*;

/// Deploys the objects beside one that stays, then takes them out of the work tree and pushes that.
fn deploy_then_drop(world: &World, objects: &[Value], meanwhile: impl FnOnce()) {
    world.repo.put("anchor.yaml", &[config_map("anchor", "1")]).put("dropped.yaml", objects);
    world.deploy();
    meanwhile();
    world.repo.remove("dropped.yaml").push("Drop them");
}

/// Whether a held step says this word, in any case, and in the singular or plural.
fn says(step: &Step, word: &str) -> bool {
    let text = step.json.to_string().to_lowercase();
    text.split(|c: char| !c.is_alphanumeric())
        .any(|said| said == word || said.strip_suffix('s') == Some(word))
}

fn numbered(count: usize) -> Vec<Value> {
    (0..count).map(|number| config_map(&format!("n{number}"), "1")).collect()
}

#[test]
fn a_volume_claim_is_held_while_the_rest_goes_on_and_goes_once_approved() {
    let world = World::new();
    deploy_then_drop(&world, &[volume_claim("data"), config_map("plain", "1")], || ());
    let steps = ["hold PersistentVolumeClaim/data", "delete ConfigMap/plain"];

    world.diff().exits(1).has_steps(&steps);
    world.sync().exits(1).has_steps(&steps).mentions(&["approve"]);
    world.uid("PersistentVolumeClaim", "data");
    assert!(world.is_ready("deploy"));

    world.sync_with(&["--approve"]).exits(0).has_steps(&["delete PersistentVolumeClaim/data"]);
    assert!(!world.exists("PersistentVolumeClaim", "data"));
}

#[test]
fn a_hold_ends_when_the_object_is_wanted_again() {
    let world = World::new();
    deploy_then_drop(&world, &[volume_claim("data")], || ());
    let uid = world.uid("PersistentVolumeClaim", "data");
    world.sync().exits(1);

    world.repo.revert();

    world.sync_with(&["--approve"]).exits(0);
    assert_eq!(world.uid("PersistentVolumeClaim", "data"), uid);
}

#[test]
fn prune_always_needs_no_approval() {
    let world = World::new();
    deploy_then_drop(&world, &[volume_claim("scratch").annotated("moorline.dev/prune", "always")], || ());
    world.sync().exits(0).has_steps(&["delete PersistentVolumeClaim/scratch"]);
}

#[test]
fn a_namespace_is_held_and_the_reason_says_what_a_person_has_there() {
    let world = World::new();
    let home = world.unique("home");
    deploy_then_drop(&world, &[namespace(&home)], || {
        world.apply(&secret("notes", "mine").in_namespace(&home));
    });

    let sync = world.sync().exits(1).has_steps(&[&format!("hold Namespace/{home}")]);

    assert!(says(&sync.step("Namespace", &home), "secret"), "{sync}");
    world.uid("Namespace", &home);
}

#[test]
fn a_namespace_that_another_release_lives_in_stays_even_if_approved() {
    let world = World::new();
    let home = world.unique("home");
    world.repo.put_release("landlord", &[namespace(&home), config_map("anchor", "1")]);
    world.deploy();
    world.repo.put_release("lodger", &[config_map("belongings", "1").in_namespace(&home)]);
    world.deploy();

    world.repo.put_release("landlord", &[config_map("anchor", "1")]).push("Drop the Namespace");

    let sync = world.sync().exits(1).has_steps(&[&format!("hold Namespace/{home}")]);
    let reason = sync.step("Namespace", &home);
    assert!(says(&reason, "belongings") || says(&reason, "lodger"), "{sync}");
    world.sync_with(&["--approve"]).exits(1);
    world.uid("Namespace", &home);
}

#[test]
fn a_crd_is_held_and_the_reason_counts_its_instances() {
    let world = World::new();
    let widgets = world.custom_kind("Widget");
    deploy_then_drop(&world, &[widgets.definition()], || {
        for name in ["a", "b", "c", "d", "e", "f", "g"] {
            world.apply(&widgets.instance(name, json!({})));
        }
    });

    let sync =
        world.sync().exits(1).has_steps(&[&format!("hold CustomResourceDefinition/{}", widgets.name())]);

    assert!(says(&sync.step("CustomResourceDefinition", &widgets.name()), "7"), "{sync}");
    assert_eq!(world.list(&widgets.path()).len(), 7);
}

#[test]
fn a_crd_whose_instance_is_still_wanted_stays_even_if_approved() {
    let world = World::new();
    let widgets = world.custom_kind("Widget");
    world.repo.put("wanted.yaml", &[widgets.instance("wanted", json!({}))]);
    deploy_then_drop(&world, &[widgets.definition()], || ());

    world.sync_with(&["--approve"]).falls_short();

    world.uid("CustomResourceDefinition", &widgets.name());
    world.uid(&widgets.path(), "wanted");
}

#[test]
fn a_resource_that_owns_a_volume_claim_is_held_with_its_password() {
    let world = World::new();
    let databases = world.custom_kind("Database");
    world.apply(&databases.definition());
    let objects =
        [databases.instance("orders", json!({})), secret("login", "word"), config_map("plain", "1")];
    deploy_then_drop(&world, &objects, || {
        let owner = json!({
            "apiVersion": format!("{}/v1", databases.group),
            "kind": "Database",
            "name": "orders",
            "uid": world.uid(&databases.path(), "orders"),
        });
        world.apply(&volume_claim("tables").with("/metadata/ownerReferences", json!([owner])));
    });

    let sync = world.sync().exits(1);

    let sync = sync.has_steps(&["hold Database/orders", "hold Secret/login", "delete ConfigMap/plain"]);
    assert!(says(&sync.step("Database", "orders"), "tables"), "{sync}");
    world.uid(&databases.path(), "orders");
    world.uid("Secret", "login");
}

#[test]
fn a_release_that_renders_to_nothing_deletes_nothing() {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("a", "1")]);
    world.deploy();

    world.repo.write("shop/objects.yaml", "# Nothing here\n").push("Empty it");

    world.sync().exits(1).has_steps(&["hold ConfigMap/a"]);
    assert!(world.exists("ConfigMap", "a"));
}

#[test]
fn deleting_is_held_only_past_ten_objects_and_half_of_all() {
    for (total, dropped, held) in [(12, 11, true), (12, 10, false), (22, 11, false), (21, 11, true)] {
        let world = World::new();
        world.repo.put("all.yaml", &numbered(total));
        world.deploy();

        world.repo.put("all.yaml", &numbered(total - dropped)).push("Drop many");

        world.sync().exits(held.into());
        let left = if held { total } else { total - dropped };
        assert_eq!(world.managed("ConfigMap").len(), left, "dropping {dropped} of {total}");
    }
}

#[test]
fn removing_the_last_release_file_neither_deletes_nor_applies_another_environment() {
    let world = World::new();
    world.repo.put("moorline.yaml", &[release("shop", json!({"path": "staging"}))]);
    world.repo.put("staging/all.yaml", &[config_map("staging", "1")]);
    world.repo.put("production/all.yaml", &[config_map("production", "1")]);
    world.deploy();
    let uid = world.uid("ConfigMap", "staging");
    let mark = world.mark();

    world.repo.remove("moorline.yaml").push("Drop the releases");

    world.sync().falls_short().mentions(&["approve"]);
    world.managed_writes_since(mark).assert_none();

    world.sync_with(&["--approve"]).exits(0);
    assert_eq!(world.managed("ConfigMap"), ["production", "staging"]);
    assert_eq!(world.uid("ConfigMap", "staging"), uid);
}

#[test]
fn adding_the_first_release_file_deletes_nothing_without_approval() {
    let world = World::new();
    world
        .repo
        .put("shop/all.yaml", &[config_map("covered", "1")])
        .put("rest.yaml", &[config_map("left-out", "1")]);
    world.deploy();
    let uid = world.uid("ConfigMap", "covered");

    world.repo.put("shop/moorline.yaml", &[release("shop", json!({}))]).push("Declare a release");

    assert_eq!(world.sync().exits(1).step("ConfigMap", "left-out").action, "hold");
    assert_eq!(world.managed("ConfigMap"), ["covered", "left-out"]);

    world.sync_with(&["--approve"]).exits(0);
    assert_eq!(world.managed("ConfigMap"), ["covered"]);
    assert_eq!(world.uid("ConfigMap", "covered"), uid);
}

#[test]
fn adopting_a_secret_is_held_if_that_would_change_its_values() {
    let world = World::new();
    world.apply(&secret("differs", "live"));
    world.apply(&secret("equal", "live"));
    let live = world.field("Secret", "differs", "/data");
    world.repo.put("all.yaml", &[secret("differs", "from-git"), secret("equal", "live")]).push("First");

    world.sync().exits(1).has_steps(&["hold Secret/differs", "adopt Secret/equal"]);
    assert_eq!(world.field("Secret", "differs", "/data"), live);

    world.sync_with(&["--approve"]).exits(0).has_steps(&["adopt Secret/differs"]);
    assert_ne!(world.field("Secret", "differs", "/data"), live);
}
