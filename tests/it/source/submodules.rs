//! Submodules.

use super::*;

/// Commits a submodule at `path`, pinned to `commit`.
fn pin(repo: &Repo, path: &str, url: &str, commit: &str) {
    repo.git(&["config", "--file", ".gitmodules", &format!("submodule.{path}.path"), path]);
    repo.git(&["config", "--file", ".gitmodules", &format!("submodule.{path}.url"), url]);
    std::fs::create_dir_all(repo.work.join(path)).unwrap();
    repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")]);
    repo.push("Pin a submodule");
}

#[test]
fn nested_submodules_are_read_at_their_pinned_commits() {
    let desk = Desk::new();
    let (middle, inner) = (desk.another_repo("middle"), desk.another_repo("inner"));
    let pinned = push_setting(&inner, "pinned");
    let newer = push_setting(&inner, "newer");
    pin(&middle, "inner", "../inner.git", &pinned);
    pin(&desk.repo, "vendor/middle", "../middle.git", &middle.head());
    let server = GitServer::private(&desk.repo);
    let remote = server.url_with_password(&desk.repo, GitServer::PASSWORD);
    let render = |url: &str| desk.render(&[url]).env("SSL_CERT_FILE", &PKI.ca_file);
    render(&desk.repo.url()).gives(&["pinned"]);
    render(&remote).gives(&["pinned"]);
    render(&remote).args(&["--path", "vendor/middle/inner"]).gives(&["pinned"]);

    pin(&middle, "inner", "../inner.git", &newer);
    pin(&desk.repo, "vendor/middle", "../middle.git", &middle.head());
    render(&remote).gives(&["newer"]);
}

#[test]
fn a_submodule_that_cannot_be_had_fails_only_what_reads_it() {
    let desk = Desk::new();
    desk.repo.write("apps/settings.yaml", manifest("apps"));
    desk.repo.put("themed/moorline.yaml", &[release("app", json!({"path": "../theme"}))]);
    pin(&desk.repo, "theme", "../absent.git", &"a".repeat(40));
    let server = GitServer::public(&desk.repo);
    let url = server.url(&desk.repo);
    desk.render(&[&url, "--path", "apps"]).gives(&["apps"]);
    desk.render(&[&url, "--path", "themed"]).refuses(&["submodule theme", "404"]);
    desk.render(&[&url]).refuses(&["submodule theme", "404"]);
}

#[test]
fn a_base_in_a_submodule_that_is_down_breaks_only_its_releases_and_is_tried_again() {
    let world = World::new();
    let bases = world.another_repo("bases");
    bases.put("release.yaml", &[release("base", json!({}))]);
    let commit = push_setting(&bases, "from the base");
    let mut server = GitServer::public(&bases);
    let extending = release("shop", json!({"extends": "../bases/release.yaml"}));
    world.repo.put("prod/moorline.yaml", &[extending, release("blog", json!({"path": "../blog"}))]);
    world.repo.put("blog/a.yaml", &[config_map("blog", "1")]);
    pin(&world.repo, "bases", &server.url(&bases), &commit);
    server.server.stop();

    let daemon = world.daemon_with(&["--path", "prod", "--name", "deploy", "--poll", "1h"]);
    daemon.eventually("the other release", || world.is_ready("blog"));
    daemon.eventually("the error", || world.release_status("shop").to_string().contains("submodule bases"));

    server.server.resume();
    let resumed = std::time::Instant::now();
    daemon.eventually("the base", || world.setting("settings") == "from the base");
    assert!(resumed.elapsed() < Duration::from_secs(20), "it was not taken for transient");
}

#[test]
fn a_submodule_that_is_not_checked_out_is_not_an_empty_folder() {
    let desk = Desk::with_commit();
    pin(&desk.repo, "base", "../base.git", &"a".repeat(40));
    desk.render(&[desk.repo.folder()]).refuses(&["git submodule update --init"]);
}

#[test]
fn a_checkout_at_a_ref_takes_a_submodule_from_its_own_copy_or_else_from_beside_its_origin() {
    let desk = Desk::new();
    let base = desk.another_repo("base");
    pin(&desk.repo, "base", "../base.git", &push_setting(&base, "pushed"));
    let render = desk.render(&[desk.repo.folder(), "--ref", "main"]);
    render.gives(&["pushed"]);
    base.write("settings.yaml", manifest("unpushed")).commit("Keep it local");
    desk.repo.git(&["clone", base.folder(), "base"]);
    desk.repo.commit("Move the pin");
    render.gives(&["unpushed"]);
}

#[test]
fn a_submodule_must_be_allowed() {
    let desk = Desk::new();
    let base = desk.another_repo("base");
    let commit = push_setting(&base, "base");
    let server = GitServer::public(&desk.repo);
    let url = server.url(&desk.repo);
    pin(&desk.repo, "base", &base.url(), &commit);
    desk.render(&[&url]).refuses(&["submodule base", "local path"]);

    pin(&desk.repo, "base", "../base.git", &commit);
    let allowing = |prefix: &str| desk.render_config(json!({"url": url, "allowedUrls": [prefix]}), json!([]));
    allowing(&url).refuses(&["submodule base", "allowedUrls"]);
    assert!(server.visits.to("/base.git/info/refs").is_empty());
    allowing(&server.url(&base)).gives(&["base"]);
}
