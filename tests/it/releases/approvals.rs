//! What an approval covers, and deletes that wait for a release which has never rendered.

use super::*;

/// Deletes the claim, and makes another with the same labels. Gives its UID.
fn make_again(world: &World, name: &str) -> String {
    let labels = world.field("PersistentVolumeClaim", name, "/metadata/labels");
    world.delete("PersistentVolumeClaim", name);
    eventually("the claim to go", || !world.exists("PersistentVolumeClaim", name));
    world.apply(&volume_claim(name).with("/metadata/labels", labels));
    world.uid("PersistentVolumeClaim", name)
}

fn break_release(world: &World, name: &str) {
    world.repo.put_release(name, &[]).write(&format!("{name}/objects.yaml"), "kind: [");
}

#[test]
fn an_approval_given_while_another_release_is_broken_does_not_cover_a_new_claim() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[volume_claim("data"), config_map("shop", "1")]);
    declare(&world, "other", json!({}), &[config_map("other", "1")]);
    world.deploy();
    world.repo.remove("shop/objects.yaml");
    break_release(&world, "other");
    push_and_sync(&world).exits(2);

    let daemon = world.daemon();
    daemon.wait_for_log("took the Lease");
    daemon.wait_for_log("read the source");
    world.run(&["approve", "shop", "--yes"]).exits(1);
    daemon.terminate();
    let uid = make_again(&world, "data");
    declare(&world, "other", json!({}), &[config_map("other", "1")]);

    push_and_sync(&world).exits(1).has_steps(&["hold PersistentVolumeClaim/data", "delete ConfigMap/shop"]);
    assert_eq!(world.uid("PersistentVolumeClaim", "data"), uid);
}

#[test]
fn an_approved_uninstall_that_has_to_wait_does_not_cover_a_new_claim() {
    let world = World::new();
    let kind = world.custom_kind("Order");
    world.apply(&kind.definition());
    let spec = json!({"usedBy": [{"apiVersion": format!("{}/v1", kind.group), "kind": "Order"}]});
    declare(&world, "shop", spec, &[volume_claim("data"), volume_claim("same")]);
    world.deploy();
    world.apply(&kind.instance("open", json!({})));
    world.run(&["uninstall", "shop", "--yes", "--approve"]).exits(1).mentions(&["in use"]);

    let uid = make_again(&world, "data");
    world.delete(&kind.path(), "open");

    world
        .sync()
        .exits(1)
        .has_steps(&["hold PersistentVolumeClaim/data", "delete PersistentVolumeClaim/same"]);
    assert_eq!(world.uid("PersistentVolumeClaim", "data"), uid);
}

#[test]
fn an_approved_replacement_does_not_cover_a_new_claim() {
    let world = World::new();
    let claim = volume_claim("data").annotated("moorline.dev/replace", "true");
    declare(&world, "shop", json!({}), std::slice::from_ref(&claim));
    world.deploy();
    declare(&world, "shop", json!({}), &[claim.with("/spec/accessModes", json!(["ReadWriteMany"]))]);
    push_and_sync(&world).exits(1).has_steps(&["hold PersistentVolumeClaim/data"]);

    let uid = make_again(&world, "data");
    world.run(&["approve", "shop", "--yes"]).exits(1);

    assert_eq!(world.uid("PersistentVolumeClaim", "data"), uid);
}

#[test]
fn deletes_that_wait_for_a_release_which_never_rendered_can_be_approved() {
    for has_daemon in [false, true] {
        let world = World::new();
        declare(&world, "old", json!({}), &[config_map("old", "1"), volume_claim("data")]);
        declare(&world, "shop", json!({}), &[config_map("shop", "1"), config_map("extra", "1")]);
        world.deploy();
        break_release(&world, "draft");
        push_and_sync(&world).exits(2);
        world.repo.remove("old");
        declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
        world.repo.push("Drop some");

        let words = ["unknown what release draft wants", "approve deploy/old", "approve deploy/shop"];
        world.diff().exits(2).has_steps(&[]).mentions(&words);
        world
            .sync_with(&["--approve"])
            .exits(2)
            .has_steps(&[])
            .mentions(&words)
            .never_mentions(&["new release"]);
        let daemon = has_daemon.then(|| world.daemon());
        daemon.iter().for_each(|daemon| daemon.wait_for_log("read the source"));

        world.run(&["approve", "old", "--yes"]).exits(1).mentions(&["destroy the data"]);
        assert_eq!(world.managed("ConfigMap"), ["extra", "shop"]);
        world.uid("PersistentVolumeClaim", "data");
        world.run(&["approve", "old", "--yes"]).exits(0);
        world.run(&["approve", "shop", "--yes"]).exits(0);
        assert_eq!(world.managed("ConfigMap"), ["shop"]);
        assert!(!world.exists("PersistentVolumeClaim", "data"));
    }
}

#[test]
fn deletes_that_waited_for_a_release_go_unasked_once_it_renders() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), config_map("extra", "1")]);
    world.deploy();
    break_release(&world, "draft");
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    push_and_sync(&world).exits(2).has_steps(&[]);

    declare(&world, "draft", json!({}), &[config_map("draft", "1")]);
    world.deploy().has_steps(&["create ConfigMap/draft", "delete ConfigMap/extra"]);
}

#[test]
fn a_mass_delete_that_waited_for_a_draft_is_then_held() {
    let world = World::new();
    let settings = |count| (0..count).map(|n| config_map(&format!("c-{n}"), "1")).collect::<Vec<_>>();
    declare(&world, "shop", json!({}), &settings(16));
    world.deploy();
    world.repo.put_release("draft", &[]).write("draft/objects.yaml", "kind: [");
    declare(&world, "shop", json!({}), &settings(2));
    push_and_sync(&world).exits(2);

    let output = world.run(&["approve", "shop", "--yes"]);

    assert_eq!(world.managed("ConfigMap").len(), 16, "{output}");
}
