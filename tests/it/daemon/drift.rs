//! Changes made in the cluster: which are undone, which are reported, and which are left alone.

use std::sync::Arc;

use super::*;

const ENV: &str = "/spec/template/spec/containers/0/env";

fn add_variable(world: &World) {
    world.edit(
        "Deployment",
        "web",
        json!([{"op": "add", "path": ENV, "value": [{"name": "DEBUG", "value": "1"}]}]),
    );
}

fn repairs(daemon: &Daemon) -> f64 {
    daemon.metric("moorline_drift_repairs_total", &[])
}

fn events(world: &World, reason: &str) -> String {
    let events = world.api.list("Event", &world.state_namespace, "");
    events
        .iter()
        .filter(|event| event["reason"] == reason)
        .map(|event| event["message"].to_string())
        .collect()
}

#[test]
fn an_object_that_is_edited_deleted_or_unlabelled_is_put_right() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    expect_repair(&world, &daemon, "a");

    world.delete("ConfigMap", "a");
    wait_for_setting(&world, &daemon, "a", "1");

    world.edit("ConfigMap", "a", json!({"metadata": {"labels": null}}));
    daemon.eventually("the labels to return", || world.owner("ConfigMap", "a") == "shop");
    assert_eq!(status(&world, "shop")["revision"], 1);
}

#[test]
fn a_variable_added_with_kubectl_is_reported_with_its_manager_and_removed() {
    let (world, daemon) = running(&[deployment("web", image::GOOD)]);

    add_variable(&world);

    daemon.eventually("the variable to go", || world.field("Deployment", "web", ENV).is_null());
    daemon.eventually("an Event", || events(&world, "Drifted").contains("by kubectl-edit"));
    assert!(events(&world, "Drifted").contains("env"), "{}", events(&world, "Drifted"));
    daemon.wait_for_log("by kubectl-edit");
}

#[test]
fn in_report_mode_drift_is_named_and_left() {
    let objects = [config_map("a", "1"), config_map("b", "1"), deployment("web", image::GOOD)];
    let (world, daemon) = running_with(json!({}), &objects, &["--drift", "report"]);
    let mark = world.mark();

    edit_by_hand(&world, "a");
    world.delete("ConfigMap", "b");
    add_variable(&world);

    eventually_eq(|| daemon.metric("moorline_drifted_objects", &[]), 3.0);
    world.run(&["status", "shop"]).mentions(&["data.key by kubectl-edit", "was deleted", "env"]);
    world.managed_writes_since(mark).assert_none();

    world.repo.put("shop/moorline.yaml", &[release("shop", json!({"drift": {"mode": "correct"}}))]);
    deploy(&world, &daemon);
    wait_for_setting(&world, &daemon, "a", "1");
    eventually_eq(|| status(&world, "shop")["drift"].clone(), json!([]));
}

#[test]
fn ignored_drift_stays_also_when_a_commit_changes_the_object() {
    let rule = json!({"kind": "ConfigMap", "name": "a", "paths": ["/data/key"]});
    let (world, daemon) = running_with(json!({"drift": {"ignore": [rule]}}), &[config_map("a", "1")], &[]);
    let other = release("other", json!({"drift": {"mode": "ignore"}}));
    world.repo.put_release("other", &[config_map("b", "1")]).put("other/moorline.yaml", &[other]);
    push(&world, &daemon);
    wait_for_phase(&world, &daemon, "other", "Ready");

    after_a_pass(&daemon, || ["a", "b"].map(|name| edit_by_hand(&world, name)));
    world.repo.put("shop/objects.yaml", &[config_map("a", "1").with("/data/more", "new")]);
    deploy(&world, &daemon);

    assert_eq!(world.field("ConfigMap", "a", "/data"), json!({"key": "by hand", "more": "new"}));
    assert_eq!(world.setting("b"), "by hand");
    assert_eq!(status(&world, "other")["drift"], json!([]));
}

#[test]
fn a_rollout_restart_and_what_controllers_inject_are_not_drift() {
    let (world, daemon) = running(&[config_map("a", "1"), deployment("web", image::GOOD)]);
    let mark = world.mark();

    after_a_pass(&daemon, || world.kubectl(&["rollout", "restart", "deployment/web"]));
    let injected = json!({"metadata": {"annotations": {"injected": "yes"}}, "data": {"ca.crt": "bundle"}});
    after_a_pass(&daemon, || world.patch_as("cainjector", "ConfigMap", "a", injected));
    deploy(&world, &daemon);

    world.managed_writes_since(mark).assert_none();
    assert_eq!(status(&world, "shop")["drift"], json!([]));
}

