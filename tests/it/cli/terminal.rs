//! On a terminal, which `script` provides.

use super::*;

/// Both streams come back as standard output.
fn on_terminal(invocation: Invocation, typed: &str) -> Output {
    let script =
        r#"printf %s "$TYPED" | script --quiet --return --command "stty cols 120 rows 40; $LINE" /dev/null"#;
    in_shell(&invocation.env("TERM", "xterm").env("TYPED", typed), script).run()
}

#[test]
fn uninstall_lists_and_goes_ahead_only_on_a_yes() {
    let world = world_with_revisions(&["one"]);
    let uninstall = |typed| on_terminal(world.moorline(&["uninstall", "shop"]), typed);

    for typed in ["\n", "no\n", "yes please\n"] {
        uninstall(typed).exits(1).mentions(&[
            "ConfigMap/",
            "Uninstall deploy/shop? [y/N]",
            "Nothing was done",
        ]);
    }
    assert!(world.exists("ConfigMap", "a"));

    uninstall("y\n").exits(0);
    assert!(!world.exists("ConfigMap", "a"));
}

#[test]
fn a_diff_is_coloured_unless_no_color_is_set() {
    let (_folder, repo) = checkout();
    repo.put("a.yaml", &[config_map("a", "before")]).commit("First");
    repo.put("a.yaml", &[config_map("a", "after")]);
    let diff = against_head(&repo, "text");

    on_terminal(diff.clone(), "").exits(1).mentions(&["\u{1b}[31m-  key: before", "\u{1b}[32m+  key: after"]);
    on_terminal(diff.env("NO_COLOR", "1"), "")
        .exits(1)
        .mentions(&["+  key: after"])
        .never_mentions(&["\u{1b}"]);
}

#[test]
fn sync_redraws_a_line_that_says_what_it_waits_for() {
    let world = World::new();
    world.repo.put("job.yaml", &[job("import", image::GATED)]).push("First");

    let sync = on_terminal(world.on_repo("sync").args(&["--timeout", "2s"]), "");

    sync.exits(1).mentions(&["1/1", "waiting on Job/", "\u{1b}[2K", "1 created"]);
}
