//! Sync policy, hooks, waves and projects, on a real cluster.

use super::*;

#[test]
fn each_sync_policy_means_what_it_does_to_argo_cd() {
    let world = World::new();
    let with =
        |name: &str, policy: Value| application(name, &world.namespace).with("/spec/syncPolicy", policy);
    let declared = [
        with("lax", json!({"automated": {}})),
        with("manual", json!({})),
        application("full", &world.namespace),
        application("cascading", &world.namespace),
        application("orphaning", &world.namespace).with("/metadata/finalizers", json!([])),
    ];
    world.repo.put("root/apps.yaml", &declared);
    for name in declared.iter().map(name_of) {
        world.repo.put(&format!("{name}/a.yaml"), &[config_map(name, "1")]);
    }
    world
        .repo
        .put("lax/b.yaml", &[config_map("lax-old", "1")])
        .put("full/b.yaml", &[config_map("full-old", "1")]);
    push_and_sync(&world).exits(1).mentions(&["approve"]);
    assert!(!world.exists("ConfigMap", "manual"));
    world.sync_with(&[&FLAGS[..], &["--approve"]].concat()).exits(0).has_steps(&["create ConfigMap/manual"]);

    for name in ["lax", "full"] {
        world.edit("ConfigMap", name, json!({"data": {"key": "by hand"}}));
    }
    sync(&world);
    assert_eq!([world.setting("lax"), world.setting("full")], ["by hand", "1"]);

    world.repo.remove("lax/b.yaml").remove("full/b.yaml").put("root/apps.yaml", &declared[..3]);
    let output = push_and_sync(&world).exits(1);
    assert_eq!(output.step("ConfigMap", "lax-old").action, "hold");
    let left = ["lax-old", "orphaning", "full-old", "cascading"].map(|name| world.exists("ConfigMap", name));
    assert_eq!(left, [true, true, false, false], "{output}");
}

#[test]
fn a_parent_that_does_not_prune_holds_the_removal_of_its_child() {
    let world = World::new();
    let parent = application("parent", &world.namespace).with("/spec/syncPolicy/automated/prune", false);
    let children = ["stays", "goes"].map(|name| application(name, &world.namespace));
    world.repo.put("root/a.yaml", &[parent]).put("parent/a.yaml", &children);
    world
        .repo
        .put("stays/a.yaml", &[config_map("stays", "1")])
        .put("goes/a.yaml", &[config_map("goes", "1")]);
    push_and_sync(&world).exits(0);

    world.repo.put("parent/a.yaml", &children[..1]);
    push_and_sync(&world).exits(1).has_steps(&["hold ConfigMap/goes"]);
    world.sync_with(&[&FLAGS[..], &["--approve"]].concat()).exits(0).has_steps(&["delete ConfigMap/goes"]);
}

#[test]
fn ignored_differences_are_no_drift_and_a_sync_writes_them_unless_it_respects_them() {
    let world = World::new();
    let rules = json!([{
        "kind": "ConfigMap",
        "jsonPointers": ["/data/pointer"],
        "jqPathExpressions": ["select(.metadata.name | test(\"^[ab]$\")) | .data.jq"],
        "managedFieldsManagers": ["scaler"],
    }]);
    let with_rules =
        |name| application(name, &world.namespace).with("/spec/ignoreDifferences", rules.clone());
    let respecting =
        with_rules("b").with("/spec/syncPolicy/syncOptions", json!(["RespectIgnoreDifferences=true"]));
    let declare = |version: &str| {
        for name in ["a", "b"] {
            let data = json!({"key": version, "pointer": "git", "jq": "git", "managed": "git"});
            world.repo.put(&format!("{name}/a.yaml"), &[config_map(name, "").with("/data", data)]);
        }
        push_and_sync(&world).exits(0)
    };
    world.repo.put("root/apps.yaml", &[with_rules("a"), respecting]);
    declare("1");
    for name in ["a", "b"] {
        world.edit("ConfigMap", name, json!({"data": {"pointer": "live", "jq": "live"}}));
        world.patch_as("scaler", "ConfigMap", name, json!({"data": {"managed": "live"}}));
    }
    sync(&world).exits(0).has_steps(&[]);

    declare("2");
    let data = |value: &str| json!({"key": "2", "pointer": value, "jq": value, "managed": value});
    assert_eq!(["a", "b"].map(|name| world.field("ConfigMap", name, "/data")), [data("git"), data("live")]);
}

#[test]
fn hooks_run_only_with_a_change_and_helms_install_hooks_run_each_time() {
    let world = World::new();
    let declare = |version: &str, hook: &str| {
        let hook = config_map("hook", hook).annotated("helm.sh/hook", "pre-install");
        world.repo.put("shop/a.yaml", &[config_map("shop", version), hook]);
        push_and_sync(&world).exits(0);
        world.setting("hook")
    };
    world.repo.put("root/a.yaml", &[application("shop", &world.namespace)]);
    assert_eq!(declare("1", "first"), "first");
    assert_eq!(declare("1", "second"), "first");
    assert_eq!(declare("2", "second"), "second");
}

