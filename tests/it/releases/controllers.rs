//! What controllers, admission and people do to an object, which moorline must not undo.

use base64::prelude::*;
use http_body_util::BodyExt;

use super::*;

#[test]
fn what_a_controller_adds_to_an_atomic_map_or_list_stays() {
    let world = World::new();
    let tolerations = "/spec/template/spec/tolerations";
    let (ours, theirs) =
        (json!({"key": "a", "operator": "Exists"}), json!({"key": "b", "operator": "Exists"}));
    let workload = deployment("web", image::GOOD).with(tolerations, json!([ours]));
    let version = |service: Value| declare(&world, "shop", json!({}), &[service, workload.clone()]);
    let selector = || world.field("Service", "web", "/spec/selector");
    let add_hash = |manager| {
        world.patch_as(manager, "Service", "web", json!({"spec": {"selector": {"hash": "abc"}}}));
    };
    let web = service("web").with("/spec/selector/tier", "front");
    version(web.clone());
    world.deploy();

    add_hash("rollouts-controller");
    let added = json!([{"op": "add", "path": format!("{tolerations}/0"), "value": theirs}]);
    world.patch_as("placement-operator", "Deployment", "web", added);
    world.assert_converged();

    version(web.labelled("team", "shop"));
    world.deploy().has_steps(&["update Service/web"]);
    assert_eq!(selector(), json!({"app": "web", "tier": "front", "hash": "abc"}));
    assert_eq!(world.field("Deployment", "web", tolerations), json!([theirs, ours]));
    world.assert_converged();

    version(service("web"));
    world.deploy().has_steps(&["update Service/web"]);
    assert_eq!(selector()["tier"], Value::Null);

    for person in ["kubectl-edit", "node-fetch"] {
        add_hash(person);
        world.sync().exits(0).has_steps(&["update Service/web"]);
    }
    world.patch_as("rollouts-controller", "Service", "web", json!({"spec": {"selector": {"app": "other"}}}));
    world.sync().exits(0).has_steps(&["update Service/web"]);
    assert_eq!(selector(), json!({"app": "web"}));
}

#[test]
fn a_rule_that_an_unknown_client_adds_to_a_role_is_drift() {
    let world = World::new();
    let rule = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]});
    declare(&world, "shop", json!({}), &[rbac("Role", "reader").with("/rules", json!([rule("pods")]))]);
    world.deploy();

    world.patch_as("some-script", "Role", "reader", json!({"rules": [rule("pods"), rule("secrets")]}));

    world.sync().exits(0).has_steps(&["update Role/reader"]);
}

/// A webhook that is asked only about Jobs that are created in the world's namespace.
fn job_webhook(world: &World, kind: &str, url: &str, ca_bundle: &str) -> Value {
    let webhook = json!({
        "name": "jobs.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": ca_bundle},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["CREATE"]}],
    });
    object("admissionregistration.k8s.io/v1", kind, &world.unique("jobs")).with("/webhooks", json!([webhook]))
}

#[test]
fn a_ca_that_is_injected_over_a_placeholder_stays() {
    const WEBHOOKS: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
    const OF_WEBHOOK: &str = "/webhooks/0/clientConfig/caBundle";
    const OF_CRD: &str = "/spec/conversion/webhook/clientConfig/caBundle";
    for (placeholder, injector) in [("", "cainjector"), ("Cg==", "kubectl-patch")] {
        let (world, url) = (World::new(), "https://127.0.0.1:1/");
        let kind = world.custom_kind("Widget");
        let client = json!({"url": url, "caBundle": placeholder});
        let conversion = json!({"clientConfig": client, "conversionReviewVersions": ["v1"]});
        let objects = [
            job_webhook(&world, "ValidatingWebhookConfiguration", url, placeholder),
            kind.definition().with("/spec/conversion", json!({"strategy": "Webhook", "webhook": conversion})),
        ];
        declare(&world, "shop", json!({"health": {"wait": false}}), &objects);
        world.deploy();

        let ca = BASE64_STANDARD.encode(&PKI.ca_pem);
        let places =
            [(WEBHOOKS, world.unique("jobs"), OF_WEBHOOK), ("CustomResourceDefinition", kind.name(), OF_CRD)];
        for (kind, name, path) in &places {
            world.api.patch(injector, kind, "", name, &json!([{"op": "add", "path": path, "value": ca}]));
        }
        world.assert_converged();

        let relabelled = objects.map(|object| object.labelled("team", "shop"));
        declare(&world, "shop", json!({"health": {"wait": false}}), &relabelled);
        world.deploy();
        for (kind, name, path) in &places {
            assert_eq!(world.api.get(kind, "", name).unwrap().pointer(path), Some(&json!(ca)));
        }
        world.assert_converged();
    }
}

