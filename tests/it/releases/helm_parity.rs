//! What survives under Helm survives under moorline.

use std::collections::BTreeMap;

use super::*;

const HELM_HOOK: &str = "helm.sh/hook";
const POLICY: &str = "helm.sh/hook-delete-policy";

fn only_if(condition: &str, object: Value) -> String {
    format!("{{{{- if {condition} }}}}\n{}{{{{- end }}}}\n---\n", yaml(&[object]))
}

fn on_install(name: &str) -> String {
    only_if(".Release.IsInstall", secret(name, "x{{ randAlphaNum 12 }}").annotated(HELM_HOOK, "pre-install"))
}

fn unless_found(name: &str) -> String {
    let hook = secret(name, "x{{ randAlphaNum 12 }}").annotated(HELM_HOOK, "pre-install,pre-upgrade");
    only_if(&format!("not (lookup \"v1\" \"Secret\" .Release.Namespace \"{name}\")"), hook)
}

/// Each version has objects that the next one drops.
fn write_chart(world: &World, folder: &str, version: u32) {
    let own = |name: &str| format!("{name}-{version}");
    let always = "pre-install,pre-upgrade";
    let objects = [
        config_map("settings", &version.to_string()),
        config_map(&own("ordinary"), "1"),
        // Helm cannot roll back to a revision with a kept object that has left since, so the first has none.
        config_map(&own("kept"), "1")
            .annotated(if version > 1 { "helm.sh/resource-policy" } else { "note" }, "keep"),
        config_map(&own("hook"), "1").annotated(HELM_HOOK, always),
        config_map("seed", "1").annotated(HELM_HOOK, "post-install").annotated(POLICY, "hook-failed"),
        config_map("spent", "1").annotated(HELM_HOOK, always).annotated(POLICY, "hook-succeeded"),
        service_account("cleaner").annotated(HELM_HOOK, "pre-delete"),
        job(&own("migrate"), image::GOOD).annotated(HELM_HOOK, "post-install,post-upgrade"),
    ];
    let template = format!("{}{}{}", on_install("on-install"), unless_found("looked-up"), yaml(&objects));
    let kind = CustomKind { group: format!("{}.example.com", world.namespace), kind: format!("V{version}") };
    let definitions = [kind.definition(), config_map(&own("beside-crd"), "1").in_namespace(&world.namespace)];
    world
        .repo
        .write(&format!("{folder}/Chart.yaml"), CHART)
        .write(&format!("{folder}/templates/all.yaml"), template)
        .put(&format!("{folder}/crds/all.yaml"), &definitions);
}

/// The UID of each object that the chart has made.
fn survivors(world: &World) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for kind in ["ConfigMap", "Secret", "ServiceAccount", "Job"] {
        for object in world.list(kind).into_iter().filter(|it| it["type"] != "helm.sh/release.v1") {
            found.insert(format!("{kind}/{}", name_of(&object)), object["metadata"]["uid"].clone());
        }
    }
    for version in 1..=3 {
        let name = format!("v{version}s.{}.example.com", world.namespace);
        if let Some(crd) = world.api.get("CustomResourceDefinition", "", &name) {
            found.insert(format!("CRD/{version}"), crd["metadata"]["uid"].clone());
        }
    }
    found.retain(|name, _| !["ServiceAccount/default", "ConfigMap/kube-root-ca.crt"].contains(&&**name));
    found
}

