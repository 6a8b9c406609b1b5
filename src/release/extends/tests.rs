use serde_json::{Value, json};

use super::{merge::merge, paths::rebase, *};
use crate::release::{Finder, Found, Spec, schema};

fn release(name: &str, spec: &str) -> String {
    format!("apiVersion: moorline.dev/v1\nkind: Release\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n")
}

fn find_with(finder: &mut Finder, files: &[(&str, String)]) -> Found {
    finder.find(&Tree::of(files), &RepoPath::default().child("prod"), &"repo".parse().unwrap()).unwrap()
}

/// The Release in `prod/shop`, over a base in `apps/shop`.
fn extending(base: &str, own: &str) -> Found {
    let own = release("shop", &format!("extends: ../../apps/shop/release.yaml\n  {own}"));
    let files = [("apps/shop/release.yaml", release("base", base)), ("prod/shop/moorline.yaml", own)];
    find_with(&mut Finder::default(), &files)
}

fn spec(yaml: &str) -> Spec {
    serde_yaml::from_str(yaml).unwrap()
}

#[track_caller]
fn assert_merges(base: &str, own: &str, expected: &str) {
    let found = extending(base, own);
    assert_eq!(found.broken, []);
    assert_eq!(found.releases[0].spec, spec(expected));
}

#[test]
fn maps_merge_some_lists_append_and_the_rest_is_replaced() {
    let base = json!({
        "namespace": "a", "cluster": "one", "exclude": ["a"], "vars": {"A": 1, "B": 1}, "images": [{"name": "a"}],
        "varsFrom": [1], "patches": [1], "components": [1], "dependsOn": [1],
        "helm": {"valuesFiles": [1], "valuesFrom": [1], "values": {"patches": [1], "a": {"b": 1, "c": 1}}},
    });
    let own = json!({
        "clusters": "env=prod", "exclude": ["b"], "vars": {"B": 2}, "images": [{"name": "b"}],
        "varsFrom": [2], "patches": [2], "components": [2], "dependsOn": [2],
        "helm": {"valuesFiles": [2], "valuesFrom": [2], "values": {"patches": [2], "a": {"c": null}}},
    });
    let expected = json!({
        "namespace": "a", "clusters": "env=prod", "exclude": ["b"], "vars": {"A": 1, "B": 2}, "images": [{"name": "b"}],
        "varsFrom": [1, 2], "patches": [1, 2], "components": [1, 2], "dependsOn": [1, 2],
        "helm": {"valuesFiles": [1, 2], "valuesFrom": [1, 2], "values": {"patches": [2], "a": {"b": 1, "c": null}}},
    });
    assert_eq!(merge(&[own, base]), expected);
    assert_eq!(merge(&[json!({"cluster": "a"}), json!({"clusters": []})]), json!({"cluster": "a"}));
}

#[test]
fn paths_stay_relative_to_the_file_that_wrote_them() {
    let base = json!({
        "helm": {"valuesFiles": ["./a.yaml", {"path": "${ENV}/../b.yaml", "optional": true}]},
        "components": ["../backup", "https://example.com/a//b"],
        "patches": [{"path": "p.yaml"}, {"patch": "text"}],
    });
    let mut specs = [json!({"components": ["own"]}), base];
    let folder = |path| RepoPath::default().join(path).unwrap();
    rebase(&mut specs, &[folder("deploy/apps/shop")], &folder("deploy/prod"));
    let expected: Value = json!({
        "path": "../apps/shop",
        "helm": {"valuesFiles": ["../apps/shop/a.yaml", {"path": "../apps/shop/${ENV}/../b.yaml", "optional": true}]},
        "components": ["../apps/shop/../backup", "https://example.com/a//b"],
        "patches": [{"path": "../apps/shop/p.yaml"}, {"patch": "text"}],
    });
    assert_eq!(specs, [json!({"components": ["own"]}), expected]);
}

#[test]
fn path_starts_from_its_file_unless_any_file_gives_a_source() {
    let git = "source: {git: {url: 'https://example.com/a'}}";
    assert_merges("", "", "path: ../../apps/shop");
    assert_merges("path: chart", "path:", "path: ../../apps/shop/chart");
    assert_merges("path: chart", "path: .", "path: .");
    assert_merges(git, "", git);
    assert_merges(git, "path: deploy", &format!("{git}\npath: deploy"));
    assert_merges("path: deploy", git, &format!("{git}\npath: deploy"));
}

#[test]
fn a_source_merges_with_its_own_kind_and_replaces_another() {
    let base = "source: {chart: {repo: 'oci://example.com', name: a}, interval: 5m}";
    let pinned = "source: {chart: {repo: 'oci://example.com', name: a, version: 1.2.3}, interval: 5m}";
    assert_merges(base, "source: {chart: {version: 1.2.3}}", pinned);
    assert_merges(base, "source: {oci: {url: 'oci://b'}}", "source: {oci: {url: 'oci://b'}, interval: 5m}");
}

