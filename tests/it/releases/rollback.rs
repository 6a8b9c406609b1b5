//! Revisions, and going back to one.

use super::*;
use crate::rig::repo::AUTHOR;

/// A workload that reads a hash-named ConfigMap.
fn kustomized(world: &World, spec: &Value, image: &str, setting: &str) {
    let reference = json!([{"configMapRef": {"name": "settings"}}]);
    let web = deployment("web", image).with("/spec/template/spec/containers/0/envFrom", reference);
    declare(world, "shop", spec.clone(), &[web]);
    let generator = format!("configMapGenerator: [{{name: settings, literals: [key={setting}]}}]");
    world.repo.write("shop/kustomization.yaml", format!("resources: [objects.yaml]\n{generator}"));
}

fn settings(world: &World) -> Vec<String> {
    let mut values: Vec<_> = world
        .managed("ConfigMap")
        .iter()
        .map(|name| world.setting(name).as_str().unwrap().to_owned())
        .collect();
    values.sort();
    values
}

fn image_of_web(world: &World) -> Value {
    world.field("Deployment", "web", "/spec/template/spec/containers/0/image")
}

#[test]
fn a_superseded_config_map_stays_until_the_release_is_healthy() {
    let world = World::new();
    kustomized(&world, &json!({}), image::GOOD, "a");
    world.deploy();

    kustomized(&world, &json!({}), image::CRASH_LOOP, "b");
    world.repo.push("Break it");
    world.sync_with(&["--timeout", "1s"]).exits(1).mentions(&["until the release is healthy"]);
    assert_eq!(settings(&world), ["a", "b"]);

    kustomized(&world, &json!({}), image::GOOD_V2, "c");
    world.deploy();
    assert_eq!(settings(&world), ["c"]);
    assert_eq!(history(&world), ["1 deployed", "2 failed", "3 deployed"]);
}

#[test]
fn a_bad_rollout_is_rolled_back_with_the_old_config_map_until_the_content_changes() {
    let (world, spec) = (World::new(), json!({"onFailure": "rollback"}));
    kustomized(&world, &spec, image::GOOD, "a");
    world.deploy();
    let old = world.managed("ConfigMap").remove(0);
    let uid = world.uid("ConfigMap", &old);

    kustomized(&world, &spec, image::MISSING, "b");
    world.repo.push("Break it");
    world
        .sync_with(&["--timeout", "3s"])
        .exits(1)
        .mentions(&["rolled back to revision 1", "ImagePullBackOff"]);
    world.sync().exits(1);
    assert_eq!((image_of_web(&world), world.uid("ConfigMap", &old)), (image::GOOD.into(), uid));
    assert_eq!(settings(&world), ["a"]);
    assert_eq!(history(&world), ["1 deployed", "2 rolledBack"]);

    world.repo.write("README.md", "The same content");
    push_and_sync(&world).exits(1).has_steps(&[]);
    world.on_repo("diff").run().mentions(&["rolled back to revision 1"]);
    world.run(&["status"]).mentions(&["RolledBack", "revision 1"]);

    kustomized(&world, &spec, image::GOOD_V2, "c");
    world.deploy();
    assert_eq!((image_of_web(&world), settings(&world)), (image::GOOD_V2.into(), vec!["c".to_owned()]));
}

#[test]
fn the_daemon_rolls_back_and_keeps_the_old_revision_up_with_git_unreachable() {
    let world = World::new();
    let spec = json!({"onFailure": "rollback"});
    declare(&world, "shop", spec.clone(), &[config_map("shop", "good")]);
    world.repo.push("First");
    let mut git = GitServer::start(&world.repo, Scheme::Http, None);
    let run = world.moorline(&["run", &git.url(&world.repo), "-n", &world.namespace, "--poll", "200ms"]);
    let daemon = run.clone().daemon();
    daemon.eventually("the first revision", || world.is_ready("shop"));
    let check = job("check", image::GATED);
    declare(&world, "shop", spec, &[config_map("shop", "bad"), check]);
    world.repo.push("Break it");
    eventually_eq(|| world.setting("shop"), "bad");
    git.server.stop();
    eventually("the Job", || world.exists("Job", "check"));
    let deadline = json!({"spec": {"activeDeadlineSeconds": 1}});
    world.patch_as("supervisor", "Job", "check", deadline);

    daemon.eventually("the rollback", || {
        phase(&world, "shop") == "RolledBack" && !world.exists("Job", "check")
    });
    assert_eq!(world.setting("shop"), "good");
    daemon.terminate();
    world.clear_cache();
    world.delete("ConfigMap", "shop");
    let _daemon = run.daemon();
    eventually_eq(|| world.setting("shop"), "good");
}

