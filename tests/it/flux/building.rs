//! What a Kustomization builds, against the real `flux build`.

use super::{checkout::*, *};

#[track_caller]
fn assert_counts(checkout: &Checkout, expected: &[(&str, usize)]) {
    let rendered = checkout.rendered();
    for (name, count) in expected {
        let (kustomization, folder) = (find(&rendered, "Kustomization", name), checkout.repo.work.join(name));
        assert_eq!(assert_built_as_by_flux(kustomization, &folder, &rendered), *count, "{name}");
    }
}

#[test]
fn generated_and_edited_kustomizations_are_built_as_flux_builds_them() {
    let checkout = Checkout::new();
    checkout.declare("empty", json!({})).write("empty/README.md", "Nothing yet");
    checkout.declare("comment", json!({})).write("comment/a.yaml", "# Nothing yet\n");
    checkout
        .declare("generated", json!({"targetNamespace": "shop"}))
        .put("generated/a.yml", &[config_map("a", "1").annotated("helm.sh/hook", "test")])
        .put("generated/.hidden/with space.yaml", &[config_map("b", "1")])
        .write("generated/left-out.json", config_map("json", "1").to_string())
        .write("generated/own/kustomization.yml", "resources: [listed.yaml]")
        .put("generated/own/listed.yaml", &[config_map("listed", "1")])
        .put("generated/own/unlisted.yaml", &[config_map("unlisted", "1")]);
    let patch = json!({
        "patch": "- {op: replace, path: /spec/replicas, value: 3}",
        "target": {"kind": "Deployment", "name": "web"},
    });
    let edits = json!({
        "targetNamespace": "shop",
        "namePrefix": "new-",
        "nameSuffix": "-eu",
        "components": ["../extra", "../missing"],
        "ignoreMissingComponents": true,
        "images": [{"name": "nginx", "newTag": "2"}],
        "patches": [patch],
        "commonMetadata": {"labels": {"team": "a"}, "annotations": {"owner": "b"}},
    });
    let file = "resources: [web.yaml]\nnamespace: old\nnamePrefix: old-\n\
        images: [{name: nginx, newName: other, newTag: '1.10'}]\n\
        configMapGenerator: [{name: notes, files: [../empty/README.md]}]";
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [a.yaml]";
    checkout
        .declare("edited", edits)
        .write("edited/kustomization.yaml", file)
        .put("edited/web.yaml", &[deployment("web", "nginx:1")])
        .write("extra/kustomization.yaml", component)
        .put("extra/a.yaml", &[config_map("extra", "1")]);

    assert_counts(&checkout, &[("empty", 0), ("comment", 0), ("generated", 3), ("edited", 3)]);
}

#[test]
fn variables_are_filled_in_as_flux_fills_them_in() {
    const FORMS: &str = r#"${A} $A $$A $${A} $$${A} ${#A} ${A^} ${A^^} ${A,} ${A,,} ${A:6} ${A:6:5} ${A:99} ${A:0:99}
        ${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#[Hh]} ${A#[^a-z]?} ${A%[0-9]} ${A/./-} ${A//./-} ${A/#Hello/x}
        ${A/%gz/x} ${A//./} ${Z:=d} ${Z:-d} ${Z=d} ${A:+d} ${Z:+d} ${Z:?d} ${EMPTY:=d} ${Z:=a${N}b} ${Z} x${Z}
        ${Z:=} ${Z:="q"} ${Z:=$$} ${Z:-{}} ${N} ${N}${N} *${N} $ a$ $(N) ${YES} ${OCTAL} ${FLOAT} ${EMPTY}
        ${QUOTED} ${LIST} ${COMMENT} ${LINES} ${PATH##*/} ${PATH%/*} ${PATH//\//-}"#;
    let variables = json!({
        "A": "Hello.World.tar.gz", "N": "8080", "YES": "yes", "OCTAL": "0755", "FLOAT": "1.10", "EMPTY": "",
        "QUOTED": "\"80\"", "LIST": "[a, b]", "COMMENT": "a #b", "LINES": "a\nb", "PATH": "/a/b/c",
    });
    let forms: Vec<_> = FORMS.split_whitespace().chain(["a: ${N}", "a\n${N}\n", "${A: -2}"]).collect();
    let objects = [
        object("example.com/v1", "Thing", "port-${N}").with("/spec", json!({"forms": forms, "key${N}": 1})),
        secret("filled", "${A}"),
        config_map("opted-out", "${A} $$").annotated("kustomize.toolkit.fluxcd.io/substitute", "disabled"),
    ];
    let checkout = Checkout::new();
    checkout
        .declare("filled", json!({"postBuild": {"substitute": variables}}))
        .put("filled/a.yaml", &objects);
    checkout.declare("plain", json!({})).put("plain/a.yaml", &[config_map("plain", "${A:=d} $$")]);

    assert_counts(&checkout, &[("filled", 3), ("plain", 1)]);
}

#[test]
fn a_null_in_a_patch_of_an_older_api_removes_its_field() {
    let checkout = Checkout::new();
    let patch = config_map("a", "").with("/data", json!({"old": null}));
    checkout
        .declare("app", json!({"patchesStrategicMerge": [patch]}))
        .put("app/a.yaml", &[config_map("a", "1").with("/data/old", "1")]);

    assert_eq!(find(&checkout.rendered(), "ConfigMap", "a")["data"], json!({"key": "1"}));
}

#[test]
fn later_variables_win_and_may_come_from_a_release_further_down() {
    let checkout = Checkout::new();
    let from = ["first", "second", "absent"]
        .map(|name| json!({"kind": "ConfigMap", "name": name, "optional": true}));
    let settings =
        |name, data| object("v1", "ConfigMap", name).in_namespace("flux-system").with("/data", data);
    checkout
        .declare("app", json!({"postBuild": {"substituteFrom": from, "substitute": {"C": "inline"}}}))
        .put("app/a.yaml", &[config_map("app", "${A} ${B} ${C} ${UNREAD}")])
        .put("cluster/first.yaml", &[settings("first", json!({"A": "first", "B": "first"}))]);
    checkout
        .declare("outer", json!({}))
        .put("outer/inner.yaml", &[of_folder("inner", json!({}))])
        .put("inner/second.yaml", &[settings("second", json!({"B": "second", "C": "second"}))]);

    let render = checkout.command("render").arg("--offline").run().exits(0).mentions(&["flux-system/absent"]);

    assert_eq!(find(&render.documents(), "ConfigMap", "app")["data"]["key"], "first second inline ${UNREAD}");
}