/// Has admission rewrite the image of each Job that is created.
fn mirror_images(world: &World) -> web::Server {
    let server = web::Server::start(Scheme::Https, |request| async move {
        let body = request.into_body().collect().await.map_err(std::io::Error::other)?.to_bytes();
        let mut review: Value = serde_json::from_slice(&body)?;
        let path = "/spec/template/spec/containers/0/image";
        let patch = json!([{"op": "replace", "path": path, "value": "mirror.invalid/app:1"}]).to_string();
        review["response"] = json!({
            "uid": review["request"]["uid"],
            "allowed": true,
            "patchType": "JSONPatch",
            "patch": BASE64_STANDARD.encode(patch),
        });
        let mut response = web::response(200, review.to_string());
        response.headers_mut().insert("content-type", "application/json".parse().unwrap());
        Ok(response)
    });
    let ca = BASE64_STANDARD.encode(&PKI.ca_pem);
    world.api.apply("test", "", &job_webhook(world, "MutatingWebhookConfiguration", &server.url(), &ca));
    let probe = world.file("probe.yaml", yaml(&[job("probe", image::GOOD)]));
    eventually("the webhook to be called", || {
        world.kubectl(&["create", "--dry-run=server", "-o", "yaml", "-f", &probe]).stdout.contains("mirror")
    });
    server
}

#[test]
fn a_job_that_admission_rewrote_runs_again_only_when_its_manifest_changes() {
    let world = World::new();
    let _webhook = mirror_images(&world);
    declare(&world, "shop", json!({}), &[job("migrate", image::GOOD)]);
    world.deploy();
    let uid = world.uid("Job", "migrate");

    world.sync_with(&["--full"]).exits(0).has_steps(&[]);
    world.edit("Job", "migrate", json!({"metadata": {"labels": {"by": "hand"}}}));
    world.sync().exits(0).has_steps(&["update Job/migrate"]);
    world.repo.rename("shop", "store").edit("store/moorline.yaml", "shop", "store");
    world.deploy().has_steps(&["move Job/migrate"]);
    world.assert_converged();
    assert_eq!(world.uid("Job", "migrate"), uid);

    declare(&world, "store", json!({}), &[job("migrate", image::GOOD_V2)]);
    world.deploy().has_steps(&["replace Job/migrate"]);
}

#[test]
fn a_claim_that_was_grown_by_hand_keeps_its_size_and_no_message_advises_deleting_it() {
    const CLAIM: &str = "PersistentVolumeClaim";
    let world = World::new();
    let class = object("storage.k8s.io/v1", "StorageClass", &world.unique("growing"));
    world.api.apply(
        "test",
        "",
        &class.with("/provisioner", "example.com/x").with("/allowVolumeExpansion", true),
    );
    let claim = volume_claim("data").with("/spec/storageClassName", world.unique("growing"));
    let version = |claim: &Value, value| {
        declare(&world, "shop", json!({}), &[claim.clone(), config_map("shop", value)]);
        push_and_sync(&world)
    };
    version(&claim, "1").exits(0);
    world.edit(CLAIM, "data", json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}}));
    world.patch_as("resizer", CLAIM, "data/status", json!({"status": {"capacity": {"storage": "5Gi"}}}));

    version(&claim, "2").exits(0).has_steps(&["update ConfigMap/shop"]).mentions(&["5Gi"]);
    version(&claim.clone().labelled("team", "shop"), "2")
        .exits(0)
        .has_steps(&["update PersistentVolumeClaim/data"]);
    assert_eq!(world.field(CLAIM, "data", "/spec/resources/requests/storage"), "5Gi");
    world.assert_converged();

    let shared = claim.with("/spec/accessModes", json!(["ReadWriteMany"]));
    version(&shared, "2")
        .exits(2)
        .mentions(&["holds data"])
        .never_mentions(&["delete it", "moorline.dev/replace"]);
}

#[test]
fn a_selector_key_that_leaves_git_with_a_rename_leaves_the_cluster() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[service("web").with("/spec/selector/tier", "front")]);
    world.deploy();
    world.patch_as("rollouts-controller", "Service", "web", json!({"spec": {"selector": {"hash": "abc"}}}));
    world.repo.remove("shop");
    declare(&world, "store", json!({}), &[service("web")]);

    world.deploy();

    assert_eq!(world.field("Service", "web", "/spec/selector/tier"), Value::Null);
}

#[test]
fn an_argument_that_a_person_adds_through_a_ui_is_drift() {
    let args = "/spec/template/spec/containers/0/args";
    let mut missed = Vec::new();
    let world = World::new();
    declare(
        &world,
        "shop",
        json!({}),
        &[deployment("web", image::GOOD).with("/spec/replicas", 0).with(args, json!(["serve"]))],
    );
    world.deploy();
    for manager in ["rancher", "argocd-server", "Kubernetes Java Client", "unknown"] {
        world.patch_as(
            manager,
            "Deployment",
            "web",
            json!([{"op": "replace", "path": args, "value": ["serve", format!("--no-auth={manager}")]}]),
        );
        if world.diff_with(&["--full"]).code == Some(0) {
            missed.push(manager);
        }
    }
    assert_eq!(missed, [""; 0]);
}

#[test]
fn a_job_that_admission_rewrote_does_not_run_again_when_it_is_adopted() {
    let world = World::new();
    let _webhook = mirror_images(&world);
    world.apply_as("kustomize-controller", &job("migrate", image::GOOD));
    let uid = world.uid("Job", "migrate");
    declare(&world, "shop", json!({}), &[job("migrate", image::GOOD)]);

    let output = push_and_sync(&world);

    assert_eq!(world.uid("Job", "migrate"), uid, "{output}");
}
