//! Shadowing Flux, taking over from it, and going back. Flux is active on a whole cluster or not at all, so this is
//! one story on one private control plane.

use std::collections::BTreeMap;

use super::{left_by_flux::*, *};

const SHADOWING: &str = "Flux is active, so moorline writes nothing; a takeover would change";

#[test]
fn flux_is_shadowed_taken_over_and_gone_back_to() {
    let flux = deployed_by_flux();
    let world = &flux.world;
    sync_refuses_and_diff_previews(world);

    let daemon = world.daemon_with(&[&FROM_FLUX[..], &["--poll", "200ms"]].concat());
    the_daemon_shows_what_differs(&flux, &daemon);
    the_takeover_changes_nothing(&flux, &daemon);
    what_git_had_dropped_is_held(world, &daemon);
    commits_carry_on_from_flux(world, &daemon);
    scaling_up_stops_the_writes(&flux, &daemon);
    daemon.terminate();

    flux_system_leaves_git_alone(world);
    the_way_back(&flux);
}

fn child(world: &World, name: &str) -> Value {
    kustomization(world, name, &format!("./{name}"), json!({})).in_namespace(FLUX_SYSTEM)
}

fn chart(world: &World, name: &str, values: Value) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let chart = json!({"spec": {"chart": "web", "version": "1.x", "sourceRef": source}});
    let spec = json!({"chart": chart, "targetNamespace": world.namespace, "values": values});
    helm_release(name, "", spec).in_namespace(FLUX_SYSTEM)
}

/// The name that Flux gives the Helm release of a HelmRelease with a target namespace.
fn web(world: &World) -> String {
    world.unique("web")
}

/// `apps` and the chart `web` each have an object that git has dropped since. So have the whole of `old` and of
/// `old-chart`. `paused` is suspended in the cluster, and git has changed it.
fn deployed_by_flux() -> Flux {
    let flux = Flux::start();
    let world = &flux.world;
    let source = |kind, name, spec| {
        object("source.toolkit.fluxcd.io/v1", kind, name).in_namespace(FLUX_SYSTEM).with("/spec", spec)
    };
    let own = json!({"kind": "GitRepository", "name": FLUX_SYSTEM});
    let root = child(world, FLUX_SYSTEM)
        .with("/spec", json!({"interval": "10m", "path": "./cluster", "prune": true, "sourceRef": own}));
    let git = source("GitRepository", FLUX_SYSTEM, json!({"url": world.repo.url()}));
    let bootstrap = [installation(), vec![git, root]].concat();
    let values = json!({"setting": "one", "extra": true, "optional": true, "ratio": 1.0});
    let children = [
        child(world, "apps"),
        child(world, "paused"),
        source("HelmRepository", "charts", json!({"url": flux.charts.url("")})),
    ];
    let (web_release, settings) = (chart(world, "web", values.clone()), config_map("settings", "one"));
    let (apps, extended) = ([deployment("shop", image::GOOD)], settings.with("/data/extra", "present"));
    (world.repo.put("cluster/flux-system/all.yaml", &bootstrap))
        .put("cluster/children.yaml", &children)
        .put("cluster/web.yaml", std::slice::from_ref(&web_release))
        .put("apps/shop.yaml", &apps)
        .put("apps/settings.yaml", std::slice::from_ref(&extended))
        .put("paused/all.yaml", &[config_map("paused", "two")])
        .push("Bootstrap");

    let with_finalizer = child(world, "old").with("/metadata/finalizers", json!(["finalizers.fluxcd.io"]));
    let dropped = [with_finalizer, chart(world, "old-chart", json!({})), web_release];
    flux.reconcile(FLUX_SYSTEM, &[&bootstrap[..], &children, &dropped].concat());
    flux.reconcile("apps", &[&apps[..], &[extended, config_map("dropped", "one")]].concat());
    flux.reconcile("paused", &[config_map("paused", "one")]);
    flux.reconcile("old", &[config_map("old", "one")]);
    world.api.patch("flux", KUSTOMIZATION, FLUX_SYSTEM, "paused", &json!({"spec": {"suspend": true}}));
    flux.helm(&web(world), values);
    flux.helm(&world.unique("old-chart"), json!({"setting": "one"}));
    flux
}

/// The status of the release that a Kustomization or HelmRelease of this name declares.
fn status(world: &World, name: &str) -> Value {
    if !world.api.read("/apis/moorline.dev/v1").is_success() {
        return Value::Null;
    }
    let (all, prefix) =
        (world.api.list("Release", &world.state_namespace, ""), format!("deploy-cluster.{name}-"));
    all.iter().find(|it| name_of(it).starts_with(&prefix)).map(|it| it["status"].clone()).unwrap_or_default()
}

fn release_name(world: &World, name: &str) -> String {
    let (all, prefix) =
        (world.api.list("Release", &world.state_namespace, ""), format!("deploy-cluster.{name}-"));
    all.iter().map(name_of).find(|it| it.starts_with(&prefix)).unwrap().replace('.', "/")
}

