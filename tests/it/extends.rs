//! Releases that extend a base.

use crate::support::*;

fn base(value: &str) -> Value {
    let patch = json!({"patch": yaml(&[config_map("a", value)])});
    release("base", json!({"patches": [patch, {"path": ".patch.yaml"}]}))
}

/// A base among its manifests, outside the `--path` that is `prod`.
fn write_environment(repo: &Repo) {
    let own = json!({"extends": "../../apps/shop/release.yaml", "patches": [{"patch": yaml(&[config_map("c", "own")])}]});
    repo.put("apps/shop/release.yaml", &[base("1")])
        .put("apps/shop/objects.yaml", &["a", "b", "c"].map(|name| config_map(name, "plain")))
        .put("apps/shop/.patch.yaml", &["b", "c"].map(|name| config_map(name, "base")))
        .put("prod/shop/moorline.yaml", &[release("shop", own)]);
}

#[test]
fn a_base_deploys_with_its_own_files_and_a_broken_one_deletes_nothing() {
    let world = World::new();
    write_environment(&world.repo);
    world.repo.push("Add the shop");
    let sync = || world.sync_with(&["--path", "prod"]);

    sync().exits(0).has_steps(&["create ConfigMap/a", "create ConfigMap/b", "create ConfigMap/c"]);
    assert_eq!(["a", "b", "c"].map(|name| world.setting(name)), ["1", "base", "own"]);

    world.repo.put("apps/shop/release.yaml", &[base("2")]).push("Change only the base");
    let against_base = ["diff", world.repo.folder(), "--path", "prod", "--base", "HEAD~1", "-o", "json"];
    world.run(&against_base).exits(1).has_steps(&["update ConfigMap/a"]);
    sync().exits(0).has_steps(&["update ConfigMap/a"]);

    world.repo.edit("apps/shop/release.yaml", "patches:", "patchs:").push("Break the base");
    sync().exits(2).points_at("apps/shop/release.yaml", 6).has_steps(&[]);
    world.repo.remove("apps").push("Remove the base");
    sync().exits(2).mentions(&["apps/shop/release.yaml does not exist"]).has_steps(&[]);
    assert_eq!(world.managed("ConfigMap"), ["a", "b", "c"]);
}

#[test]
fn the_daemon_follows_a_base_in_git_and_in_a_folder() {
    for (is_folder, poll) in [(false, "200ms"), (true, "1h")] {
        let world = World::new();
        write_environment(&world.repo);
        world.repo.push("Add the shop");
        let source = if is_folder { world.repo.folder().to_owned() } else { world.repo.url() };
        let daemon = world
            .moorline(&["run", &source, "--path", "prod", "-n", &world.namespace, "--poll", poll])
            .daemon();
        daemon.eventually("the first deploy", || world.setting("a") == "1");

        world.repo.put("apps/shop/release.yaml", &[base("2")]);
        if !is_folder {
            world.repo.push("Change only the base");
        }

        daemon.eventually("the base's change", || world.setting("a") == "2");
    }
}

#[test]
fn a_release_in_a_file_that_is_likely_misnamed_is_an_error() {
    let folder = scratch("misnamed");
    let repo = Repo::create(folder.path(), "deploy");
    write_environment(&repo);
    let render = |path| offline(&repo.work).args(&["render", ".", "--path", path]).run();

    render("apps").exits(2).mentions(&["apps/shop/release.yaml:1: a Release belongs in a file named"]);
    repo.put("apps/shop/blog/moorlin.yaml", &[release("blog", json!({}))]);
    render("prod").exits(2).mentions(&["moorlin.yaml:1: a Release belongs in a file named"]);
}

#[test]
fn a_base_s_values_files_and_components_work_with_the_nearer_variables() {
    let folder = scratch("variables");
    let repo = Repo::create(folder.path(), "deploy");
    let values_files = json!(["values/${ENV}.yaml", {"path": "values/absent.yaml", "optional": true}]);
    let shared = json!({
        "path": "chart", "vars": {"ENV": "dev", "TEAM": "shop"},
        "helm": {"valuesFiles": values_files}, "components": ["backup"],
    });
    let own = json!({"extends": "../apps/release.yaml", "vars": {"ENV": "prod"}, "helm": {"valuesFiles": ["own.yaml"]}});
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["a.yaml"]});
    repo.put("apps/release.yaml", &[release("base", shared)])
        .write("apps/chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n")
        .put("apps/chart/templates/a.yaml", &[config_map("chart", "{{ .Values.a }} {{ .Values.b }}")])
        .write("apps/values/prod.yaml", "a: ${TEAM}\nb: base\n")
        .put("apps/backup/kustomization.yaml", &[component])
        .put("apps/backup/a.yaml", &[config_map("backup", "from the component")])
        .put("prod/moorline.yaml", &[release("shop", own)])
        .write("prod/own.yaml", "b: own\n");

    let objects = offline(&repo.work).args(&["render", ".", "--path", "prod"]).run().exits(0).documents();

    let setting = |name| &objects.iter().find(|object| name_of(object) == name).unwrap()["data"]["key"];
    assert_eq!([setting("chart"), setting("backup")], ["shop own", "from the component"]);
}
