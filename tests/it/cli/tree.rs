//! `tree`, and the flags `--offline` and `--assume`.

use super::*;

fn settings(value: &str) -> Value {
    object("v1", "ConfigMap", "settings").with("/data/ENV", value)
}

#[test]
fn tree_lists_releases_and_objects_and_says_what_is_unknown() {
    let (_folder, repo) = checkout();
    let spec = json!({"namespace": "shop", "dependsOn": ["base"]});
    repo.put_release("base", &[namespace("shop")]).put_release("shop", &[service("web")]);
    repo.put("shop/moorline.yaml", &[release("shop", spec)]);
    let tree = |format| offline(&repo.work).args(&["tree", ".", "-o", format]).run();

    let listed = tree("json").exits(0).json();
    assert_eq!(listed["releases"][0]["objects"][0]["namespace"], Value::Null);
    let shop = json!({
        "name": "deploy/shop", "parent": null, "namespace": "shop", "dependsOn": ["deploy/base"],
        "declaredBy": {"kind": "Release", "namespace": null, "name": "shop"},
        "objects": [{"apiVersion": "v1", "kind": "Service", "namespace": "shop", "name": "web", "applied": true}],
        "unknown": null,
    });
    assert_eq!(listed["releases"][1], shop);

    repo.write("base/broken.yaml", "a: b: c");
    let base = &tree("json").exits(1).json()["releases"][0];
    assert!(base["objects"].is_null() && base["unknown"].as_str().unwrap().contains("broken.yaml:1"));
    tree("text").exits(1).mentions(&[
        "shop/moorline.yaml:1",
        "Service/shop/web",
        "unknown: base/broken.yaml:1",
    ]);
}

#[test]
fn tree_reads_the_cluster_unless_it_is_offline_or_given_a_stand_in() {
    let world = World::new();
    world.apply(&settings("live"));
    let spec = json!({"varsFrom": [{"configMap": "settings"}]});
    world
        .repo
        .put("moorline.yaml", &[release("shop", spec)])
        .put("a.yaml", &[service("web-${ENV}")])
        .push("Add");
    let tree = |flags: &[&str]| world.on_repo("tree").args(flags).run().exits(0);

    tree(&["--offline"]).mentions(&["web-${ENV}", "no cluster"]);
    world.calls().assert_none();
    tree(&[]).mentions(&["web-live"]);
    tree(&["--assume", &world.file("assumed.yaml", yaml(&[settings("assumed")]))]).mentions(&["web-assumed"]);
    world.calls().writes().assert_none();
}

#[test]
fn assumed_objects_stand_in_for_the_cluster_and_their_secrets_are_masked() {
    let (folder, repo) = checkout();
    let spec = json!({"varsFrom": [{"configMap": "settings"}, {"secret": "login"}]});
    repo.put("moorline.yaml", &[release("shop", spec)]).commit("Declare");
    repo.put("a.yaml", &[config_map("public", "in-${ENV}"), config_map("private", "${password}")]);
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [settings("prod"), secret("login", "hunter2")]});
    let file = write_file(folder.path().join("assumed.yaml"), format!("\u{feff}{}", yaml(&[list])));
    let render = || offline(&repo.work).args(&["render", ".", "--assume"]).arg(&file).run();

    for output in
        [render().exits(0), against_head(&repo, "markdown").arg("--assume").arg(&file).run().exits(1)]
    {
        output.mentions(&["in-prod", "(hidden)"]).never_mentions(&["hunter2", "no cluster to read"]);
    }
    write_file(&file, yaml(&[settings("prod").with("/data/PORT", 80)]));
    render().exits(2).mentions(&["assumed.yaml:1", "data.PORT"]);
    offline(&repo.work).args(&["diff", ".", "--offline"]).run().exits(2).mentions(&["go with --base"]);
}

#[test]
fn offline_fetches_nothing_and_hides_no_change() {
    let ((_folder, repo), server) = (checkout(), FileServer::start(Scheme::Http));
    let chart = json!({"source": {"chart": {"repo": server.url(""), "name": "a"}}, "helm": {"valuesFiles": ["v.yaml"]}});
    repo.put("chart/moorline.yaml", &[release("chart", chart)]).write("chart/v.yaml", "a: 1");
    repo.put_release("remote", &[])
        .write("remote/kustomization.yaml", format!("resources: [{}]", server.url("/a.yaml")));
    repo.put_release("shop", &[config_map("a", "1")]).commit("Start");
    let run = |verb| offline(&repo.work).args(&[verb, ".", "--offline"]).run();
    let diff = || against_head(&repo, "json").arg("--offline").run();

    run("tree").exits(1).mentions(&[
        "unknown: spec.source",
        "unknown: remote/kustomization.yaml:1",
        "ConfigMap/default/a",
    ]);
    run("render").exits(2).mentions(&["--offline"]);
    repo.put_release("shop", &[config_map("a", "2")]);
    diff().exits(1).has_steps(&["update ConfigMap/a"]).mentions(&["counts as unchanged"]);
    repo.write("chart/v.yaml", "a: 2");
    diff().exits(2).mentions(&["--offline"]);
    assert!(server.visits.all().is_empty());
}