#[test]
fn pods_that_come_and_go_cause_no_dry_run_of_their_workload() {
    let (world, daemon) = running(&[deployment("web", image::GOOD)]);
    deploy(&world, &daemon);
    let (mark, pod) = (world.mark(), name_of(&world.list("Pod")[0]).to_owned());

    after_a_pass(&daemon, || world.delete("Pod", &pod));
    eventually("a new Pod", || world.list("Pod").iter().any(|new| name_of(new) != pod));
    eventually_eq(|| world.field("Deployment", "web", "/status/readyReplicas"), 1);
    deploy(&world, &daemon);

    world.calls_since(mark).dry_runs().assert_none();
}

#[test]
fn an_autoscaled_count_stays_through_a_commit_and_when_replicas_leaves_git() {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .with("/spec", json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 5}));
    let workload = deployment("web", image::GOOD);
    let (world, daemon) = running(&[workload.clone(), autoscaler.clone()]);
    let scale = json!({"spec": {"replicas": 3}});
    after_a_pass(&daemon, || world.patch_as("kube-controller-manager", "Deployment", "web/scale", scale));

    let mut workload = workload.labelled("version", "2");
    for _ in 0..2 {
        world.repo.put_release("shop", &[workload.clone(), autoscaler.clone()]);
        deploy(&world, &daemon);
        assert_eq!(world.field("Deployment", "web", "/metadata/labels/version"), "2");
        assert_eq!(world.field("Deployment", "web", "/spec/replicas"), 3);
        workload["spec"].as_object_mut().unwrap().remove("replicas");
    }
    assert_eq!(repairs(&daemon), 0.0);
}

#[test]
fn a_fight_backs_off_and_names_the_field_and_the_rival_while_other_drift_is_repaired() {
    let (world, daemon) = running(&[config_map("a", "1"), config_map("b", "1")]);
    let waits = || status(&world, "shop")["waits"].to_string();

    daemon.eventually("the daemon to back off", || {
        world.patch_as("rival", "ConfigMap", "a", json!({"data": {"key": "mine"}}));
        waits().contains("backing off")
    });

    assert!(waits().contains("data.key by rival"), "{}", waits());
    assert!(repairs(&daemon) <= 6.0);
    expect_repair(&world, &daemon, "b");
}

#[test]
fn a_delete_that_a_broken_watch_missed_is_found_on_the_relist() {
    let world = World::new();
    set(&world.repo, "1");
    let proxy = FaultProxy::start(&world);
    let daemon = world.on_repo("run").args(&NO_POLL).kubeconfig(&proxy.kubeconfig).daemon();
    deploy(&world, &daemon);
    expect_repair(&world, &daemon, "a");
    let config_maps = |request: &Passing| request.path.ends_with("/configmaps");

    proxy.always(config_maps, Fault::Status(503));
    proxy.cut_watches();
    eventually("the watch to be down", || proxy.faults() > 0);
    world.delete("ConfigMap", "a");
    proxy.clear();
    proxy.always(move |request| config_maps(request) && request.is_watch(), Fault::Status(410));

    wait_for_setting(&world, &daemon, "a", "1");
}

#[test]
fn drift_that_arrives_during_a_deploy_is_repaired_after_it() {
    let world = Arc::new(World::new());
    world.repo.put_release("shop", &[config_map("a", "1"), config_map("b", "1")]);
    let proxy = FaultProxy::start(&world);
    let daemon = world.on_repo("run").args(&NO_POLL).kubeconfig(&proxy.kubeconfig).daemon();
    deploy(&world, &daemon);
    let (mark, meddler) = (world.mark(), world.clone());
    let writes_a = |request: &Passing| request.is_write() && request.path.ends_with("/configmaps/a");
    proxy.once(writes_a, Fault::before(move || edit_by_hand(&meddler, "b")));

    world.repo.put_release("shop", &[config_map("a", "2"), config_map("b", "1")]);
    deploy(&world, &daemon);

    wait_for_setting(&world, &daemon, "b", "1");
    let mut written: Vec<_> = world.managed_writes_since(mark).iter().map(|call| call.name.clone()).collect();
    written.dedup();
    assert_eq!(written, ["a", "b"]);
}

#[test]
fn releases_of_all_repositories_share_one_labelled_watch_for_a_kind() {
    let world = World::new();
    let entries = ["one", "two", "three"].map(|name| listed_repo(&world, name).1);
    let daemon = run_config(&world, &write_config(&world, json!({"repositories": entries}))).daemon();
    for name in ["one", "two", "three"] {
        wait_for_setting(&world, &daemon, name, "1");
        expect_repair(&world, &daemon, name);
    }

    let watches = world.calls().verb("watch").resource("configmaps");
    assert!(watches.len() == 1 && watches[0].uri.contains("labelSelector"), "{watches:?}");
}
