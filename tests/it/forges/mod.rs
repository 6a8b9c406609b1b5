//! A real Gitea: clones, webhooks and commit statuses.

pub mod gitea;

use self::gitea::{Gitea, Project};
use crate::support::*;

const WEBHOOK_SECRET: &str = "a-webhook-secret";

fn config(world: &World, project: &Project, password: &str) -> String {
    let gitea = Gitea::shared();
    let file = |name: &str, content: &str| json!({"file": world.file(name, content)});
    let config = json!({
        "repositories": [{
            "name": "deploy",
            "url": project.url(),
            "namespace": world.namespace,
            "webhookSecret": file("webhook", WEBHOOK_SECRET),
        }],
        "credentials": [
            {"prefix": gitea.url, "caFile": PKI.ca_file},
            {"prefix": project.url(), "username": gitea::USER, "password": file("password", password)},
        ],
        "notifications": [{"type": "gitea", "token": file("token", &gitea.token), "api": format!("{}/api/v1", gitea.url)}],
    });
    world.file("config.yaml", yaml(&[config]))
}

#[test]
fn a_private_repository_is_cloned_with_a_password_or_a_token() {
    let (world, gitea) = (World::new(), Gitea::shared());
    let project = gitea.create(&world.unique("clone"));
    project.push(world.repo.put_release("shop", &[config_map("a", "1")]));
    let sync = |password| world.run(&["sync", "--config", &config(&world, &project, password)]);

    sync("not-the-password").exits(2).mentions(&["refused"]).never_mentions(&["not-the-password"]);
    assert!(!world.exists("ConfigMap", "a"));
    for password in [gitea::PASSWORD, &gitea.token] {
        world.clear_cache();
        sync(password).exits(0).never_mentions(&[password]);
    }
    assert_eq!(world.setting("a"), "1");
}

/// The forge's certificate is from a private CA, which only `credentials` names.
#[test]
fn a_signed_webhook_starts_a_deploy_and_the_commit_gets_its_status() {
    let (world, gitea) = (World::new(), Gitea::shared());
    let project = gitea.create(&world.unique("hooked"));
    let first = project.push(world.repo.put_release("shop", &[config_map("a", "1")]));
    let config = config(&world, &project, &gitea.token);
    let daemon = world.moorline(&["run", "--config", &config, "--poll", "1h"]).daemon();
    let expect = |commit: &str, state: &str| {
        daemon.eventually(&format!("the status {state}"), || {
            project.status(commit, "moorline/deploy/shop") == state
        });
    };
    expect(&first, "success");
    project.add_webhook(&format!("{}/webhook/deploy", daemon.url()), WEBHOOK_SECRET);

    expect(&project.push(world.repo.put_release("shop", &[config_map("a", "2")])), "success");
    assert_eq!(world.setting("a"), "2");
    expect(&project.push(world.repo.write("shop/broken.yaml", "a: [")), "failure");
}
