//! What a daemon outlives, with no restart.

use super::*;

/// Both a commit and a repair go through.
#[track_caller]
fn still_works(world: &World, daemon: &Daemon, value: &str) {
    set(&world.repo, value);
    deploy(world, daemon);
    assert_eq!(world.setting("a"), value);
    expect_repair(world, daemon, "a");
}

/// One test, since each of these needs a control plane to itself.
#[test]
fn a_daemon_outlives_its_api_server_a_compaction_and_the_loss_of_its_crds() {
    let world = World::light();
    set(&world.repo, "1");
    let mut proxy = FaultProxy::start(&world);
    proxy.server.stop();
    let daemon = world.on_repo("run").args(&NO_POLL).kubeconfig(&proxy.kubeconfig).daemon();
    daemon.wait_for_log("cannot reach the cluster");
    assert_eq!([daemon.get("/healthz").status, daemon.get("/readyz").status], [200, 503]);
    proxy.server.resume();
    deploy(&world, &daemon);
    let uid = world.uid("ConfigMap", "a");

    // It is cut off until the history that its watches would resume from is gone.
    proxy.server.stop();
    eventually_eq(|| daemon.get("/readyz").status, 503);
    edit_by_hand(&world, "a");
    world.apply(&config_map("unrelated", "1"));
    world.plane.compact();
    world.plane.restart_api_server();
    proxy.server.resume();
    wait_for_setting(&world, &daemon, "a", "1");
    still_works(&world, &daemon, "2");
    eventually_eq(|| daemon.get("/readyz").status, 200);

    for plural in ["releases", "repositories"] {
        let path = format!("/apis/moorline.dev/v1/namespaces/{}/{plural}", world.state_namespace);
        let first_uid = || {
            let listed = world.api.read(&path);
            listed
                .is_success()
                .then(|| listed.json()["items"][0]["metadata"]["uid"].as_str().map(str::to_owned))?
        };
        let before = first_uid();
        world.api.delete("CustomResourceDefinition", "", &format!("{plural}.moorline.dev"));
        daemon.eventually("it to come back", || first_uid().is_some_and(|uid| Some(uid) != before));
    }
    still_works(&world, &daemon, "3");
    world.run(&["suspend", "shop"]).exits(0);
    assert_eq!(world.uid("ConfigMap", "a"), uid);
}

#[test]
fn deleted_status_objects_and_a_deleted_lease_come_back() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    let mark = world.mark();

    for (kind, name) in [("Release", "deploy.shop"), ("Repository", "deploy"), ("Lease", "moorline.deploy")] {
        world.api.delete(kind, &world.state_namespace, name);
        daemon.eventually(kind, || world.api.get(kind, &world.state_namespace, name).is_some());
    }

    daemon.eventually("the release's status", || world.is_ready("shop"));
    eventually_eq(|| world.repository_status()["status"]["commit"]["id"].clone(), world.repo.head());
    world.managed_writes_since(mark).assert_none();
    still_works(&world, &daemon, "2");
}

#[test]
fn losing_the_whole_state_namespace_deletes_nothing_and_the_daemon_starts_over() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    let uid = world.uid("ConfigMap", "a");
    let home =
        || world.api.get("Namespace", "", &world.state_namespace).map(|it| it["metadata"]["uid"].clone());
    let before = home();

    world.api.delete("Namespace", "", &world.state_namespace);

    daemon.eventually("it to be made again", || home().is_some() && home() != before);
    still_works(&world, &daemon, "2");
    assert_eq!(world.uid("ConfigMap", "a"), uid);
}

#[test]
fn a_rotated_cluster_token_and_git_password_are_taken_up() {
    let mut world = World::new();
    world.trust_servers();
    set(&world.repo, "1");
    let user = format!("system:serviceaccount:{}:moorline", world.namespace);
    world.apply(&binding("ClusterRoleBinding", &world.unique("admin"), "cluster-admin", &user));
    let issue = || {
        world.apply(&service_account("moorline"));
        let account = world.plane.service_account(&world.namespace, "moorline");
        std::fs::copy(world.plane.kubeconfig(&account), world.path("kubeconfig")).unwrap();
        Api::new(&world.plane.url, &account.token)
    };
    let old = issue();
    let server = GitServer::private(&world.repo);
    let password = world.file("password", "the old password");
    let credential =
        json!({"prefix": server.server.url(), "username": "git", "password": {"file": password}});
    let entry = json!({"url": server.url(&world.repo), "namespace": world.namespace, "poll": "200ms"});
    let file = write_config(&world, json!({"repositories": [entry], "credentials": [credential]}));
    let daemon = run_config(&world, &file).kubeconfig(&world.path("kubeconfig")).daemon();
    daemon.wait_for_log("refused the credentials");

    world.file("password", GitServer::PASSWORD);
    deploy(&world, &daemon);

    world.delete("ServiceAccount", "moorline");
    issue();
    eventually_eq(|| old.read("/api").status, 401);
    still_works(&world, &daemon, "2");
}

#[test]
fn with_git_down_from_the_start_drift_is_repaired_and_a_rollback_works() {
    let world = World::new();
    let mut server = GitServer::public(&world.repo);
    let source = [&server.url(&world.repo), "-n", &world.namespace];
    for value in ["1", "2"] {
        set(&world.repo, value).push("Change");
        world.moorline(&["sync"]).args(&source).run().exits(0);
    }
    server.server.stop();
    world.api.delete("Repository", &world.state_namespace, "deploy");

    let daemon = world.moorline(&["run", "--poll", "200ms"]).args(&source).daemon();

    expect_repair(&world, &daemon, "a");
    eventually_eq(|| condition(&world.repository_status(), "Ready")["status"].clone(), "False");
    assert_eq!(daemon.metric("moorline_repository_failing", &[]), 1.0);
    world.run(&["rollback", "shop"]).exits(0);
    assert_eq!(world.setting("a"), "1");
    world.run(&["resume", "shop"]).exits(0);
    server.server.resume();
    still_works(&world, &daemon, "3");
    assert_eq!(condition(&world.repository_status(), "Ready")["status"], "True");
}

#[test]
fn a_git_server_that_stalls_is_given_up_on_while_other_repositories_go_on() {
    let world = World::new();
    set(&world.repo, "1");
    let (server, (other, entry)) = (GitServer::public(&world.repo), listed_repo(&world, "other"));
    let served = json!({"url": server.url(&world.repo), "namespace": world.namespace, "poll": "200ms"});
    let daemon = run_config(&world, &write_config(&world, json!({"repositories": [served, entry]}))).daemon();
    deploy(&world, &daemon);

    server.stall.set(true);
    other.put("a.yaml", &[config_map("other", "2")]).push("Change");
    wait_for_setting(&world, &daemon, "other", "2");
    expect_repair(&world, &daemon, "a");
    assert!(!daemon.logs().contains("timed out"));

    daemon.eventually("the deadline", || world.repository_status().to_string().contains("timed out"));
    assert!(daemon.metric("moorline_last_fetch_age_seconds", &[r#"repository="deploy""#]) > 10.0);
    server.stall.set(false);
    still_works(&world, &daemon, "2");
}
