//! Adoptions and updates that would overwrite what another tool worked out.

use base64::prelude::*;

use super::*;

fn made_by_flux(world: &World, kustomization: &str, object: Value) {
    let labelled = object
        .labelled("kustomize.toolkit.fluxcd.io/name", kustomization)
        .labelled("kustomize.toolkit.fluxcd.io/namespace", &world.namespace);
    world.apply_as("kustomize-controller", &labelled);
}

fn helm_install(world: &World, name: &str) {
    let chart = format!("{}/{name}/chart", world.repo.folder());
    world.tool(tools::HELM).args(&["install", name, &chart, "-n", &world.namespace]).run().exits(0);
}

#[test]
fn an_adoption_that_would_write_a_variable_as_text_is_held() {
    let world = World::new();
    made_by_flux(&world, "apps", config_map("host", "shop.example.com"));
    made_by_flux(&world, "apps", config_map("escaped", "echo ${HOME}"));
    made_by_flux(&world, "apps", config_map("script", "echo ${HOME}"));
    let objects = [
        config_map("host", "shop.${DOMAIN:=localhost}"),
        config_map("escaped", "echo $${HOME}"),
        config_map("script", "echo ${HOME}"),
    ];
    declare(&world, "shop", json!({}), &objects);
    world.repo.push("Move from Flux");

    let steps = ["hold ConfigMap/host", "hold ConfigMap/escaped", "adopt ConfigMap/script"];
    world.diff().exits(1).has_steps(&steps);
    let reason = world.sync().exits(1).has_steps(&steps).step("ConfigMap", "host").json["reason"].clone();
    assert!(reason.as_str().unwrap().contains("${DOMAIN}"), "{reason}");
    assert_eq!(world.setting("host"), "shop.example.com");

    world.repo.edit("shop/objects.yaml", "${DOMAIN:=localhost}", "example.com");
    push_and_sync(&world).exits(1).has_steps(&["adopt ConfigMap/host", "hold ConfigMap/escaped"]);
    world.run(&["approve", "shop", "--yes"]).exits(0);
    assert_eq!(world.setting("escaped"), "echo $${HOME}");
}

#[test]
fn ciphertext_that_would_replace_a_plain_value_is_held() {
    let world = World::new();
    declare(&world, "shop", json!({}), &[secret("login", "plain")]);
    world.deploy();
    let live = world.field("Secret", "login", "/data");
    let identity = world.tool(tools::AGE_KEYGEN).run().exits(0).stdout;
    let recipient = identity.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    let file = world.file("values.yaml", "password: other\n");
    let encrypted =
        world.tool(tools::SOPS).args(&["encrypt", "--age", recipient, &file]).run().exits(0).stdout;
    let sealed = object("v1", "Secret", "login").with("/data/password", BASE64_STANDARD.encode(encrypted));
    declare(&world, "shop", json!({}), &[sealed]);

    push_and_sync(&world).exits(1).has_steps(&["hold Secret/login"]).mentions(&["SOPS", "password"]);

    assert_eq!(world.field("Secret", "login", "/data"), live);
}

const CERTIFICATES: &str = r#"
{{- $ca := genCA "ca" 1 }}
apiVersion: v1
kind: ConfigMap
metadata: {name: ca}
data: {key: {{ $ca.Cert | quote }} }
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {password: {{ (genSignedCert "web" nil nil 1 $ca).Cert | b64enc }} }
---
"#;

#[test]
fn a_chart_waits_whole_with_a_secret_whose_adoption_is_held() {
    let world = World::new();
    let hook = config_map("upgraded", "1").annotated("helm.sh/hook", "pre-upgrade");
    declare_chart(&world, "shop", json!({}), &format!("{CERTIFICATES}{}", yaml(&[hook])));
    helm_install(&world, "shop");
    let live = || [world.setting("ca"), world.field("Secret", "tls", "/data")];
    let (before, mark) = (live(), world.mark());

    push_and_sync(&world).exits(1).has_steps(&["hold Secret/tls"]).mentions(&["rest of the revision waits"]);
    world.sync().exits(1).has_steps(&["hold Secret/tls"]);
    world.managed_writes_since(mark).assert_none();
    assert_eq!(phase(&world, "shop"), "Held");

    let approved = world.run(&["approve", "shop", "--yes", "-o", "json"]).exits(0);
    approved.has_steps(&["adopt ConfigMap/ca", "adopt Secret/tls", "hook ConfigMap/upgraded"]);
    assert!(live().iter().zip(&before).all(|(now, then)| now != then));
}

#[test]
fn what_the_previous_tool_deployed_and_git_lacks_is_named() {
    let world = World::new();
    let objects = [config_map("from-helm", "1"), service("dropped-from-chart")];
    declare_chart(&world, "shop", json!({}), &yaml(&objects));
    helm_install(&world, "shop");
    declare_chart(&world, "shop", json!({}), &yaml(&objects[..1]));
    for name in ["from-flux", "dropped-from-folder", "wanted-elsewhere"] {
        made_by_flux(&world, "apps", config_map(name, "1"));
    }
    made_by_flux(&world, "infra", config_map("unrelated", "1"));
    declare(&world, "apps", json!({}), &[config_map("from-flux", "1")]);
    declare(&world, "other", json!({}), &[config_map("wanted-elsewhere", "1")]);
    world.repo.push("Move over");

    for (verb, code) in [("diff", 1), ("sync", 0)] {
        let output = world.on_repo(verb).args(&["-o", "json"]).run().exits(code).json();
        let warnings: String =
            output["releases"].as_array().unwrap().iter().map(|it| it["warnings"].to_string()).collect();
        let named = |name: &str| warnings.matches(&format!("/{name}")).count();
        assert_eq!([named("dropped-from-chart"), named("dropped-from-folder")], [1, 2], "{warnings}");
        assert_eq!([named("unrelated"), named("wanted-elsewhere")], [0, 1], "{warnings}");
    }
    world.uid("Service", "dropped-from-chart");
}
