//! Argo CD's Secrets: other clusters, and logins for other repositories.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

fn argo_secret(of_type: &str, name: &str, data: Value) -> Value {
    object("v1", "Secret", name).labelled("argocd.argoproj.io/secret-type", of_type).with("/stringData", data)
}

#[test]
fn a_cluster_secret_gives_a_generator_its_row_and_moorline_its_way_in() {
    let (world, other) = (World::new(), World::on(Plane::second()));
    let login = json!({"bearerToken": other.user.token, "tlsClientConfig": {"caData": BASE64_STANDARD.encode(&PKI.ca_pem)}});
    let data = json!({"name": "eu", "server": other.plane.url, "config": login.to_string()});
    let set = (set_of_folders(&other.namespace).with("/spec/template/metadata/name", "shop-{{name}}"))
        .with("/spec/generators", json!([{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}]))
        .with("/spec/template/spec/source/path", "shop")
        .with("/spec/template/spec/destination/server", "{{server}}");
    world.repo.put("root/set.yaml", &[set]).put("shop/a.yaml", &[config_map("shop", "1")]).push("Start");
    let daemon = world.daemon_with(&FLAGS);
    daemon.wait_for_log("read the source");

    world.apply(&argo_secret("cluster", "eu", data).labelled("env", "prod"));
    daemon.eventually("the new cluster has the release", || other.exists("ConfigMap", "shop"));
    assert_eq!(
        other.get("ConfigMap", "shop")["metadata"]["annotations"][TRACKING],
        format!("shop-eu:/ConfigMap:{}/shop", other.namespace)
    );
    daemon.terminate().never_mentions(&[&other.user.token]);
}

#[test]
fn a_repository_secret_logs_in_to_another_repository() {
    let mut world = World::new();
    world.trust_servers();
    let other = world.another_repo("other");
    other.put("shop/a.yaml", &[config_map("shop", "1")]).push("Start");
    let server = GitServer::start(&other, Scheme::Https, Some("hunter2"));
    let url = server.url(&other);
    world
        .repo
        .put("root/a.yaml", &[application("shop", &world.namespace).with("/spec/source/repoURL", &*url)]);
    push_and_sync(&world).exits(2).has_steps(&[]);

    world.apply(&argo_secret(
        "repository",
        "other",
        json!({"url": url, "username": "git", "password": "hunter2"}),
    ));
    sync(&world).exits(0).has_steps(&["create ConfigMap/shop"]).never_mentions(&["hunter2"]);
}
