//! Variables, with no cluster.

use super::*;

fn vars() -> Value {
    json!({"ENV": "prod", "REPLICAS": 3, "ODD": "a: b\n- {c", "WAVE": -1})
}

#[test]
fn variables_are_filled_in_manifests_and_kustomizations_alike() {
    let web = deployment("web-${ENV}", "shop:${TAG:=1.0}")
        .with("/spec/replicas", "${REPLICAS}")
        .labelled("replicas", "${REPLICAS}")
        .annotated("moorline.dev/wave", "${WAVE}");
    let script = config_map("script", "echo ${HOME} $${A}").annotated("moorline.dev/substitute", "disabled");
    let objects = yaml(&[web, config_map("odd", "${ODD}"), secret("login", "$${A}-${ENV}"), script]);
    for kustomization in [None, Some(("prod/kustomization.yaml", "resources: [all.yaml]"))] {
        let files: Vec<_> = kustomization.into_iter().chain([("prod/all.yaml", &*objects)]).collect();
        let objects = Checkout::of(&files).declare(json!({"path": "${ENV}", "vars": vars()})).objects();

        assert_eq!(names(&objects), ["login", "odd", "script", "web-prod"]);
        assert_eq!(objects[0]["data"]["password"], "JHtBfS1wcm9k");
        assert_eq!(objects[1]["data"], json!({"key": "a: b\n- {c"}));
        assert_eq!(objects[2]["data"]["key"], "echo ${HOME} $${A}");
        assert_eq!(objects[3]["spec"]["replicas"], 3);
        assert_eq!(objects[3]["metadata"]["labels"]["replicas"], "3");
        assert_eq!(objects[3]["spec"]["template"]["spec"]["containers"][0]["image"], "shop:1.0");
    }
}

#[test]
fn a_release_without_vars_keeps_its_text() {
    let checkout =
        Checkout::of(&[("all.yaml", &yaml(&[config_map("a", "${A} $${A}"), secret("b", "${A}")]))]);
    let objects = checkout.declare(json!({})).objects();
    assert_eq!([&objects[0]["data"]["key"], &objects[1]["data"]["password"]], ["${A} $${A}", "JHtBfQ=="]);
    checkout.declare(json!({"vars": {}})).render().exits(2).mentions(&["${A} is not defined"]);
}

#[test]
fn a_chart_has_its_values_filled_and_not_its_output() {
    let checkout = Checkout::of(&[
        ("chart/Chart.yaml", CHART),
        ("chart/values.yaml", "own: ${OWN}"),
        ("chart/templates/all.yaml", SHOWS_VALUES),
        ("prod.yaml", "count: ${REPLICAS}\nreplaced: ${UNSET} # ${COMMENT}\nenv: {COUNT: '${REPLICAS}'}"),
    ]);
    let helm = json!({
        "valuesFiles": ["${ENV}.yaml", {"path": "${ENV}-extra.yaml", "optional": true}],
        "values": {"replaced": "$${A} ${ODD}"},
    });
    let patch = "- {op: add, path: /data/added, value: '${ENV}'}";
    let patches = json!([{"target": {"kind": "ConfigMap"}, "patch": patch}]);
    let objects = checkout
        .declare(json!({"path": "chart", "vars": vars(), "helm": helm, "patches": patches}))
        .objects();

    let wanted = json!({"own": "${OWN}", "count": 3, "replaced": "${A} a: b\n- {c", "env": {"COUNT": "3"}});
    assert_eq!(shown_values(&objects[0]), wanted);
    assert_eq!(objects[0]["data"]["added"], "prod");
}

#[test]
fn an_undefined_variable_names_the_object_the_file_and_the_line() {
    let map = |name: &str| {
        format!(
            "# ${{TYPO}}\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  run: |\n    a\n    ${{TYPO}}\n"
        )
    };
    let checkout = Checkout::of(&[
        ("base/maps.yaml", &format!("{}---\n{}", map("first"), map("second"))),
        ("base/kustomization.yaml", "namePrefix: x-\nresources: [maps.yaml]"),
        ("chart/Chart.yaml", CHART),
        ("values.yaml", "a: 1\nb: ${TYPO}"),
    ]);
    let refused = |spec: Value| checkout.declare(spec.with("/vars", json!({}))).render().exits(2);

    refused(json!({"path": "base/maps.yaml"}))
        .mentions(&["maps.yaml:17: ConfigMap/second: data.run: ${TYPO}"]);
    refused(json!({"path": "base"}))
        .mentions(&["maps.yaml:8: ConfigMap/x-first", "maps.yaml:17: ConfigMap/x-second"]);
    refused(json!({"path": "chart", "helm": {"valuesFiles": ["values.yaml"]}})).points_at("values.yaml", 2);
    let base = "apiVersion: moorline.dev/v1\nkind: Release\nmetadata: {name: base}\nspec:\n  helm: {values: {a: '${TYPO}'}}";
    checkout.repo.write("chart/release.yaml", base);
    refused(json!({"extends": "chart/release.yaml"})).points_at("chart/release.yaml", 5);
    refused(json!({"path": "${TYPO}"})).mentions(&["moorline.yaml:", "spec.path: ${TYPO} is not defined"]);
    for (spec, cause) in [
        (json!({"vars": {"A": [1]}}), "spec.vars.A: must be text"),
        (json!({"vars": {"a-b": 1}}), "a variable's name"),
        (json!({"varsFrom": [{"optional": true}]}), "either configMap or secret"),
    ] {
        checkout.declare(spec).render().exits(2).mentions(&[cause]);
    }
}

#[test]
fn a_variable_that_only_the_cluster_has_stays_as_it_is_written() {
    let checkout = Checkout::of(&[("a.yaml", &yaml(&[config_map("a", "${ENV}.${DOMAIN}")]))]);
    let output = checkout.declare(json!({"vars": vars(), "varsFrom": [{"configMap": "settings"}]})).render();
    assert_eq!(output.exits(0).mentions(&["/settings"]).documents()[0]["data"]["key"], "prod.${DOMAIN}");
}
