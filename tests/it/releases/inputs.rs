//! Inputs that change under a daemon, and renders that take long.

use super::*;

#[test]
fn a_changed_values_secret_is_deployed_at_once_even_during_a_bad_rollout() {
    let world = World::new();
    let spec = json!({"helm": {"valuesFrom": [{"secret": "values"}]}});
    declare_chart(&world, "shop", spec, &yaml(&[deployment("web", "{{ .Values.image }}")]));
    world.repo.push("First");
    let set = |image| {
        let values = json!({"values.yaml": format!("image: {image}")});
        world.apply(&object("v1", "Secret", "values").with("/stringData", values));
    };
    let image = || world.field("Deployment", "web", "/spec/template/spec/containers/0/image");
    let daemon = world.daemon_with(&["--poll", "1h"]);
    daemon.wait_for_log("does not exist");

    for (wanted, expected) in
        [(image::GOOD, "Ready"), (image::MISSING, "Upgrading"), (image::GOOD_V2, "Ready")]
    {
        set(wanted);
        daemon.eventually(wanted, || image() == wanted && phase(&world, "shop") == expected);
    }
}

#[test]
fn a_release_says_that_a_newer_commit_is_being_rendered() {
    let mut world = World::new();
    let helm = HeldHelm::install(&mut world);
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1")]));
    world.repo.push("First");
    let daemon = world.daemon();
    daemon.eventually("shop to be Ready", || world.is_ready("shop"));

    helm.hold();
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "2")]));
    declare_chart(&world, "new", json!({}), &yaml(&[config_map("new", "1")]));
    let commit = world.repo.push("Slow");
    daemon.eventually("both to say so", || ["shop", "new"].map(|name| phase(&world, name)) == ["Waiting"; 2]);
    world.run(&["status"]).exits(1).mentions(&["rendering", &commit[..7], "since"]);
    assert_eq!(daemon.metric("moorline_release_ready", &["release=\"shop\""]), 0.0);

    helm.release();
    world.run(&["status", "--wait", "--commit", &commit]).exits(0);
    assert_eq!(world.setting("shop"), "2");
}

#[test]
fn a_daemon_does_not_go_back_to_a_version_that_it_had_cached() {
    let (world, server) = (World::new(), FileServer::start(Scheme::Http));
    let publish = |versions: &[&str]| {
        let entry = |version: &&str| {
            let (chart, template) = (CHART.replace("1.0.0", version), yaml(&[config_map("shop", version)]));
            let package = tar_gz(&[("web/Chart.yaml", &chart), ("web/templates/all.yaml", &template)]);
            json!({"version": version, "urls": [server.put(&format!("/web-{version}.tgz"), package)]})
        };
        let index = json!({"entries": {"web": versions.iter().map(entry).collect::<Value>()}});
        server.put("/index.yaml", index.to_string());
    };
    publish(&["1.0.0"]);
    let source = json!({"chart": {"repo": server.url(""), "name": "web", "version": "1.x"}});
    world.repo.put("moorline.yaml", &[release("shop", json!({"source": source}))]).push("First");
    let daemon = world.daemon();
    daemon.eventually("shop to be Ready", || world.is_ready("shop"));

    publish(&["1.0.0", "1.1.0"]);
    world.sync_with(&["--refresh", "--override"]).exits(0);
    let commit = world.repo.write("README.md", "No new revision").push("Later");
    world.run(&["status", "--wait", "--commit", &commit]).exits(0);

    assert_eq!(world.setting("shop"), "1.1.0");
    assert_eq!(history(&world), ["1 deployed", "2 deployed"]);
}
