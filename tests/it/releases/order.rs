//! `dependsOn`, `requires` and waves.

use super::*;

#[test]
fn a_dependant_waits_while_others_go_on_and_starts_once_its_dependency_is_ready() {
    let world = World::new();
    declare(&world, "database", json!({}), &[deployment("database", image::GATED)]);
    declare(&world, "shop", json!({"dependsOn": ["database"]}), &[config_map("shop", "1")]);
    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    world.repo.push("First");

    let mut sync = world.on_repo("sync").spawn();
    eventually_eq(|| [phase(&world, "blog"), phase(&world, "shop")], ["Ready", "Waiting"]);
    assert!(message(&world, "shop").contains("release database"));
    assert!(!world.exists("ConfigMap", "shop"));
    world.open_gate(image::GATED);
    sync.finish().exits(0);
    assert_eq!(world.setting("shop"), "1");

    // A failed dependency holds back the new revision, but not the repair of the old.
    declare(&world, "database", json!({}), &[job("upgrade", image::EXIT_1)]);
    world.repo.put("shop/objects.yaml", &[config_map("shop", "2")]);
    world.delete("ConfigMap", "shop");
    push_and_sync(&world).exits(1).mentions(&["waiting for release database", "--override"]);
    assert_eq!(world.setting("shop"), "1");
    world.sync_with(&["--release", "shop"]).exits(1).has_steps(&[]);
    world.sync_with(&["--release", "shop", "--override"]).exits(0).has_steps(&["update ConfigMap/shop"]);
}

#[test]
fn the_daemon_starts_a_dependant_by_watch_after_an_object_and_another_repositorys_release() {
    let world = World::new();
    let (kind, platform) = (world.custom_kind("Bucket"), world.another_repo("platform"));
    let api_version = format!("{}/v1", kind.group);
    let bucket =
        json!({"apiVersion": api_version, "kind": "Bucket", "name": "assets", "ready": "self.status.ready"});
    declare(&world, "shop", json!({"dependsOn": [bucket, "platform/ingress"]}), &[config_map("shop", "1")]);
    declare(&world, "mail", json!({"dependsOn": ["shop"]}), &[config_map("mail", "1")]);
    world.repo.push("First");
    world.sync_with(&["--timeout", "100ms"]).exits(1).mentions(&["waiting for Bucket/assets"]).has_steps(&[]);
    let daemon = world.daemon_with(&["--poll", "1h"]);
    let says = |text: &str| daemon.eventually(text, || message(&world, "shop").contains(text));

    world.apply(&kind.definition());
    world.apply(&kind.instance("assets", json!({})).with("/status/ready", false));
    world.apply(&kind.instance("assets", json!({})).with("/status/ready", true));
    says("release platform/ingress");
    assert_eq!(world.managed("ConfigMap"), [""; 0]);

    platform.put_release("ingress", &[config_map("ingress", "1")]).push("First");
    world.run(&["sync", &platform.url(), "-n", &world.namespace]).exits(0);
    daemon.eventually("both to be Ready", || world.is_ready("shop") && world.is_ready("mail"));

    platform.remove("ingress").put_release("other", &[config_map("other", "1")]).push("Drop ingress");
    let sync = world.moorline(&["sync", &platform.url(), "-n", &world.namespace]);
    sync.run().exits(1).mentions(&["in use by release deploy/shop"]);
    world.run(&["uninstall", "shop", "--yes"]).exits(2).mentions(&["mail depends on it"]);
    world.run(&["uninstall", "mail", "--yes"]).exits(0);
    world.run(&["uninstall", "shop", "--yes"]).exits(0);
    sync.run().exits(0);
    assert_eq!(world.managed("ConfigMap"), ["other"]);
}

