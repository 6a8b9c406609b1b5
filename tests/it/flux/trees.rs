//! Kustomizations that declare Kustomizations and HelmReleases.

use super::*;

/// `cluster` declares `apps`, which has a ConfigMap and the HelmRelease `web`.
fn deployed_tree() -> World {
    let world = World::new();
    let post_build = json!({"wait": true, "postBuild": {"substitute": {"SETTING": "one"}}});
    let web = helm_release("web", "charts/web", json!({"values": {"setting": "${SETTING}"}}));
    put_chart(&world.repo);
    world.repo.put("cluster/apps.yaml", &[kustomization(&world, "apps", "./apps", post_build)]);
    world.repo.put("apps/own.yaml", &[config_map("own", "1")]).put("apps/web.yaml", &[web]).push("Add");

    let preview = world.diff_with(&FROM_FLUX).exits(1);
    let sync =
        world.sync_with(&FROM_FLUX).exits(0).has_steps(&["create ConfigMap/own", "create ConfigMap/web"]);
    assert_eq!(preview.actions(), sync.actions());
    world
}

#[test]
fn a_tree_is_deployed_changed_and_pruned_as_its_previews_say() {
    let world = deployed_tree();
    assert_eq!(world.setting("web"), "one");
    let label = |name, key: &str| world.get("ConfigMap", name)["metadata"]["labels"][key].clone();
    assert_eq!(label("own", "kustomize.toolkit.fluxcd.io/name"), "apps");
    assert_eq!(label("web", "helm.toolkit.fluxcd.io/name"), "web");
    world.diff_with(&FROM_FLUX).exits(0).has_steps(&[]);

    let base = world.repo.head();
    let against_base = || world.on_repo("diff").args(&FROM_FLUX).args(&["--base", &base, "-o", "json"]).run();
    world.repo.edit("cluster/apps.yaml", "one", "two").push("Change a variable");
    against_base().exits(1).has_steps(&["update ConfigMap/web"]);
    world.sync_with(&FROM_FLUX).exits(0).has_steps(&["update ConfigMap/web"]);

    world.repo.remove("apps/web.yaml").push("Drop the HelmRelease");
    against_base().exits(1).has_steps(&["delete ConfigMap/web"]);
    world.sync_with(&FROM_FLUX).exits(0).has_steps(&["delete ConfigMap/web"]);
    world.sync_with(&["--path", "cluster"]).exits(2).mentions(&["pass --from flux"]);
}

#[test]
fn a_parent_that_fails_to_build_removes_no_child() {
    let world = deployed_tree();
    for broken in ["apps/web.yaml", "cluster/apps.yaml"] {
        world.repo.write(broken, "kind: [").push("Break it");

        world
            .sync_with(&[&FROM_FLUX[..], &["--approve"]].concat())
            .exits(2)
            .has_steps(&[])
            .mentions(&[broken]);

        assert!(world.exists("ConfigMap", "web") && world.exists("ConfigMap", "own"));
    }
}

#[test]
fn the_daemon_follows_a_childs_declaration() {
    let world = deployed_tree();
    let daemon = world.daemon_with(&[&FROM_FLUX[..], &["--poll", "200ms"]].concat());

    world.repo.edit("cluster/apps.yaml", "one", "two").push("Change a variable");

    daemon.eventually("the chart has the new value", || world.setting("web") == "two");
    world.repo.remove("apps/web.yaml").push("Drop the HelmRelease");
    daemon.eventually("the chart is uninstalled", || !world.exists("ConfigMap", "web"));
}

#[test]
fn releases_are_shown_and_typed_as_the_objects_that_declare_them() {
    let world = deployed_tree();
    let [apps, web] =
        ["Kustomization/{}/apps", "HelmRelease/{}/web"].map(|it| it.replace("{}", &world.namespace));
    let tree = |flags: &[&str]| world.on_repo("tree").args(&FROM_FLUX).args(flags).run();
    tree(&[]).exits(0).mentions(&[
        &format!("\n    {apps} ("),
        &format!("\n        {web} ("),
        "(not applied)",
    ]);
    for typed in ["web", &web] {
        assert!(tree(&["--release", typed]).exits(0).stdout.starts_with(&web));
        world.run(&["status", typed]).exits(0).mentions(&[&web]);
        world.run(&["history", typed]).exits(0);
    }

    let twin = kustomization(&world, "web", "./twin", json!({}));
    world.repo.put("cluster/web.yaml", &[twin]).put("twin/twin.yaml", &[config_map("twin", "1")]).push("Add");
    let ambiguous = ["web could be", &web, "Kustomization/"];
    world.sync_with(&[&FROM_FLUX[..], &["--release", "web"]].concat()).exits(2).mentions(&ambiguous);
    world.on_repo("sync").args(&FROM_FLUX).run().exits(0).mentions(&[&apps]);
    world.run(&["suspend", "web"]).exits(2).mentions(&ambiguous);
    world.run(&["suspend", &web]).exits(0);
}

#[test]
fn without_the_flag_it_is_mentioned_once() {
    let world = World::new();
    let objects = ["one", "two"].map(|name| kustomization(&world, name, "./apps", json!({})));
    world.repo.put("apps.yaml", &objects).push("Add");

    let output = world.on_repo("render").run().exits(0).mentions(&["kind: Kustomization"]);

    assert_eq!(output.stderr.matches("--from flux").count(), 1, "{output}");
}
