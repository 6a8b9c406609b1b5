//! `diff` and `sync --dry-run`: the preview is the deploy.

use crate::support::*;

#[test]
fn diff_works_on_an_untouched_cluster_and_leaves_it_so() {
    let world = World::light();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("First");

    world.diff().exits(1).has_steps(&["create ConfigMap/a"]);
    world.sync_with(&["--dry-run"]).has_steps(&["create ConfigMap/a"]);

    world.calls().writes().assert_none();
    assert!(!world.exists("Namespace", &world.state_namespace));
}

#[test]
fn sync_takes_exactly_the_steps_that_diff_showed() {
    let world = World::new();
    let before = [
        config_map("same", "1"),
        config_map("changed", "1"),
        config_map("gone", "1"),
        job("once", image::GOOD),
    ];
    world.repo.put("all.yaml", &before);
    world.deploy();
    world.apply(&config_map("found", "1"));
    let after = [
        config_map("same", "1"),
        config_map("changed", "2"),
        config_map("new", "1"),
        config_map("found", "1"),
        job("once", image::GOOD_V2),
    ];
    world.repo.put("all.yaml", &after).push("Change");
    let steps = [
        "update ConfigMap/changed",
        "create ConfigMap/new",
        "adopt ConfigMap/found",
        "replace Job/once",
        "delete ConfigMap/gone",
    ];
    let mark = world.mark();

    world.diff().exits(1).has_steps(&steps);
    world.calls_since(mark).writes().assert_none();
    world.sync().exits(0).has_steps(&steps);

    world.managed_writes_since(mark).named("same").assert_none();
    world.assert_converged();
}

#[test]
fn the_text_is_a_unified_diff_of_what_changes_with_no_colour_in_a_pipe() {
    let world = World::new();
    world.repo.put("all.yaml", &[config_map("settings", "before"), config_map("bystander", "1")]);
    world.deploy();
    world.repo.edit("all.yaml", "before", "after").push("Change");

    let diff =
        world.on_repo("diff").run().exits(1).mentions(&["settings"]).never_mentions(&["bystander", "\x1b["]);

    let has_line = |sign, text| {
        diff.stdout.lines().any(|line| line.trim_start().starts_with(sign) && line.contains(text))
    };
    assert!(has_line('-', "key: before") && has_line('+', "key: after"), "{diff}");
}

#[test]
fn secret_values_are_masked_in_every_form_of_output() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let world = World::new();
    let (old, new) = ("the-old-password", "the-new-password");
    let values = [old, new, &BASE64_STANDARD.encode(old), &BASE64_STANDARD.encode(new)];
    world.repo.put("secret.yaml", &[secret("login", old)]).push("First");
    world.on_repo("diff").run().exits(1).never_mentions(&values);
    world.sync().exits(0).never_mentions(&values);

    world.repo.put("secret.yaml", &[secret("login", new)]).push("Rotate");

    world.on_repo("diff").run().exits(1).mentions(&["login", "password"]).never_mentions(&values);
    world.diff().exits(1).has_steps(&["update Secret/login"]).never_mentions(&values);
    world.on_repo("sync").run().exits(0).never_mentions(&values);
}

#[test]
fn a_manual_edit_or_delete_shows_in_diff_and_sync_undoes_it() {
    let world = World::new();
    world.repo.put("all.yaml", &[config_map("edited", "1"), config_map("deleted", "1")]);
    world.deploy();
    world.edit("ConfigMap", "edited", json!({"data": {"key": "by hand"}}));
    world.delete("ConfigMap", "deleted");
    let steps = ["update ConfigMap/edited", "create ConfigMap/deleted"];

    world.diff().exits(1).has_steps(&steps);
    world.sync().exits(0).has_steps(&steps);

    assert_eq!([world.setting("edited"), world.setting("deleted")], ["1", "1"]);
}

#[test]
fn a_checkout_is_compared_with_what_its_origin_deployed() {
    let world = World::new();
    world.repo.put("all.yaml", &[config_map("a", "1"), config_map("b", "1")]);
    world.deploy();
    let diff =
        world.moorline(&["diff", ".", "-n", &world.namespace, "-o", "json"]).in_folder(&world.repo.work);
    diff.run().exits(0);

    world.repo.put("all.yaml", &[config_map("a", "uncommitted")]);

    diff.run().exits(1).has_steps(&["update ConfigMap/a", "delete ConfigMap/b"]);
}
