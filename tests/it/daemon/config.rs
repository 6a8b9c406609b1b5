//! Many repositories from a config file, and changes to it.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn repositories_come_and_go_with_the_config_and_a_bad_edit_changes_nothing() {
    let world = World::new();
    let ((one, first), (two, second)) = (listed_repo(&world, "one"), listed_repo(&world, "two"));
    let daemon = run_config(&world, &write_config(&world, json!({"repositories": [first]}))).daemon();
    wait_for_setting(&world, &daemon, "one", "1");

    write_config(&world, json!({"repositories": [first, second]}));
    wait_for_setting(&world, &daemon, "two", "1");

    world.file("config/config.yaml", "repositories:\n  - ulr: x\n");
    daemon.wait_for_log("config.yaml:2");
    write_config(&world, json!({"repositories": [first, first]}));
    daemon.wait_for_log("come to the name one");
    assert_eq!(daemon.metric("moorline_config_stale", &[]), 1.0);
    two.put("a.yaml", &[config_map("two", "2")]).push("Change");
    wait_for_setting(&world, &daemon, "two", "2");

    write_config(&world, json!({"repositories": [first]}));
    let holder = || world.api.get("Lease", &world.state_namespace, "moorline.two").unwrap()["spec"].clone();
    daemon
        .eventually("its Lease to be free", || holder()["holderIdentity"].as_str().unwrap_or("").is_empty());
    two.put("a.yaml", &[config_map("two", "3")]).push("Change");
    one.put("a.yaml", &[config_map("one", "2")]).push("Change");
    wait_for_setting(&world, &daemon, "one", "2");
    assert_eq!(world.setting("two"), "2");
    assert_eq!(daemon.metric("moorline_config_stale", &[]), 0.0);
}

#[test]
fn a_mounted_config_map_is_reloaded_and_new_settings_render_the_same_commit_again() {
    let world = World::new();
    let (_repo, entry) = listed_repo(&world, "one");
    // As the kubelet does it: a new folder, then one rename of the symlink that every file goes through.
    let mount = |version: &str, namespace: &str| {
        let config = json!({"repositories": [entry.clone().with("/namespace", namespace)]});
        world.file(&format!("mount/..{version}/config.yaml"), yaml(&[config]));
        symlink(format!("..{version}"), world.path("mount/..data_tmp")).unwrap();
        std::fs::rename(world.path("mount/..data_tmp"), world.path("mount/..data")).unwrap();
    };
    mount("0", &world.namespace);
    symlink("..data/config.yaml", world.path("mount/config.yaml")).unwrap();
    let daemon = run_config(&world, world.path("mount/config.yaml").to_str().unwrap()).daemon();
    wait_for_setting(&world, &daemon, "one", "1");

    for (version, namespace) in [(1, world.unique("second")), (2, world.unique("third"))] {
        mount(&version.to_string(), &namespace);
        std::fs::remove_dir_all(world.path(&format!("mount/..{}", version - 1))).unwrap();
        daemon.eventually("the new namespace", || world.api.get("ConfigMap", &namespace, "one").is_some());
        daemon.eventually("the old one to be pruned", || world.managed("ConfigMap") == ["one"]);
    }
}

#[test]
fn a_selector_picks_repositories_by_their_labels() {
    let world = World::new();
    let entry = |name, shard| listed_repo(&world, name).1.with("/labels/shard", shard);
    let (one, two) = (entry("one", "a"), entry("two", "b"));
    let file = write_config(&world, json!({"repositories": [one, two]}));
    let daemon = run_config(&world, &file).args(&["--selector", "shard=a"]).daemon();
    wait_for_setting(&world, &daemon, "one", "1");
    expect_repair(&world, &daemon, "one");
    assert_eq!(world.managed("ConfigMap"), ["one"]);

    write_config(&world, json!({"repositories": [one, two.with("/labels/shard", "a")]}));
    wait_for_setting(&world, &daemon, "two", "1");
}

#[test]
fn what_can_never_work_ends_the_daemon_at_once() {
    let folder = scratch("run");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    write_file(folder.path().join("config.yaml"), "repositories:\n  - {url: ., pol: 5s}\n");
    let cases: [(&[&str], &str); 9] = [
        (&[], "give a SOURCE"),
        (&["absent"], "absent"),
        (&["--config", "config.yaml"], "did you mean `poll`"),
        (&[".", "--listen", &taken], "--listen"),
        (&[".", "--poll", "0s"], "zero"),
        (&[".", "--concurrency", "0"], "--concurrency"),
        (&[".", "--selector", "shard: a"], "KEY=VALUE"),
        (&[".", "--drift", "fix"], "report"),
        (&[".", "--drift-schedule", "hourly, please"], "--drift-schedule"),
    ];
    for (args, cause) in cases {
        let run = offline(folder.path()).env("MOORLINE_LISTEN", "127.0.0.1:0").arg("run").args(args);
        run.deadline(Duration::from_secs(20)).run().exits(2).mentions(&[cause]);
    }
}
