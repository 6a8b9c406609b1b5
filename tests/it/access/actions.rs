//! The actions, through the API and with `--server`.

use std::sync::Arc;

use http_body_util::BodyExt;
use parking_lot::Mutex;

use super::*;

/// With no kubeconfig.
fn remote(world: &World, daemon: &Daemon, user: &User, args: &[&str]) -> Output {
    let command = offline(&world.path("home")).args(args).args(&["--server", &daemon.url()]);
    command.env("MOORLINE_TOKEN", &user.token).run()
}

fn receiver() -> (web::Server, Arc<Mutex<Vec<Value>>>) {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let received = notices.clone();
    let server = web::Server::start(Scheme::Http, move |request: web::Request| {
        let received = received.clone();
        async move {
            let body = request.into_body().collect().await.unwrap().to_bytes();
            received.lock().push(serde_json::from_slice::<Value>(&body).unwrap());
            Ok(web::response(200, ""))
        }
    });
    (server, notices)
}

#[test]
fn the_commands_work_through_a_replica_that_stands_by_and_record_who_asked() {
    let world = World::new();
    let (hook, notices) = receiver();
    let config =
        json!({"notifications": [{"type": "webhook", "url": {"file": world.file("hook", hook.url())}}]});
    world
        .repo
        .put_release("shop", &[config_map("a", "1"), volume_claim("old"), volume_claim("kept")])
        .push("One");
    let writer = daemon_with_access(&world, config.clone());
    writer.eventually("the release", || world.is_ready("shop"));
    let daemon = daemon_with_access(&world, config);
    eventually_eq(|| daemon.get("/readyz").status, 200);
    let alice = user_with(&world, OPERATOR, &world.state_namespace);
    let run = |args: &[&str]| remote(&world, &daemon, &alice, args);
    let shop = |command: &str| run(&[command, "shop", "-o", "json"]).json()["releases"][0].take();

    let commit = world.repo.put_release("shop", &[config_map("a", "2")]).push("Two");
    run(&["status", "--wait", "--commit", &commit]).exits(1).mentions(&["waiting will not help"]);
    run(&["approve", "shop"]).exits(2).mentions(&["PersistentVolumeClaim", "--yes"]);
    run(&["approve", "shop", "PersistentVolumeClaim/kept", "--keep", "--yes"]).exits(1);
    run(&["approve", "shop", "--yes"]).mentions(&["delete", "old"]);
    run(&["status", "shop", "--wait"]).exits(0);
    assert!(world.exists("PersistentVolumeClaim", "kept") && !world.exists("PersistentVolumeClaim", "old"));
    run(&["approve", "shop"]).exits(0).mentions(&["Nothing is held"]);
    run(&["refresh"]).exits(0);

    run(&["suspend", "shop", "--reason", "an incident"]).exits(0);
    eventually_eq(|| shop("status")["suspension"]["by"].take(), json!(alice.name));
    run(&["status"]).exits(1).mentions(&[&format!("by {} (an incident)", alice.name)]);
    run(&["resume", "shop"]).exits(0);

    world.repo.put_release("shop", &[config_map("a", "3")]).push("Three");
    eventually("the third revision", || world.setting("a") == "3" && world.is_ready("shop"));
    run(&["rollback", "shop", "--dry-run"]).exits(1).mentions(&["+  key: \"2\""]);
    assert_eq!(world.setting("a"), "3");
    run(&["rollback", "shop", "99"]).exits(2).mentions(&["no revision 99"]);
    run(&["rollback", "shop"]).exits(0);
    assert_eq!(world.setting("a"), "2");
    let history = shop("history");
    assert_eq!([&history["pin"]["by"], &history["revisions"][1]["by"]], [&json!(alice.name); 2]);
    for command in ["history", "status"] {
        let local = || world.run(&[command, "shop", "-o", "json"]).json()["releases"][0].take();
        eventually(&format!("{command} to print the same with a kubeconfig"), || shop(command) == local());
    }

    run(&["uninstall", "shop"]).exits(2).mentions(&["delete", "--yes"]);
    run(&["uninstall", "shop", "--yes"]).exits(0);
    assert!(!world.exists("ConfigMap", "a"));
    let asked = ["approve --keep", "approve", "suspend", "resume", "rollback 2", "uninstall"];
    run(&["history", "shop"]).exits(0).mentions(&asked).mentions(&[&alice.name]);
    let events = json!(world.api.list("Event", &world.state_namespace, "")).to_string();
    for command in asked.into_iter().chain(["refresh"]) {
        let message = format!("{} asked for `{command}`", alice.name);
        assert!(events.contains(&message), "{message} is not in {events}");
        eventually(&message, || {
            notices.lock().iter().any(|it| it["message"].as_str().unwrap().starts_with(&message))
        });
    }
    assert!(notices.lock().iter().any(|it| it["event"] == "rolledBack" && it["by"] == *alice.name));

    let viewer = user_with(&world, VIEWER, &world.state_namespace);
    remote(&world, &daemon, &viewer, &["resume", "shop"]).exits(2).mentions(&["the right `suspend`"]);
    let nobody = User { name: String::new(), token: String::new() };
    remote(&world, &daemon, &nobody, &["status"]).exits(2).mentions(&["MOORLINE_TOKEN"]);
    run(&["sync", "."]).exits(2).mentions(&["--server is for"]);
}

#[test]
fn an_approval_covers_only_what_its_preview_showed() {
    let world = World::new();
    let push = |objects: &[Value]| {
        declare(&world, "shop", json!({"approval": "manual"}), objects);
        let commit = world.repo.push("Change");
        move |world: &World| world.release_status("shop")["status"]["blockedCommit"] == *commit
    };
    let is_held = push(&[config_map("a", "1"), config_map("dropped", "1")]);
    let daemon = daemon_with_access(&world, json!({}));
    let alice = user_with(&world, OPERATOR, &world.namespace);
    let approve =
        |options: Value| call(&daemon, &alice.token, "releases/deploy/shop/approve", Some(&options));
    daemon.eventually("the hold", || is_held(&world));
    assert_eq!(approve(json!({})).success().headers["moorline-exit-code"], "0");

    let is_held = push(&[config_map("a", "2"), secret("s", "hunter2")]);
    daemon.eventually("the hold", || is_held(&world));
    let shown = approve(json!({"dryRun": true})).success();
    assert!(shown.body.contains(r#"+  key: \"2\""#) && !shown.body.contains("hunter2"), "{}", shown.body);
    let steps = shown.json()["releases"][0]["steps"].take();
    let actions: Vec<_> =
        steps.as_array().unwrap().iter().map(|it| format!("{} {}", it["action"], it["name"])).collect();
    assert!(actions.contains(&r#""delete" "dropped""#.to_owned()), "{actions:?}");

    let is_held = push(&[config_map("a", "3")]);
    daemon.eventually("the hold", || is_held(&world));
    assert_eq!(approve(json!({"seen": shown.json()["seen"]})).status, 409);
    assert_eq!(approve(json!({"kep": true})).status, 400);
    assert_eq!(world.setting("a"), "1");

    approve(json!({"seen": approve(json!({"dryRun": true})).json()["seen"]})).success();
    assert!(world.setting("a") == "3" && !world.exists("ConfigMap", "dropped"));
    let history = world.run(&["history", "shop", "-o", "json"]).json();
    assert_eq!(history["releases"][0]["revisions"][1]["by"], *alice.name);
}