#[track_caller]
fn await_status(world: &World, daemon: &Daemon, name: &str, text: &str) {
    daemon.eventually(&format!("{text:?} in the status of {name}"), || {
        status(world, name).to_string().contains(text)
    });
}

fn sync_refuses_and_diff_previews(world: &World) {
    let commands = ["kustomize-controller", "helm-controller"]
        .map(|name| format!("kubectl scale --namespace flux-system deployment/{name} --replicas 0"));
    world.on_repo("sync").args(&FROM_FLUX).run().exits(2).mentions(&[&commands[0], &commands[1]]);

    let preview = world.diff_with(&FROM_FLUX).exits(1);
    assert_eq!(preview.step("Deployment", &web(world)).action, "adopt", "{preview}");
    assert_eq!(preview.step("ConfigMap", "dropped").action, "hold", "{preview}");
    assert!(
        preview.steps().iter().all(|it| it.json["restarts"] == false && it.action != "hook"),
        "{preview}"
    );
    world.managed_writes_since(Mark::default()).assert_none();
}

fn the_daemon_shows_what_differs(flux: &Flux, daemon: &Daemon) {
    let world = &flux.world;
    await_status(world, daemon, "web", &format!("{SHADOWING} only labels"));
    await_status(world, daemon, "apps", "a takeover would hold ConfigMap");

    // moorline renders this commit before Flux does, with another random password.
    let values = json!({"setting": "two", "extra": true, "optional": true, "ratio": 1.0});
    world.repo.put("cluster/web.yaml", &[chart(world, "web", values.clone())]).push("Change a value");
    await_status(world, daemon, "web", "data.key");
    world.run(&["status"]).exits(1).mentions(&[SHADOWING, "data.key", "ConfigMap/t"]);
    flux.helm(&web(world), values);

    world.managed_writes_since(Mark::default()).assert_none();
}

/// The UID and the content of each object that Flux has deployed.
fn deployed(world: &World) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for kind in ["ConfigMap", "Secret", "Deployment", "Job"] {
        for it in world.list(kind) {
            all.insert(
                format!("{kind}/{}", name_of(&it)),
                json!([it["metadata"]["uid"], it["data"], it["spec"]]),
            );
        }
    }
    all
}

fn the_takeover_changes_nothing(flux: &Flux, daemon: &Daemon) {
    let world = &flux.world;
    let before = deployed(world);

    flux.scale(0);

    for name in ["apps", "web", FLUX_SYSTEM] {
        daemon.eventually(&format!("{name} is Ready"), || status(world, name)["phase"] == "Ready");
    }
    await_status(world, daemon, "paused", "Kustomization/flux-system/paused is suspended in the cluster");
    assert_eq!(deployed(world), before);
    assert!(world.owner("Deployment", "shop").is_string() && world.owner("Secret", &web(world)).is_string());
    let settings = &world.get("ConfigMap", &web(world))["data"];
    assert_eq!((&settings["revision"], &settings["version"]), (&json!("2"), &json!("1.0.0")));
}

fn what_git_had_dropped_is_held(world: &World, daemon: &Daemon) {
    let held = |name| {
        let holds = status(world, name)["holds"].as_array().cloned().unwrap_or_default();
        let name = |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap());
        holds.iter().map(name).collect::<std::collections::BTreeSet<_>>()
    };
    let of_chart =
        ["ConfigMap", "Secret", "Deployment"].map(|kind| format!("{kind}/{}", world.unique("old-chart")));
    eventually_eq(
        || held(FLUX_SYSTEM),
        of_chart.into_iter().chain(["ConfigMap/old".to_owned()]).collect::<std::collections::BTreeSet<_>>(),
    );
    assert_eq!(Vec::from_iter(held("apps")), ["ConfigMap/dropped"]);
    await_status(world, daemon, "apps", "git no longer has it");

    world.run(&["approve", &release_name(world, "apps"), "--yes"]).exits(0);
    assert!(!world.exists("ConfigMap", "dropped") && world.exists("ConfigMap", "old"));
}

fn commits_carry_on_from_flux(world: &World, daemon: &Daemon) {
    let web = web(world);
    (world.repo.put("apps/settings.yaml", &[config_map("settings", "one")]))
        .put("cluster/web.yaml", &[chart(world, "web", json!({"setting": "three"}))])
        .push("Drop fields that Flux has set");

    daemon.eventually("the chart is upgraded", || !world.exists("ConfigMap", &format!("{web}-optional")));
    assert_eq!(
        world.get("ConfigMap", &web)["data"],
        json!({"key": "three", "revision": "3", "version": "1.0.0"})
    );
    assert!(world.exists("Job", &format!("{web}-migrate")));
    eventually_eq(|| world.field("ConfigMap", "settings", "/data"), json!({"key": "one"}));

    assert_eq!(world.setting("paused"), "one");
    world.run(&["resume", &release_name(world, "paused")]).exits(0);
    assert_eq!(world.setting("paused"), "two");
}