#[test]
fn what_survives_install_upgrades_rollback_and_uninstall_under_helm_survives() {
    for helm in [tools::HELM_3, tools::HELM] {
        let (theirs, ours) = (World::new(), World::new());
        let chart = format!("{}/chart", theirs.repo.folder());
        ours.repo.put("moorline.yaml", &[release("shop", json!({"path": "chart"}))]);
        let mut before = [survivors(&theirs), survivors(&ours)];
        let mut compare = |step: &str, helm_args: &[&str], command: Invocation| {
            theirs.tool(helm).args(helm_args).args(&["-n", &theirs.namespace]).run().exits(0);
            let output = command.tool(helm).run().exits(0);
            let after = [survivors(&theirs), survivors(&ours)];
            for (name, uid) in &after[0] {
                assert!(after[1].contains_key(name), "{name} is missing after {step}\n{output}");
                if before[0].get(name) == Some(uid) {
                    assert_eq!(after[1].get(name), before[1].get(name), "{name} after {step}\n{output}");
                }
            }
            for name in after[1].keys().filter(|name| name.contains("ordinary") || name.contains("spent")) {
                assert!(after[0].contains_key(name), "{name} is left after {step}\n{output}");
            }
            before = after;
        };

        for version in 1..=3 {
            write_chart(&theirs, "chart", version);
            write_chart(&ours, "chart", version);
            ours.repo.push("Release");
            let install = ["upgrade", "--install", "shop", &chart];
            compare(&format!("version {version}"), &install, ours.on_repo("sync"));
        }
        ours.on_repo("diff").arg("--full").tool(helm).run().exits(0);
        compare("the rollback", &["rollback", "shop", "1"], ours.moorline(&["rollback", "shop", "1"]));
        compare("the uninstall", &["uninstall", "shop"], ours.moorline(&["uninstall", "shop", "--yes"]));

        for name in ["Secret/on-install", "Secret/looked-up", "Job/migrate-1", "CRD/1", "ConfigMap/kept-2"] {
            assert!(before[0].contains_key(name), "Helm has not kept {name}");
        }
        assert_eq!(ours.managed("Secret"), [""; 0]);
    }
}

/// A chart after its first upgrade, whose hook Secret only the install has rendered.
fn upgraded() -> (World, String) {
    let world = World::new();
    let template = |value| format!("{}{}", on_install("login"), yaml(&[config_map("shop", value)]));
    declare(&world, "stays", json!({}), &[config_map("stays", "1")]);
    declare_chart(&world, "shop", json!({}), &template("1"));
    world.deploy();
    let uid = world.uid("Secret", "login");

    declare_chart(&world, "shop", json!({}), &template("2"));
    world.repo.push("Change a value");
    world.diff().exits(1).has_steps(&["update ConfigMap/shop"]);
    world.sync_with(&["--approve"]).exits(0).has_steps(&["update ConfigMap/shop"]);
    assert_eq!(world.uid("Secret", "login"), uid);
    (world, uid)
}

#[test]
fn a_hook_that_is_no_longer_rendered_costs_nothing_and_goes_with_an_approved_uninstall() {
    let (world, _) = upgraded();
    let mark = world.mark();
    world.assert_converged();
    world.calls_since(mark).named("login").assert_none();

    world.run(&["uninstall", "shop", "--yes", "--approve"]).exits(0);
    assert!(!world.exists("Secret", "login"));
}

#[test]
fn a_hook_is_held_when_its_chart_leaves_git() {
    let (world, uid) = upgraded();
    world.repo.remove("shop").push("Drop it");

    let steps = ["delete ConfigMap/shop", "hold Secret/login"];
    world.diff().exits(1).has_steps(&steps);
    world.sync().exits(1).has_steps(&steps).mentions(&["Helm"]);
    assert_eq!(world.uid("Secret", "login"), uid);

    world.run(&["approve", "shop", "--yes"]).exits(0);
    assert!(!world.exists("Secret", "login"));
}

#[test]
fn the_preview_of_a_pull_request_keeps_what_leaves_a_charts_crds_folder() {
    let world = World::new();
    let kind = world.custom_kind("Widget");
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1")]));
    world.repo.put("shop/chart/crds/widget.yaml", &[kind.definition()]);
    world.deploy();
    let base = world.repo.head();
    world.repo.remove("shop/chart/crds").push("Drop the CRD");

    let step = format!("keep CustomResourceDefinition/{}", kind.name());
    world.diff_with(&["--base", &base]).exits(1).has_steps(&[&step]);
    world.sync_with(&["--approve"]).exits(0).has_steps(&[&step]);
}

