//! Changes that the server refuses at first, and that go through all the same.

use http_body_util::BodyExt;

use crate::support::*;

#[test]
fn a_deployment_goes_from_the_default_strategy_to_recreate_in_place() {
    let world = World::new();
    let web = deployment("web", image::GOOD).with("/spec/replicas", 0);
    world.repo.put("web.yaml", std::slice::from_ref(&web));
    world.deploy();
    let uid = world.uid("Deployment", "web");

    world.repo.put("web.yaml", &[web.with("/spec/strategy/type", "Recreate")]).push("Recreate");

    world.diff().exits(1).has_steps(&["update Deployment/web"]).mentions(&["Recreate"]);
    world.sync().exits(0).has_steps(&["update Deployment/web"]);
    assert_eq!(world.field("Deployment", "web", "/spec/strategy"), json!({"type": "Recreate"}));
    assert_eq!(world.uid("Deployment", "web"), uid);
    world.assert_converged();
}

/// Deploys a CRD that also serves `v1beta1`, and an instance written in that version.
fn deploy_beta_widget(world: &World) -> CustomKind {
    let widgets = world.custom_kind("Widget");
    let stable = widgets.definition()["spec"]["versions"][0].take();
    let beta = stable.clone().with("/name", "v1beta1").with("/storage", false);
    let instance = widgets.instance("first", json!({"size": 1, "colour": "red"}));
    world.repo.put("crd.yaml", &[widgets.definition().with("/spec/versions", json!([stable, beta]))]);
    world.repo.put("widget.yaml", &[instance.with("/apiVersion", format!("{}/v1beta1", widgets.group))]);
    world.deploy();
    widgets
}

#[test]
fn an_object_is_updated_after_its_crd_dropped_the_version_that_last_wrote_it() {
    let world = World::new();
    let widgets = deploy_beta_widget(&world);
    let uid = world.uid(&widgets.path(), "first");
    world.apply_as("moorline", &{
        let labels = world.get("CustomResourceDefinition", &widgets.name())["metadata"]["labels"].take();
        widgets.definition().with("/metadata/labels", labels)
    });
    eventually_eq(|| world.api.read(&format!("/apis/{}/v1beta1/widgets", widgets.group)).status, 404);

    world.repo.put("crd.yaml", &[widgets.definition()]);
    world.repo.put("widget.yaml", &[widgets.instance("first", json!({"size": 2}))]).push("Use v1");

    world.diff().exits(1).has_steps(&["update Widget/first"]);
    world.sync().exits(0).has_steps(&["update Widget/first"]);
    assert_eq!(world.field(&widgets.path(), "first", "/spec"), json!({"size": 2}));
    assert_eq!(world.uid(&widgets.path(), "first"), uid);
    world.assert_converged();
}

#[test]
fn one_commit_drops_a_crd_version_and_updates_an_object_that_was_written_in_it() {
    let world = World::new();
    let widgets = deploy_beta_widget(&world);
    let proxy = FaultProxy::start(&world);
    let (api, beta) = (world.api.clone(), format!("/apis/{}/v1beta1/widgets", widgets.group));
    // The server takes a moment to act on a CRD. This is the order in which that matters.
    let dropped = Fault::before(move || eventually_eq(|| api.read(&beta).status, 404));
    proxy.once(|request| request.is_write() && request.path.ends_with("/widgets/first"), dropped);

    world.repo.put("crd.yaml", &[widgets.definition()]);
    world.repo.put("widget.yaml", &[widgets.instance("first", json!({"size": 2}))]).push("Drop v1beta1");

    proxy.run(world.on_repo("sync")).exits(0);
    assert_eq!(world.field(&widgets.path(), "first", "/spec"), json!({"size": 2}));
    world.assert_converged();
}

