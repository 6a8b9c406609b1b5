use super::*;

#[test]
fn every_kind_of_reference_gives_what_kustomize_gives() {
    let overlay = "
namePrefix: prod-
resources: [../base, extra.yaml]
components: [../component]
configMapGenerator: [{name: made, files: [conf/app.ini, other=conf/app.ini], envs: [conf/app.env]}]
patches: [{path: patch.yaml}]
patchesStrategicMerge: ['{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {inline: x}}']
replacements: [{path: replacement.yaml}]
transformers: [transformer.yaml, ../transformers]
";
    let patcher = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: ops.json, target: {name: a}}";
    let labeller = "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {tier: web},
                     fieldSpecs: [{path: metadata/labels, create: true}]}";
    let replacement = "{source: {name: a, fieldPath: data.patched}, targets: [{select: {name: b}, fieldPaths: [data.key]}]}";
    let checkout = Checkout::of(&[
        ("base/kustomization.yml", "resources: [a.yaml]"),
        ("base/a.yaml", &manifest("a")),
        (
            "component/Kustomization",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]",
        ),
        ("component/c.yaml", &manifest("c")),
        ("transformers/kustomization.yaml", "resources: [labels.yaml]"),
        ("transformers/labels.yaml", labeller),
        ("prod/kustomization.yaml", overlay),
        ("prod/extra.yaml", &manifest("b")),
        ("prod/conf/app.ini", "a = 1\r\n"),
        ("prod/conf/app.env", "MODE=on\n"),
        ("prod/patch.yaml", &yaml(&[config_map("a", "2").with("/data/patched", "yes")])),
        ("prod/replacement.yaml", replacement),
        ("prod/transformer.yaml", patcher),
        ("prod/ops.json", r#"[{"op": "add", "path": "/data/added", "value": "1"}]"#),
    ]);
    let reference =
        Invocation::new(tools::KUSTOMIZE.path(), &checkout.repo.work).args(&["build", "prod"]).run();

    let objects = checkout.declare(json!({"path": "prod"})).objects();
    assert_eq!(objects.len(), 4);
    assert_eq!(objects, sorted(reference.exits(0).documents()));
}

#[test]
fn no_reference_reaches_outside_the_repository() {
    let checkout = Checkout::of(&[]);
    let file = checkout.outside("private/a.yaml", &yaml(&[config_map("a", "not-for-render")]));
    checkout.outside("private/kustomization.yaml", "resources: [a.yaml]");
    std::os::unix::fs::symlink("../private", checkout.repo.work.join("link")).unwrap();
    let absolute = file.display();
    let builtin = "apiVersion: builtin, metadata: {name: a}";
    for kustomization in [
        "resources: [../private]".to_owned(),
        "resources: [link]".to_owned(),
        format!("Resources: [{absolute}]"),
        format!("resources: ['file://{absolute}']"),
        format!("configMapGenerator: [{{name: a, FILES: [key={absolute}]}}]"),
        format!("patchesStrategicMerge: [{absolute}]"),
        format!("openapi: {{path: {absolute}}}"),
        format!("generators: ['{{{builtin}, kind: ConfigMapGenerator, files: [{absolute}]}}']"),
    ] {
        checkout.repo.write("kustomization.yaml", format!("namespace: a\n{kustomization}"));
        let output = checkout.render().exits(2).points_at("kustomization.yaml", 2);
        output.mentions(&["outside the repository"]).never_mentions(&["not-for-render"]);
    }
}

#[test]
fn mistakes_name_their_file_and_line() {
    let checkout = Checkout::of(&[("broken.yaml", "a: 1\nb: c: d\n"), ("a.yaml", &manifest("a"))]);
    for (kustomization, expected) in [
        ("resources:\n- a.yaml\n- gone.yaml", "kustomization.yaml:3: gone.yaml does not exist"),
        ("resources: [broken.yaml]", "broken.yaml:2: invalid YAML"),
        ("resoures: []", "did you mean \"resources\"?"),
        ("resources: [.]", "includes itself"),
        ("helmCharts: [{name: a}]", "kustomization.yaml:1: helmCharts: charts/a does not exist"),
        ("helmCharts: [{name: a, nameTemplate: b}]", "unknown field `nameTemplate`"),
        ("helmCharts: [{name: a, releaseName: --post-renderer}]", "releaseName must be"),
        ("helmCharts: [{name: a, repo: 'file:///charts'}]", "repo must start with"),
        ("{helmGlobals: {chartHome: /}, helmCharts: [{name: a}]}", "outside the repository"),
        ("generators: ['{apiVersion: viaduct.ai/v1, kind: ksops}']", "is a plugin, and none are run"),
        ("resources: [a.yaml, ./a.yaml]", "kustomization.yaml: kustomize failed"),
        ("# nothing", "is empty"),
    ] {
        checkout.repo.write("kustomization.yaml", kustomization);
        checkout.render().exits(2).mentions(&[expected]).never_mentions(&["moorline-"]);
    }
}

#[test]
fn remote_bases_and_files_are_fetched_by_moorline() {
    let checkout = Checkout::of(&[]);
    let upstream = Repo::create(checkout.folder.path(), "upstream");
    upstream
        .write("base/kustomization.yaml", "resources: [../a.yaml]")
        .write("a.yaml", manifest("a"))
        .push("Base");
    let (git, files) = (GitServer::start(&upstream, Scheme::Http, None), FileServer::start(Scheme::Http));
    let resources = [format!("{}//base?ref=main", git.url(&upstream)), files.put("/b.yaml", manifest("b"))];
    checkout.repo.put("kustomization.yaml", &[json!({"resources": resources})]);

    assert_eq!(names(&checkout.objects()), ["a", "b"]);
    let visits = files.visits.all();
    assert!(visits.len() == 1 && !visits[0].header("user-agent").unwrap_or_default().contains("Go-http"));
}

#[test]
fn a_folder_of_manifests_may_hold_charts_and_kustomizations_and_patches_reach_them_all() {
    let hook = |phase| job("migrate", "app").annotated("moorline.dev/hook", phase);
    let checkout = Checkout::of(&[
        ("a.yaml", &manifest("a")),
        ("hooks.yaml", &yaml(&[hook("pre-sync"), hook("pre-delete")])),
        ("overlay/kustomization.yaml", "resources: [b.yaml]"),
        ("overlay/b.yaml", &manifest("b")),
        ("overlay/unlisted.yaml", "not: a manifest"),
        ("chart/Chart.yaml", CHART),
        ("chart/templates/c.yaml", SHOWS_VALUES),
        (".patches/a.yaml", &yaml(&[config_map("a", "patched")])),
    ]);
    let label = "- {op: add, path: /metadata/labels, value: {team: 'on'}}";
    let patches = json!([{"target": {"name": ".*"}, "patch": label}, {"path": ".patches/a.yaml"}]);

    let objects = checkout.declare(json!({"patches": patches})).objects();
    assert_eq!(names(&objects), ["a", "b", "migrate", "migrate", "shop-web"]);
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "on"), "{objects:?}");
    assert_eq!(objects[0]["data"]["key"], "patched");
}

#[test]
fn a_missing_program_is_named() {
    let checkout = Checkout::of(&[("kustomization.yaml", "resources: []")]);
    checkout
        .command()
        .env("PATH", checkout.folder.path())
        .run()
        .exits(2)
        .mentions(&["kustomize", "not on PATH"]);
}
