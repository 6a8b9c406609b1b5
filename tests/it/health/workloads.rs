//! Volume claims and update strategies.

use super::*;

fn workload(kind: &str, name: &str, image: &str) -> Value {
    let mut workload = deployment(name, image).with("/kind", kind);
    if kind == "DaemonSet" {
        workload["spec"].as_object_mut().unwrap().remove("replicas");
        return workload.with("/spec/template/spec/tolerations", json!([{"operator": "Exists"}]));
    }
    workload
}

/// The message of each object that is not ready.
fn unhealthy(sync: &Output) -> Vec<String> {
    let report = sync.json();
    report["releases"][0]["unhealthy"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["message"].to_string())
        .collect()
}

#[test]
fn a_claim_that_waits_for_its_first_pod_holds_up_no_wave() {
    let world = World::new();
    let class = |name: &str, mode: &str| {
        let name = world.unique(&format!("{UNAVAILABLE_STORAGE}-{name}"));
        let class =
            object("storage.k8s.io/v1", "StorageClass", &name).with("/provisioner", "example.com/none");
        world.apply(&class.with("/volumeBindingMode", mode));
        name
    };
    let (late, immediate) = (class("late", "WaitForFirstConsumer"), class("immediate", "Immediate"));
    let claim = |name: &str, class: &str| {
        volume_claim(name).with("/spec/storageClassName", class).annotated(WAVE, "-1")
    };
    let nightly = object("batch/v1", "CronJob", "nightly")
        .with("/spec", json!({"schedule": "0 0 1 1 *", "suspend": true}))
        .with("/spec/jobTemplate/spec", job("nightly", image::GOOD)["spec"].clone());
    declare(&world, json!({}), &[claim("data", &late), nightly]);
    world.deploy();
    assert_eq!(world.field("PersistentVolumeClaim", "data", "/status/phase"), "Pending");
    world.run(&["status", "shop"]).exits(0);

    // An account that may not read the class goes by the volume controller's Event.
    let user = format!("system:serviceaccount:{}:deployer", world.namespace);
    world.apply(&service_account("deployer"));
    world.apply(&binding("RoleBinding", "tenant", "cluster-admin", &user));
    let about = json!({"kind": "PersistentVolumeClaim", "namespace": world.namespace, "name": "data"});
    world.apply(
        &object("v1", "Event", "data.1")
            .with("/involvedObject", about)
            .with("/reason", "WaitForFirstConsumer"),
    );
    world.repo.put("shop/moorline.yaml", &[release("shop", json!({"serviceAccount": "deployer"}))]);
    world.deploy();

    world.repo.put("shop/moorline.yaml", &[release("shop", json!({}))]);
    world.repo.put("shop/more.yaml", &[claim("stuck", &immediate)]).push("More");
    let selected = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "stand-in"}}});
    world.patch_as("scheduler", "PersistentVolumeClaim", "data", selected);
    world
        .sync_with(&["--timeout", "200ms"])
        .exits(1)
        .mentions(&["data: not ready after", "stuck: not ready after"]);
}

#[test]
fn no_strategy_is_ready_without_a_ready_pod_and_a_pod_that_blocks_the_fix_is_named() {
    let world = World::new();
    let on_delete = json!({"type": "OnDelete"});
    let all_at_once = json!({"rollingUpdate": {"maxUnavailable": "100%", "maxSurge": 0}});
    let surge = json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
    let strategies = [
        ("StatefulSet", "rolling-set", "/spec/updateStrategy", json!({"type": "RollingUpdate"})),
        ("StatefulSet", "manual-set", "/spec/updateStrategy", on_delete.clone()),
        ("DaemonSet", "manual-agent", "/spec/updateStrategy", on_delete),
        ("StatefulSet", "partitioned", "/spec/updateStrategy", json!({"rollingUpdate": {"partition": 1}})),
        ("DaemonSet", "rolling-agent", "/spec/updateStrategy", all_at_once.clone()),
        ("DaemonSet", "surging-agent", "/spec/updateStrategy", surge),
        ("Deployment", "recreated", "/spec/strategy", json!({"type": "Recreate"})),
        ("Deployment", "all-at-once", "/spec/strategy", all_at_once),
    ];
    let push = |count: usize, image: &str| {
        let objects: Vec<_> = (strategies.iter().take(count))
            .map(|(kind, name, field, strategy)| workload(kind, name, image).with(field, strategy.clone()))
            .collect();
        declare(&world, json!({}), &objects);
        world.repo.push("Change");
    };
    let sync = || world.sync_with(&["--timeout", "200ms"]);

    push(strategies.len(), image::MISSING);
    sync().exits(1);
    eventually("every Pod to fail", || {
        let waiting = |pod: &&Value| pod["status"]["containerStatuses"][0]["state"]["waiting"].is_object();
        world.list("Pod").iter().filter(waiting).count() == strategies.len()
    });
    let broken = sync().exits(1).never_mentions(&["must be deleted"]);
    assert_eq!(unhealthy(&broken).len(), strategies.len(), "{broken}");

    push(3, image::GOOD);
    eventually("the three old Pods to be named", || {
        unhealthy(&sync()).iter().filter(|message| message.contains("`kubectl delete pod")).count() == 3
    });
    sync()
        .exits(1)
        .mentions(&["Pod rolling-set-0 is of an earlier revision"])
        .never_mentions(&[image::MISSING]);

    world.kubectl(&["delete", "pods", "--all", "--wait=false", "-n", &world.namespace]).exits(0);
    world.sync().exits(0);
}
