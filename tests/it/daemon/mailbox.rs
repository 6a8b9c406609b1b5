//! Requests on the `Repository` object that no released command writes.

use super::*;

fn letter(request: Value) -> Value {
    json!({"expires": "2100-01-01T00:00:00Z", "request": request})
}

/// Leaves the text as a request, and gives the answer.
#[track_caller]
fn ask(world: &World, ticket: &str, text: impl ToString) -> Value {
    let annotations = json!({format!("request.moorline.dev/{ticket}"): text.to_string()});
    let patch = json!({"metadata": {"annotations": annotations}});
    world.api.patch("test", "Repository", &world.state_namespace, "deploy", &patch);
    eventually_some("an answer", || {
        let annotations = &world.repository_status()["metadata"]["annotations"];
        serde_json::from_str(annotations[format!("answer.moorline.dev/{ticket}")].as_str()?).ok()
    })
}

#[test]
fn a_request_that_is_not_understood_in_full_is_refused_with_the_reason() {
    let (world, _daemon) = running(&[config_map("a", "1")]);
    let suspend = json!({"suspend": {"release": "shop", "reason": null}});
    let object = json!({"kind": "ConfigMap", "name": "a", "uid": "1"});
    let approve = json!({"release": "shop", "objects": [object], "seen": "0".repeat(32), "keep": false});
    let uninstall = json!({"release": "shop", "keep": false, "approve": false, "dryRun": true});
    let mark = world.mark();

    let cases = [
        (letter(json!({"uninstall": uninstall})).to_string(), "dryRun"),
        (letter(json!({"approve": approve})).to_string(), "objects[0].uid"),
        (letter(suspend.clone()).with("/notBefore", "2099").to_string(), "notBefore"),
        (letter(json!({"restart": {"release": "shop"}})).to_string(), "restart"),
        (letter(json!({"rollback": {"release": "shop", "revision": "last"}})).to_string(), "revision"),
        (json!({"request": suspend}).to_string(), "expires"),
        ("{not JSON".to_owned(), "not JSON"),
    ];
    for (number, (text, reason)) in cases.into_iter().enumerate() {
        let answer = ask(&world, &number.to_string(), text);
        let message = answer["json"]["errors"][0]["message"].as_str().unwrap_or_default();
        assert!(answer["severity"] == "error" && message.contains(reason), "{reason}: {answer}");
    }

    world
        .calls_since(mark)
        .writes()
        .without_upkeep()
        .matching(|it| it.resource != "repositories")
        .assert_none();
    assert_eq!(ask(&world, "released", letter(suspend))["severity"], "done");
}

#[test]
fn a_request_to_fetch_is_answered_once_the_status_speaks_of_the_newest_commit() {
    let world = World::new();
    set(&world.repo, "1").push("First");
    let mut server = GitServer::public(&world.repo);
    let run = world.moorline(&["run", &server.url(&world.repo), "-n", &world.namespace]);
    let daemon = run.args(&NO_POLL).daemon();
    daemon.eventually("the first deploy", || world.is_ready("shop") && passes(&daemon) > 0.0);
    let fetch = |ticket| ask(&world, ticket, letter(json!({"fetch": {}})));

    let commit = world.repo.put("shop/web.yaml", &[deployment("web", image::GATED)]).push("Second");
    assert_eq!(fetch("new")["severity"], "done");
    assert_eq!([&status(&world, "shop")["commit"], &status(&world, "shop")["phase"]], [&commit, "Upgrading"]);

    assert_eq!(fetch("same")["severity"], "done");
    assert_eq!(daemon.metric("moorline_fetches_total", &[]), 3.0);
    assert_eq!(daemon.logs().matches("read the source").count(), 2);

    server.server.stop();
    let failed = fetch("down");
    assert!(failed["severity"] == "error" && failed.to_string().contains("127.0.0.1"), "{failed}");
}
