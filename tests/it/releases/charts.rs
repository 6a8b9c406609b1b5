//! What a chart or a kustomization needs of the cluster and of the stored state.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn helm_hook(name: &str, events: &str) -> Value {
    job(name, image::GOOD).annotated("helm.sh/hook", events)
}

fn password(world: &World, name: &str) -> Value {
    world.get("Secret", name)["data"]["password"].clone()
}

const PASSWORDS: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "kept" }}
apiVersion: v1
kind: Secret
metadata: {name: kept}
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }} }
---
"#;

#[test]
fn a_release_that_helm_installed_is_taken_over_with_no_pod_restarted() {
    for helm in [tools::HELM_3, tools::HELM] {
        let world = World::new();
        let web = deployment("web", image::GOOD);
        let template = |web: &Value| {
            let hooks = [helm_hook("install", "pre-install"), helm_hook("upgrade", "pre-upgrade")];
            format!("{PASSWORDS}{}---\n{}", yaml(&[web.clone(), service("web")]), yaml(&hooks))
        };
        declare_chart(&world, "shop", json!({}), &template(&web.clone().with("/spec/minReadySeconds", 1)));
        let chart = format!("{}/shop/chart", world.repo.folder());
        let install = ["install", "shop", &chart, "-n", &world.namespace, "--no-hooks"];
        world.tool(helm).args(&install).run().exits(0);
        let pod = eventually_some("the Pod", || world.list("Pod").pop());
        let (uid, secret, mark) = (world.uid("Deployment", "web"), password(&world, "kept"), world.mark());
        world.repo.push("Move from Helm");

        let steps = ["adopt Deployment/web", "adopt Secret/kept", "adopt Service/web", "hook Job/upgrade"];
        let run = |verb| world.on_repo(verb).args(&["-o", "json"]).tool(helm).run();
        let preview = run("diff").exits(1).has_steps(&steps).mentions(&["Helm may still manage"]);
        assert_eq!(preview.step("Deployment", "web").json["restarts"], false);
        run("sync").exits(0).has_steps(&steps);

        assert_eq!((world.uid("Deployment", "web"), password(&world, "kept")), (uid, secret));
        assert_eq!(world.list("ReplicaSet").len(), 1);
        world.uid("Pod", name_of(&pod));
        assert!(!written(&world, mark, "patch").contains(&"install".to_owned()));

        declare_chart(&world, "shop", json!({}), &template(&web));
        world.repo.push("Drop a field that Helm set");
        run("sync").exits(0).has_steps(&["update Deployment/web", "hook Job/upgrade"]);
        assert_eq!(world.field("Deployment", "web", "/spec/minReadySeconds"), Value::Null);
    }
}

#[test]
fn a_field_that_leaves_git_leaves_an_object_that_another_tool_made() {
    let world = World::new();
    let web = |name: &str| deployment(name, image::GOOD).with("/spec/replicas", 0);
    let before = |name: &str| web(name).with("/spec/minReadySeconds", 1).labelled("old", "yes");
    let names = ["argo", "argo-server-side", "flux", "kubectl", "kubectl-server-side"];
    world.api.create("argocd-controller", &world.namespace, &before("argo"));
    world.apply_as("argocd-controller", &before("argo-server-side"));
    world.apply_as("kustomize-controller", &before("flux"));
    world.kubectl(&["apply", "-f", &world.file("a.yaml", yaml(&[before("kubectl")]))]);
    let file = world.file("b.yaml", yaml(&[before("kubectl-server-side")]));
    world.kubectl(&["apply", "--server-side", "-f", &file]);
    let templates = || names.map(|name| world.field("Deployment", name, "/spec/template"));
    let at_first = templates();

    world.repo.put("all.yaml", &names.map(before));
    assert!(world.deploy().steps().iter().all(|step| step.action == "adopt"));
    world.repo.put("all.yaml", &names.map(web));
    world.deploy();

    for name in names {
        assert_eq!(world.field("Deployment", name, "/spec/minReadySeconds"), Value::Null, "{name}");
        assert_eq!(world.field("Deployment", name, "/metadata/labels/old"), Value::Null, "{name}");
    }
    assert_eq!(templates(), at_first);
    world.assert_converged();
}

#[test]
fn a_random_password_outlives_a_restart_and_with_lookup_a_change_too() {
    let world = World::new();
    let random = yaml(&[secret("random", "{{ randAlphaNum 16 }}"), config_map("setting", "{{ .Values.a }}")]);
    let set = |a: &str| {
        declare_chart(&world, "shop", json!({"helm": {"values": {"a": a}}}), &format!("{PASSWORDS}{random}"))
    };
    set("1");
    world.deploy();
    let (kept, random) = (password(&world, "kept"), password(&world, "random"));

    world.clear_cache();
    world.assert_converged();
    let commit = world.repo.write("README.md", "Unrelated").push("Explain");
    let daemon = world.daemon();
    daemon.eventually("the commit", || world.repository_status()["status"]["commit"]["id"] == *commit);
    assert_eq!(password(&world, "random"), random);

    set("2");
    world.repo.push("Change a value");
    eventually_eq(|| world.setting("setting"), "2");
    assert_eq!(password(&world, "kept"), kept);
}