#[test]
fn a_bad_field_is_reported_where_it_was_written() {
    let (in_base, in_own) = ("apps/shop/release.yaml", "prod/shop/moorline.yaml");
    for (base, own, file, expected) in [
        ("path: .\n  prune: 1", "", in_base, ":6: spec.prune: must be one of"),
        ("prune: never", "prune: 1", in_own, ":6: spec.prune: must be one of"),
        ("health: {timeot: 1m}", "health: {wait: true}", in_base, ":5: spec.health.timeot: unknown field"),
        ("dependsOn:\n  - x/a\n  - A", "dependsOn: [x/b]", in_base, ":7: spec.dependsOn[1]: "),
        ("dependsOn: [x/a, x/b]", "dependsOn:\n  - A", in_own, ":7: spec.dependsOn[0]: "),
        (
            "patches: [{path: a, target: {knd: A}}]",
            "patches: [{path: b}]",
            in_base,
            ":5: spec.patches[0].target.knd",
        ),
        ("path: /etc", "", in_base, ":5: spec.path: must be relative"),
        ("extends: gone.yaml", "", in_base, ":5: spec.extends: apps/shop/gone.yaml does not exist"),
        (
            "extend: a.yaml",
            "",
            in_base,
            ":5: spec.extend: unknown field \"extend\"; did you mean \"extends\"?",
        ),
        ("- a", "", in_own, ":5: spec.extends: apps/shop/release.yaml:4: spec: must be a mapping"),
        ("a: [", "", in_own, ":5: spec.extends: apps/shop/release.yaml:"),
    ] {
        let found = extending(base, own);
        let [Broken { name, error }] = &found.broken[..] else { panic!("{base}: {:?}", found.broken) };
        assert!(error.starts_with(&format!("{file}{expected}")), "{base}: {error}");
        assert_eq!(file == in_base, error.ends_with("(a base of prod/shop/moorline.yaml:5)"), "{error}");
        assert_eq!((name.as_deref(), found.releases.len()), (Some("shop"), 0));
    }
}

#[test]
fn a_reference_must_name_one_release_in_the_repository() {
    let mut files = vec![
        ("two.yaml", release("a", "") + "---\n" + &release("b", "")),
        ("empty.yaml", String::new()),
        ("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}".to_owned()),
        ("out.yaml", "-> ../elsewhere.yaml".to_owned()),
        ("loop.yaml", release("back", "extends: prod/moorline.yaml")),
    ];
    let deep: Vec<_> = (0..20).map(|level| format!("{level}.yaml")).collect();
    files.extend(deep.windows(2).map(|pair| (&*pair[0], release("a", &format!("extends: {}", pair[1])))));
    for (reference, expected) in [
        ("../two.yaml", "two.yaml holds several Releases; write FILE#NAME, with one of: a, b"),
        ("../two.yaml#c", "two.yaml has no Release \"c\"; it has: a, b"),
        ("../empty.yaml", "empty.yaml holds no Release"),
        ("../map.yaml", "map.yaml:1: this document is not a Release"),
        ("../prod", "prod is a folder"),
        ("../../a.yaml", "is outside the repository"),
        ("../out.yaml", "out.yaml is a symlink that leads outside the repository"),
        ("/etc/a.yaml", "must be a file in this repository"),
        ("https://me:hunter2@example.com/a.yaml", "must be a file in this repository"),
        ("[a.yaml]", "must be one FILE"),
        ("../loop.yaml", "cycle: prod/moorline.yaml#shop -> loop.yaml#back -> prod/moorline.yaml#shop"),
        ("'#shop'", "cycle: prod/moorline.yaml#shop -> prod/moorline.yaml#shop"),
        ("../0.yaml", "goes deeper than the limit of 16 bases"),
    ] {
        let own = [("prod/moorline.yaml", release("shop", &format!("extends: {reference}")))];
        let found = find_with(&mut Finder::default(), &[&files[..], &own].concat());
        let error = &found.broken[0].error;
        assert!(error.contains(expected) && !error.contains("hunter2"), "{reference}: {error}");
    }
}

#[test]
fn a_chain_is_merged_again_only_when_a_file_of_it_changes() {
    let files = |furthest: &str| {
        [
            ("all.yaml", release("other", "") + "---\n" + &release("all", furthest)),
            (
                "apps/shop.yaml",
                format!("\u{feff}{}", release("base", "extends: ../all.yaml#all\n  path: shop"))
                    .replace('\n', "\r\n"),
            ),
            (
                "prod/moorline.yaml",
                release("shop", "extends: ../apps/shop.yaml")
                    + "---\n"
                    + &release("twin", "extends: '#shop'"),
            ),
        ]
    };
    let mut finder = Finder::default();
    let first = find_with(&mut finder, &files("namespace: a"));
    let same = find_with(&mut finder, &files("namespace: a"));
    let changed = find_with(&mut finder, &files("namespace: b"));
    assert!(Arc::ptr_eq(&first.releases[0], &same.releases[0]));
    let specs: Vec<_> =
        changed.releases.iter().map(|release| (&*release.name, release.spec.clone())).collect();
    let expected = spec("{namespace: b, path: ../apps/shop}");
    assert_eq!(specs, [("shop", expected.clone()), ("twin", expected)]);
}

#[test]
fn the_schema_has_the_field() {
    assert_eq!(schema()["definitions"]["Spec"]["properties"]["extends"]["type"], "string");
}