fn scaling_up_stops_the_writes(flux: &Flux, daemon: &Daemon) {
    let world = &flux.world;
    flux.scale(1);
    await_status(world, daemon, "apps", SHADOWING);
    let mark = world.mark();

    world.repo.put("apps/settings.yaml", &[config_map("settings", "two")]).push("Change a setting");

    await_status(world, daemon, "apps", &format!("{SHADOWING} 1 object"));
    world.run(&["rollback", &release_name(world, "apps")]).exits(2).mentions(&["Flux is active"]);
    world.managed_writes_since(mark).assert_none();
    flux.scale(0);
    daemon.eventually("it takes over again", || world.setting("settings") == "two");
}

fn flux_system_leaves_git_alone(world: &World) {
    let before = deployed(world);
    world.repo.remove("cluster/flux-system").push("Remove Flux");

    let sync = world.sync_with(&FROM_FLUX);

    assert!(sync.code < Some(2) && sync.steps().iter().all(|step| step.action != "delete"), "{sync}");
    assert_eq!(deployed(world), before);
    let is_fluxs = |call: &crate::rig::audit::Call| {
        call.namespace == FLUX_SYSTEM || call.name == FLUX_SYSTEM || call.name.ends_with(".fluxcd.io")
    };
    world.managed_writes_since(Mark::default()).matching(is_fluxs).assert_none();
    assert!(stale(world).contains(&"leftGit Kustomization/flux-system".to_owned()));
    world.repo.revert();
    let sync = world.sync_with(&FROM_FLUX);
    assert!(sync.code < Some(2), "{sync}");
}

fn stale(world: &World) -> Vec<String> {
    let status = world.run(&["status", "-o", "json"]).json();
    let line = |it: &Value| {
        let [state, kind, name] = ["state", "kind", "name"].map(|field| it[field].as_str().unwrap());
        format!("{state} {kind}/{name}")
    };
    status["staleToolObjects"].as_array().unwrap().iter().map(line).collect()
}

fn the_way_back(flux: &Flux) {
    let world = &flux.world;
    world.api.delete(KUSTOMIZATION, FLUX_SYSTEM, "old");
    let listed =
        ["leftGit HelmRelease/old-chart", "differs HelmRelease/web", "terminating Kustomization/old"];
    assert_eq!(stale(world), listed);
    world.run(&["status"]).mentions(&["HelmRelease/flux-system/web", "differs from git", "--tool-objects"]);

    let rendered = world.on_repo("render").args(&FROM_FLUX).arg("--tool-objects").run().exits(0);
    assert!(rendered.documents().iter().all(|it| it["apiVersion"].as_str().unwrap().contains(".fluxcd.io/")));
    let file = world.file("tool-objects.yaml", &rendered.stdout);
    let apply =
        ["apply", "--server-side", "--force-conflicts", "--field-manager", "kustomize-controller", "-f"];
    world.tool(tools::KUBECTL).args(&apply).arg(file).run().exits(0);
    world.api.patch("kubectl", KUSTOMIZATION, FLUX_SYSTEM, "old", &json!({"metadata": {"finalizers": null}}));
    world.api.delete(HELM_RELEASE, FLUX_SYSTEM, "old-chart");
    assert_eq!(stale(world), [""; 0]);

    let before = deployed(world);
    world.run(&["uninstall", "--repository", "deploy-cluster", "--keep", "--yes"]).exits(0);
    assert_eq!(deployed(world), before);
    flux.scale(1);
    // Flux prunes by its labels, and Helm upgrades only what has its annotations.
    let labels = &world.get("ConfigMap", "settings")["metadata"]["labels"];
    assert_eq!(labels["kustomize.toolkit.fluxcd.io/name"], "apps");
    let uid = world.uid("Deployment", &web(world));
    flux.helm(&web(world), json!({"setting": "three"}));
    assert_eq!(world.uid("Deployment", &web(world)), uid);
}

#[test]
fn a_tool_object_that_cannot_be_printed_whole_is_left_out() {
    let world = World::new();
    let post_build = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}});
    let with_variable = helm_release("login", "charts/web", json!({"values": {"setting": "${PASSWORD}"}}));
    put_chart(&world.repo);
    (world.repo.put("cluster/apps.yaml", &[kustomization(&world, "apps", "./apps", post_build)]))
        .put("apps/all.yaml", &[with_variable, helm_release("plain", "charts/web", json!({}))])
        .push("Add");
    let vars =
        secret("vars", "").in_namespace(&world.namespace).with("/stringData/PASSWORD", "hunter2-hunter2");
    let vars = world.file("vars.yaml", yaml(&[vars]));
    let render = || world.on_repo("render").args(&["--path", "cluster", "--tool-objects", "--offline"]);

    for (flags, why) in [(&[][..], "cannot be read here"), (&["--assume", &vars], "a value from a Secret")] {
        let output = render().args(&["--from", "flux"]).args(flags).run().exits(1);
        let output = output.mentions(&["/login is left out", why]).never_mentions(&["hunter2"]);
        let mut names: Vec<_> = output.documents().iter().map(|it| name_of(it).to_owned()).collect();
        names.sort();
        assert_eq!(names, ["apps", "plain"]);
    }
    render().run().exits(2).mentions(&["--tool-objects goes with --from"]);
}
