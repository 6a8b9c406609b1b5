//! `status`

use super::*;

#[test]
fn status_works_from_the_stored_state_when_the_status_objects_are_gone() {
    let world = world_with_revisions(&["one", "two"]);
    world.run(&["suspend", "shop", "--reason", "an incident"]).exits(0);
    world.api.delete("Release", &world.state_namespace, "deploy.shop");
    world.api.delete("Repository", &world.state_namespace, "deploy");

    world.run(&["status"]).exits(1).mentions(&[
        "deploy/shop",
        "Suspended",
        "an incident",
        &world.repo.head()[..7],
    ]);

    let release = &world.run(&["status", "shop", "-o", "json"]).json()["releases"][0];
    assert_eq!(json!([release["revision"], release["inventory"][0]["name"]]), json!([2, "a"]));
    assert_eq!(release["suspension"]["reason"], "an incident");
}

#[test]
fn damaged_state_is_an_error_that_hides_no_release() {
    let world = world_with_revisions(&["one"]);
    let head = world.api.get("Secret", &world.state_namespace, "moorline.deploy.shop").unwrap();
    let torn: serde_json::Map<_, _> =
        head["data"].as_object().unwrap().keys().map(|key| (key.clone(), json!("dG9ybg=="))).collect();
    world.api.patch("test", "Secret", &world.state_namespace, "moorline.deploy.shop", &json!({"data": torn}));

    world.run(&["status"]).exits(2).mentions(&["damaged", "deploy/shop", "Ready"]);
}

#[test]
fn a_reader_of_the_status_objects_needs_no_right_to_secrets() {
    let mut world = world_with_revisions(&["one"]);
    let (reader, role) = (world.plane.new_user(), world.unique("reader"));
    let rules =
        json!([{"apiGroups": ["moorline.dev"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    world.apply(&rbac("ClusterRole", &role).with("/rules", rules));
    world.api.apply("test", &world.state_namespace, &binding("RoleBinding", "reader", &role, &reader.name));
    world.act_as(reader);

    eventually("the binding to count", || world.run(&["status"]).code == Some(0));

    world.run(&["status", "shop", "--wait", "--commit", &world.repo.head()]).exits(0).mentions(&["Ready"]);
}

#[test]
fn one_releases_objects_show_their_health_as_of_now() {
    let world = World::new();
    world.repo.put_release("shop", &[deployment("web", image::MISSING), config_map("a", "1")]).push("First");
    world.sync_with(&["--no-wait"]).exits(0);
    world.delete("ConfigMap", "a");

    let status = world.run(&["status", "shop", "-o", "json"]).exits(1).json();

    let objects = status["releases"][0]["inventory"].as_array().unwrap();
    let health: Vec<_> = objects.iter().map(|object| (&object["name"], &object["health"])).collect();
    assert_eq!(json!(health), json!([["a", "Missing"], ["web", "Progressing"]]));
}

#[test]
fn status_shows_the_version_of_a_source_and_when_a_window_closes() {
    let world = World::new();
    let upstream = world.another_repo("upstream");
    let commit = upstream.put("a.yaml", &[config_map("a", "1")]).push("First");
    upstream.tag("v1.2.3");
    let server = GitServer::public(&upstream);
    let spec = json!({
        "source": {"git": {"url": server.url(&upstream), "ref": "semver:^1"}},
        "windows": [{"deny": "7 3 29 2 *", "duration": "1m"}],
    });
    world.repo.put("moorline.yaml", &[release("shop", spec)]);
    world.deploy();

    world.run(&["status"]).exits(0).mentions(&["v1.2.3", &commit[..12], "open until 20", "-02-29 03:07 UTC"]);
}

#[test]
fn a_cluster_that_moorline_has_never_touched_has_no_releases() {
    let world = World::on(Plane::second());
    world.run(&["status"]).exits(0).mentions(&["No releases"]);
    world.calls().writes().assert_none();
}
