//! Hooks around a rollout: ours, Helm's and Argo CD's.

use super::*;

const HELM: &str = "helm.sh/hook";
const ARGO: &str = "argocd.argoproj.io/hook";

fn hook(name: &str, key: &str, phase: &str) -> Value {
    job(name, image::GOOD).annotated(key, phase)
}

fn runs(world: &World, name: &str) -> usize {
    world.managed_writes_since(Mark::default()).verb("patch").named(name).len()
}

#[test]
fn hooks_run_in_order_once_per_revision_and_are_cleaned_up_as_their_policies_say() {
    let world = World::new();
    let weighing = |hook: Value, weight| hook.annotated("helm.sh/hook-weight", weight);
    let policy = |hook: Value, policy| hook.annotated("helm.sh/hook-delete-policy", policy);
    let hooks = [
        policy(service_account("account").annotated(HELM, "pre-install,pre-upgrade"), "hook-succeeded"),
        weighing(hook("early", HELM, "pre-install, pre-upgrade"), "-5"),
        hook("ours", HOOK, "pre-sync"),
        policy(weighing(hook("kept", HELM, "pre-install,pre-upgrade"), "10"), "before-hook-creation"),
        hook("between", ARGO, "Sync").annotated("argocd.argoproj.io/sync-wave", "-1"),
        hook("after", ARGO, "PostSync").annotated("argocd.argoproj.io/hook-delete-policy", "HookSucceeded"),
        hook("test", HELM, "test"),
        hook("skipped", ARGO, "Skip"),
        hook("alarm", HOOK, "sync-failed"),
    ];
    world.repo.put("hooks.yaml", &hooks);

    for version in ["1", "2"] {
        world.repo.put("shop.yaml", &[config_map("shop", version)]).push("Release");
        let (preview, mark) = (world.diff().exits(1), world.mark());
        assert_eq!(world.sync().exits(0).actions(), preview.actions());
        assert_eq!(
            written(&world, mark, "patch"),
            ["early", "account", "ours", "kept", "between", "shop", "after"]
        );
        assert_eq!([world.managed("Job"), world.managed("ServiceAccount")].concat(), ["kept"]);
        eventually_eq(|| world.list("Pod").len(), 1);
        world.assert_converged();
    }

    world.delete("ConfigMap", "shop");
    world.delete("Job", "kept");
    world.repo.write("README.md", "No new revision");
    world.deploy().has_steps(&["create ConfigMap/shop"]);
    assert_eq!(runs(&world, "kept"), 2);
}

#[test]
fn a_hook_is_not_run_again_after_a_kill() {
    let world = World::new();
    let proxy = FaultProxy::start(&world);
    let hooks = [hook("migrate", HOOK, "pre-sync"), hook("announce", HOOK, "post-sync")];
    let kills = [
        ("PATCH", "migrate"),
        ("DELETE", "migrate"),
        ("PATCH", "shop"),
        ("PATCH", "announce"),
        ("DELETE", "announce"),
    ];
    for (done, (method, name)) in kills.into_iter().enumerate() {
        world
            .repo
            .put("hooks.yaml", &hooks)
            .put("shop.yaml", &[config_map("shop", &done.to_string())])
            .push("Release");
        proxy.once(
            move |it| it.is_write() && it.method == method && it.path.ends_with(name),
            Fault::KillAfter,
        );
        assert_eq!(proxy.run(world.on_repo("sync")).code, None);
        // The dead process's Lease would otherwise have to run out.
        for lease in world.api.list("Lease", &world.state_namespace, "") {
            world.api.delete("Lease", &world.state_namespace, name_of(&lease));
        }

        world.sync().exits(0);

        assert_eq!([runs(&world, "migrate"), runs(&world, "announce")], [done + 1; 2], "{method} {name}");
        assert_eq!(world.managed("Job"), [""; 0]);
    }
}

#[test]
fn a_failed_hook_stops_the_rollout_shows_its_log_and_runs_again_only_when_asked() {
    let world = World::new();
    let migration =
        |image| job("migrate", image).annotated(HOOK, "pre-sync").logging("no such column: price");
    let others =
        [config_map("shop", "1"), hook("alarm", HOOK, "sync-failed"), hook("page", ARGO, "SyncFail")];
    world.repo.put("others.yaml", &others).put("migrate.yaml", &[migration(image::EXIT_1)]).push("First");

    for _ in 0..2 {
        world.sync().exits(1).mentions(&["Job", "migrate", "no such column: price", "moorline resume"]);
        assert_eq!(["migrate", "alarm", "page", "shop"].map(|name| runs(&world, name)), [1, 1, 1, 0]);
    }
    assert_eq!(phase(&world, "deploy"), "Failed");
    world.run(&["status", "deploy"]).mentions(&["no such column: price"]);
    assert_eq!(world.managed("Job"), ["migrate"]);

    world.run(&["resume", "deploy"]).exits(1);
    assert_eq!(runs(&world, "migrate"), 2);

    let tidy = migration(image::EXIT_1).annotated("helm.sh/hook-delete-policy", "hook-failed");
    world.repo.put("migrate.yaml", &[tidy]);
    push_and_sync(&world).exits(1).mentions(&["no such column: price"]);
    assert_eq!(world.managed("Job"), [""; 0]);

    world.repo.put("migrate.yaml", &[migration(image::GOOD)]);
    world.deploy().has_steps(&["hook Job/migrate", "create ConfigMap/shop"]);
}

#[test]
fn a_slow_hook_is_awaited_even_with_no_wait_and_still_counts_after_the_timeout() {
    let world = World::new();
    let migration = job("migrate", image::GATED).annotated(HOOK, "pre-sync");
    declare(&world, "shop", json!({"health": {"timeout": "500ms"}}), &[migration, config_map("shop", "1")]);
    world.repo.push("First");
    world.sync_with(&["--no-wait"]).exits(1).mentions(&["migrate", "has not finished after 500ms"]);

    let daemon = world.daemon_with(&["--poll", "1h"]);
    daemon
        .eventually("the daemon's pass", || !world.release_status("shop")["spec"]["driftSchedule"].is_null());
    assert!(!world.exists("ConfigMap", "shop"));
    world.open_gate(image::GATED);
    daemon.eventually("the release to be Ready", || world.is_ready("shop"));

    world.delete("ConfigMap", "shop");
    eventually_eq(|| world.setting("shop"), "1");
    assert_eq!(runs(&world, "migrate"), 1);
}
