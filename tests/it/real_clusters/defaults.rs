//! Defaults that exclude what git says later.

use super::*;

const VOLUMES: &str = "/spec/template/spec/volumes";

#[test]
fn a_default_gives_way_to_another_member_of_its_one_of_field() {
    let world = World::new();
    let workload = |name, volume: &Value| idle(name).with(VOLUMES, json!([{"name": "cache"}, volume]));
    let (bare, claimed) =
        (json!({"name": "data"}), json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}}));
    let set = |volume| workload("db", volume).with("/kind", "StatefulSet").with("/spec/serviceName", "db");
    world.api.create("helm", &world.namespace, &workload("adopted", &bare));
    declare(&world, "shop", json!({}), &[workload("web", &bare), set(&bare)]);
    world.deploy();
    let generation = || world.field("Deployment", "web", "/metadata/generation").as_i64().unwrap();
    let (uid, before) = (world.uid("Deployment", "web"), generation());

    let invalid = claimed.clone().with("/persistentVolumeClaim/claimName", "");
    declare(&world, "shop", json!({}), &[workload("web", &invalid), set(&claimed)]);
    world.repo.push("Name no claim");
    world.sync().exits(2).has_steps(&[]);

    let objects = [
        workload("web", &claimed).with("/spec/strategy", json!({"type": "Recreate", "rollingUpdate": null})),
        set(&claimed).with("/spec/updateStrategy/type", "OnDelete"),
        workload("adopted", &claimed),
    ];
    declare(&world, "shop", json!({}), &objects);
    let sync =
        deploys(&world, &["adopt Deployment/adopted", "update Deployment/web", "update StatefulSet/db"]);

    sync.never_mentions(&["unverified"]);
    // Only a refusal shows that a default must go, and older servers do not check a StatefulSet's volumes.
    let both = set(&claimed.clone().with("/emptyDir", json!({}))).with("/metadata/name", "probe");
    let probe =
        world.tool(tools::KUBECTL).args(&["create", "--dry-run=server", "-n", &world.namespace, "-f"]);
    let is_accepted = probe.arg(world.file("probe.yaml", yaml(&[both]))).run().code == Some(0);
    let checked = (!is_accepted).then_some(("StatefulSet", "db"));
    for (kind, name) in [("Deployment", "web"), ("Deployment", "adopted")].into_iter().chain(checked) {
        assert_eq!(world.field(kind, name, VOLUMES), json!([{"name": "cache", "emptyDir": {}}, claimed]));
    }
    assert_eq!((world.uid("Deployment", "web"), generation()), (uid, before + 1));
}

#[test]
fn a_default_that_a_crd_once_had_gives_way_and_a_controllers_field_stays() {
    let world = World::new();
    let kind = world.custom_kind("Cache");
    let version = |memory: Value, store: Value| {
        let text = json!({"type": "string"});
        let one_of = schema(json!({"memory": memory, "disk": text, "zone": text}))
            .with("/oneOf", json!([{"required": ["memory"]}, {"required": ["disk"]}]));
        let crd = kind.definition_with_spec(schema(json!({"store": one_of})));
        declare(&world, "shop", json!({}), &[crd, kind.instance("a", json!({"store": store}))]);
    };
    version(json!({"type": "string", "default": "1Gi"}), json!({}));
    world.deploy();
    world.patch_as("placer", &kind.path(), "a", json!({"spec": {"store": {"zone": "west"}}}));
    version(json!({"type": "string"}), json!({}));
    world.deploy();

    version(json!({"type": "string"}), json!({"disk": "ssd"}));
    world.repo.push("Use a disk");
    eventually("the CRD to take effect", || world.diff().code == Some(1));

    world.sync().exits(0).has_steps(&["update Cache/a"]);
    assert_eq!(world.field(&kind.path(), "a", "/spec/store"), json!({"disk": "ssd", "zone": "west"}));
    world.assert_converged();
}