/// A chart whose hook Secret `login` only the install renders.
fn with_install_secret(value: &str) -> String {
    let login = secret("login", "x{{ randAlphaNum 12 }}").annotated(HELM_HOOK, "pre-install");
    let rest = yaml(&[config_map("shop", value)]);
    format!("{{{{- if .Release.IsInstall }}}}\n{}{{{{- end }}}}\n---\n{rest}", yaml(&[login]))
}

#[test]
fn a_chart_that_returns_to_git_ends_the_hold_on_its_hook() {
    let world = World::new();
    declare(&world, "stays", json!({}), &[config_map("stays", "1")]);
    for value in ["1", "2"] {
        declare_chart(&world, "shop", json!({}), &with_install_secret(value));
        world.deploy();
    }
    world.repo.remove("shop");
    push_and_sync(&world).exits(1).has_steps(&["delete ConfigMap/shop", "hold Secret/login"]);

    declare_chart(&world, "shop", json!({}), &with_install_secret("2"));

    push_and_sync(&world).exits(0).has_steps(&["create ConfigMap/shop"]);
    world.run(&["approve", "shop", "--yes"]).never_mentions(&["login"]);
}

#[test]
fn a_crd_that_was_moved_into_crds_is_kept() {
    let world = World::new();
    let kind = world.custom_kind("Widget");
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1")]));
    world.repo.put("shop/chart/templates/widget.yaml", &[kind.definition()]);
    world.deploy();
    world.repo.remove("shop/chart/templates/widget.yaml");
    world.repo.put("shop/chart/crds/widget.yaml", &[kind.definition()]);
    world.deploy();

    let output = world.run(&["uninstall", "shop", "--yes", "--approve"]);

    assert!(world.api.get("CustomResourceDefinition", "", &kind.name()).is_some(), "{output}");
}

#[test]
fn a_renamed_chart_keeps_the_hook_that_it_no_longer_renders() {
    let world = World::new();
    for value in ["1", "2"] {
        declare_chart(&world, "shop", json!({}), &with_install_secret(value));
        world.deploy();
    }
    world.repo.remove("shop");
    declare_chart(&world, "store", json!({"helm": {"releaseName": "shop"}}), &with_install_secret("2"));
    world.repo.push("Rename");

    let output = world.sync_with(&["--approve"]);

    assert!(world.exists("Secret", "login"), "the password of a chart in use was deleted\n{output}");
}

#[test]
fn a_crd_from_crds_is_kept_in_a_chart_below_a_folder_named_templates() {
    let world = World::new();
    let kind = world.custom_kind("Widget");
    world.repo.put("moorline.yaml", &[release("shop", json!({"path": "templates/chart"}))]);
    world
        .repo
        .write("templates/chart/Chart.yaml", CHART)
        .put("templates/chart/crds/a.yaml", &[kind.definition()]);
    world.deploy();

    let output = world.run(&["uninstall", "shop", "--yes", "--approve"]);

    assert!(world.api.get("CustomResourceDefinition", "", &kind.name()).is_some(), "{output}");
}

#[test]
fn what_a_chart_keeps_from_crds_does_not_count_towards_a_mass_delete() {
    let world = World::new();
    declare(&world, "stays", json!({}), &[config_map("stays", "1")]);
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1")]));
    // Helm treats any kind in that folder alike, and these do not slow discovery for the other tests.
    let kept: Vec<_> = (0..12).map(|number| config_map(&format!("kept-{number}"), "1")).collect();
    world.repo.put("shop/chart/crds/all.yaml", &kept);
    world.deploy();
    world.repo.remove("shop");

    push_and_sync(&world).exits(0);

    assert!(!world.exists("ConfigMap", "shop") && world.exists("ConfigMap", "kept-0"));
}

#[test]
fn diff_and_sync_agree_when_plain_manifests_become_a_chart() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[config_map("shop", "1")]);
    world.repo.put("shop/crds/old.yaml", &[config_map("old", "1")]);
    world.deploy();
    world.repo.remove("shop");
    declare_chart(&world, "shop", json!({}), &yaml(&[config_map("shop", "1")]));
    world.repo.push("Make it a chart");

    let previewed = world.diff().exits(1).actions();

    assert_eq!(previewed, world.sync().exits(0).actions());
}