#[test]
fn a_manual_rollback_needs_no_git_runs_no_hook_and_stays_until_resume() {
    let world = World::new();
    let version = |number: &str| {
        let migration = job("migrate", image::GOOD).annotated(HOOK, "pre-sync");
        let objects = [config_map("shop", number), config_map(&format!("only-{number}"), "x"), migration];
        declare(&world, "shop", json!({}), &objects);
        world.repo.push(&format!("Ship version {number}"))
    };
    let first = version("1");
    world.sync().exits(0);
    world.run(&["rollback", "shop"]).exits(2).mentions(&["no earlier revision"]);
    world.repo.edit("shop/objects.yaml", "apiVersion", "# Only a comment\napiVersion");
    world.deploy().has_steps(&[]);
    version("2");
    world.sync().exits(0);
    world.run(&["history", "shop"]).exits(0).mentions(&[
        &first[..7],
        AUTHOR,
        "Ship version 1",
        "UTC",
        "deployed",
    ]);
    world.run(&["rollback", "shop", "7"]).exits(2).mentions(&["no revision 7"]);

    let (away, mark) = (world.path("away"), world.mark());
    std::fs::rename(&world.repo.remote, &away).unwrap();
    world.clear_cache();
    world.run(&["suspend", "shop"]).exits(0);
    let steps = ["update ConfigMap/shop", "create ConfigMap/only-1", "delete ConfigMap/only-2"];
    world.run(&["rollback", "shop", "-o", "json"]).exits(0).has_steps(&steps);
    assert_eq!(history(&world), ["1 deployed", "2 rolledBack"]);
    world.run(&["resume", "shop"]).exits(0);
    world.calls_since(mark).writes().named("migrate").assert_none();
    std::fs::rename(&away, &world.repo.remote).unwrap();
    world.sync().exits(0);
    assert_eq!(world.setting("shop"), "2");

    world.run(&["rollback", "shop", "1"]).exits(0);
    version("3");
    let mark = world.mark();
    world.sync().exits(1).has_steps(&[]).mentions(&["pinned", "moorline resume"]);
    world.run(&["status", "shop"]).mentions(&["pinned"]);
    let preview = world.diff().exits(1).mentions(&["pinned"]);
    world.run(&["resume", "shop"]).exits(0);
    assert_eq!(world.sync().exits(0).actions(), preview.actions());
    assert_eq!(world.managed("ConfigMap"), ["only-3", "shop"]);
    // What was rolled back does not pass through the cluster on the way.
    world.calls_since(mark).writes().named("only-2").assert_none();
}

#[test]
fn ten_revisions_are_kept_and_always_one_that_worked() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "good")]);
    world.deploy();
    for number in 2..=12 {
        let unbound = volume_claim("data").with("/spec/storageClassName", UNAVAILABLE_STORAGE);
        let objects =
            [config_map("shop", &number.to_string()), unbound.annotated("moorline.dev/prune", "always")];
        declare(&world, "shop", json!({}), &objects);
        world.repo.push("Try again");
        world.sync_with(&["--timeout", "1ms"]).exits(1);
    }
    let kept = history(&world);
    assert_eq!((kept.len(), &*kept[0], &*kept[9]), (10, "1 deployed", "12 failed"));

    world.run(&["rollback", "shop"]).exits(0);
    assert_eq!(world.setting("shop"), "good");
}

#[test]
fn resume_tries_a_revision_again_that_was_rolled_back_for_its_hook() {
    let (world, spec) = (World::new(), json!({"onFailure": "rollback"}));
    declare(&world, "shop", spec.clone(), &[config_map("shop", "1")]);
    world.deploy();
    let check = job("check", image::EXIT_1).annotated(HOOK, "post-sync").logging("it does not answer");
    let alarm = job("alarm", image::GOOD).annotated(HOOK, "sync-failed");
    declare(&world, "shop", spec, &[config_map("shop", "2"), check, alarm]);
    world.repo.push("Break it");

    for _ in 0..2 {
        let mark = world.mark();
        world.sync().exits(1).mentions(&["rolled back to revision 1", "it does not answer"]);
        assert_eq!(written(&world, mark, "patch"), ["shop", "check", "alarm", "shop"]);
        assert_eq!(world.setting("shop"), "1");
        world.run(&["resume", "shop"]).exits(0).mentions(&["until the next sync"]);
        let preview = world.diff().exits(1);
        preview.has_steps(&["update ConfigMap/shop", "hook Job/check"]);
    }
}

