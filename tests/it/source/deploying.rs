//! Each source deploys and upgrades, and one that fails leaves the release as it was.

use super::{signatures::sign_with_ssh, *};

fn sync(world: &World, repository: Value, credentials: Value) -> Invocation {
    let mut repository = repository;
    repository["namespace"] = json!(world.namespace);
    let config = json!({"repositories": [repository], "credentials": credentials});
    world.moorline(&["sync", "--config", &world.file("config.yaml", yaml(&[config]))])
}

fn declare(world: &World, source: Value) {
    world.repo.put("moorline.yaml", &[release("app", json!({"source": source}))]).push("Set the source");
}

/// Runs a command that must end with `code` and leave the setting so.
#[track_caller]
fn expect(world: &World, command: Invocation, code: i32, setting: &str) -> Output {
    let output = command.run().exits(code);
    assert_eq!(world.setting("settings"), setting, "\n{output}");
    output
}

#[test]
fn git_over_https_upgrades_and_a_wrong_password_changes_nothing() {
    let world = World::new();
    let server = GitServer::private(&world.repo);
    let url = server.url(&world.repo);
    let credential = json!({"prefix": url, "password": {"env": "PASSWORD"}, "caFile": PKI.ca_file});
    let with = |password| sync(&world, json!({"url": url}), json!([credential])).env("PASSWORD", password);
    push_setting(&world.repo, "one");
    expect(&world, with(GitServer::PASSWORD), 0, "one");
    push_setting(&world.repo, "two");
    expect(&world, with("expired"), 2, "one").mentions(&["refused the credentials"]);
    expect(&world, with(GitServer::PASSWORD), 0, "two");
}

#[test]
fn git_over_ssh_upgrades_only_to_signed_commits() {
    let (world, server) = (World::new(), SshServer::start());
    server.set_up_home(&world.path("home"));
    let key = ssh_key(&world.path(""), "signer");
    let command =
        sync(&world, json!({"url": server.url(&world.repo), "trustedKeys": ["signer.pub"]}), json!([]));
    push_setting(&world.repo, "one");
    sign_with_ssh(&world.repo, &key);
    expect(&world, command.clone(), 0, "one");
    push_setting(&world.repo, "two");
    expect(&world, command.clone(), 2, "one").mentions(&["is not signed"]);
    sign_with_ssh(&world.repo, &key);
    expect(&world, command, 0, "two");
}

/// `publish` puts out a version whose setting is `vVERSION`, and gives the source for a range.
fn follows_a_range(
    world: &World,
    credentials: Value,
    publish: impl Fn(&str),
    source: impl Fn(&str) -> Value,
) {
    let command =
        sync(world, json!({"url": world.repo.url()}), credentials).env("PASSWORD", Registry::PASSWORD);
    publish("1.0.0");
    declare(world, source("1.x"));
    expect(world, command.clone(), 0, "v1.0.0");
    publish("1.1.0");
    expect(world, command.clone(), 0, "v1.0.0");
    world.clear_cache();
    expect(world, command.clone(), 0, "v1.0.0");
    expect(world, command.clone().arg("--refresh"), 0, "v1.1.0");
    declare(world, source("2.x"));
    expect(world, command.clone(), 2, "v1.1.0").mentions(&["no version that matches 2.x"]);
    publish("2.0.0");
    expect(world, command, 0, "v2.0.0");
    world.run(&["status", "app"]).exits(0).mentions(&["2.0.0"]);
}

fn registry_login(registry: &Registry) -> Value {
    let (prefix, password) = (registry.url(""), json!({"env": "PASSWORD"}));
    json!([{"prefix": prefix, "username": Registry::USERNAME, "password": password, "caFile": PKI.ca_file}])
}

#[test]
fn a_git_source_keeps_its_version_until_refreshed() {
    let world = World::new();
    let upstream = world.another_repo("upstream");
    let server = GitServer::public(&upstream);
    let publish = |version: &str| {
        push_setting(&upstream, &format!("v{version}"));
        upstream.tag(&format!("v{version}"));
    };
    let source =
        |range: &str| json!({"git": {"url": server.url(&upstream), "ref": format!("semver:{range}")}});
    follows_a_range(&world, json!([]), publish, source);
}