#[test]
fn a_wave_starts_after_the_one_before_and_awaits_its_health_only_if_argo_cd_would() {
    let world = World::new();
    let in_wave = |name: &str, wave: &str| application(name, &world.namespace).annotated(WAVE, wave);
    let slow = [deployment("slow", image::GATED), config_map("early", "1")];
    world.repo.put("root/a.yaml", &[in_wave("a-late", "1"), in_wave("z-early", "-1")]);
    world.repo.put("z-early/a.yaml", &slow).put("a-late/a.yaml", &[config_map("late", "1")]).push("Start");
    let daemon = world.daemon_with(&[&FLAGS[..], &["--poll", "200ms"]].concat());
    daemon.eventually("the later wave is applied", || world.exists("ConfigMap", "late"));
    let version = |name| {
        world.field("ConfigMap", name, "/metadata/resourceVersion").as_str().unwrap().parse::<u64>().unwrap()
    };
    assert!(version("early") < version("late"));

    let health = settings("resource.customizations.health.argoproj.io_Application", "return {}");
    world
        .repo
        .put("root/settings.yaml", &[health])
        .put("a-late/a.yaml", &[config_map("late", "2")])
        .push("Wait");
    daemon.eventually("the later wave waits", || {
        world.run(&["status"]).text().contains("it is not Ready at its current")
    });
    assert_eq!(world.setting("late"), "1");
    world.open_gate(image::GATED);
    daemon.eventually("the later wave follows", || world.setting("late") == "2");
}

#[test]
fn a_parents_later_wave_may_use_what_a_child_installs() {
    let world = World::new();
    let kind = world.custom_kind("Issuer");
    let operator = application("operator", &world.namespace).annotated(WAVE, "1");
    let issuer = kind.instance("issuer", json!({})).annotated(WAVE, "2");
    world
        .repo
        .put("root/a.yaml", &[config_map("first", "1"), operator, issuer])
        .put("operator/a.yaml", &[kind.definition()]);
    push_and_sync(&world).exits(0);
    assert!(world.exists(&kind.path(), "issuer"));
}

#[test]
fn a_project_is_enforced_with_the_clusters_own_scopes_and_its_windows() {
    let world = World::new();
    let kind = world.custom_kind("Wide");
    world.apply(&kind.definition().with("/spec/scope", "Cluster"));
    let closed =
        json!({"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["frozen"]});
    let destinations = json!([{"server": "*", "namespace": world.namespace}]);
    let project = json!({"sourceRepos": ["*"], "destinations": destinations, "syncWindows": [closed]});
    let in_project = |name| application(name, &world.namespace).with("/spec/project", "team");
    let absent = application("absent", &world.unique("absent"));
    let metadata = json!({"labels": {"team": "a"}});
    let created = (application("created", &world.unique("created"))
        .with("/spec/syncPolicy/managedNamespaceMetadata", metadata))
    .with("/spec/syncPolicy/syncOptions", json!(["CreateNamespace=true"]));
    world.repo.put("root/a.yaml", &[argo("AppProject", "team", project), absent, created]);
    world.repo.put("root/b.yaml", &["good", "wide", "frozen"].map(in_project));
    for name in ["good", "frozen", "absent", "created"] {
        world.repo.put(&format!("{name}/a.yaml"), &[config_map(name, "1")]);
    }
    world.repo.put("wide/a.yaml", &[kind.instance("wide", json!({})), config_map("wide", "1")]);

    push_and_sync(&world).exits(2).mentions(&[
        "not permitted in project team",
        "window",
        "CreateNamespace=true",
    ]);
    assert_eq!(world.managed("ConfigMap"), ["created", "good"]);
    assert_eq!(world.api.get(&kind.path(), "", "wide"), None);
    assert_eq!(
        world.api.get("Namespace", "", &world.unique("created")).unwrap()["metadata"]["labels"]["team"],
        "a"
    );
}

#[test]
fn a_manual_application_of_only_hooks_runs_none_unasked() {
    let world = World::new();
    let manual = application("restore", &world.namespace).with("/spec/syncPolicy", json!({}));
    let hook = config_map("restore", "1").with("/metadata/annotations", json!({HOOK: "Sync"}));
    world.repo.put("root/a.yaml", &[manual]).put("restore/a.yaml", &[hook]);

    push_and_sync(&world).exits(1).has_steps(&[]).mentions(&["approve"]);
}

#[test]
fn an_object_whose_kind_becomes_excluded_is_kept() {
    let world = World::new();
    world.repo.put("root/a.yaml", &[application("shop", &world.namespace)]);
    world.repo.put("shop/a.yaml", &[config_map("shop", "1"), object("v1", "ServiceAccount", "shop")]);
    push_and_sync(&world).exits(0);

    let exclusions = settings("resource.exclusions", "[{apiGroups: [''], kinds: [ServiceAccount]}]");
    world.repo.put("root/settings.yaml", &[exclusions]);

    push_and_sync(&world).exits(0).has_steps(&["keep ServiceAccount/shop"]);
}

#[test]
fn prune_is_not_turned_on_before_a_manual_parent_is_approved() {
    let world = World::new();
    let parent = application("parent", &world.namespace).with("/spec/syncPolicy", json!({}));
    let child = |prunes: bool| {
        application("child", &world.namespace).with("/spec/syncPolicy/automated/prune", prunes)
    };
    world.repo.put("root/a.yaml", &[parent]).put("parent/a.yaml", &[child(false)]);
    world
        .repo
        .put("child/a.yaml", &[config_map("a", "1")])
        .put("child/b.yaml", &[config_map("b", "1")])
        .push("Add");
    world.sync_with(&[&FLAGS[..], &["--approve"]].concat()).exits(0);

    world.repo.put("parent/a.yaml", &[child(true)]);
    push_and_sync(&world).exits(1);
    world.repo.remove("child/b.yaml");

    push_and_sync(&world).exits(1).has_steps(&[]);
}
