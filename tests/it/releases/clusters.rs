//! Releases on other clusters, with their state kept at home.

use std::path::Path;

use super::*;

fn cluster(name: &str, kubeconfig: &Path) -> Value {
    json!({"name": name, "kubeconfig": kubeconfig})
}

fn edge() -> (Api, std::path::PathBuf) {
    let plane = Plane::second();
    (plane.api.clone(), plane.kubeconfig(&plane.new_admin()))
}

fn setting(api: &Api, namespace: &str, name: &str) -> Value {
    api.get("ConfigMap", namespace, name).unwrap_or_default()["data"]["key"].clone()
}

#[track_caller]
fn sync(world: &World, clusters: Value) -> Output {
    world.repo.push("Change");
    world.run(&["sync", "--config", &config(world, json!({}), clusters), "-o", "json"])
}

#[test]
fn one_commit_reaches_the_cluster_that_is_up_and_the_other_once_it_is_back() {
    let (world, remote) = (World::new(), World::on(Plane::second()));
    let mut proxy = FaultProxy::start(&remote);
    let clusters = json!([cluster("edge", &proxy.kubeconfig).with("/labels/provider", "aws")]);
    let version = |number: &str| {
        let objects = [config_map("shop", number), config_map(&format!("only-{number}"), "x")];
        declare(&world, "near", json!({}), &objects);
        let spec = json!({"cluster": "edge", "requires": {"clusterLabels": {"provider": "aws"}}});
        declare(&world, "far", spec, &objects);
    };
    version("1");
    sync(&world, clusters.clone()).exits(0);
    assert_eq!(setting(&remote.api, &world.namespace, "shop"), "1");
    assert_eq!(remote.api.get("Namespace", "", &world.state_namespace), None);

    proxy.server.stop();
    version("2");
    sync(&world, clusters.clone()).exits(2).mentions(&["deploy/far: cannot reach the cluster"]);
    assert_eq!([phase(&world, "near"), phase(&world, "far")], ["Ready", "Failed"]);
    assert_eq!(world.managed("ConfigMap"), ["only-2", "shop"]);

    proxy.always(|_| true, Fault::Hang);
    proxy.server.resume();
    version("3");
    world.repo.push("Third");
    let daemon = world.moorline(&["run", "--config", &config(&world, json!({}), clusters)]).daemon();
    eventually_eq(|| world.managed("ConfigMap"), ["only-3", "shop"]);
    assert_eq!(setting(&remote.api, &world.namespace, "shop"), "1");

    proxy.clear();
    proxy.server.stop();
    proxy.server.resume();
    daemon.eventually("the far release", || world.is_ready("far"));
    assert_eq!(setting(&remote.api, &world.namespace, "only-1"), Value::Null);
    remote.api.delete("ConfigMap", &world.namespace, "shop");
    eventually_eq(|| setting(&remote.api, &world.namespace, "shop"), "3");
}

#[test]
fn a_cluster_that_left_the_config_or_was_rebuilt_is_reported_and_can_be_forgotten() {
    let (world, (api, kubeconfig)) = (World::new(), edge());
    declare(&world, "far", json!({"cluster": "edge"}), &[config_map("shop", "1")]);
    declare(&world, "gone", json!({"cluster": "edge"}), &[config_map("gone", "1")]);
    sync(&world, json!([cluster("edge", &kubeconfig)])).exits(0);

    world.repo.remove("gone");
    let ways_out = ["not in the config", "uninstall --keep deploy/far", "uninstall --keep deploy/gone"];
    sync(&world, json!([])).exits(2).mentions(&ways_out);
    world.run(&["uninstall", "--keep", "gone", "--yes"]).exits(0).mentions(&["forgot"]);

    // The name now stands for a cluster that has never seen the release.
    let rebuilt = json!([cluster("edge", &world.kubeconfig)]);
    sync(&world, rebuilt.clone()).exits(2).mentions(&["rebuilt", "uninstall --keep deploy/far"]);
    assert!(!world.exists("ConfigMap", "shop"));
    let config = config(&world, json!({}), rebuilt.clone());
    world.run(&["uninstall", "far", "--yes", "--config", &config]).exits(2).mentions(&["rebuilt"]);
    world.run(&["uninstall", "--keep", "far", "--yes", "--config", &config]).exits(0);
    world.run(&["resume", "far", "--config", &config]).exits(0);
    sync(&world, rebuilt).exits(0).has_steps(&["create ConfigMap/shop"]);

    assert_eq!(world.release_status("gone"), Value::Null);
    assert_eq!(["shop", "gone"].map(|name| setting(&api, &world.namespace, name)), ["1", "1"]);
}

#[test]
fn a_release_that_changes_cluster_or_namespace_is_healthy_in_the_new_before_the_old_goes() {
    let (world, (api, kubeconfig)) = (World::new(), edge());
    let (clusters, other) = (json!([cluster("edge", &kubeconfig)]), world.unique("other"));
    let shop = config_map("shop", "1");
    declare(&world, "shop", json!({"cluster": "edge"}), std::slice::from_ref(&shop));
    sync(&world, clusters.clone()).exits(0);

    let slow = [shop.clone(), deployment("web", image::GATED)];
    declare(&world, "shop", json!({"health": {"timeout": "300ms"}}), &slow);
    sync(&world, clusters.clone()).exits(1);
    assert_eq!([world.setting("shop"), setting(&api, &world.namespace, "shop")], ["1", "1"]);
    world.open_gate(image::GATED);
    declare(&world, "shop", json!({}), &slow);
    sync(&world, clusters.clone()).exits(0).has_steps(&["delete ConfigMap/shop"]);
    assert_eq!(setting(&api, &world.namespace, "shop"), Value::Null);

    let mark = world.mark();
    declare(&world, "shop", json!({"namespace": other}), &[shop]);
    sync(&world, clusters).exits(0);
    let writes = world.managed_writes_since(mark).named("shop");
    let order: Vec<_> = writes.iter().map(|call| (&*call.verb, &call.namespace)).collect();
    assert_eq!(order, [("patch", &other), ("delete", &world.namespace)]);
}

#[test]
fn moving_between_two_names_for_one_cluster_deletes_nothing() {
    let world = World::new();
    let clusters = json!([cluster("one", &world.kubeconfig), cluster("two", &world.kubeconfig)]);
    let objects = [config_map("shop", "1"), volume_claim("data")];
    declare(&world, "shop", json!({}), &objects);
    sync(&world, clusters.clone()).exits(0);

    for name in ["one", "two"] {
        declare(&world, "shop", json!({"cluster": name}), &objects);
        world.repo.push("Name the cluster");
        let config = config(&world, json!({}), clusters.clone());
        world.run(&["diff", "--config", &config, "-o", "json"]).exits(0).has_steps(&[]);
        sync(&world, clusters.clone()).exits(0).has_steps(&[]);
    }
    world.repo.remove("shop");
    declare(&world, "renamed", json!({"cluster": "one"}), &objects);
    sync(&world, clusters).exits(0);

    assert_eq!(world.owner("ConfigMap", "shop"), "renamed");
    assert_eq!(written(&world, Mark::default(), "delete"), [""; 0]);
}
