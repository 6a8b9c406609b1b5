//! What kubectl and Helm apply, and a plain server-side apply refuses.

use super::*;

#[test]
fn a_null_counts_as_absent_unless_the_schema_gives_it_a_meaning() {
    let world = World::new();
    let (kind, text) = (world.custom_kind("Widget"), json!({"type": "string"}));
    let crd = kind.definition_with_spec(schema(json!({
        "limits": schema(json!({"cpu": text})),
        "parts": {"type": "array", "items": schema(json!({"name": text, "size": text}))},
        "tags": {"type": "object", "additionalProperties": text},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })));
    let version = |limits: Value| {
        let spec = json!({
            "limits": limits,
            "parts": [null, {"name": "a", "size": null}],
            "tags": {"a.io/b": null, "c": "d"},
            "values": {"probe": null},
            "unknown": null,
        });
        let hook = kind.instance("hook", json!({"limits": null})).annotated("moorline.dev/hook", "post-sync");
        declare(
            &world,
            "shop",
            json!({}),
            &[crd.clone(), kind.instance("a", spec).with("/metadata/labels/team", Value::Null), hook],
        );
    };
    let spec = || world.field(&kind.path(), "a", "/spec");
    let rest = json!({"parts": [{"name": "a"}], "tags": {"c": "d"}, "values": {"probe": null}});

    version(Value::Null);
    world.deploy();
    assert_eq!(spec(), rest);
    world.assert_converged();

    for (emptied, expected) in
        [(Value::Null, rest.clone()), (json!({"cpu": null}), rest.with("/limits", json!({})))]
    {
        version(json!({"cpu": "1"}));
        world.deploy();
        version(emptied);
        deploys(&world, &["hook Widget/hook", "update Widget/a"]);
        assert_eq!(spec(), expected);
    }
}

#[test]
fn built_in_kinds_take_nulls_and_duplicates_as_under_helm() {
    let world = World::new();
    let variable = |name, value| json!({"name": name, "value": value});
    let port = |name| json!({"name": name, "containerPort": 8080});
    let alias = |name| json!({"ip": "127.0.0.1", "hostnames": [name]});
    let version = |last| {
        let env = [variable("PATH", "/bin"), variable("TOOL", "$(PATH)/sh $$(PATH)"), variable("PATH", last)];
        let container = json!({
            "name": "main",
            "image": image::GOOD,
            "env": env,
            "ports": [port("http"), port("http"), port("metrics")],
            "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": null}},
        });
        let web = idle("web")
            .with("/spec/template/spec/containers", json!([container]))
            .with("/spec/template/spec/imagePullSecrets", json!([{"name": "a"}, null, {"name": "a"}]))
            .with("/spec/template/spec/hostAliases", json!([alias("a"), alias("b")]))
            .with("/spec/template/spec/unknown", Value::Null);
        let settings = config_map("a", "1").with("/metadata/labels/team", Value::Null);
        declare(&world, "shop", json!({}), &[web, settings]);
    };
    let pod = |pointer: &str| world.field("Deployment", "web", &format!("/spec/template/spec{pointer}"));

    version("/opt");
    deploys(&world, &["create ConfigMap/a", "create Deployment/web"])
        .mentions(&["variable PATH more than once", "port 8080/TCP more than once"]);
    version("$(PATH):/opt");
    deploys(&world, &["update Deployment/web"]);

    assert_eq!(
        pod("/containers/0/env"),
        json!([variable("TOOL", "/bin/sh $$(PATH)"), variable("PATH", "/bin:/opt")])
    );
    assert_eq!(
        pod("/containers/0/ports"),
        json!(["http", "metrics"].map(|name| port(name).with("/protocol", "TCP")))
    );
    assert_eq!(pod("/containers/0/resources"), json!({"requests": {"cpu": "1"}}));
    assert_eq!(pod("/imagePullSecrets"), json!([{"name": "a"}]));
    assert_eq!(pod("/hostAliases/0/hostnames"), json!(["a", "b"]));
    assert_eq!(world.field("ConfigMap", "a", "/metadata/labels/team"), "");
    world.assert_converged();

    // kubectl and Helm refuse this too.
    declare(&world, "shop", json!({}), &[config_map("a", "1").with("/metadata/labels/team", 1)]);
    world.repo.push("Label with a number");
    world.sync().exits(2).mentions(&["put it in quotes"]);
}
