//! A kustomization's `helmCharts`.

use super::*;

const PLACED: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Release.Name }}-placed', namespace: {{ .Release.Namespace }} }
data: {version: '{{ .Capabilities.KubeVersion.Minor }}', has: '{{ .Capabilities.APIVersions.Has `a.io/v1` }}'}
";

const BASE: &str = "
helmGlobals: {chartHome: ../vendor}
helmCharts:
  - name: web
    kubeVersion: 1.31.0
    apiVersions: [a.io/v1]
    valuesFile: one.yaml
    valuesInline: {b: inline, c: inline, d: null}
    additionalValuesFiles: [two.yaml]
  - {name: web, releaseName: merged, namespace: own, kubeVersion: 1.30.0, skipHooks: true, valuesMerge: merge, valuesInline: {a: inline, e: inline}}
patches:
  - {target: {name: release-name-web}, patch: '- {op: add, path: /data/patched, value: yes-indeed}'}
";

#[test]
fn local_charts_give_what_kustomize_gives() {
    let hook = yaml(&[config_map("{{ .Release.Name }}-hook", "1").annotated("helm.sh/hook", "pre-install")]);
    let crd = yaml(&[CustomKind { group: "example.com".into(), kind: "Widget".into() }.definition()]);
    let checkout = Checkout::of(&[
        ("vendor/web/Chart.yaml", CHART),
        ("vendor/web/values.yaml", "{a: chart, b: chart, c: chart, d: chart}"),
        ("vendor/web/crds/widget.yaml", &crd),
        ("vendor/web/templates/all.yaml", &format!("{SHOWS_VALUES}---{PLACED}---\n{hook}")),
        ("base/kustomization.yaml", BASE),
        ("base/one.yaml", "{a: one, b: one}"),
        ("base/two.yaml", "c: two"),
        ("a/kustomization.yaml", "{namespace: first, namePrefix: a-, resources: [../base]}"),
        ("b/kustomization.yaml", "{namespace: second, namePrefix: b-, resources: [../base]}"),
        ("all/kustomization.yaml", "resources: [../a, ../b]"),
    ]);
    let build = ["build", "--enable-helm", "--load-restrictor", "LoadRestrictionsNone", "all"];
    let theirs = Invocation::new(tools::KUSTOMIZE.path(), checkout.folder.path()).tool(tools::HELM);
    let theirs = sorted(theirs.in_folder(&checkout.repo.work).args(&build).run().exits(0).documents());

    assert_eq!(theirs.len(), 10);
    assert_eq!(checkout.declare(json!({"path": "all"})).objects(), theirs);
}

#[test]
fn a_remote_chart_is_fetched_by_moorline_with_its_credentials_and_limits() {
    let server = FileServer::start(Scheme::Http);
    let url = server.put("/far-1.0.0.tgz", helm::package("far", "1.0.0", "{}"));
    server.put("/index.yaml", yaml(&[json!({"entries": {"far": [{"version": "1.0.0", "urls": [url]}]}})]));
    server.require_password("me", "sesame");
    let values = json!({"host": "${HOST}", "script": "$${HOME}"});
    let entry =
        json!({"name": "far", "repo": server.url(""), "version": "${VERSION}", "valuesInline": values});
    let checkout = Checkout::of(&[("kustomization.yaml", &yaml(&[json!({"helmCharts": [entry]})]))]);
    checkout.declare(json!({"vars": {"HOST": "shop", "VERSION": "1.0.0"}}));
    let render = |allowed: &str| {
        let config = json!({
            "repositories": [{"url": checkout.repo.folder(), "allowedUrls": [allowed]}],
            "credentials": [{"prefix": server.url("/"), "username": "me", "password": {"env": "PASSWORD"}}],
        });
        let config = checkout.outside("config.yaml", &yaml(&[config]));
        checkout.command().arg("--config").arg(config).env("PASSWORD", "sesame").run()
    };

    render("https://charts.example.com/").exits(2).mentions(&["kustomization.yaml:", "allowedUrls"]);
    assert!(server.visits.all().is_empty());
    let objects = render(&server.url("/")).exits(0).documents();
    assert_eq!(shown_values(&objects[0]), json!({"version": "1.0.0", "host": "shop", "script": "${HOME}"}));
    assert!(server.visits.all().iter().all(|it| it.header("user-agent").unwrap().contains("moorline")));
}

#[test]
fn its_charts_deploy_with_their_crds_and_keep_secrets_and_random_values() {
    let world = World::new();
    world.apply(&object("v1", "Secret", "secrets").with("/stringData/TOKEN", "hunter2"));
    let kind = world.custom_kind("Widget");
    let objects =
        [secret("login", "{{ randAlphaNum 9 }}"), kind.instance("one", json!({"a": "{{ .Values.a }}"}))];
    world
        .repo
        .put("moorline.yaml", &[release("shop", json!({"varsFrom": [{"secret": "secrets"}]}))])
        .write(
            "kustomization.yaml",
            "helmCharts: [{name: web, includeCRDs: true, valuesInline: {a: '${TOKEN}'}}]",
        )
        .write("charts/web/Chart.yaml", CHART)
        .put("charts/web/crds/widget.yaml", &[kind.definition()])
        .put("charts/web/templates/all.yaml", &objects)
        .push("Deploy");

    world.diff().exits(1).mentions(&["charts/web/templates/all.yaml"]).never_mentions(&["hunter2"]);
    world.sync().exits(0);
    assert_eq!(world.field(&kind.path(), "one", "/spec/a"), "hunter2");
    world.diff().exits(0);
}
