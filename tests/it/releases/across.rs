//! Safety rules that span clusters or repositories.

use super::*;

fn second_cluster(name: &str) -> (Api, Value) {
    let plane = Plane::second();
    (plane.api.clone(), json!([{"name": name, "kubeconfig": plane.kubeconfig(&plane.new_admin())}]))
}

fn settings(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|number| config_map(&format!("{prefix}-{number}"), "1")).collect()
}

#[test]
fn a_commit_that_drops_most_of_two_clusters_is_held_however_slow_one_render_is() {
    let (mut world, (edge, clusters)) = (World::new(), second_cluster("edge"));
    let helm = HeldHelm::install(&mut world);
    let version = |count| {
        declare(&world, "near", json!({}), &settings("near", count));
        declare_chart(&world, "far", json!({"cluster": "edge"}), &yaml(&settings("far", count)));
        world.repo.push("Change");
        world.moorline(&["sync", "--config", &config(&world, json!({}), clusters.clone()), "-o", "json"])
    };
    version(40).run().exits(0);

    helm.hold();
    let mut sync = version(10).spawn();
    helm.wait_until_called();
    let is_whole = || world.managed("ConfigMap").len() == 40;
    throughout(Duration::from_secs(6), "nothing is deleted during the render", is_whole);
    helm.release();

    let steps = sync.finish().exits(1).mentions(&["60 of the repository's 80"]).steps();
    assert_eq!(steps.iter().map(|step| &*step.action).collect::<Vec<_>>(), ["hold"; 60]);
    assert_eq!(edge.list("ConfigMap", &world.namespace, "moorline.dev/release=far").len(), 40);
}

#[test]
fn a_cluster_that_is_down_does_not_dilute_a_mass_delete_on_another() {
    let (world, remote) = (World::new(), World::on(Plane::second()));
    let mut proxy = FaultProxy::start(&remote);
    let config = config(&world, json!({}), json!([{"name": "edge", "kubeconfig": proxy.kubeconfig}]));
    let version = |count| {
        declare(&world, "near", json!({}), &settings("near", count));
        declare_chart(&world, "far", json!({"cluster": "edge"}), &yaml(&settings("far", count)));
        world.repo.push("Change");
        world.run(&["sync", "--config", &config])
    };
    version(16).exits(0);

    proxy.server.stop();
    version(2).exits(2);

    assert_eq!(world.managed("ConfigMap").len(), 16);
}

/// `deploy/shop` depends on `base/db`. Gives `base`, and a config with both repositories.
fn dependent_repositories(world: &World) -> (Repo, String) {
    let base = world.another_repo("base");
    base.put_release("db", &[deployment("db", image::GOOD)]);
    base.put_release("other", &[config_map("other", "1")]).push("First");
    set_shop(world, "1");
    let entries = [&world.repo, &base].map(|repo| json!({"url": repo.url(), "namespace": world.namespace}));
    let config = world.file("config.yaml", yaml(&[json!({"repositories": entries})]));
    world.run(&["sync", "--config", &config]).exits(0);
    (base, config)
}

fn set_shop(world: &World, value: &str) {
    declare(world, "shop", json!({"dependsOn": ["base/db"]}), &[config_map("shop", value)]);
    world.repo.push("Change shop");
}

#[test]
fn a_dependency_in_another_repository_stays_with_the_status_objects_gone() {
    let world = World::new();
    let (base, config) = dependent_repositories(&world);
    let uid = world.uid("Deployment", "db");
    for name in ["deploy.shop", "base.db"] {
        world.api.delete("Release", &world.state_namespace, name);
    }

    base.remove("db").push("Drop the database");
    world.run(&["sync", "--config", &config, "--name", "base"]).exits(1).mentions(&["release deploy/shop"]);
    assert_eq!(world.uid("Deployment", "db"), uid);

    world.run(&["uninstall", "shop", "--yes"]).exits(0);
    world.run(&["sync", "--config", &config, "--name", "base"]).exits(0);
    assert!(!world.exists("Deployment", "db"));
}

#[test]
fn the_stored_state_says_whether_a_dependency_is_deployed() {
    let world = World::new();
    let (base, config) = dependent_repositories(&world);
    let sync = |name| world.run(&["sync", "--config", &config, "--name", name, "--timeout", "300ms"]);
    world.api.delete("Release", &world.state_namespace, "base.db");
    set_shop(&world, "2");
    sync("deploy").exits(0);

    base.put_release("db", &[deployment("db", image::MISSING)]).push("Break it");
    sync("base").exits(1);
    let forged = json!({"status": {"phase": "Ready"}});
    world.api.patch("kubectl-edit", "Release", &world.state_namespace, "base.db/status", &forged);
    set_shop(&world, "3");
    sync("deploy").exits(1).mentions(&["waiting for release base/db"]);
    assert_eq!(world.setting("shop"), "2");
}

#[test]
fn one_sync_of_two_repositories_waits_for_the_dependencys_new_commit() {
    let world = World::new();
    let (base, config) = dependent_repositories(&world);
    base.put_release("db", &[deployment("db", image::MISSING)]).push("Break it");
    set_shop(&world, "2");

    world.run(&["sync", "--config", &config, "--timeout", "2s"]).exits(1);

    assert_eq!(world.setting("shop"), "1");
}

