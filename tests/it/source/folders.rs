//! Local folders and checkouts.

use super::*;

#[test]
fn a_folder_has_its_uncommitted_edits_unless_a_ref_is_named() {
    let desk = Desk::new();
    desk.repo.write("apps/settings.yaml", manifest("one")).push("One");
    desk.repo.write("apps/settings.yaml", manifest("two")).commit("Two");
    desk.repo.write("apps/settings.yaml", manifest("edited"));
    let apps = format!("{}/apps", desk.repo.folder());
    desk.render(&[&apps]).gives(&["edited"]);
    desk.render(&[&format!("{apps}/settings.yaml")]).gives(&["edited"]);
    desk.render(&[&apps, "--ref", "main"]).gives(&["two"]);
    desk.render(&[&apps, "--ref", "origin/main"]).gives(&["one"]);
    desk.render(&[desk.repo.remote.to_str().unwrap()]).gives(&["one"]);
    assert_eq!(desk.cached(), [] as [PathBuf; 0]);
}

#[test]
fn a_folder_reaches_the_rest_of_its_checkout() {
    let desk = Desk::new();
    desk.repo.write("base/settings.yaml", manifest("base"));
    desk.repo.put("prod/moorline.yaml", &[release("app", json!({"path": "../base"}))]);
    desk.render(&["."]).in_folder(&desk.repo.work.join("prod")).gives(&["base"]);
}

#[test]
fn a_source_or_path_that_is_not_there_is_an_error() {
    let desk = Desk::with_commit();
    write_file(desk.path("plain/settings.yaml"), manifest("plain"));
    desk.render(&["nowhere"]).refuses(&["nowhere"]);
    desk.render(&["plain", "--ref", "main"]).refuses(&["not a git repository"]);
    desk.render(&[&desk.repo.url(), "--path", "gone"]).refuses(&["gone"]);
    desk.render(&[&desk.repo.url(), "--path", "../plain"]).refuses(&["leaves the repository"]);
}

#[test]
fn only_a_local_repository_with_no_pinned_account_may_name_local_files() {
    let desk = Desk::new();
    let server = GitServer::public(&desk.repo);
    let other = desk.another_repo("other");
    push_setting(&other, "local");
    let file = other.work.join("settings.yaml");
    for source in [json!({"git": {"url": other.url()}}), json!({"archive": {"url": file}})] {
        desk.repo.put("moorline.yaml", &[release("app", json!({"source": source}))]).push("Name it");
        let render = |repository| desk.render_config(repository, json!([]));
        let (local, remote) = (desk.repo.url(), server.url(&desk.repo));
        render(json!({"url": local})).gives(&["local"]);
        render(json!({"url": remote})).refuses(&["local path", "allowedUrls"]);
        render(json!({"url": local, "serviceAccount": "team/deployer"})).refuses(&["local path"]);
        render(json!({"url": remote, "allowedUrls": [other.url(), other.folder()]})).gives(&["local"]);
    }
}

#[test]
fn history_marks_a_revision_made_from_uncommitted_edits() {
    let world = World::new();
    let repo = &world.repo;
    let folder = format!("{}/prod", repo.folder());
    let is_marked = || {
        world.run(&["sync", &folder, "-n", &world.namespace]).exits(0);
        let history = world.run(&["history", "shop", "-o", "json"]).exits(0).json();
        let text = world.run(&["history", "shop"]).exits(0).stdout;
        let newest = history["releases"][0]["revisions"].as_array().unwrap().last().unwrap().clone();
        let row = text.lines().find(|line| line.contains("in force")).unwrap();
        assert_eq!(newest["uncommittedEdits"], row.contains("uncommitted edits"), "{text}");
        newest["uncommittedEdits"] == true
    };
    repo.put("prod/moorline.yaml", &[release("shop", json!({"path": "../base"}))]);
    repo.put("base/a.yaml", &[config_map("a", "1")]).write(".gitignore", "*.log").commit("Start");
    repo.write("prod/build.log", "Ignored");
    assert!(!is_marked());

    repo.put("base/a.yaml", &[config_map("a", "edited")]);
    assert!(is_marked());

    repo.put("base/a.yaml", &[config_map("a", "2")]).commit("Edit");
    assert!(!is_marked());

    repo.put("base/new/b.yaml", &[config_map("b", "untracked")]);
    assert!(is_marked());
}

#[test]
fn in_a_large_checkout_only_edits_under_the_path_are_marked() {
    let world = World::new();
    let repo = &world.repo;
    for index in 0..5001 {
        repo.write(&format!("code/{index}"), "");
    }
    repo.put_release("shop", &[config_map("a", "1")]).commit("Start");
    let marks = || {
        world.run(&["sync", &format!("{}/shop", repo.folder()), "-n", &world.namespace]).exits(0);
        world.run(&["history", "shop"]).exits(0).stdout.matches("uncommitted edits").count()
    };
    repo.write("code/0", "Edited");
    assert_eq!(marks(), 0);
    repo.put("shop/new/b.yaml", &[config_map("b", "1")]);
    assert_eq!(marks(), 1);
}