#[test]
fn diff_previews_a_whole_graph_in_which_one_releases_crds_and_namespace_serve_another() {
    let world = World::new();
    let (kind, home) = (world.custom_kind("Database"), world.unique("home"));
    let operator = [kind.definition(), namespace(&home), deployment("operator", image::GOOD)];
    declare(&world, "operator", json!({}), &operator);
    let requires = json!({"apis": [format!("{}/v1", kind.group)]});
    let spec = json!({"dependsOn": ["operator"], "namespace": home, "requires": requires});
    declare(&world, "database", spec, &[kind.instance("main", json!({}))]);
    let spec = json!({"dependsOn": ["database"], "namespace": home});
    declare(
        &world,
        "shop",
        spec,
        &[config_map("shop", "1"), job("migrate", image::GOOD).annotated(HOOK, "pre-sync")],
    );
    world.repo.push("First");

    let preview = world.diff().exits(1);
    world.calls().writes().assert_none();
    assert_eq!(preview.step("Database", "main").action, "create");
    assert_eq!(world.sync().exits(0).actions(), preview.actions());
    world.assert_converged();
}

#[test]
fn a_cycle_is_reported_as_its_path_and_stops_nothing_else() {
    let world = World::new();
    for (name, on) in [("a", json!(["b"])), ("b", json!(["c"])), ("c", json!(["a"])), ("free", json!([]))] {
        declare(&world, name, json!({"dependsOn": on}), &[config_map(name, "1")]);
    }
    push_and_sync(&world).exits(2).mentions(&["a -> b -> c -> a"]).has_steps(&["create ConfigMap/free"]);
}

#[test]
fn a_release_that_does_not_fit_is_skipped_installs_by_itself_and_stays_when_it_ceases_to_fit() {
    let world = World::new();
    let kind = world.custom_kind("Monitor");
    let api = format!("{}/v1", kind.group);
    declare(&world, "alerts", json!({"requires": {"apis": [api]}}), &[config_map("alerts", "1")]);
    declare(&world, "future", json!({"requires": {"kubernetes": ">=1.99"}}), &[config_map("future", "1")]);
    let on_aws = json!({"requires": {"clusterLabels": {"provider": "aws"}}});
    declare(&world, "storage", on_aws, &[config_map("storage", "1")]);
    push_and_sync(&world).exits(0).has_steps(&[]).mentions(&[
        &api,
        ">=1.99",
        "the cluster runs v1.",
        "provider=aws",
    ]);
    assert_eq!(["alerts", "future", "storage"].map(|name| phase(&world, name)), ["Skipped"; 3]);

    let daemon = world.daemon_with(&["--poll", "1h"]);
    daemon.eventually("the daemon's pass", || {
        !world.release_status("alerts")["spec"]["driftSchedule"].is_null()
    });
    world.apply(&kind.definition());
    daemon.eventually("the release to install", || world.is_ready("alerts"));
    daemon.terminate();

    world.delete("CustomResourceDefinition", &kind.name());
    eventually("the release to be skipped", || {
        world.sync().exits(0).has_steps(&[]);
        phase(&world, "alerts") == "Skipped"
    });
    assert_eq!(world.managed("ConfigMap"), ["alerts"]);
}

#[test]
fn a_wave_is_healthy_before_the_next_starts_and_waves_are_pruned_in_reverse() {
    let world = World::new();
    let waves = [
        config_map("last", "1").annotated("argocd.argoproj.io/sync-wave", "10"),
        config_map("second", "1").annotated(WAVE, "2"),
        deployment("first", image::GATED).annotated(WAVE, "-1"),
    ];
    world.repo.put("waves.yaml", &waves).put("stays.yaml", &[service_account("stays")]).push("First");
    let mark = world.mark();

    world.sync_with(&["--timeout", "300ms"]).exits(1).has_steps(&["create Deployment/first"]);
    world.open_gate(image::GATED);
    world.sync().exits(0);
    assert_eq!(written(&world, mark, "patch"), ["first", "stays", "second", "last"]);

    world.repo.remove("waves.yaml");
    world.deploy();
    assert_eq!(written(&world, mark, "delete"), ["last", "second", "first"]);
}
