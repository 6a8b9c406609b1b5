//! `--config` and variables in place of flags.

use super::*;

fn config(world: &World, repositories: Value) -> String {
    world.file("config.yaml", json!({"repositories": repositories}).to_string())
}

#[test]
fn one_repository_that_fails_does_not_stop_the_others() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    let empty = world.another_repo("empty");
    let file = config(
        &world,
        json!([{"url": empty.url()}, {"url": world.repo.url(), "namespace": world.namespace}]),
    );
    let sync = world.moorline(&["sync", "--config", &file, "-o", "json"]);

    let report = sync.run().exits(2).has_steps(&["create ConfigMap/a"]).json();

    assert!(report["errors"][0]["message"].as_str().unwrap().starts_with("empty: "), "{report}");
    sync.clone().args(&["--name", "deploy"]).run().exits(0);
    sync.clone().args(&["--name", "absent"]).run().exits(2).mentions(&["absent", "deploy, empty"]);
    sync.args(&["--ref", "main"]).run().exits(2).mentions(&["--name"]);
}

#[test]
fn a_checkout_takes_the_name_and_settings_that_the_config_gives_its_origin() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");
    let entry = json!({"name": "prod", "url": world.repo.url(), "ref": "main", "namespace": world.namespace});
    let file = config(&world, json!([entry]));
    world.run(&["sync", "--config", &file]).exits(0);
    world.repo.put("a.yaml", &[config_map("a", "uncommitted")]);

    let diff =
        world.moorline(&["diff", ".", "--config", &file, "-o", "json"]).in_folder(&world.repo.work).run();

    assert_eq!(diff.exits(1).has_steps(&["update ConfigMap/a"]).steps()[0].release, "prod/prod");
}

#[test]
fn two_entries_that_come_to_one_name_are_refused() {
    let world = World::new();
    let file = config(&world, json!([{"url": world.repo.url()}, {"url": world.repo.url(), "ref": "next"}]));
    world.run(&["sync", "--config", &file]).exits(2).mentions(&["name deploy"]);
    world.calls().assert_none();
}

#[test]
fn a_name_that_was_only_derived_takes_over_no_other_origins_state() {
    let world = world_with_revisions(&["one"]);
    let namesake = Repo::create(&world.path("elsewhere"), "deploy");
    namesake.put_release("shop", &[config_map("b", "1")]).push("First");
    let listed = |entry: Value| config(&world, json!([entry]));

    let file = listed(json!({"url": namesake.url()}));
    world.run(&["sync", "--config", &file, "-n", &world.namespace]).exits(2).mentions(&["already belongs"]);
    let file = listed(json!({"name": "deploy", "url": world.repo.url()}));
    world
        .run(&["sync", &namesake.url(), "--config", &file, "-n", &world.namespace])
        .exits(2)
        .mentions(&["already belongs"]);

    assert_eq!(world.managed("ConfigMap"), ["a"]);
}

#[test]
fn variables_stand_in_for_flags_and_help_never_shows_a_sources_password() {
    let (_folder, repo) = checkout();
    repo.put("one/a.yaml", &[config_map("a", "1")]).put("two/b.yaml", &[config_map("b", "1")]);
    let render = offline(&repo.work).args(&["render"]);
    render.run().exits(2).mentions(&["SOURCE", "--config"]);

    let render =
        render.env("MOORLINE_SOURCE", ".").env("MOORLINE_PATH", "one").env("MOORLINE_OUTPUT", "json");

    assert_eq!(render.run().exits(0).json()["items"], json!([config_map("a", "1")]));
    assert_eq!(render.clone().args(&["--path", "two"]).run().json()["items"], json!([config_map("b", "1")]));
    let help = render.env("MOORLINE_SOURCE", "https://git:the-token@127.0.0.1/a.git").args(&["--help"]);
    help.run().exits(0).mentions(&["MOORLINE_SOURCE"]).never_mentions(&["the-token"]);
}
