//! Taking over a cluster as Argo CD has left it.

use super::*;

const CONTROLLER: &str = "argocd-application-controller";
const APPLICATION: &str = "argoproj.io/v1alpha1/Application";

fn install_argo_cd(world: &World) {
    let kind = CustomKind { group: "argoproj.io".to_owned(), kind: "Application".to_owned() };
    world.apply(&kind.definition().with("/spec/versions/0/name", "v1alpha1"));
    eventually("Applications are served", || {
        world.api.read("/apis/argoproj.io/v1alpha1/applications").status == 200
    });
    let controller = (deployment(CONTROLLER, "registry.invalid/argocd:v3.1.0").with("/kind", "StatefulSet"))
        .with("/spec/serviceName", CONTROLLER)
        .labelled("app.kubernetes.io/name", CONTROLLER)
        .labelled("app.kubernetes.io/part-of", "argocd");
    world.apply(&controller);
}

/// As Argo CD's client-side apply leaves an object. Gives its entry for the Application's `status.resources`.
fn applied_by_argo_cd(world: &World, application: &str, object: &Value) -> Value {
    let (group, version) = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or(("", "v1"));
    let (kind, name) = (object["kind"].as_str().unwrap(), name_of(object));
    let tracked = object
        .clone()
        .annotated(TRACKING, &format!("{application}:{group}/{kind}:{}/{name}", world.namespace));
    let record = tracked.to_string();
    world.api.create(
        "argocd-controller",
        &world.namespace,
        &tracked.annotated("kubectl.kubernetes.io/last-applied-configuration", &record),
    );
    json!({"group": group, "version": version, "kind": kind, "namespace": world.namespace, "name": name})
}

/// On its own control plane, since Argo CD's controller in any namespace stops every repository of its kind.
#[test]
fn a_takeover_keeps_every_object_and_syncs_only_what_argo_cd_would() {
    let world = World::private();
    install_argo_cd(&world);
    let automated = |name| application(name, &world.namespace);
    let manual = |name| automated(name).with("/spec/syncPolicy", json!({}));
    let hook = |name: &str| job(&format!("{name}-hook"), image::GOOD).annotated(HOOK, "PreSync");
    let scaled = json!([{"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]);
    let web = |name| deployment(name, image::GOOD);
    // Each Application, with what the cluster has and what git has.
    let cases = [
        (
            automated("synced").with("/spec/ignoreDifferences", scaled),
            web("synced").with("/spec/replicas", 2),
            web("synced"),
        ),
        (manual("approved"), web("approved"), web("approved")),
        (manual("waiting"), web("waiting"), deployment("waiting", image::GOOD_V2)),
        (
            manual("relabelled"),
            config_map("relabelled", "1"),
            config_map("relabelled", "1").labelled("new", "label"),
        ),
        (automated("behind"), config_map("behind", "old"), config_map("behind", "new")),
    ];
    for (application, live, in_git) in &cases {
        let name = name_of(application);
        let mut resources = vec![applied_by_argo_cd(&world, name, live)];
        resources.extend(
            (name == "behind").then(|| applied_by_argo_cd(&world, name, &config_map("dropped", "1"))),
        );
        world.apply(&application.clone().with("/status/resources", resources));
        world.repo.put(&format!("root/{name}.yaml"), std::slice::from_ref(application));
        world.repo.put(&format!("{name}/a.yaml"), &[in_git.clone(), hook(name)]);
    }
    let workloads = || {
        let kept = |it: &Value| {
            [
                it["metadata"]["uid"].clone(),
                it["spec"].clone(),
                it["metadata"]["annotations"][TRACKING].clone(),
            ]
        };
        world.list("Deployment").iter().map(kept).collect::<Vec<_>>()
    };
    let (before, mark) = (workloads(), world.mark());

    push_and_sync(&world).falls_short().mentions(&[&format!("statefulset/{CONTROLLER} --replicas 0")]);
    world.managed_writes_since(mark).assert_none();

    world.edit("StatefulSet", CONTROLLER, json!({"spec": {"replicas": 0}}));
    eventually("the controller has stopped", || {
        world.api.list("Pod", &world.namespace, &format!("app={CONTROLLER}")).is_empty()
    });
    let output = sync(&world).exits(1);
    assert_eq!(workloads(), before, "{output}");
    assert_eq!(world.managed("Deployment"), ["approved", "synced"], "{output}");
    assert_eq!(world.managed("ConfigMap"), ["behind"], "{output}");
    assert_eq!(world.setting("behind"), "new");
    assert_eq!(output.step("ConfigMap", "dropped").action, "hold");
    let hooks = world.calls_since(mark).writes().resource("jobs");
    assert!(!hooks.0.is_empty() && hooks.0.iter().all(|call| call.name == "behind-hook"), "{output}");
    world.calls().writes().resource("applications").assert_none();

    world.sync_with(&[&FLAGS[..], &["--approve"]].concat()).exits(0);
    assert_eq!(
        world.field("Deployment", "waiting", "/spec/template/spec/containers/0/image"),
        image::GOOD_V2
    );
    assert!(!world.exists("ConfigMap", "dropped") && world.exists(APPLICATION, "synced"));
}