#[test]
fn a_rollback_skips_a_revision_that_was_emptied_by_mistake_and_never_carries_out_its_deletes() {
    let (world, spec) = (World::new(), json!({"onFailure": "rollback"}));
    declare(&world, "shop", spec.clone(), &[config_map("shop", "good"), secret("login", "abc")]);
    world.deploy();
    world.repo.remove("shop/objects.yaml");
    push_and_sync(&world).exits(1).mentions(&["renders to nothing"]);
    let mark = world.mark();

    declare(
        &world,
        "shop",
        spec,
        &[config_map("shop", "bad"), secret("login", "abc"), job("check", image::EXIT_1)],
    );
    push_and_sync(&world).exits(1).mentions(&["rolled back to revision 1"]);
    assert_eq!(world.setting("shop"), "good");
    assert_eq!(history(&world), ["1 deployed", "2 superseded", "3 rolledBack"]);

    world.run(&["rollback", "shop", "2"]).exits(0).mentions(&["left as it is", "login"]);
    assert_eq!(written(&world, mark, "delete"), ["check"]);
}

#[test]
fn a_rollback_deletes_what_the_failed_revision_created_and_not_what_it_moved_or_adopted() {
    let (world, spec) = (World::new(), json!({"onFailure": "rollback"}));
    declare(&world, "blog", json!({}), &[config_map("blog", "1"), config_map("moved", "1")]);
    declare(&world, "shop", spec.clone(), &[config_map("shop", "1")]);
    world.deploy();
    world.apply(&config_map("adopted", "1"));

    declare(&world, "blog", json!({}), &[config_map("blog", "1")]);
    let mut objects = ["shop", "moved", "adopted", "created"].map(|name| config_map(name, "1")).to_vec();
    objects.push(job("check", image::EXIT_1));
    declare(&world, "shop", spec.clone(), &objects);
    push_and_sync(&world).exits(1).mentions(&["rolled back to revision 1"]);
    assert_eq!(world.managed("ConfigMap"), ["adopted", "blog", "moved", "shop"]);

    declare(&world, "shop", spec, &[config_map("shop", "2"), config_map("moved", "1")]);
    world.deploy().has_steps(&["update ConfigMap/shop", "delete ConfigMap/adopted"]);
}

#[test]
fn the_preview_of_a_pinned_release_shows_the_hook_that_resume_runs_again() {
    let (world, spec) = (World::new(), json!({"onFailure": "rollback"}));
    declare(&world, "shop", spec.clone(), &[config_map("shop", "1")]);
    world.deploy();
    let check = job("check", image::EXIT_1).annotated("helm.sh/hook", "post-upgrade");
    declare(&world, "shop", spec, &[config_map("shop", "2"), check]);
    push_and_sync(&world).exits(1).mentions(&["rolled back to revision 1"]);

    world.diff().exits(1).has_steps(&["update ConfigMap/shop", "hook Job/check"]);
}

#[test]
fn a_stored_revision_with_long_fractions_still_equals_its_chart() {
    let world = World::new();
    let kind = world.custom_kind("Model");
    world.apply(&kind.definition());
    let weights: Vec<_> = (1..60).map(|number| f64::from(number) / 61.0).collect();
    declare_chart(&world, "shop", json!({}), &yaml(&[kind.instance("main", json!({"weights": weights}))]));
    world.deploy();

    world.sync().exits(0).has_steps(&[]);
    assert_eq!(history(&world), ["1 deployed"]);
}

#[test]
fn a_delete_that_is_held_for_long_takes_nothing_from_the_revisions_after_it() {
    let world = World::new();
    let version = |number: &str, extras: usize| {
        let extras = (0..extras).map(|extra| config_map(&format!("extra-{extra}"), "1"));
        declare(&world, "shop", json!({}), &extras.chain([config_map("shop", number)]).collect::<Vec<_>>());
        push_and_sync(&world)
    };
    version("1", 12).exits(0);
    version("2", 0).exits(1);
    version("3", 0).exits(1);
    version("4", 1).exits(1);

    world.run(&["rollback", "shop"]).exits(0);

    assert_eq!((world.setting("shop"), world.managed("ConfigMap").len()), ("3".into(), 13));
}
