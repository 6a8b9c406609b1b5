//! A platform repository and a tenant's, laid out as for Flux's multi-tenancy.

use super::{checkout::*, *};

const LOCKDOWN: [&str; 3] =
    ["--default-service-account=default", "--no-cross-namespace-refs=true", "--no-remote-bases=true"];
const NOT_THEIRS: [&str; 2] = ["not-theirs", "bm90LXRoZWlycw"];

/// The tenant has the world's namespace, as the account `team`. Gives the tenant's repository, whose `deploy` is read.
fn platform(world: &World, flags: &[&str]) -> Repo {
    let (tenant, user) =
        (world.another_repo("tenant"), format!("system:serviceaccount:{}:team", world.namespace));
    let controllers = ["kustomize-controller", "helm-controller"].map(|name| {
        deployment(name, image::GOOD)
            .in_namespace("flux-system")
            .labelled("app.kubernetes.io/part-of", "flux")
            .with("/spec/template/spec/containers/0/args", flags)
    });
    let onboarding = [
        service_account("team"),
        binding("RoleBinding", "team", "cluster-admin", &user),
        flux_object("GitRepository", "team", json!({"url": tenant.url(), "ref": {"branch": "main"}})),
        of_team("deploy", json!({"serviceAccountName": "team"})),
    ];
    let tenants = of_folder("tenants", json!({"serviceAccountName": "kustomize-controller"}));
    world
        .repo
        .put("cluster/flux-system/gotk-components.yaml", &controllers)
        .put("cluster/tenants.yaml", &[tenants])
        .put("tenants/team.yaml", &onboarding.map(|object| object.in_namespace(&world.namespace)))
        .push("Add a tenant");
    put_chart(&tenant);
    tenant
}

fn team_source() -> Value {
    json!({"kind": "GitRepository", "name": "team"})
}

