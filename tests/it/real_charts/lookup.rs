//! Charts that call `lookup` and bring kinds which the cluster does not serve yet.

use super::*;

const PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }} }
---
"#;

#[test]
fn lookup_finds_the_old_value_while_the_chart_brings_new_kinds() {
    for helm in HELMS {
        let world = World::new();
        let [first, in_crds, in_templates] = ["First", "Second", "Third"].map(|kind| world.custom_kind(kind));
        let password = || world.get("Secret", "login")["data"]["password"].clone();
        world.apply(&secret("login", "from-before"));
        let before = password();
        declare_chart(&world, json!({}), &format!("{PASSWORD}{}", yaml(&[first.instance("one", json!({}))])));
        world.repo.put("chart/crds/first.yaml", &[first.definition()]).push("Install");
        run_with(&world, "sync", helm).exits(0);
        assert_eq!(password(), before);

        let guarded = format!(
            "{{{{- if $.Capabilities.APIVersions.Has \"{}\" }}}}\n{}{{{{- end }}}}\n",
            in_crds.path(),
            yaml(&[in_crds.instance("two", json!({}))])
        );
        let hook = config_map("hook", "1").annotated("helm.sh/hook", "post-upgrade");
        let added = [in_templates.definition(), in_templates.instance("three", json!({})), hook];
        world
            .repo
            .put("chart/crds/second.yaml", &[in_crds.definition()])
            .write("chart/templates/two.yaml", guarded);
        world.repo.put("chart/templates/three.yaml", &added).push("Gain two kinds");
        let steps = run_with(&world, "diff", helm).exits(1).actions();
        assert_eq!(run_with(&world, "sync", helm).exits(0).actions().len(), steps.len());

        assert_eq!(password(), before);
        assert!(world.exists(&in_crds.path(), "two") && world.exists(&in_templates.path(), "three"));
        assert!(world.exists("ConfigMap", "hook"));
        run_with(&world, "diff", helm).exits(0);
    }
}