#[test]
fn a_push_waits_for_a_dependencys_push_that_its_daemon_has_not_seen_yet() {
    let world = World::new();
    let (base, _) = dependent_repositories(&world);
    let server = GitServer::start(&base, Scheme::Http, None);
    let follow = ["run", &server.url(&base), "--name", "base", "-n", &world.namespace, "--poll", "1h"];
    let daemons = [world.moorline(&follow).daemon(), world.daemon()];
    daemons.iter().for_each(|daemon| daemon.wait_for_log("is deployed"));

    base.put_release("db", &[deployment("db", image::GATED)]).push("Upgrade it");
    set_shop(&world, "2");

    let image = || world.field("Deployment", "db", "/spec/template/spec/containers/0/image");
    daemons[1].eventually("shop to wait", || phase(&world, "shop") == "Waiting" && image() == image::GATED);
    throughout(Duration::from_secs(2), "shop is not deployed", || world.setting("shop") == "1");
    world.open_gate(image::GATED);
    daemons[1].eventually("shop to follow", || world.setting("shop") == "2");
}

#[test]
fn objects_of_a_release_that_was_forgotten_with_its_cluster_are_a_held_adoption() {
    let (world, (edge, clusters)) = (World::new(), second_cluster("eu"));
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.repo.push("First");
    let sync = |name: &str| {
        let config = config(&world, json!({"name": name, "cluster": "eu"}), clusters.clone());
        world.run(&["sync", "--config", &config, "-o", "json"])
    };
    let live = || edge.get("ConfigMap", &world.namespace, "shop").unwrap()["metadata"].clone();
    sync("eu").exits(0);
    let uid = live()["uid"].clone();
    sync("eu-west").exits(2).mentions(&["belongs to release eu/shop"]);

    world.run(&["uninstall", "--repository", "eu", "--keep", "--yes"]).exits(0).mentions(&["forgot"]);
    sync("eu-west").exits(1).has_steps(&["hold ConfigMap/shop"]).mentions(&["eu/shop"]);

    let config = world.path("config.yaml");
    world.run(&["approve", "shop", "--yes", "--config", config.to_str().unwrap()]).exits(0);
    assert_eq!((&live()["uid"], &live()["labels"]["moorline.dev/repository"]), (&uid, &json!("eu-west")));
    sync("eu-west").exits(0).has_steps(&[]);
}

#[test]
fn a_sync_into_another_namespace_does_not_take_over_a_daemons_repository() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), secret("login", "1")]);
    world.repo.push("First");
    let daemon = world.daemon_with(&["--name", "prod"]);
    daemon.wait_for_log("is deployed");
    daemon.terminate();

    let output = world.run(&["sync", &world.repo.url(), "-n", &world.unique("scratch")]);

    assert!(world.exists("Secret", "login"), "prod's objects were deleted\n{output}");
}

#[test]
fn an_override_into_another_namespace_does_not_delete_a_running_daemons_objects() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1"), secret("login", "1")]);
    world.repo.push("First");
    let daemon = world.daemon_with(&["--name", "prod"]);
    daemon.wait_for_log("is deployed");
    let uid = world.uid("Secret", "login");

    let output = world.run(&["sync", &world.repo.url(), "-n", &world.unique("scratch"), "--override"]);

    assert_eq!(world.field("Secret", "login", "/metadata/uid"), uid, "{output}");
}

#[test]
fn a_held_adoption_from_a_forgotten_release_runs_no_install_hook() {
    let (world, (_edge, clusters)) = (World::new(), second_cluster("eu"));
    let seed = config_map("seed", "1")
        .annotated("helm.sh/hook", "pre-install")
        .annotated("helm.sh/hook-delete-policy", "hook-succeeded");
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1"), seed]));
    world.repo.push("First");
    let sync = |name: &str| {
        let entry =
            json!({"url": world.repo.url(), "namespace": world.namespace, "name": name, "cluster": "eu"});
        let config =
            world.file("config.yaml", yaml(&[json!({"repositories": [entry], "clusters": clusters})]));
        world.run(&["sync", "--config", &config, "-o", "json"])
    };
    sync("eu").exits(0);
    world.run(&["uninstall", "--repository", "eu", "--keep", "--yes"]).exits(0);

    sync("eu-west").exits(1).has_steps(&["hold ConfigMap/shop"]);
}

#[test]
fn deleting_a_status_object_does_not_make_a_failed_dependency_ready() {
    let world = World::new();
    let (base, config) = dependent_repositories(&world);
    let sync = |name| world.run(&["sync", "--config", &config, "--name", name, "--timeout", "300ms"]);
    base.write("db/objects.yaml", "kind: [").push("Break it");
    sync("base").exits(2);
    set_shop(&world, "2");
    sync("deploy").exits(1).mentions(&["waiting for release base/db"]);

    world.api.delete("Release", &world.state_namespace, "base.db");

    sync("deploy").exits(1).mentions(&["waiting for release base/db"]);
}

#[test]
fn a_dependency_whose_daemon_is_dead_is_not_ready() {
    let world = World::new();
    let (base, _) = dependent_repositories(&world);
    let daemon = world.moorline(&["run", &base.url(), "-n", &world.namespace]).daemon();
    daemon.wait_for_log("read the source");
    daemon.terminate();
    world.run(&["status", "base/db"]).exits(1).mentions(&["no daemon"]);
    base.put_release("db", &[config_map("db", "2")]).push("Migrate");
    set_shop(&world, "2");

    let output = world.sync_with(&["--timeout", "2s"]);

    assert_eq!(world.setting("shop"), "1", "{output}");
}
