//! Hooks of custom kinds, a chart's post hooks, and hook annotations as Helm and Argo CD read them.

use super::*;

const ARGO: &str = "argocd.argoproj.io/hook";
const HELM: &str = "helm.sh/hook";

#[test]
fn a_workflow_is_awaited_and_made_anew_for_each_revision() {
    let world = World::new();
    let workflow = install(&world, CustomKind { group: "argoproj.io".into(), kind: "Workflow".into() });
    let (task, store) =
        (install(&world, world.custom_kind("Task")), install(&world, world.custom_kind("Store")));
    let check = json!({"group": task.group, "kind": "Task", "ready": "self.status.done"});
    let hook = |kind: &CustomKind, name: &str, wave: &str| {
        let hook = kind.instance(name, json!({})).annotated(ARGO, "PreSync").annotated(WAVE, wave);
        hook.annotated("argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation")
    };
    let start = |setting: &str| {
        let hooks = [hook(&store, "disk", "0"), hook(&task, "backup", "1"), hook(&workflow, "migrate", "2")];
        declare(
            &world,
            json!({"health": {"checks": [check]}}),
            &[&hooks[..], &[config_map("a", setting)]].concat(),
        );
        world.repo.push("Change");
        world.on_repo("sync").spawn()
    };
    let finish = |kind: &CustomKind, name: &str, status: Value| {
        eventually("a new run", || world.find(&kind.path(), name).is_some_and(|run| run["status"].is_null()));
        report(&world, kind, name, status);
    };

    let mut sync = start("1");
    finish(&task, "backup", json!({"done": true}));
    finish(
        &workflow,
        "migrate",
        json!({"phase": "Running", "nodes": {"a": {"type": "Suspend", "phase": "Running"}}}),
    );
    sync.finish().exits(1).mentions(&["the pre-sync hook is paused"]);
    assert_eq!((phase(&world), world.exists("ConfigMap", "a")), (json!("Paused"), false));
    report(&world, &workflow, "migrate", json!({"phase": "Succeeded"}));
    world.sync().exits(0);

    let disk = world.uid(&store.path(), "disk");
    let owner =
        json!([{"apiVersion": format!("{}/v1", store.group), "kind": "Store", "name": "disk", "uid": disk}]);
    world.apply(&volume_claim("data").with("/metadata/ownerReferences", owner));
    let mut sync = start("2");
    finish(&task, "backup", json!({"done": true}));
    finish(&workflow, "migrate", json!({"phase": "Failed", "message": "no such table"}));
    sync.finish().exits(1).mentions(&["the pre-sync hook failed", "no such table"]);
    assert_eq!(world.setting("a"), "1");
    assert_eq!(world.uid(&store.path(), "disk"), disk, "a hook that owns a volume claim is not deleted");
}

#[test]
fn a_timeout_names_the_post_hook_that_has_not_started_and_after_apply_starts_it() {
    let world = World::new();
    let objects = [
        deployment("web", image::GATED),
        job("create-schema", image::GOOD).annotated(HELM, "post-install,post-upgrade"),
        job("announce", image::GOOD).annotated(HOOK, "post-sync"),
    ];
    let runs = |name: &str| world.calls().writes().verb("patch").named(name).len();
    declare_chart(&world, json!({}), &objects);
    world.repo.push("First");
    world
        .sync_with(&["--timeout", "200ms"])
        .exits(1)
        .mentions(&["create-schema", "helm.postHooks: afterApply"]);
    assert_eq!(runs("create-schema"), 0);

    declare_chart(&world, json!({"helm": {"postHooks": "afterApply"}}), &objects);
    world.repo.push("As Helm does");
    let mut sync = world.on_repo("sync").spawn();
    eventually("the hook", || {
        world.exists("Job", "create-schema") && world.field("Job", "create-schema", "/status/succeeded") == 1
    });
    assert_eq!(runs("announce"), 0);
    world.open_gate(image::GATED);
    sync.finish().exits(0);
    assert_eq!([runs("create-schema"), runs("announce")], [1, 1]);
}

#[test]
fn annotations_are_read_as_helm_and_argo_cd_read_them() {
    let world = World::new();
    let wave = |name: &str, wave: &str| config_map(name, "1").annotated("argocd.argoproj.io/sync-wave", wave);
    let hook = |name: &str, events: &str| config_map(name, "1").annotated(HELM, events);
    let objects = [
        deployment("web", image::MISSING).annotated("helm.sh/hook-weight", "-5"),
        config_map("weighted", "1").annotated("helm.sh/hook-weight", "5"),
        wave("empty-wave", ""),
        wave("word-wave", "first"),
        hook("upper-case", "Pre-Install, PRE-UPGRADE"),
        hook("cleaned-up", "pre-install").annotated("helm.sh/hook-delete-policy", "Hook-Succeeded"),
        hook("misspelt-for-argo", "pre-install").annotated(ARGO, "presync"),
        hook("partly-unknown", "pre-install,crd-install"),
    ];
    declare_chart(&world, json!({}), &objects);
    world.repo.push("First");

    // The Deployment never gets healthy, so nothing in a later wave would be applied.
    world.sync_with(&["--timeout", "200ms"]).exits(1).mentions(&["cleaned-up", "web: not ready after"]);
    assert_eq!(
        world.managed("ConfigMap"),
        ["empty-wave", "misspelt-for-argo", "upper-case", "weighted", "word-wave"]
    );
}
