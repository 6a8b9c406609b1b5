//! What holds for the output of every command.

use super::*;

#[test]
fn an_error_is_still_json_for_whoever_asked_for_json() {
    let (_folder, repo) = checkout();
    let commands: [&[&str]; 6] = [
        &["sync", "absent"],
        &["diff", "absent"],
        &["render", "absent"],
        &["status"],
        &["history", "a"],
        &["suspend", "a"],
    ];
    for command in commands {
        let output = offline(&repo.work).args(command).args(&["-o", "json"]).run().exits(2);
        let message = output.json()["errors"][0]["message"].as_str().unwrap().to_owned();
        assert!(output.stderr.contains(&message), "{output}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let (_folder, repo) = checkout();
    repo.put("a.yaml", &[config_map("a", &"line\n".repeat(100_000))]);
    let render = offline(&repo.work).args(&["render", "."]);

    let cut = in_shell(&render, r#"set -o pipefail; eval "$LINE" | head -1"#).run().exits(0);
    assert_eq!((&*cut.stdout, &*cut.stderr), ("---\n", ""));

    in_shell(&render, r#"eval "$LINE" > /dev/full"#).run().exits(2).mentions(&["No space left"]);
}

#[test]
fn control_characters_from_commits_and_manifests_are_escaped() {
    let world = World::new();
    let (text, raw) = ("a\u{1b}[2J\u{9b}\u{202e}z", ["\u{1b}[2J", "\u{9b}", "\u{202e}"]);
    world.repo.put(&format!("{text}.yaml"), &[config_map("a", "\u{202e}")]).push(text);
    // Colour is forced, as escapes would otherwise be stripped along with it.
    let run = |command: Invocation| command.env("CLICOLOR_FORCE", "1").run().never_mentions(&raw);

    run(world.on_repo("diff")).exits(1).mentions(&["\u{1b}[32m", r"a\u001b[2J\u009b\u202ez.yaml"]);
    world.sync().exits(0).never_mentions(&raw);
    run(world.moorline(&["status"])).mentions(&[r"\u202ez"]);
    run(world.moorline(&["history", "deploy"])).mentions(&[r"\u202ez"]);
    let history = run(world.moorline(&["history", "deploy", "-o", "json"])).json();
    assert!(history["releases"][0]["revisions"][0]["subject"].as_str().unwrap().ends_with("\u{202e}z"));
}

#[test]
fn the_text_says_why_a_step_waits_restarts_or_is_unverified() {
    let world = World::new();
    world.repo.put_release(
        "shop",
        &[deployment("web", image::GOOD), volume_claim("data"), config_map("edited", "1")],
    );
    world.deploy();
    world.edit("ConfigMap", "edited", json!({"data": {"key": "by hand"}}));
    let home = world.unique("home");
    let new = [namespace(&home), config_map("lodger", "1").in_namespace(&home)];
    world.repo.put_release("shop", &[deployment("web", image::GOOD_V2), config_map("edited", "1")]);
    world.repo.put("shop/new.yaml", &new).push("Change");
    world.run(&["suspend", "shop", "--reason", "an incident"]).exits(0);

    let diff = world.on_repo("diff").run().exits(1).mentions(&[
        "restarts its Pods",
        "drift: data.key by kubectl-edit",
        &format!("unverified: Namespace {home} comes first"),
        "may destroy the data",
        "moorline approve deploy/shop",
        "suspended (an incident)",
    ]);

    assert_eq!(diff.stdout.lines().last(), Some("2 to create, 2 to update (1 for drift), 1 held"), "{diff}");
}

#[test]
fn progress_goes_to_standard_error_as_plain_lines_or_as_json() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    let step = |action| format!("{action} ConfigMap/{}/a", world.namespace);

    let sync = world.sync().exits(0).never_mentions(&["\u{1b}"]);
    assert!(sync.stderr.contains(&format!("deploy/deploy: {}\n", step("create"))), "{sync}");

    world.repo.put("a.yaml", &[config_map("a", "2")]).push("Second");
    let sync = world.sync_with(&["--log-format", "json"]).exits(0);
    let events: Vec<Value> = sync.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events.iter().any(|event| event["message"] == step("update") && event["release"] == "deploy/deploy"),
        "{sync}"
    );
}

#[test]
fn no_filter_turns_on_the_logs_of_libraries() {
    let world = World::new();
    world.repo.put("a.yaml", &[secret("login", "the-password")]).push("First");

    let sync =
        world.on_repo("sync").env("MOORLINE_LOG", "trace,kube=trace,hyper_util=trace,tower_http=trace").run();

    let sync = sync.exits(0).mentions(&["TRACE request"]).never_mentions(&["connecting to", "pooling"]);
    sync.never_mentions(&["the-password", "dGhlLXBhc3N3b3Jk", &world.user.token]);
}

#[test]
fn an_interrupted_sync_frees_the_lease() {
    let world = World::new();
    world.repo.put("job.yaml", &[job("import", image::GATED)]).push("First");
    let mut sync = world.on_repo("sync").spawn();
    eventually("the Job", || world.exists("Job", "import"));

    sync.process.signal(Signal::INT);

    sync.finish_within(Duration::from_secs(30)).exits(2).mentions(&["interrupted"]);
    assert_eq!(world.api.list("Lease", &world.state_namespace, "")[0]["spec"]["holderIdentity"], "");
}

#[test]
fn render_prints_plain_secrets_and_nothing_at_all_if_a_release_fails() {
    let (_folder, repo) = checkout();
    repo.put_release("shop", &[secret("login", "word")]);
    let render = offline(&repo.work).args(&["render", "."]);
    assert_eq!(
        render.clone().args(&["-o", "json"]).run().exits(0).json()["items"][0]["data"]["password"],
        "d29yZA=="
    );

    repo.put_release("blog", &[]).write("blog/objects.yaml", "kind: [");

    assert_eq!(render.run().exits(2).mentions(&["blog/objects.yaml"]).stdout, "");
    render.args(&["--release", "shop"]).run().exits(0).mentions(&["login"]);
}

#[test]
fn completions_and_the_schema_need_nothing_else() {
    let (_folder, repo) = checkout();
    let completions = offline(&repo.work).args(&["completions", "bash"]);
    let complete = r#"source <(eval "$LINE"); COMP_WORDS=(moorline unin); COMP_CWORD=1; _moorline moorline unin moorline; echo $COMPREPLY"#;
    assert_eq!(in_shell(&completions, complete).run().exits(0).stdout, "uninstall\n");

    assert!(offline(&repo.work).args(&["schema"]).run().exits(0).json().to_string().contains("dependsOn"));
    offline(&repo.work).args(&["status", "-o", "markdown"]).run().exits(2).mentions(&["only `diff`"]);
}
