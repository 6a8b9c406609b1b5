//! Stored state that is damaged or deleted.

use super::*;

const HEAD: &str = "moorline.deploy.shop";

fn state_secrets(world: &World) -> Vec<String> {
    let secrets = world.api.list("Secret", &world.state_namespace, "");
    secrets.iter().map(|secret| name_of(secret).to_owned()).collect()
}

#[test]
fn a_damaged_head_stops_only_its_release_and_can_be_adopted_afresh() {
    let world = World::new();
    let install = job("install", image::GOOD).annotated("helm.sh/hook", "pre-install");
    let objects = [secret("login", "x{{ randAlphaNum 12 }}"), config_map("shop", "1"), install];
    declare_chart(&world, "shop", json!({}), &yaml(&objects));
    declare(&world, "other", json!({}), &[config_map("other", "1"), config_map("extra", "1")]);
    world.deploy();
    let password = world.field("Secret", "login", "/data");
    world.api.patch("test", "Secret", &world.state_namespace, HEAD, &json!({"data": {"state": "H4sIAAAA"}}));
    let stored = state_secrets(&world);

    declare(&world, "other", json!({}), &[config_map("other", "2")]);
    world.repo.push("Change the other");
    let daemon = world.daemon();
    daemon.eventually("the other release", || {
        world.setting("other") == "2" && phase(&world, "shop") == "Failed"
    });
    daemon.eventually("the delete to wait", || message(&world, "other").contains("deletes wait"));
    let way_out = format!("kubectl delete secret {HEAD} --namespace {}", world.state_namespace);
    assert!(message(&world, "shop").contains(&way_out), "{}", message(&world, "shop"));
    assert!(stored.iter().all(|name| state_secrets(&world).contains(name)));
    for verb in ["suspend", "resume"] {
        world.run(&[verb, "--all"]);
        assert_eq!(phase(&world, "other") == "Suspended", verb == "suspend");
    }

    let mark = world.mark();
    world.api.delete("Secret", &world.state_namespace, HEAD);
    daemon.eventually("the adoption", || {
        phase(&world, "shop") == "Held" && !world.exists("ConfigMap", "extra")
    });
    assert_eq!(world.field("Secret", "login", "/data"), password);
    world.run(&["approve", "shop", "--yes"]).exits(0);
    world.managed_writes_since(mark).named("install").assert_none();
}

#[test]
fn a_daemon_stores_again_the_state_that_is_deleted_under_it() {
    let world = World::new();
    let many = |value| (0..70).map(|number| config_map(&format!("shop-{number}"), value)).collect::<Vec<_>>();
    declare(&world, "shop", json!({}), &many("1"));
    world.deploy();
    declare(&world, "shop", json!({}), &many("2"));
    world.repo.push("Second");
    let daemon = world.daemon();
    daemon.wait_for_log("revision 2 is deployed");

    world
        .tool(tools::KUBECTL)
        .args(&["delete", "secrets", "--all", "-n", &world.state_namespace])
        .run()
        .exits(0);

    daemon.eventually("the state to be whole", || {
        let is_back =
            ["moorline.deploy", HEAD].iter().all(|name| state_secrets(&world).contains(&name.to_string()));
        is_back && world.run(&["history", "shop"]).code == Some(0) && history(&world) == ["2 deployed"]
    });
    daemon.kill();
    declare(&world, "shop", json!({}), &many("2")[1..]);
    world.deploy().has_steps(&["delete ConfigMap/shop-0"]);
    world.run(&["rollback", "shop"]).exits(0);
    assert_eq!(world.setting("shop-0"), "2");
}

#[test]
fn a_damaged_repository_record_has_a_way_out() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.deploy();

    let cut = json!({"data": {"state": "H4sIAAAA"}});
    world.api.patch("test", "Secret", &world.state_namespace, "moorline.deploy", &cut);

    world.sync().exits(2).mentions(&["kubectl delete"]);
}