#[test]
fn crds_are_upgraded_and_a_revert_is_an_upgrade_too() {
    let world = World::new();
    let kind = world.custom_kind("Widget");
    let set = |field: &str| {
        let schema = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        let objects = [
            kind.instance("one", json!({field: 1})),
            config_map("installs", "{{ .Release.IsInstall }}"),
            helm_hook("install", "post-install"),
            helm_hook("upgrade", "post-upgrade"),
        ];
        declare_chart(&world, "shop", json!({}), &yaml(&objects));
        world.repo.put("shop/chart/crds/widget.yaml", &[kind.definition_with_spec(schema)]);
        let hooks = world.deploy().steps().into_iter().filter(|step| step.action == "hook");
        assert_eq!(world.field(&kind.path(), "one", "/spec"), json!({field: 1}));
        json!([world.setting("installs"), hooks.map(|step| step.name).collect::<Vec<_>>()])
    };

    assert_eq!(set("size"), json!(["true", ["install"]]));
    world.assert_converged();
    assert_eq!(set("weight"), json!(["false", ["upgrade"]]));
    assert_eq!(set("size"), json!(["false", ["upgrade"]]));
}

#[test]
fn lookup_and_values_from_see_what_a_dependency_installed() {
    let world = World::new();
    let values = object("v1", "Secret", "values").with("/stringData/values.yaml", "{port: five-four}");
    let slow = deployment("database", image::GATED);
    declare(&world, "database", json!({}), &[config_map("host", "db"), values]);
    world.repo.put("database/first.yaml", &[slow.annotated(WAVE, "-1")]);
    let lookup = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: found}
data: {key: {{ lookup "v1" "ConfigMap" .Release.Namespace "host" | dig "data" "key" "nothing" }} }
"#;
    declare_chart(&world, "looks", json!({"dependsOn": ["database"]}), lookup);
    let spec = json!({"dependsOn": ["database"], "helm": {"valuesFrom": [{"secret": "values"}]}});
    declare_chart(&world, "reads", spec, &yaml(&[config_map("port", "{{ .Values.port }}")]));
    world.repo.push("Everything at once");
    world.diff().exits(1).mentions(&["values does not exist"]);

    let mut sync = world.on_repo("sync").spawn();
    eventually("both to wait", || ["looks", "reads"].iter().all(|name| phase(&world, name) == "Waiting"));
    world.open_gate(image::GATED);
    sync.finish().exits(0);

    assert_eq!([world.setting("found"), world.setting("port")], ["db", "five-four"]);
    world.edit("Secret", "values", json!({"stringData": {"values.yaml": "{port: changed}"}}));
    world.sync_with(&["--release", "reads"]).exits(0).has_steps(&["update ConfigMap/port"]);
}

#[test]
fn a_changed_base_or_values_file_renders_exactly_the_releases_that_use_it() {
    let mut world = World::new();
    let log = world.file("runs", "");
    for (name, tool) in [("kustomize", tools::KUSTOMIZE), ("helm", tools::HELM)] {
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in *build*|*template*) echo {name} >>{log};; esac\nexec {} \"$@\"\n",
            tool.path().display()
        );
        let file = world.file(&format!("bin/{name}"), script);
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()));
    for (name, base) in [("a", "shared"), ("b", "shared"), ("c", "own")] {
        world
            .repo
            .put(&format!("{name}/moorline.yaml"), &[release(name, json!({}))])
            .write(
                &format!("{name}/kustomization.yaml"),
                format!("{{namePrefix: {name}-, resources: [../{base}]}}"),
            )
            .write(&format!("{base}/kustomization.yaml"), "resources: [map.yaml]")
            .put(&format!("{base}/map.yaml"), &[config_map("map", "1")]);
    }
    let spec = json!({"helm": {"valuesFiles": ["../values.yaml"]}});
    declare_chart(&world, "d", spec, &yaml(&[config_map("d-map", "{{ .Values.a }}")]));
    world.repo.write("values.yaml", "a: one");
    let deploy = |steps: &[&str]| {
        world.file("runs", "");
        world.clear_cache();
        world.deploy().has_steps(steps);
        std::fs::read_to_string(&log).unwrap()
    };
    world.deploy();

    world.repo.put("shared/map.yaml", &[config_map("map", "2")]);
    assert_eq!(deploy(&["update ConfigMap/a-map", "update ConfigMap/b-map"]), "kustomize\nkustomize\n");
    world.repo.write("values.yaml", "a: two");
    assert_eq!(deploy(&["update ConfigMap/d-map"]), "helm\n");
    world.repo.write("shared/README.md", "No input");
    assert_eq!(deploy(&[]), "");
}