/// It names no namespace, so it is in the tenant's.
fn of_team(name: &str, spec: Value) -> Value {
    let mut kustomization = of_folder(name, json!({"sourceRef": team_source()}));
    kustomization["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    kustomization.with("/metadata", json!({"name": name}))
}

fn chart_of_team(name: &str, spec: Value) -> Value {
    helm_release(name, "charts/web", spec).with("/spec/chart/spec/sourceRef", team_source())
}

/// Gives the tenant its rights before the first sync, as on a cluster that Flux has run.
fn grant(world: &World) {
    let user = format!("system:serviceaccount:{}:team", world.namespace);
    world.apply(&binding("RoleBinding", "earlier", "cluster-admin", &user));
    let ask = ["auth", "can-i", "create", "secrets", "-n", &world.namespace, "--as", &user];
    eventually("the binding to count", || world.tool(tools::KUBECTL).args(&ask).run().code == Some(0));
}

/// In the JSON of `sync`, what is said of each release has the reason.
#[track_caller]
fn assert_refused(sync: &Output, expected: &[(&str, &str)]) {
    let json = sync.json();
    let entries = ["releases", "errors"].into_iter().filter_map(|field| json[field].as_array()).flatten();
    let entries: Vec<_> = entries.map(Value::to_string).collect();
    for (name, reason) in expected {
        let own: Vec<_> = entries.iter().filter(|entry| entry.contains(name)).collect();
        assert!(own.iter().any(|entry| entry.contains(reason)), "{name}: expected {reason:?} in {own:#?}");
    }
}

#[test]
fn a_tenant_stays_within_its_account_and_namespace_whatever_it_declares() {
    let world = World::new();
    let (tenant, other) = (platform(&world, &[]), world.unique("other"));
    grant(&world);
    world.apply(&namespace(&other));
    let private = json!({"password": NOT_THEIRS[0], "values.yaml": "setting: not-theirs", "value": "{}"});
    world.apply(&secret_with("private", private).in_namespace(&other));
    let plugin =
        json!({"users": [{"name": "a", "user": {"exec": {"apiVersion": "v1", "command": "false"}}}]});
    world.apply(&secret_with("plugin", json!({"value": plugin.to_string()})));

    let (private, elsewhere) =
        (json!({"kind": "Secret", "name": "private"}), json!({"name": "private", "namespace": other}));
    let harmless =
        |name, spec: Value| of_team(name, spec.with("/path", "./harmless").with("/namePrefix", name));
    let login = json!({"url": tenant.url(), "secretRef": {"name": "private"}});
    let declared = [
        chart_of_team("allowed", json!({})),
        of_team("try-binding", json!({})),
        harmless("try-target", json!({"targetNamespace": other})),
        harmless("try-namespace", json!({})).in_namespace(&other),
        harmless("try-controller", json!({"serviceAccountName": "kustomize-controller"}))
            .in_namespace("flux-system"),
        harmless("try-variables", json!({"postBuild": {"substituteFrom": [private]}})),
        harmless("try-keys", json!({"decryption": {"secretRef": elsewhere}})),
        harmless("try-kubeconfig", json!({"kubeConfig": {"secretRef": {"name": "private"}}})),
        harmless("try-plugin", json!({"kubeConfig": {"secretRef": {"name": "plugin"}}})),
        harmless("try-login", json!({"sourceRef": {"kind": "GitRepository", "name": "login"}})),
        flux_object("GitRepository", "login", login).in_namespace(&world.namespace),
        chart_of_team("try-values", json!({"targetNamespace": other, "valuesFrom": [private]})),
        chart_of_team("try-record", json!({"storageNamespace": other})),
    ];
    let admin = binding("ClusterRoleBinding", &world.unique("admin"), "cluster-admin", "nobody");
    tenant
        .put("deploy/all.yaml", &declared)
        .put("harmless/a.yaml", &[config_map("-harmless", "${password}")])
        .put("try-binding/a.yaml", &[admin])
        .push("Try everything");
    let mark = world.mark();

    let sync = world.sync_with(&FROM_FLUX).exits(2).never_mentions(&NOT_THEIRS);

    let absent = format!("Secret/{}/private is neither", world.namespace);
    assert_refused(
        &sync,
        &[
            ("try-binding", "forbidden"),
            ("try-target", "forbidden"),
            ("try-namespace", "may not create"),
            ("try-controller", "may not create"),
            ("try-variables", &absent),
            ("try-keys", "spec.decryption.secretRef.namespace"),
            ("try-kubeconfig", &absent),
            ("try-plugin", "its kubeconfig"),
            ("try-login", &absent),
            ("try-values", &absent),
        ],
    );
    assert_eq!(world.setting("allowed"), "default");
    let (user, calls) = (format!("system:serviceaccount:{}:team", world.namespace), world.calls_since(mark));
    let as_another = calls.matching(|call| call.impersonated.as_ref() != Some(&user));
    as_another.in_namespace(&other).assert_none();
    as_another.resource("configmaps").named("allowed").assert_none();
}

#[test]
fn the_flags_of_a_locked_down_flux_hold() {
    let (world, bases) = (World::new(), FileServer::start(Scheme::Http));
    let tenant = platform(&world, &LOCKDOWN);
    grant(&world);
    let as_team = json!({"serviceAccountName": "team"});
    let platforms = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let declared = [
        chart_of_team("allowed", as_team.clone()),
        chart_of_team("try-default", json!({})),
        of_team("try-source", as_team.clone().with("/sourceRef", platforms)),
        helm_release("try-chart", "charts/web", as_team.clone()),
        of_team("try-base", as_team),
    ];
    let base = bases.put("/base.yaml", yaml(&[config_map("remote", "1")]));
    tenant
        .put("deploy/all.yaml", &declared)
        .write("try-base/kustomization.yaml", format!("resources: [{base}]"));
    tenant.push("Try everything");

    let sync = world.sync_with(&FROM_FLUX).exits(2);

    assert_refused(
        &sync,
        &[
            ("try-default", &format!("{}:default", world.namespace)),
            ("try-source", "--no-cross-namespace-refs"),
            ("try-chart", "--no-cross-namespace-refs"),
            ("try-base", "--no-remote-bases"),
        ],
    );
    assert_eq!(world.managed("ConfigMap"), ["allowed"]);
    assert!(bases.visits.all().is_empty());
}

#[test]
fn a_new_tenant_is_deployed_by_the_sync_that_gives_it_its_rights() {
    let world = World::new();
    let declared = [config_map("own", "1"), chart_of_team("web", json!({"serviceAccountName": "team"}))];
    platform(&world, &LOCKDOWN).put("deploy/all.yaml", &declared).push("Add");

    world.sync_with(&FROM_FLUX).exits(0);

    assert_eq!([world.setting("own"), world.setting("web")], ["1", "default"]);
}

#[test]
fn no_child_gets_past_the_account_that_the_config_pins() {
    let world = World::new();
    let user = format!("system:serviceaccount:{}:pinned", world.namespace);
    let rules = json!([{"apiGroups": ["*"], "resources": ["configmaps", "kustomizations"], "verbs": ["*"]}]);
    world.apply(&rbac("Role", "pinned").with("/rules", rules));
    world.apply(&binding("RoleBinding", "pinned", "pinned", &user).with("/roleRef/kind", "Role"));
    grant(&world);
    let declared = [
        kustomization(&world, "allowed", "./a", json!({})),
        kustomization(&world, "try-account", "./b", json!({"serviceAccountName": "team"})),
        kustomization(&world, "try-secret", "./b", json!({})),
    ];
    world.repo.put("cluster/all.yaml", &declared).put("a/a.yaml", &[config_map("a", "1")]);
    world.repo.put("b/b.yaml", &[secret("b", "1")]).push("Add");
    let pinned = format!("{}/pinned", world.namespace);
    let repository =
        json!({"url": world.repo.url(), "from": "flux", "path": "cluster", "serviceAccount": pinned});
    let config = world.file("config.yaml", yaml(&[json!({"repositories": [repository]})]));

    let sync = world.run(&["sync", "--config", &config, "-o", "json"]).exits(2);

    assert_refused(&sync, &[("try-account", "may not impersonate"), ("try-secret", "forbidden")]);
    sync.has_steps(&["create ConfigMap/a"]);
}
