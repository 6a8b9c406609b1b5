//! HelmReleases whose charts come from a Helm repository or a registry.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{checkout::*, *};

const PASSWORD: &str = "chart-password";

/// The ConfigMap holds the chart's version and its values.
fn chart_files(name: &str, version: &str) -> [(String, String); 5] {
    let settings =
        config_map("{{ .Release.Name }}", "{{ .Chart.Version }}{{ range .Values }} {{ . }}{{ end }}");
    [
        ("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: {version}\n")),
        ("values.yaml", "a: default\nb: default\n".to_owned()),
        ("values-prod.yaml", "a: prod\n".to_owned()),
        ("templates/settings.yaml", settings.to_string()),
        ("templates/web.yaml", deployment("{{ .Release.Name }}", &format!("web:{version}")).to_string()),
    ]
    .map(|(path, text)| (format!("{name}/{path}"), text))
}

/// Serves `shop` and `blog` behind a password, as the HelmRepository `charts`.
fn helm_repository(checkout: &Checkout) -> FileServer {
    let server = FileServer::start(Scheme::Https);
    let entries = |name| {
        ["1.0.0", "1.1.0"].map(|version| {
            let files = chart_files(name, version);
            let package = tar_gz(&files.each_ref().map(|(path, text)| (&**path, &**text)));
            json!({"name": name, "version": version, "urls": [server.put(&format!("/{name}-{version}.tgz"), package)]})
        })
    };
    server.put(
        "/index.yaml",
        json!({"entries": {"shop": entries("shop"), "blog": entries("blog")}}).to_string(),
    );
    server.require_password("me", PASSWORD);
    let objects = [
        flux_object(
            "HelmRepository",
            "charts",
            json!({"url": server.url(""), "secretRef": {"name": "login"}}),
        ),
        secret_with("login", json!({"username": "me", "password": PASSWORD})).in_namespace("flux-system"),
    ];
    checkout.repo.put("cluster/charts.yaml", &objects);
    server
}

fn from_repository(name: &str, chart: &str, version: &str, repository: &str) -> Value {
    let source = json!({"kind": "HelmRepository", "name": repository});
    flux_object(
        "HelmRelease",
        name,
        json!({"chart": {"spec": {"chart": chart, "version": version, "sourceRef": source}}}),
    )
}

#[test]
fn values_and_post_renderers_apply_in_fluxs_order() {
    let checkout = Checkout::new();
    let _server = helm_repository(&checkout);
    let replicas = |count: u32| {
        let patch = format!("- {{op: replace, path: /spec/replicas, value: {count}}}");
        json!([{"patch": patch, "target": {"kind": "Deployment"}}])
    };
    let post_renderers = json!([
        {"kustomize": {"patches": replicas(2), "images": [{"name": "web", "newName": "mirror"}]}},
        {"kustomize": {"patches": replicas(3), "images": [{"name": "mirror", "newTag": "patched"}]}},
    ]);
    let values_from = json!([
        {"kind": "ConfigMap", "name": "values"},
        {"kind": "ConfigMap", "name": "values", "valuesKey": "later"},
        {"kind": "ConfigMap", "name": "values", "valuesKey": "one", "targetPath": "f"},
        {"kind": "ConfigMap", "name": "values", "valuesKey": "absent", "optional": true},
    ]);
    let values = json!({"values.yaml": "{c: first, d: first, e: first}", "later": "{d: later, e: later}", "one": "set"});
    let release = from_repository("shop", "shop", "1.x", "charts")
        .with("/spec/chart/spec/valuesFiles", json!(["values-prod.yaml"]))
        .with("/spec/targetNamespace", "prod")
        .with("/spec/valuesFrom", values_from)
        .with("/spec/values", json!({"e": "inline"}))
        .with("/spec/postRenderers", post_renderers)
        .with("/spec/commonMetadata/labels/team", "a");
    let values = object("v1", "ConfigMap", "values").in_namespace("flux-system").with("/data", values);
    checkout.repo.put("cluster/shop.yaml", &[release, values]);

    let rendered = checkout.rendered();

    assert_eq!(
        find(&rendered, "ConfigMap", "prod-shop")["data"]["key"],
        "1.1.0+1 prod first later inline set"
    );
    let web = find(&rendered, "Deployment", "prod-shop");
    assert_eq!(web["spec"]["replicas"], 3);
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], "mirror:patched");
    assert_eq!(web["metadata"]["labels"]["team"], "a");
    assert_eq!(web["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"], "shop");
}

