//! How the fields and annotations of Kustomizations decide what is applied and deleted.

use super::*;

fn marked(name: &str, value: &str, key: &str, says: &str) -> Value {
    config_map(name, value).annotated(&format!("kustomize.toolkit.fluxcd.io/{key}"), says)
}

#[track_caller]
fn approved_sync(world: &World, subject: &str) -> Output {
    world.repo.push(subject);
    world.sync_with(&[&FROM_FLUX[..], &["--approve"]].concat())
}

#[test]
fn the_annotations_on_objects_are_honoured() {
    let world = World::new();
    let objects = |value| {
        [
            marked("once", value, "ssa", "IfNotPresent"),
            marked("ignored", value, "ssa", "Ignore"),
            marked("paused", value, "reconcile", "disabled"),
            marked("kept", value, "prune", "Disabled"),
            marked("forced", value, "force", "enabled").with("/immutable", true),
        ]
    };
    let declared = [
        kustomization(&world, "a", "./a", json!({})),
        kustomization(&world, "b", "./b", json!({"force": true})),
    ];
    let put = |value| {
        let immutable = config_map("all-forced", value).with("/immutable", true);
        world.repo.put("a/a.yaml", &objects(value)).put("b/b.yaml", &[immutable]);
    };
    world.repo.put("cluster/all.yaml", &declared).put("a/stays.yaml", &[config_map("stays", "1")]);
    put("1");
    approved_sync(&world, "Add").exits(0);
    assert!(!world.exists("ConfigMap", "ignored") && !world.exists("ConfigMap", "paused"));

    put("2");
    approved_sync(&world, "Change").exits(0);
    assert_eq!(
        ["once", "kept", "forced", "all-forced"].map(|name| world.setting(name)),
        ["1", "2", "2", "2"]
    );

    world.repo.remove("a/a.yaml");
    approved_sync(&world, "Drop").exits(0);
    assert_eq!(["once", "kept", "forced"].map(|name| world.exists("ConfigMap", name)), [false, true, false]);
}

#[test]
fn prune_deletion_policy_and_suspend_decide_what_goes() {
    let world = World::new();
    let specs = [
        ("mirrors", json!({})),
        ("unpruned", json!({"prune": false})),
        ("orphans", json!({"deletionPolicy": "Orphan"})),
        ("deletes", json!({"prune": false, "deletionPolicy": "Delete"})),
        ("suspended", json!({})),
    ];
    for (name, spec) in &specs {
        let declared = kustomization(&world, name, name, spec.clone());
        world.repo.put(&format!("cluster/{name}.yaml"), &[declared]);
        world.repo.put(
            &format!("{name}/a.yaml"),
            &[config_map(name, "1"), config_map(&format!("{name}-old"), "1")],
        );
    }
    world.repo.put("cluster/stays.yaml", &[config_map("stays", "1").in_namespace(&world.namespace)]);
    approved_sync(&world, "Add").exits(0);
    let left =
        |suffix| specs.each_ref().map(|(name, _)| world.exists("ConfigMap", &format!("{name}{suffix}")));

    let suspended = kustomization(&world, "suspended", "suspended", json!({"suspend": true}));
    world.repo.put("cluster/suspended.yaml", &[suspended]);
    for (name, _) in &specs {
        world.repo.put(&format!("{name}/a.yaml"), &[config_map(name, "2")]);
    }
    let sync = approved_sync(&world, "Drop the old objects");
    assert_eq!(left("-old"), [false, true, false, true, true], "{sync}");
    assert_eq!([world.setting("unpruned"), world.setting("suspended")], ["2", "1"]);

    for (name, _) in &specs {
        world.repo.remove(&format!("cluster/{name}.yaml"));
    }
    let sync = approved_sync(&world, "Drop the Kustomizations");
    assert_eq!(left(""), [false, true, true, false, true], "{sync}");
}

#[test]
fn an_object_that_two_releases_declare_goes_with_the_last() {
    let world = World::new();
    let put = |name: &str, more: &[Value]| {
        world.repo.put(&format!("{name}/a.yaml"), &[&[config_map(name, "1")], more].concat());
    };
    world.repo.put("cluster/all.yaml", &["a", "b"].map(|name| kustomization(&world, name, name, json!({}))));
    put("a", &[config_map("shared", "1")]);
    put("b", &[config_map("shared", "1")]);
    approved_sync(&world, "Add").exits(0);
    world.diff_with(&FROM_FLUX).exits(0);
    let (uid, labels) =
        (world.uid("ConfigMap", "shared"), world.field("ConfigMap", "shared", "/metadata/labels"));
    let (owner, other) =
        if labels["kustomize.toolkit.fluxcd.io/name"] == "a" { ("a", "b") } else { ("b", "a") };

    put(other, &[config_map("shared", "2")]);
    approved_sync(&world, "Disagree").exits(0).has_steps(&[]).mentions(&["shared"]);

    put(owner, &[]);
    approved_sync(&world, "Drop it from its owner").exits(0);
    assert_eq!((world.uid("ConfigMap", "shared"), world.setting("shared")), (uid, json!("2")));

    put(other, &[]);
    approved_sync(&world, "Drop it").exits(0).has_steps(&["delete ConfigMap/shared"]);
}

#[test]
fn a_release_waits_for_the_health_checks_of_what_it_depends_on() {
    let world = World::new();
    let checks = json!([{"kind": "Deployment", "name": "db", "namespace": world.namespace}]);
    let declared = [
        kustomization(&world, "db", "./db", json!({"healthChecks": checks, "timeout": "5s"})),
        kustomization(&world, "app", "./app", json!({"dependsOn": [{"name": "db"}]})),
    ];
    world.repo.put("cluster/all.yaml", &declared).put("app/a.yaml", &[config_map("app", "1")]);
    world.repo.put("db/a.yaml", &[deployment("db", image::GATED)]).push("Add");

    let sync = world.sync_with(&[&FROM_FLUX[..], &["--timeout", "8s"]].concat()).falls_short();
    assert!(world.exists("Deployment", "db") && !world.exists("ConfigMap", "app"), "{sync}");

    world.open_gate(image::GATED);
    eventually("the database is up", || world.field("Deployment", "db", "/status/availableReplicas") == 1);
    world.sync_with(&FROM_FLUX).exits(0).has_steps(&["create ConfigMap/app"]);
}
