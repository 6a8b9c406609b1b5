//! One pass: apply, health, and what it leaves in the cluster.

use crate::support::*;

#[test]
fn a_folder_of_manifests_is_created_updated_and_pruned() {
    let world = World::new();
    world.repo.put("web.yaml", &[deployment("web", image::GOOD), service("web")]);
    world.repo.put("settings.yaml", &[config_map("settings", "1")]);
    world.deploy().has_steps(&["create Deployment/web", "create Service/web", "create ConfigMap/settings"]);
    assert_eq!(world.field("Deployment", "web", "/status/availableReplicas"), 1);
    world.assert_converged();

    world.repo.put("web.yaml", &[deployment("web", image::GOOD)]);
    world.repo.put("settings.yaml", &[config_map("settings", "2")]);

    let report = world.deploy().has_steps(&["update ConfigMap/settings", "delete Service/web"]).json();
    assert_eq!(report["releases"][0]["name"], "deploy/deploy");
    assert_eq!(report["releases"][0]["commit"], world.repo.head());
    assert_eq!(world.setting("settings"), "2");
    assert!(!world.exists("Service", "web"));
    world.assert_converged();
}

#[test]
fn objects_are_labelled_on_their_own_metadata_only() {
    let world = World::new();
    world.repo.put_release("shop", &[deployment("web", image::GOOD)]);
    world.deploy();

    let live = world.get("Deployment", "web");
    let labels = json!({
        "moorline.dev/release": "shop",
        "moorline.dev/repository": "deploy",
        "moorline.dev/instance": world.state_namespace,
    });
    assert_eq!(live["metadata"]["labels"], labels);
    assert_eq!(live["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    let fields = live["metadata"]["managedFields"].as_array().unwrap();
    assert!(fields.iter().any(|entry| entry["manager"] == "moorline" && entry["operation"] == "Apply"));
}

#[test]
fn a_commit_that_changes_no_manifest_writes_no_object() {
    let world = World::new();
    world.repo.put("app.yaml", &app("web", "1"));
    world.deploy();
    let mark = world.mark();

    world.repo.write("README.md", "Words");
    world.deploy().has_steps(&[]);

    world.managed_writes_since(mark).assert_none();
}

#[test]
fn every_dry_run_comes_before_the_first_write_and_so_does_the_intent() {
    let world = World::new();
    world.repo.put("old.yaml", &[config_map("old", "1")]);
    world.deploy();
    let mark = world.mark();

    world.repo.put("app.yaml", &app("web", "1"));
    world.deploy();

    let calls = world.calls_since(mark);
    let first_write =
        calls.iter().position(|call| call.is_write() && call.namespace == world.namespace).unwrap();
    let before = Calls(calls[..first_write].to_vec());
    assert_eq!(before.dry_runs().named("web").len(), 4, "{calls:?}");
    assert!(
        !before.writes().resource("secrets").in_namespace(&world.state_namespace).is_empty(),
        "{calls:?}"
    );
}

#[test]
fn namespaces_come_before_configuration_and_that_before_workloads() {
    let world = World::new();
    let home = world.unique("home");
    let objects = [
        deployment("web", image::GOOD).in_namespace(&home),
        config_map("web", "1").in_namespace(&home),
        namespace(&home),
    ];
    world.repo.put("all.yaml", &objects);
    let mark = world.mark();

    world.deploy();

    let order: Vec<_> = world.managed_writes_since(mark).iter().map(|call| call.resource.clone()).collect();
    assert_eq!(order, ["namespaces", "configmaps", "deployments"]);
}

#[test]
fn a_releases_namespace_is_created_and_never_pruned() {
    let world = World::new();
    let home = world.unique("home");
    world.repo.put("moorline.yaml", &[release("shop", json!({"namespace": home}))]);
    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy();
    assert!(world.api.get("ConfigMap", &home, "a").is_some());

    world.run(&["uninstall", "shop", "--yes"]).exits(0);

    assert!(world.api.get("ConfigMap", &home, "a").is_none());
    world.uid("Namespace", &home);
}

#[test]
fn the_default_namespace_is_never_the_kubeconfigs() {
    let world = World::new();
    let name = world.unique("homeless");
    world.repo.put("a.yaml", &[config_map(&name, "1")]).push("First");
    let kubectl = world.tool(tools::KUBECTL).env("KUBECONFIG", &world.kubeconfig);
    kubectl.args(&["config", "set-context", "--current", "--namespace", &world.namespace]).run().exits(0);

    world.run(&["sync", &world.repo.url()]).exits(0);

    assert!(world.api.get("ConfigMap", "default", &name).is_some());
    assert!(!world.exists("ConfigMap", &name));
}

#[test]
fn sync_waits_for_a_running_job() {
    let world = World::new();
    world.repo.put("job.yaml", &[job("import", image::GATED)]).push("First");
    let mut sync = world.on_repo("sync").spawn();
    eventually_eq(|| world.field("Job", "import", "/status/active"), 1);
    assert_eq!(sync.process.wait(Duration::from_millis(500)), None);

    world.open_gate(image::GATED);

    sync.finish().exits(0);
    assert_eq!(world.field("Job", "import", "/status/succeeded"), 1);
}

#[test]
fn a_failed_job_ends_the_wait_at_once() {
    let world = World::new();
    world.repo.put("job.yaml", &[job("import", image::EXIT_1)]).push("First");
    world.sync_with(&["--timeout", "1h"]).exits(1).mentions(&["import"]);
    assert_eq!(condition(&world.release_status("deploy"), "Ready")["status"], "False");
}

#[test]
fn a_workload_that_cannot_start_says_why() {
    let world = World::new();
    world.repo.put("web.yaml", &[deployment("storefront", image::MISSING)]).push("First");
    world.sync_with(&["--timeout", "5s"]).exits(1).mentions(&["storefront", "ImagePullBackOff"]);
}

#[test]
fn with_no_wait_prune_follows_apply_whatever_the_health() {
    let world = World::new();
    world.repo.put("all.yaml", &[config_map("old", "1")]);
    world.deploy();

    world.repo.put("all.yaml", &[deployment("web", image::GATED)]).push("Swap");

    world.sync_with(&["--no-wait"]).exits(0).has_steps(&["create Deployment/web", "delete ConfigMap/old"]);
    assert!(!world.exists("ConfigMap", "old"));
}

#[test]
fn only_the_named_release_is_written() {
    let world = World::new();
    world.repo.put_release("one", &[config_map("a", "1")]).put_release("two", &[config_map("b", "1")]);
    world.repo.push("First");

    world.sync_with(&["--release", "two"]).exits(0);

    assert_eq!(world.managed("ConfigMap"), ["b"]);
}

#[test]
fn status_objects_show_conditions_and_events_and_can_be_deleted_without_loss() {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("a", "1"), config_map("b", "1")]);
    world.deploy();

    let status = world.release_status("shop");
    assert!(world.is_ready("shop"), "{status}");
    assert_eq!(status["status"]["phase"], "Ready");
    assert_eq!(status["status"]["observedGeneration"], status["metadata"]["generation"]);
    assert!(status["metadata"]["finalizers"].is_null());
    assert!(world.repository_status().to_string().contains(&world.repo.head()));
    let events = world.api.list("Event", &world.state_namespace, "");
    assert!(events.iter().any(|event| event["involvedObject"]["name"] == "deploy.shop"), "{events:?}");

    world.api.delete("Release", &world.state_namespace, "deploy.shop");
    world.api.delete("Repository", &world.state_namespace, "deploy");
    world.clear_cache();
    world.repo.put_release("shop", &[config_map("a", "1")]);

    world.deploy().has_steps(&["delete ConfigMap/b"]);
    assert!(world.is_ready("shop"));
}

#[test]
fn a_second_sync_names_the_lease_holder_and_writes_nothing() {
    let world = World::new();
    world.repo.put("job.yaml", &[job("import", image::GATED)]).push("First");
    let mut first = world.on_repo("sync").spawn();
    eventually("the first sync to apply", || world.exists("Job", "import"));
    let lease = world.api.list("Lease", &world.state_namespace, "").remove(0);

    world.repo.put("late.yaml", &[config_map("late", "1")]).push("Second");
    world.sync().falls_short().mentions(&[lease["spec"]["holderIdentity"].as_str().unwrap()]);
    assert!(!world.exists("ConfigMap", "late"));

    world.open_gate(image::GATED);
    first.finish().exits(0);
    world.sync().exits(0).has_steps(&["create ConfigMap/late"]);
}