/// A webhook on loopback that admits the world's ConfigMaps, while it runs.
fn guard_config_maps(world: &World) -> web::Server {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let server = web::Server::start(Scheme::Https, |request: web::Request| async move {
        let body = request.into_body().collect().await.map_err(std::io::Error::other)?.to_bytes();
        let review: Value = serde_json::from_slice(&body)?;
        let verdict = json!({"uid": review["request"]["uid"], "allowed": true});
        let answer = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": verdict});
        let mut answer = web::response(200, answer.to_string());
        answer.headers_mut().insert("content-type", "application/json".parse().unwrap());
        Ok(answer)
    });
    let webhook = json!({
        "name": "guard.example.com",
        "clientConfig": {"url": server.url(), "caBundle": BASE64_STANDARD.encode(&PKI.ca_pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let kind = "ValidatingWebhookConfiguration";
    world.apply(
        &object("admissionregistration.k8s.io/v1", kind, &world.unique("guard"))
            .with("/webhooks", json!([webhook])),
    );
    server
}

#[test]
fn a_commit_that_repairs_a_broken_webhook_gets_past_it() {
    let world = World::new();
    let objects =
        |version| [config_map("settings", version), deployment("guard", &format!("guard:{version}"))];
    world.repo.put("all.yaml", &objects("1"));
    world.deploy();
    let mut webhook = guard_config_maps(&world);
    webhook.stop();
    eventually("the webhook to refuse", || {
        !world.api.try_apply("test", &world.namespace, &config_map("probe", "1")).is_success()
    });
    world.repo.put("all.yaml", &objects("2")).push("Repair the webhook");
    let steps = ["update ConfigMap/settings", "update Deployment/guard"];

    let diff = world.diff().exits(1).has_steps(&steps);
    assert!(diff.step("ConfigMap", "settings").json["unverified"].to_string().contains("webhook"), "{diff}");
    let mut sync = world.on_repo("sync").args(&["-o", "json"]).spawn();
    eventually_eq(|| world.field("Deployment", "guard", "/spec/template/spec/containers/0/image"), "guard:2");
    assert_eq!(world.setting("settings"), "1");
    webhook.resume();

    sync.finish().exits(0).has_steps(&steps);
    assert_eq!(world.setting("settings"), "2");
}

#[test]
fn a_wanted_object_that_is_terminating_is_created_once_it_has_gone() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy();
    let uid = world.uid("ConfigMap", "a");
    world.edit("ConfigMap", "a", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    world.delete("ConfigMap", "a");

    world.diff().exits(1).has_steps(&["create ConfigMap/a"]);
    world.sync_with(&["--timeout", "1s"]).exits(1).has_steps(&[]).mentions(&["example.com/slow"]);
    assert!(!world.is_ready("deploy"));

    let mark = world.mark();
    let mut sync = world.on_repo("sync").args(&["-o", "json"]).spawn();
    eventually("it to look twice", || world.calls_since(mark).verb("get").named("a").len() > 2);
    world.edit("ConfigMap", "a", json!({"metadata": {"finalizers": null}}));

    sync.finish().exits(0).has_steps(&["create ConfigMap/a"]);
    assert_ne!(world.uid("ConfigMap", "a"), uid);
}

#[test]
fn one_commit_raises_a_quota_and_uses_it() {
    let world = World::new();
    let quota = |count| object("v1", "ResourceQuota", "quota").with("/spec/hard/secrets", count);
    world.repo.put("all.yaml", &[quota("0")]);
    world.deploy();
    eventually_eq(|| world.field("ResourceQuota", "quota", "/status/used/secrets"), "0");
    eventually("the quota to bite", || {
        let path =
            format!("/api/v1/namespaces/{}/secrets/probe?fieldManager=test&dryRun=All", world.namespace);
        world.api.try_patch(&path, "apply-patch+yaml", &secret("probe", "word")).unwrap().status == 403
    });
    let steps = ["update ResourceQuota/quota", "create Secret/first"];

    world.repo.put("all.yaml", &[quota("0"), secret("first", "word")]).push("Exceed it");
    world.sync().exits(2).has_steps(&[]).mentions(&["exceeded quota"]);

    world.repo.put("all.yaml", &[quota("1"), secret("first", "word")]).push("Raise it");
    world.diff().exits(1).has_steps(&steps);
    world.sync().exits(0).has_steps(&steps);
    assert!(world.exists("Secret", "first"));
}

#[test]
fn a_tenant_adds_a_role_and_binds_it_in_one_commit() {
    let world = World::new();
    let tenant = format!("system:serviceaccount:{}:deployer", world.namespace);
    world.apply(&service_account("deployer"));
    world.apply(&binding("RoleBinding", "deployer", "admin", &tenant));
    let spec = json!({"namespace": world.namespace, "serviceAccount": "deployer"});
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]);
    let objects = [
        binding("RoleBinding", "reader", "reader", "someone").with("/roleRef/kind", "Role"),
        rbac("Role", "reader").with("/rules", rules),
    ];
    world.repo.put("moorline.yaml", &[release("team", spec)]).put("rbac.yaml", &objects).push("Add a role");
    let (steps, mark) = (["create Role/reader", "create RoleBinding/reader"], world.mark());

    world.diff().exits(1).has_steps(&steps);
    world.sync().exits(0).has_steps(&steps);

    assert!(world.exists("RoleBinding", "reader"));
    world
        .managed_writes_since(mark)
        .matching(|call| call.impersonated.as_ref() != Some(&tenant))
        .assert_none();
}
