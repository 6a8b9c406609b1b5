use super::*;
use crate::{
    compat::{
        Parent,
        argocd::tests::{Given, application, assert_refused, value},
    },
    release::ApprovalMode,
};

fn given() -> Given {
    let cluster =
        |name: &str| json!({"name": name, "server": format!("https://{name}.example.com"), "config": "{}"});
    Given::files(&[
        ("apps/.hidden/a", ""),
        ("apps/My_Shop/base/a", ""),
        ("apps/web/a", ""),
        ("envs/eu/config.yaml", "{env: {name: eu, size: 2}, apps: [{app: a}, {app: b}]}"),
        ("envs/us/east/config.yaml", "[{env: {name: us1}}, {env: {name: us2}}]"),
    ])
    .secret("cluster", json!({"env": "prod"}), cluster("eu"))
    .secret("cluster", json!({"env": "dev"}), cluster("us"))
}

fn set(given: &Given, spec: Value) -> Result<Translation, String> {
    given.translate("ApplicationSet", "set", json!({"spec": spec}), Parent::default())
}

fn applications(translation: &Translation) -> Vec<Value> {
    let Build::ApplicationSet(build) = &translation.build else { panic!() };
    let Artifact::Generated(files) = &build.applications else { panic!() };
    files.values().map(|text| value(text)).collect()
}

/// The names that a template gives, with spaces between them. `GIT` stands for the repository.
fn names(is_go: bool, generator: &str, name: &str) -> Result<String, String> {
    let generator = value(&generator.replace("GIT", "repoURL: 'https://git.example.com/deploy'"));
    let spec =
        json!({"goTemplate": is_go, "generators": [generator], "template": {"metadata": {"name": name}}});
    let all = applications(&set(&given(), spec)?);
    Ok(all.iter().map(|it| it["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>().join(" "))
}

#[test]
fn each_generator_gives_the_same_in_both_dialects() {
    for (generator, plain, go, expected) in [
        ("list: {elements: [{a: x, values: {b: z}}]}", "{{a}}-{{ values.b }}", "{{.a}}-{{.values.b}}", "x-z"),
        (
            "git: {GIT, directories: [{path: 'apps/*'}]}",
            "{{path[0]}}-{{path.basenameNormalized}}",
            "{{index .path.segments 0}}-{{.path.basenameNormalized}}",
            "apps-my-shop apps-web",
        ),
        (
            "git: {GIT, pathParamPrefix: p, directories: [{path: 'apps/M*', exclude: true}, {path: 'apps/*'}]}",
            "{{p.path}}",
            "{{.p.path.path}}",
            "apps/web",
        ),
        (
            "git: {GIT, files: [{path: 'envs/*/config.yaml'}]}",
            "{{env.name}}-{{path.basename}}-{{path.filename}}",
            "{{.env.name}}-{{.path.basename}}-{{.path.filename}}",
            "eu-eu-config.yaml us1-east-config.yaml us2-east-config.yaml",
        ),
        (
            "{git: {GIT, files: [{path: '**/config.yaml'}]}, selector: {matchLabels: {env.size: '2'}}}",
            "{{apps.1.app}}",
            "{{(last .apps).app}}",
            "b",
        ),
        ("clusters: {}", "{{name}}", "{{.nameNormalized}}", "eu in-cluster us"),
        (
            "clusters: {selector: {matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}, values: {v: '1'}}",
            "{{metadata.labels.env}}-{{values.v}}",
            "{{.metadata.labels.env}}{{index .metadata.labels \"absent\"}}-{{.values.v}}",
            "prod-1",
        ),
        (
            "merge: {mergeKeys: [name], generators: [
                {clusters: {values: {size: s}}}, {list: {elements: [{name: eu, values: {size: l}}, {name: none}]}}]}",
            "{{name}}-{{values.size}}",
            "{{.name}}-{{.values.size}}",
            "eu-l in-cluster-s us-s",
        ),
    ] {
        assert_eq!(names(false, generator, plain).as_deref(), Ok(expected), "{generator}");
        assert_eq!(names(true, generator, go).as_deref(), Ok(expected), "{generator}");
    }
}

#[test]
fn a_matrix_hands_each_row_of_its_first_generator_to_the_second() {
    let by_label = "matrix: {generators: [
        {list: {elements: [{env: prod}, {env: none}]}}, {clusters: {selector: {matchLabels: {env: '{{env}}'}}}}]}";
    assert_eq!(names(false, by_label, "{{env}}-{{name}}-{{unknown}}").unwrap(), "prod-eu-{{unknown}}");
    let from_file = "matrix: {generators: [
        {git: {GIT, files: [{path: envs/eu/config.yaml}]}}, {list: {elementsYaml: '{{ .apps | toJson }}'}}]}";
    assert_eq!(names(true, from_file, "{{.env.name}}-{{.app}}").unwrap(), "eu-a eu-b");

    let clash = "matrix: {generators: [{list: {elements: [{a: first}]}}, {list: {elements: [{a: second}]}}]}";
    assert_eq!(names(true, clash, "{{.a}}").unwrap(), "first");
    assert_refused(names(false, clash, "{{a}}"), "give a different values");
}

