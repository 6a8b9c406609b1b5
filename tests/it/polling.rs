//! `run` on one repository.

use crate::support::*;

#[test]
fn a_push_updates_one_object_and_prunes_another() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).put("b.yaml", &[config_map("b", "1")]).push("First");
    let daemon = world.daemon();
    daemon.eventually("the first deploy", || world.managed("ConfigMap") == ["a", "b"]);

    world.repo.put("a.yaml", &[config_map("a", "2")]).remove("b.yaml").push("Change a, drop b");

    daemon.eventually("a to be updated", || world.setting("a") == "2");
    daemon.eventually("b to be pruned", || !world.exists("ConfigMap", "b"));
    daemon.terminate().exits(0);
    world.diff().exits(0);
}

/// Once the daemon has noticed the loss: the old commit is in force and shown, and a good one deploys again.
fn outlasts_a_lost_source(
    lose: impl FnOnce(&Repo, &mut GitServer),
    restore: impl FnOnce(&Repo, &mut GitServer),
) {
    let world = World::new();
    world.repo.git(&["switch", "--quiet", "--create", "live"]);
    let good = world.repo.put("apps/a.yaml", &[config_map("a", "1")]).push("First");
    let mut server = GitServer::public(&world.repo);
    let source = ["run", &server.url(&world.repo), "--ref", "live", "--path", "apps", "--name", "deploy"];
    let daemon = world.moorline(&source).args(&["-n", &world.namespace, "--poll", "200ms"]).daemon();
    daemon.eventually("the first deploy", || world.is_ready("deploy"));
    let uid = world.uid("ConfigMap", "a");

    lose(&world.repo, &mut server);

    daemon.eventually("the loss to show", || {
        condition(&world.repository_status(), "Ready")["status"] == "False"
    });
    world.edit("ConfigMap", "a", json!({"data": {"key": "by hand"}}));
    daemon.eventually("the last good revision to be restored", || world.setting("a") == "1");
    world.run(&["status"]).mentions(&[&good[..7]]);

    restore(&world.repo, &mut server);
    world.repo.put("apps/a.yaml", &[config_map("a", "2")]).push("Carry on");
    daemon.eventually("the next commit to deploy", || world.setting("a") == "2");
    assert_eq!(world.uid("ConfigMap", "a"), uid);
}

#[test]
fn the_last_good_revision_stays_in_force_while_the_git_server_is_down() {
    outlasts_a_lost_source(|_, git| git.server.stop(), |_, git| git.server.resume());
}

#[test]
fn the_last_good_revision_stays_in_force_when_the_branch_is_gone() {
    outlasts_a_lost_source(|repo, _| drop(repo.git(&["push", "--quiet", "origin", ":live"])), |_, _| ());
}

#[test]
fn the_last_good_revision_stays_in_force_when_the_path_is_gone() {
    outlasts_a_lost_source(|repo, _| drop(repo.rename("apps", "moved").push("Move the folder")), |_, _| ());
}
