//! Commands that name no repository, beside a daemon that runs it under a name of its own.

use super::*;

fn named(world: &World, name: &str, namespace: &str) -> Daemon {
    let daemon = world.moorline(&["run", &world.repo.url(), "--name", name, "-n", namespace]).daemon();
    daemon.eventually("the first deploy", || {
        let repository = world.api.get("Repository", &world.state_namespace, name);
        repository.is_some_and(|it| it["status"]["commit"].is_object())
    });
    daemon
}

/// The names of all that moorline keeps in the cluster.
fn stored(world: &World) -> Vec<String> {
    let of_kind = |kind| world.api.list(kind, &world.state_namespace, "");
    let all = ["Secret", "Lease", "Release", "Repository"].into_iter().flat_map(of_kind);
    all.map(|object| name_of(&object).to_owned()).collect()
}

fn shop(world: &World) {
    set(&world.repo, "1").put("shop/moorline.yaml", &[release("shop", json!({}))]).push("First");
}

#[test]
fn a_checkout_finds_the_daemons_repository_by_origin_and_path() {
    let world = World::new();
    shop(&world);
    let _prod = named(&world, "prod", &world.namespace);
    let here = |args: &[&str]| world.moorline(args).args(&["-o", "json"]).in_folder(&world.repo.work).run();
    world.run(&["suspend", "shop"]).exits(0);
    set(&world.repo, "hotfix");

    let fixed = here(&["sync", ".", "--release", "shop", "--override"]).has_steps(&["update ConfigMap/a"]);
    assert_eq!((&*fixed.steps()[0].release, world.setting("a")), ("prod/shop", json!("hotfix")));
    here(&["diff", "."]).exits(0);
    here(&["diff", &world.repo.url()]).exits(1).has_steps(&["update ConfigMap/a"]);
    here(&["sync", &world.repo.url()]).exits(2).mentions(&["moorline.prod"]);

    // A fork is another repository, whose objects are all refused.
    let fork = world.another_repo("fork");
    set(&fork, "fork").push("First");
    world.run(&["sync", fork.folder(), "-n", &world.namespace, "--override"]).exits(2);
    assert!(stored(&world).iter().all(|name| name.contains("prod")), "{:?}", stored(&world));

    let _staging = named(&world, "staging", &world.unique("staging"));
    for verb in ["diff", "sync"] {
        here(&[verb, "."]).exits(2).mentions(&["prod, staging", "--name"]);
    }
    here(&["diff", ".", "--release", "prod/shop"]).exits(0);
    assert!(stored(&world).iter().all(|name| !name.contains("deploy")), "{:?}", stored(&world));
}

#[test]
fn a_refused_command_stores_nothing() {
    let world = World::new();
    shop(&world);

    world.sync_with(&["--release", "absent"]).exits(2).mentions(&["absent"]);
    world.sync_with(&["--path", "absent"]).exits(2).mentions(&["absent"]);
    assert_eq!(stored(&world), [""; 0]);

    world.sync().exits(0);
    let (moved, mark) = (world.another_repo("moved"), world.mark());
    set(&moved, "1").push("First");
    world.run(&["sync", &moved.url(), "--name", "deploy", "--release", "absent"]).exits(2);
    world.calls_since(mark).writes().without_upkeep().assert_none();
}

#[test]
fn a_repository_that_only_sync_has_named_is_not_taken_over() {
    let world = World::new();
    shop(&world);
    world.sync_with(&["--name", "preview"]).exits(0);

    let other = world.unique("other");
    let sync = world.run(&["sync", &world.repo.url(), "-n", &other, "-o", "json"]).exits(0);

    assert_eq!(sync.json()["releases"][0]["name"], "deploy/shop");
    world.uid("ConfigMap", "a");
}
