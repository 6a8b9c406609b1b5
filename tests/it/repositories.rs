//! The SOURCE of a command: a folder, or a git URL at a ref, with the user's usual credentials.

use crate::support::*;

fn world_with_a_commit() -> World {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    world
}

fn sync(world: &World, source: &str) -> Invocation {
    world.moorline(&["sync", source, "-n", &world.namespace])
}

#[test]
fn a_folder_is_read_as_it_is_with_uncommitted_edits() {
    let world = world_with_a_commit();
    world
        .repo
        .put("a.yaml", &[config_map("a", "uncommitted")])
        .put("b.yaml", &[config_map("b", "untracked")]);

    sync(&world, world.repo.folder()).run().exits(0);

    assert_eq!([world.setting("a"), world.setting("b")], ["uncommitted", "untracked"]);
}

#[test]
fn a_ref_is_a_branch_a_tag_or_a_commit_and_by_default_the_remotes_head() {
    let world = World::new();
    let set = |value: &str| world.repo.put("a.yaml", &[config_map("a", value)]).push(value);
    let commit = set("commit");
    set("tag");
    world.repo.tag("v1");
    set("head");
    world.repo.git(&["switch", "--quiet", "--create", "next"]);
    set("branch");

    for (reference, value) in
        [(&*commit, "commit"), ("v1", "tag"), ("next", "branch"), ("refs/tags/v1", "tag")]
    {
        world.sync_with(&["--ref", reference]).exits(0);
        assert_eq!(world.setting("a"), value);
    }
    world.sync().exits(0);
    assert_eq!(world.setting("a"), "head");
}

#[test]
fn https_takes_a_password_from_the_url_and_never_shows_it() {
    let mut world = world_with_a_commit();
    world.trust_servers();
    let server = GitServer::private(&world.repo);
    let with_password = |password| sync(&world, &server.url_with_password(&world.repo, password)).run();

    with_password("a-wrong-password").exits(2).never_mentions(&["a-wrong-password"]);
    with_password(GitServer::PASSWORD).exits(0).never_mentions(&[GitServer::PASSWORD]);

    assert_eq!(world.setting("a"), "1");
    assert!(!world.repository_status().to_string().contains(GitServer::PASSWORD));
}

#[test]
fn https_takes_a_password_from_gits_credential_helper() {
    let mut world = world_with_a_commit();
    world.trust_servers();
    let server = GitServer::private(&world.repo);
    let login =
        format!("https://{}:{}@127.0.0.1:{}\n", GitServer::USERNAME, GitServer::PASSWORD, server.server.port);
    world.file("home/.git-credentials", login);
    world.file("home/.gitconfig", "[credential]\n\thelper = store\n");

    sync(&world, &server.url(&world.repo)).run().exits(0);

    assert_eq!(world.setting("a"), "1");
}

#[test]
fn ssh_takes_the_users_key_and_known_hosts() {
    let world = world_with_a_commit();
    let server = SshServer::start();
    server.set_up_home(&world.path("home"));

    sync(&world, &server.url(&world.repo)).run().exits(0);

    assert_eq!(world.setting("a"), "1");
}

#[test]
fn a_lost_path_branch_or_server_is_an_error_and_deletes_nothing() {
    let world = World::new();
    world.repo.git(&["switch", "--quiet", "--create", "live"]);
    world.repo.put("workloads/a.yaml", &[config_map("a", "1")]).push("First");
    let mut server = GitServer::public(&world.repo);
    let sync =
        sync(&world, &server.url(&world.repo)).args(&["--ref", "live", "--path", "workloads", "--approve"]);
    sync.run().exits(0);
    let mark = world.mark();

    world.repo.rename("workloads", "moved").push("Move the folder");
    sync.run().exits(2).mentions(&["workloads"]);
    world.repo.git(&["push", "--quiet", "origin", ":live"]);
    sync.run().exits(2).mentions(&["live"]);
    server.server.stop();
    sync.run().exits(2).mentions(&["127.0.0.1"]);

    world.managed_writes_since(mark).assert_none();
}
