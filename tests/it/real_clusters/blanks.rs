//! Fields that a template leaves blank, as `storageClassName: {{ .Values.class }}` does with no value.

use super::*;

const CLAIM: &str = "PersistentVolumeClaim";

/// As admission leaves a default class: with the manager that wrote the null. A real default class would reach the
/// other tests.
fn admit(world: &World, manifest: &Value, field: &str) {
    let live = world.get(manifest["kind"].as_str().unwrap(), name_of(manifest));
    let applied = &live["metadata"]["managedFields"][0];
    assert!(applied["fieldsV1"]["f:spec"][format!("f:{field}")].is_object(), "{applied}");
    let labelled = manifest.clone().with("/metadata/labels", live["metadata"]["labels"].clone());
    world.apply_as("moorline", &labelled.with(&format!("/spec/{field}"), "standard"));
}

#[test]
fn what_the_cluster_fills_in_stays_until_git_sets_the_field() {
    let world = World::new();
    let claim = |name, volume: Value| {
        volume_claim(name).with("/spec/storageClassName", Value::Null).with("/spec/volumeName", volume)
    };
    let claims = [claim("empty", json!("")), claim("null", Value::Null)];
    let ingress = |class: Value| {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        object("networking.k8s.io/v1", "Ingress", "web")
            .with("/spec", json!({"ingressClassName": class, "defaultBackend": backend}))
    };
    let version = |team: &str, class: Value| {
        let others = [ingress(class), config_map("trust", "1").with("/data/ca", Value::Null)];
        let objects = claims.iter().cloned().chain(others).map(|it| it.labelled("team", team));
        declare(&world, "shop", json!({}), &objects.collect::<Vec<_>>());
    };
    let class = || world.field("Ingress", "web", "/spec/ingressClassName");
    version("a", Value::Null);
    world.deploy();
    for claim in &claims {
        admit(&world, claim, "storageClassName");
        let bound = json!({"spec": {"volumeName": world.unique(name_of(claim))}});
        world.patch_as("kube-controller-manager", CLAIM, name_of(claim), bound);
    }
    admit(&world, &ingress(Value::Null), "ingressClassName");
    world.patch_as("ca-injector", "ConfigMap", "trust", json!({"data": {"ca": "injected"}}));
    let specs = || claims.each_ref().map(|claim| world.field(CLAIM, name_of(claim), "/spec"));
    let before = specs();
    world.diff_with(&["--full"]).exits(0).has_steps(&[]);

    version("b", Value::Null);
    assert_eq!(world.deploy().steps().len(), 4);
    assert_eq!((specs(), class()), (before, json!("standard")));
    assert_eq!(world.field("ConfigMap", "trust", "/data/ca"), "injected");

    world.edit("ConfigMap", "trust", json!({"data": {"ca": "by hand"}}));
    version("b", json!("nginx"));
    deploys(&world, &["update ConfigMap/trust", "update Ingress/web"]);
    version("b", Value::Null);
    deploys(&world, &["update Ingress/web"]);
    assert_eq!(class(), Value::Null);
}

#[test]
fn an_item_with_a_blank_key_is_not_added_again_by_each_apply() {
    let world = World::new();
    let (kind, protocol) = (world.custom_kind("Widget"), json!({"type": "string", "default": "TCP"}));
    let keyed =
        json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["protocol"]});
    let keyed = keyed.with("/items", schema(json!({"protocol": protocol})));
    world.apply(&kind.definition_with_spec(schema(json!({"ports": keyed}))));
    let version = |team: &str| {
        let ports = json!([{"containerPort": 80, "protocol": null}, {"containerPort": 81, "protocol": ""}]);
        let objects = [
            idle("web")
                .with("/spec/template/spec/containers/0/ports", ports)
                .with("/spec/template/spec/imagePullSecrets", json!([{"name": null}])),
            service("web").with("/spec/ports/0/protocol", ""),
            kind.instance("web", json!({"ports": [{"protocol": null}]})),
            service_account("web").with("/secrets", json!([{"name": null}, {"name": "login"}])),
        ];
        declare(&world, "shop", json!({}), &objects.map(|it| it.labelled("team", team)));
    };
    version("a");
    world.deploy();

    version("b");
    deploys(
        &world,
        &["update Deployment/web", "update Service/web", "update ServiceAccount/web", "update Widget/web"],
    );

    assert_eq!(world.field("Deployment", "web", "/metadata/generation"), 1);
}
