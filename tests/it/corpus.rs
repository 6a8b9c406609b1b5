//! Public projects' manifests, from the folder `MOORLINE_CORPUS`, each on an empty cluster.

use std::path::PathBuf;

use crate::support::*;

fn entry(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus")).join(name)
}

/// One `sync` creates what `diff` showed, nothing is left to do after it, and it all comes out again.
#[track_caller]
fn goes_in_and_out(world: &World, name: &str, path: &str, objects: usize) {
    let repo = world.another_repo(name);
    repo.copy_in(&entry(name), ".").push("Import");
    let run = |verb: &str, flags: &[&str]| {
        let source =
            [verb, &repo.url(), "--path", path, "--name", name, "-n", &world.namespace, "-o", "json"];
        world.moorline(&source).args(flags).deadline(Duration::from_secs(300)).run()
    };

    let preview = run("diff", &[]).exits(1);
    let sync = run("sync", &["--no-wait"]).exits(0);
    assert_eq!(sync.actions(), preview.actions());
    assert_eq!(sync.steps().iter().filter(|step| step.action == "create").count(), objects, "{sync}");

    run("diff", &[]).exits(0);
    run("diff", &["--full"]).exits(0);
    let mark = world.mark();
    run("sync", &["--no-wait"]).exits(0).has_steps(&[]);
    world.managed_writes_since(mark).assert_none();

    let uninstall = world.run(&["uninstall", "--repository", name, "--yes"]);
    assert!(matches!(uninstall.code, Some(0 | 1)), "{uninstall}");
    // What holds data may be waiting for approval; nothing else may be left.
    let may_be_held = ["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "Secret"];
    for step in sync.steps().iter().filter(|step| !may_be_held.contains(&step.kind.as_str())) {
        let kind = format!("{}/{}", step.json["apiVersion"].as_str().unwrap(), step.kind);
        assert_eq!(world.api.get(&kind, &step.namespace, &step.name), None, "{uninstall}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn kube_prometheus() {
    goes_in_and_out(&World::private(), "kube-prometheus", "manifests", 131);
}

#[test]
#[ignore = "needs the corpus"]
fn online_boutique() {
    goes_in_and_out(&World::private(), "online-boutique", "release/kubernetes-manifests.yaml", 35);
}

#[test]
#[ignore = "needs the corpus"]
fn ingress_nginx() {
    goes_in_and_out(&World::private(), "ingress-nginx", "deploy/static/provider/cloud/deploy.yaml", 19);
}

#[test]
#[ignore = "needs the corpus"]
fn podinfo() {
    goes_in_and_out(&World::private(), "podinfo", "deploy/webapp", 11);
}

#[test]
#[ignore = "needs the corpus"]
fn sock_shop() {
    goes_in_and_out(&World::private(), "sock-shop", "deploy/kubernetes/manifests", 29);
}

#[test]
#[ignore = "needs the corpus"]
fn flux_crds() {
    goes_in_and_out(&World::private(), "flux-crds", ".", 9);
}

#[test]
#[ignore = "needs the corpus"]
fn flux_example() {
    for cluster in ["clusters/staging", "clusters/production"] {
        let world = World::private();
        world.apply(&namespace("flux-system"));
        world.repo.copy_in(&entry("flux-crds"), ".");
        world.deploy();
        goes_in_and_out(&world, "flux-example", cluster, 4);
    }
}