#[test]
fn a_one_line_upgrade_shows_its_deployment_and_fetches_only_that_chart() {
    let checkout = Checkout::new();
    let server = helm_repository(&checkout);
    let repo = checkout.declare("apps", json!({}));
    let password = json!([{"kind": "Secret", "name": "login", "valuesKey": "password", "targetPath": "c"}]);
    repo.put(
        "apps/shop.yaml",
        &[from_repository("shop", "shop", "1.0.0", "charts").with("/spec/valuesFrom", password)],
    );
    let base =
        repo.put("apps/blog.yaml", &[from_repository("blog", "blog", "1.0.0", "charts")]).commit("Add");
    repo.edit("apps/shop.yaml", "1.0.0", "1.1.0");

    let diff = checkout.command("diff").args(&["--base", &base, "-o", "json"]).run();

    diff.exits(1)
        .has_steps(&["update ConfigMap/shop", "update Deployment/shop"])
        .mentions(&["web:1.1.0"])
        .never_mentions(&[PASSWORD]);
    let mut fetched: Vec<_> = server.visits.all().into_iter().map(|visit| visit.path).collect();
    fetched.sort();
    assert_eq!(fetched, ["/index.yaml", "/shop-1.0.0.tgz", "/shop-1.1.0.tgz"]);
}

#[test]
fn a_registry_serves_charts_and_manifests_only_to_the_sources_that_have_its_secret() {
    let (checkout, registry, chart) = (Checkout::new(), Registry::start(), scratch("chart"));
    for (path, text) in chart_files("shop", "1.0.0") {
        write_file(chart.path().join(path), text);
    }
    let charts = registry.push_chart(&chart.path().join("shop"), "1.0.0");
    registry.push_artifact("app", "1.2.0", &tar_gz(&[("app/a.yaml", &yaml(&[config_map("artifact", "1")]))]));
    let auth = BASE64_STANDARD.encode(format!("{}:{}", Registry::USERNAME, Registry::PASSWORD));
    let login = json!({".dockerconfigjson": json!({"auths": {&registry.host: {"auth": auth}}}).to_string()});
    let source =
        |kind, name, url: &str| flux_object(kind, name, json!({"url": url, "secretRef": {"name": "login"}}));
    let tagged =
        |name| source("OCIRepository", name, &format!("{charts}/shop")).with("/spec/ref/tag", "1.0.0");
    let by_ref = |kind: &str, name| {
        flux_object("HelmRelease", name, json!({"chartRef": {"kind": kind, "name": name}}))
    };
    let layer =
        json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": "copy"});
    let in_repository = from_repository("repository", "shop", "1.x", "charts");
    let objects = [
        secret_with("login", login).in_namespace("flux-system"),
        source("HelmRepository", "charts", &charts).with("/spec/type", "oci"),
        flux_object("HelmChart", "named", in_repository["spec"]["chart"]["spec"].clone()),
        by_ref("HelmChart", "named"),
        in_repository,
        tagged("copied").with("/spec/layerSelector", layer),
        by_ref("OCIRepository", "copied"),
        tagged("extracted"),
        by_ref("OCIRepository", "extracted"),
        source("OCIRepository", "app", &registry.url("app")).with("/spec/ref/semver", "1.x"),
        of_folder("app", json!({"sourceRef": {"kind": "OCIRepository", "name": "app"}})),
    ];
    checkout.repo.put("cluster/all.yaml", &objects);

    let rendered = checkout.rendered();

    let manifest = registry.request(http::Method::GET, "charts/shop/manifests/1.0.0");
    let manifest =
        web::send(manifest.header("accept", "application/vnd.oci.image.manifest.v1+json")).unwrap();
    let digest = manifest.headers["docker-content-digest"].to_str().unwrap().trim_start_matches("sha256:");
    let (plain, tracked) = ("1.0.0 default default", format!("1.0.0+{digest:.12} default default"));
    for (name, setting) in [
        ("repository", plain),
        ("named", plain),
        ("copied", &tracked),
        ("extracted", &tracked),
        ("artifact", "1"),
    ] {
        assert_eq!(find(&rendered, "ConfigMap", name)["data"]["key"], setting, "{name}");
    }

    // The chart is in the cache by now.
    let anonymous = tagged("anonymous").with("/spec/secretRef", Value::Null);
    checkout.repo.put("cluster/anonymous.yaml", &[anonymous, by_ref("OCIRepository", "anonymous")]);
    only_these_fail(&checkout.tree().never_mentions(&[Registry::PASSWORD]), &[("anonymous", &registry.host)]);
}