#[test]
fn what_cannot_be_generated_fails_the_set_by_name() {
    let hundred = format!("{{list: {{elements: [{}]}}}}", ["{}"; 100].join(", "));
    for (generator, expected) in [
        ("scmProvider: {github: {}}", "spec.generators[0].scmProvider"),
        ("matrix: {generators: [{clusters: {}}, {pullRequest: {}}]}", "matrix.generators[1].pullRequest"),
        ("git: {GIT, directory: []}", "spec.generators[0].git.directory"),
        ("list: {elements: [{a: 1}]}", "a must be text"),
        ("list: {elements: [{a: x}, {a: z}]}", "two Applications named"),
        ("merge: {mergeKeys: [b], generators: [{clusters: {}}, {clusters: {}}]}", "same mergeKeys"),
        (&format!("matrix: {{generators: [{hundred}, {hundred}]}}"), "limit of 5000 rows"),
    ] {
        assert_refused(names(false, generator, "same"), expected);
    }
}

#[test]
fn the_generators_template_and_the_patch_go_over_the_sets_template() {
    let spec = value(
        "
        goTemplate: true
        goTemplateOptions: [missingkey=error]
        generators:
        - list:
            elements: [{name: a, auto: true}]
            template: {metadata: {}, spec: {project: '', source: {path: own}}}
        template:
          metadata: {name: '{{.name}}', namespace: other, labels: {'{{.name}}': 'x: y'}}
          spec: {project: team, source: {path: shared, repoURL: url}, info: [{name: a}]}
        templatePatch: |
          metadata: {finalizers: [other]}
          spec:
            project: admin
            info: null
            {{- if .auto }}
            syncPolicy: {automated: {prune: {{ .auto }} } }
            {{- end }}
        ",
    );
    let generated = applications(&set(&given(), spec.clone()).unwrap()).remove(0);
    let metadata = json!({"name": "a", "namespace": "argocd", "labels": {"a": "x: y"}, "finalizers": ["other", FINALIZER]});
    let expected =
        "{project: team, source: {path: own, repoURL: url}, syncPolicy: {automated: {prune: true}}}";
    assert_eq!((&generated["metadata"], &generated["spec"]), (&metadata, &value(expected)));

    let mut misspelt = spec;
    misspelt["template"]["metadata"]["name"] = "{{.nmae}}".into();
    assert_refused(set(&given(), misspelt), "spec.template.metadata.name: map has no entry for key: nmae");
}

#[test]
fn a_generator_that_gives_nothing_makes_deletes_wait() {
    let prune = |generators: &str| {
        let spec = json!({"generators": value(generators), "template": {"metadata": {"name": "{{name}}"}}});
        set(&given(), spec).unwrap().spec.prune
    };
    assert_eq!(prune("[{clusters: {}}]"), Prune::AfterHealthy);
    assert_eq!(prune("[{clusters: {}}, {list: {elements: []}}]"), Prune::Confirm);
    assert_eq!(
        prune("[{merge: {mergeKeys: [name], generators: [{clusters: {}}, {list: {}}]}}]"),
        Prune::AfterHealthy
    );
}

#[test]
fn a_rolling_sync_orders_its_steps_and_leaves_the_rest_manual() {
    let spec = value(
        "
        generators:
        - list: {elements: [{name: a, env: dev}, {name: b, env: prod}, {name: c, env: prod}, {name: d, env: other}]}
        template: {metadata: {name: '{{name}}', labels: {env: '{{env}}'}}}
        strategy:
          type: RollingSync
          rollingSync:
            steps:
            - matchExpressions: [{key: env, operator: In, values: [dev]}]
            - {matchExpressions: [{key: env, operator: In, values: [prod]}], maxUpdate: 10%}
        ",
    );
    let place = |given: &Given, name: &str| {
        let parent = set(given, spec.clone()).unwrap().as_parent(&"set".parse().unwrap(), [].into_iter());
        let child = given.translate("Application", name, application(), parent).unwrap();
        (child.spec.approval, child.depends_on.into_iter().map(|it| it.name).collect::<String>())
    };
    assert_eq!(place(&given(), "a"), (ApprovalMode::Automatic, String::new()));
    assert_eq!(place(&given(), "c"), (ApprovalMode::Automatic, "ab".to_owned()));
    assert_eq!(place(&given(), "d"), (ApprovalMode::Manual, String::new()));
    let turned_off = given().config_map("argocd-cmd-params-cm", json!({PROGRESSIVE_SYNCS: "false"}));
    assert_eq!(place(&turned_off, "c"), (ApprovalMode::Manual, String::new()));
}
