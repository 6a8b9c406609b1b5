//! Manifests and clusters on which a naive apply never settles, or needs a second run.

use crate::support::*;

#[test]
fn a_key_that_leaves_string_data_leaves_the_secret() {
    let world = World::new();
    world.repo.put("secret.yaml", &[secret("login", "word").with("/stringData/old", "word")]);
    world.deploy();

    world.repo.put("secret.yaml", &[secret("login", "word")]);

    world.deploy().has_steps(&["update Secret/login"]);
    assert_eq!(world.field("Secret", "login", "/data"), json!({"password": "d29yZA=="}));
    world.assert_converged();
}

#[test]
fn forms_that_the_server_normalises_leave_no_lasting_diff() {
    let world = World::new();
    let web = deployment("web", image::GOOD)
        .with("/metadata/creationTimestamp", Value::Null)
        .with("/metadata/annotations", json!({}))
        .with("/spec/strategy", json!({}))
        .with("/spec/template/metadata/creationTimestamp", Value::Null)
        .with("/spec/template/spec/volumes", json!([]))
        .with("/spec/template/spec/containers/0/env", Value::Null)
        .with(
            "/spec/template/spec/containers/0/resources/limits",
            json!({"cpu": "1000m", "memory": "1024Mi"}),
        )
        .with("/status", json!({"replicas": 9}));
    let claim = json!({"metadata": {"name": "data"}, "spec": volume_claim("data")["spec"]});
    let database = deployment("database", image::GOOD)
        .with("/kind", "StatefulSet")
        .with("/spec/serviceName", "database")
        .with("/spec/volumeClaimTemplates", json!([claim]));
    let empty = object("v1", "ConfigMap", "empty").with("/data", Value::Null);
    let service = service("web").with("/status/loadBalancer", json!({}));
    world.repo.put("all.yaml", &[web, database, empty, service]);

    world.deploy();

    world.assert_converged();
    world.repo.edit("all.yaml", r#""1000m""#, "1").push("Say the same another way");
    world.diff().exits(0);
}

#[test]
fn an_aggregated_cluster_role_keeps_its_rules() {
    // With no controller to put them back, even a brief wipe shows.
    let world = World::light();
    let role = rbac("ClusterRole", "monitoring")
        .with("/aggregationRule/clusterRoleSelectors", json!([{"matchLabels": {"monitoring": "true"}}]))
        .with("/rules", json!([]));
    world.repo.put("role.yaml", std::slice::from_ref(&role));
    world.deploy();
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let aggregated = rbac("ClusterRole", "monitoring").with("/rules", rules.clone());
    world.apply_as("clusterrole-aggregation-controller", &aggregated);
    world.assert_converged();

    world.repo.put("role.yaml", &[role.labelled("team", "platform")]);

    world.deploy().has_steps(&["update ClusterRole/monitoring"]);
    assert_eq!(world.field("ClusterRole", "monitoring", "/rules"), rules);
}

/// Pushes; `diff` shows the steps, and one `sync` takes them.
#[track_caller]
fn goes_in_at_once(world: &World, steps: &[&str]) {
    world.repo.push("Both at once");
    world.diff().exits(1).has_steps(steps);
    world.sync().exits(0).has_steps(steps);
    world.assert_converged();
}

#[test]
fn a_crd_and_its_instance_go_in_together() {
    let world = World::new();
    let widgets = world.custom_kind("Widget");
    world.repo.put("all.yaml", &[widgets.instance("first", json!({"size": 1})), widgets.definition()]);

    goes_in_at_once(
        &world,
        &[&format!("create CustomResourceDefinition/{}", widgets.name()), "create Widget/first"],
    );

    assert_eq!(world.field(&widgets.path(), "first", "/spec/size"), 1);
}

#[test]
fn a_new_crd_field_and_its_use_go_in_together() {
    let world = World::new();
    let widgets = world.custom_kind("Widget");
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let before =
        [widgets.definition_with_spec(schema.clone()), widgets.instance("first", json!({"size": 1}))];
    world.repo.put("all.yaml", &before);
    world.deploy();

    let after = [
        widgets.definition_with_spec(schema.with("/properties/colour/type", "string")),
        widgets.instance("first", json!({"size": 1, "colour": "red"})),
    ];
    world.repo.put("all.yaml", &after);

    goes_in_at_once(
        &world,
        &[&format!("update CustomResourceDefinition/{}", widgets.name()), "update Widget/first"],
    );
    assert_eq!(world.field(&widgets.path(), "first", "/spec/colour"), "red");
}

#[test]
fn a_namespace_and_its_contents_go_in_together() {
    let world = World::new();
    let home = world.unique("home");
    world.repo.put("all.yaml", &[config_map("inside", "1").in_namespace(&home), namespace(&home)]);

    goes_in_at_once(&world, &[&format!("create Namespace/{home}"), "create ConfigMap/inside"]);

    assert!(world.api.get("ConfigMap", &home, "inside").is_some());
}

/// What aggregated discovery says of a kind's group, or null.
fn freshness(world: &World, kind: &CustomKind) -> Value {
    let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let groups =
        web::send(world.api.request(http::Method::GET, "/apis").header("accept", accept)).unwrap().json();
    let group = groups["items"].as_array().unwrap().iter().find(|group| name_of(group) == kind.group);
    group.map(|group| group["versions"][0]["freshness"].clone()).unwrap_or_default()
}

/// Points a served group at a Service that does not exist. Returns the APIService's name.
fn take_backend_away(world: &World, kind: &CustomKind) -> String {
    let name = format!("v1.{}", kind.group);
    eventually("the group to be registered", || world.exists("APIService", &name));
    let patch = json!({
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
        "spec": {"service": {"namespace": world.namespace, "name": "absent"}, "insecureSkipTLSVerify": true},
    });
    world.edit("APIService", &name, patch);
    eventually_eq(|| world.api.read(&format!("/apis/{}/v1", kind.group)).status, 503);
    eventually_eq(|| freshness(world, kind), "Stale");
    name
}

#[test]
fn a_dead_api_service_stops_no_other_release_and_its_objects_are_not_taken_for_absent() {
    let world = World::light();
    let widgets = world.custom_kind("Widget");
    world.apply(&widgets.definition());
    let [wanted, dropped] = ["wanted", "dropped"].map(|name| widgets.instance(name, json!({})));
    world
        .repo
        .put_release("widgets", &[wanted.clone(), dropped])
        .put_release("plain", &[config_map("a", "1")]);
    world.deploy();
    let uid = world.uid(&widgets.path(), "wanted");
    let api_service = take_backend_away(&world, &widgets);

    world
        .repo
        .put_release("widgets", &[wanted])
        .put_release("plain", &[config_map("a", "2")])
        .push("Change both");

    world.sync_with(&["--timeout", "5s"]).falls_short().mentions(&[&widgets.group]);
    assert_eq!(world.setting("a"), "2");
    assert!(world.is_ready("plain"));

    world.delete("APIService", &api_service);
    eventually_eq(|| world.api.read(&format!("/apis/{}/v1/widgets", widgets.group)).status, 200);
    eventually_eq(|| freshness(&world, &widgets), "Current");
    world.sync().exits(0).has_steps(&["delete Widget/dropped"]);
    assert_eq!(world.uid(&widgets.path(), "wanted"), uid);
}