#[test]
fn a_chart_keeps_its_version_until_refreshed() {
    let (world, server) = (World::new(), FileServer::start(Scheme::Http));
    let versions = parking_lot::Mutex::new(Vec::new());
    let publish = |version: &str| {
        let mut versions = versions.lock();
        versions.push(version.to_owned());
        publish_charts(&server, &versions.iter().map(String::as_str).collect::<Vec<_>>());
    };
    let source =
        |range: &str| json!({"chart": {"repo": server.url("/charts"), "name": "shop", "version": range}});
    follows_a_range(&world, json!([]), publish, source);
}

#[test]
fn an_oci_chart_keeps_its_version_until_refreshed() {
    let (world, registry) = (World::new(), Registry::start());
    let source =
        |range: &str| json!({"chart": {"repo": registry.url("charts"), "name": "shop", "version": range}});
    follows_a_range(
        &world,
        registry_login(&registry),
        |version| drop(push_chart(&registry, version)),
        source,
    );
}

#[test]
fn an_oci_artifact_keeps_its_version_until_refreshed() {
    let (world, registry) = (World::new(), Registry::start());
    let publish = |version: &str| {
        registry.push_artifact("app", version, &tar_gz(&[("a.yaml", &manifest(&format!("v{version}")))]));
    };
    let source = |range: &str| json!({"oci": {"url": registry.url("app"), "ref": format!("semver:{range}")}});
    follows_a_range(&world, registry_login(&registry), publish, source);
}

#[test]
fn an_archive_upgrades_and_a_bad_checksum_changes_nothing() {
    let (world, server) = (World::new(), FileServer::start(Scheme::Http));
    let [one, two] = ["one", "two"].map(|setting| tar_gz(&[("a.yaml", &manifest(setting))]));
    let pin = |served: &[u8], expected: &[u8]| {
        declare(
            &world,
            json!({"archive": {"url": server.put("/app.tar.gz", served), "sha256": sha256(expected)}}),
        );
        world.on_repo("sync")
    };
    expect(&world, pin(&one, &one), 0, "one");
    expect(&world, pin(&one, &two), 2, "one").mentions(&["checksum"]);
    expect(&world, pin(&two, &two), 0, "two");
}

/// One test, since each case waits out the same deadline.
#[test]
fn a_stalled_server_of_any_kind_is_given_up_on() {
    let (world, desk) = (World::new(), Desk::with_commit());
    let (git, files) = (GitServer::public(&desk.repo), FileServer::start(Scheme::Http));
    declare(&world, json!({"archive": {"url": files.put("/a.yaml", manifest("one"))}}));
    expect(&world, world.on_repo("sync"), 0, "one");
    declare(&world, json!({"archive": {"url": files.put("/b.yaml", manifest("two"))}}));
    git.stall.set(true);
    files.stall.set(true);
    // The system accepts its connections, and nobody reads them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = |scheme| format!("{scheme}://{}/a.git", silent.local_addr().unwrap());
    let renders =
        [git.url(&desk.repo), silent("ssh"), silent("https"), silent("git")].map(|it| desk.render(&[&it]));
    let commands = renders.into_iter().chain([world.on_repo("sync")]);
    let running: Vec<_> = commands.map(|command| command.deadline(Duration::from_secs(45)).spawn()).collect();
    for mut command in running {
        command.finish().exits(2).mentions(&["timed out"]);
    }
    assert_eq!(world.setting("settings"), "one");
    files.stall.set(false);
    expect(&world, world.on_repo("sync"), 0, "two");
}

#[test]
fn a_daemon_outlives_its_cache_and_its_server() {
    let world = World::new();
    let mut server = GitServer::public(&world.repo);
    let url = server.url(&world.repo);
    push_setting(&world.repo, "one");
    let daemon = world.moorline(&["run", &url, "-n", &world.namespace, "--poll", "200ms"]).daemon();
    daemon.eventually("the first commit", || world.setting("settings") == "one");
    world.clear_cache();
    push_setting(&world.repo, "two");
    daemon.eventually("a commit with no cache", || world.setting("settings") == "two");
    server.server.stop();
    daemon.wait_for_log("cannot reach");
    push_setting(&world.repo, "three");
    server.server.resume();
    daemon.eventually("a commit after the outage", || world.setting("settings") == "three");

    let (fetches, requests) = (server.fetches(), server.visits.all().len());
    daemon.eventually("a few idle polls", || server.visits.all().len() > requests + 3);
    assert_eq!(server.fetches(), fetches);
}
