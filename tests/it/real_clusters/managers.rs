//! Telling people's changes, and those of the tool before, from those of controllers.

use super::*;

#[test]
fn what_a_persons_client_adds_is_drift_and_what_may_be_a_controllers_stays() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("a", "1"), idle("web")]);
    world.deploy();
    let people =
        ["node-fetch", "dashboard", "Mozilla", "k9s", "python-requests", "OpenAPI-Generator", "acme-cli"];
    for manager in people.into_iter().chain(["manager", "ca-injector", "meshd"]) {
        world.patch_as(manager, "ConfigMap", "a", json!({"data": {manager: "added"}}));
    }
    world.patch_as(
        "rancher",
        "Deployment",
        "web",
        json!({}).annotated("field.cattle.io/publicEndpoints", "[]"),
    );
    let restart = json!({}).annotated("kubectl.kubernetes.io/restartedAt", "2026-01-01T00:00:00Z");
    world.patch_as("node-fetch", "Deployment", "web", json!({"spec": {"template": restart}}));

    let diff = world.diff().exits(1).has_steps(&["update ConfigMap/a"]).mentions(&["data.meshd by meshd"]);
    let drifted = diff.step("ConfigMap", "a").json["drifted"].take();
    for manager in people {
        let field = json!({"path": format!("data.{manager}"), "manager": manager});
        assert!(drifted.as_array().unwrap().contains(&field), "{drifted}");
    }
    world.sync().exits(0).has_steps(&["update ConfigMap/a"]);

    let kept = json!({"key": "1", "manager": "added", "ca-injector": "added", "meshd": "added"});
    assert_eq!(world.field("ConfigMap", "a", "/data"), kept);
    world.assert_converged();
}

#[test]
fn an_object_that_helm_created_with_duplicates_is_adopted() {
    let world = World::new();
    let container = |field: &str| format!("/spec/template/spec/containers/0/{field}");
    let web = idle("web")
        .with(&container("env"), json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]))
        .with(
            &container("ports"),
            json!([{"name": "a", "containerPort": 80}, {"name": "b", "containerPort": 80}]),
        );
    let created = world.api.create("helm", &world.namespace, &web);
    declare(&world, "shop", json!({}), &[web]);

    deploys(&world, &["adopt Deployment/web"]);

    assert_eq!(world.field("Deployment", "web", &container("env")), json!([{"name": "A", "value": "2"}]));
    assert_eq!(
        Some(&world.field("Deployment", "web", &container("ports"))),
        created.pointer(&container("ports"))
    );
}

#[test]
fn an_object_is_adopted_whole_from_any_tool_that_wrote_its_manifest() {
    let world = World::new();
    let (env, old) = ("/spec/template/spec/containers/0/env", json!([{"name": "OLD", "value": "1"}]));
    world.api.create("shipit", &world.namespace, &idle("web").with(env, old.clone()));
    world.apply_as("rollit", &config_map("a", "1").with("/data/dropped", "1"));
    world.patch_as("meshd", "ConfigMap", "a", json!({"data": {"ca": "1"}}));
    world.api.create("bootstrap", &world.namespace, &config_map("partial", "1").with("/data/theirs", "1"));
    let version =
        |web| declare(&world, "shop", json!({}), &[web, config_map("a", "1"), config_map("partial", "2")]);

    version(idle("web").with(env, old));
    deploys(&world, &["adopt ConfigMap/a", "adopt ConfigMap/partial", "adopt Deployment/web"]);
    assert_eq!(world.field("Deployment", "web", "/metadata/generation"), 1);
    assert_eq!(world.field("ConfigMap", "a", "/data"), json!({"key": "1", "ca": "1"}));
    assert_eq!(world.field("ConfigMap", "partial", "/data"), json!({"key": "2", "theirs": "1"}));

    version(idle("web"));
    deploys(&world, &["update Deployment/web"]);
    assert_eq!(world.field("Deployment", "web", env), Value::Null);
}
