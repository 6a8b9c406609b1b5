//! `drift.ignore`.

use super::*;

const CONTAINERS: &str = "/spec/template/spec/containers";

#[test]
fn a_path_with_a_star_keeps_the_live_value_in_every_item_of_the_named_group() {
    let world = World::new();
    let path = format!("{CONTAINERS}/*/resources");
    let version = |group: &str, image: &str| {
        let container = |name| json!({"name": name, "image": image, "resources": {"requests": {"cpu": "1"}}});
        let rule = json!({"group": group, "kind": "Deployment", "paths": [path]});
        let web = idle("web").with(CONTAINERS, json!([container("a"), container("b")]));
        declare(&world, "shop", json!({"drift": {"ignore": [rule]}}), &[web]);
    };
    let requests = || {
        [0, 1].map(|at| world.field("Deployment", "web", &format!("{CONTAINERS}/{at}/resources/requests")))
    };
    version("apps", image::GOOD);
    world.deploy();

    world.kubectl(&["set", "resources", "deployment/web", "--requests=cpu=2,memory=1Gi"]);
    world.assert_converged();
    version("apps", image::GOOD_V2);
    deploys(&world, &["update Deployment/web"]);
    assert_eq!(requests(), [0, 1].map(|_| json!({"cpu": "2", "memory": "1Gi"})));

    version("", image::GOOD_V2);
    deploys(&world, &["update Deployment/web"]);
    assert_eq!(requests(), [0, 1].map(|_| json!({"cpu": "1"})));
}

#[test]
fn the_fields_of_a_listed_manager_keep_their_live_value_in_diffs_repairs_and_deploys() {
    let world = World::new();
    let version = |team: &str| {
        let rules = json!([{"kind": "Service", "managers": ["router"]}, {"managers": ["kubectl-patch"]}]);
        let web = service("web").with("/spec/ports/0/targetPort", 8080);
        let objects =
            [web, config_map("a", team).with("/data/other", "1")].map(|it| it.labelled("team", team));
        declare(&world, "shop", json!({"drift": {"ignore": rules}}), &objects);
    };
    version("a");
    world.deploy();
    let routed = json!({"selector": {"app": "canary"}, "ports": [{"port": 80, "protocol": "TCP", "targetPort": 9090}]});
    world.patch_as("router", "Service", "web", json!({"spec": routed}));
    world.patch_as("kubectl-patch", "ConfigMap", "a", json!({"data": {"key": "mine", "added": "mine"}}));
    world.assert_converged();

    world.patch_as("router", "ConfigMap", "a", json!({"data": {"other": "2"}}));
    world.sync().exits(0).has_steps(&["update ConfigMap/a"]);
    for team in ["b", "c"] {
        version(team);
        deploys(&world, &["update ConfigMap/a", "update Service/web"]);
    }

    assert_eq!(world.field("ConfigMap", "a", "/data"), json!({"key": "mine", "added": "mine", "other": "1"}));
    let spec = world.field("Service", "web", "/spec");
    assert_eq!([&spec["selector"], &spec["ports"]], [&routed["selector"], &routed["ports"]]);
}

#[test]
fn a_rule_that_cannot_work_is_an_error() {
    let world = World::new();
    for (rule, cause) in [
        (json!({"kind": "Service"}), "needs `paths` or `managers`"),
        (json!({"managers": ["moorline"]}), "moorline itself"),
        (json!({"group": "apps/v1", "paths": ["/spec"]}), "must have no version"),
    ] {
        declare(&world, "shop", json!({"drift": {"ignore": [rule]}}), &[config_map("a", "1")]);
        world.repo.push("Add a rule");
        world.diff().exits(2).mentions(&["shop/moorline.yaml:", "drift.ignore", cause]);
    }
}
