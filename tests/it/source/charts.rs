//! Helm repositories and OCI registries.

use super::*;
use crate::rig::http::{Server, response};

#[test]
fn a_range_takes_the_newest_chart_and_says_what_is_missing() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Https));
    let repo = publish_charts(&server, &["1.9.0", "2.0.0", "1.10.0", "2.1.0-rc.1"]);
    server.require_password("me", "chart-password");
    let render = |source| desk.render_source(source, json!([desk.login(&repo, "me", "chart-password")]));
    render(chart(&repo, "^1.2")).gives(&["v1.10.0"]);
    render(chart(&format!("{repo}/"), "1.9.0")).gives(&["v1.9.0"]);
    render(json!({"chart": {"repo": repo, "name": "shop"}})).gives(&["v2.0.0"]);
    render(chart(&repo, "3.x")).refuses(&["3.x", "its newest is 2.0.0"]);
    render(json!({"chart": {"repo": repo, "name": "shpo"}})).refuses(&["no chart named shpo"]);
    server.put("/charts/shop-2.1.0-rc.1.tgz", tar_gz(&[("shop/Chart.yaml", "swapped")]));
    render(chart(&repo, "2.1.0-rc.1")).refuses(&["checksum"]);
    server.put("/charts/index.yaml", "<html>Sign in</html>");
    render(chart(&repo, "1.x")).refuses(&["not the index of a Helm repository"]);
}

#[test]
fn many_releases_share_one_download() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let repo = publish_charts(&server, &["1.0.0"]);
    for (name, version) in [("a", "1.x"), ("b", "1.x"), ("c", "1.0.0"), ("d", "^1")] {
        let spec = json!({"source": chart(&repo, version), "namespace": name});
        desk.repo.put(&format!("{name}/moorline.yaml"), &[release(name, spec)]);
    }
    desk.render(&[desk.repo.folder()]).gives(&["v1.0.0"; 4]);
    assert_eq!((server.visits.to("index.yaml").len(), server.visits.to(".tgz").len()), (1, 1));
}

#[test]
fn a_url_in_an_index_must_be_allowed_and_gets_no_password() {
    let desk = Desk::new();
    let (server, elsewhere) = (FileServer::start(Scheme::Http), FileServer::start(Scheme::Http));
    let package = publish_charts(&elsewhere, &["1.0.0"]) + "/shop-1.0.0.tgz";
    let list = |url: &str| {
        server.put(
            "/index.yaml",
            json!({"entries": {"shop": [{"version": "1.0.0", "urls": [url]}]}}).to_string(),
        )
    };
    server.require_password("me", "chart-password");
    let login = json!([desk.login(&server.url("/"), "me", "chart-password")]);
    let render = desk.render_source(chart(&server.url(""), "1.x"), login.clone());
    list(&format!("file://{}", desk.path("shop.tgz").display()));
    render.refuses(&["local path"]).never_mentions(&["chart-password"]);
    list(&package);
    render.gives(&["v1.0.0"]);
    desk.render_config(json!({"url": desk.repo.folder(), "allowedUrls": [server.url("/")]}), login)
        .refuses(&[&package, "allowedUrls"]);
    let visits = elsewhere.visits.all();
    assert_eq!(visits.iter().map(|visit| visit.header("authorization")).collect::<Vec<_>>(), [None]);
}

#[test]
fn a_registry_serves_charts_and_artifacts_by_tag_digest_and_range() {
    let (desk, registry) = (Desk::new(), Registry::start());
    let login = desk.login(&registry.url(""), Registry::USERNAME, Registry::PASSWORD);
    let render = |source| desk.render_source(source, json!([login]));
    push_chart(&registry, "1.0.0");
    let charts = push_chart(&registry, "1.1.0+build.7");
    render(chart(&charts, "1.0.0")).gives(&["v1.0.0"]);
    render(chart(&charts, "1.x")).gives(&["v1.1.0+build.7"]);
    render(chart(&charts, "2.x")).refuses(&["its newest is 1.1.0+build.7"]);

    let push = |tag| registry.push_artifact("team/app", tag, &tar_gz(&[("a.yaml", &manifest(tag))]));
    let [digest, ..] = ["v1.0.0", "v1.2.0", "latest"].map(push);
    let artifact = |reference: &str| json!({"oci": {"url": registry.url("team/app"), "ref": reference}});
    render(artifact(&digest)).gives(&["v1.0.0"]);
    render(artifact("v1.0.0")).gives(&["v1.0.0"]);
    render(artifact("semver:1.x")).gives(&["v1.2.0"]);
    render(json!({"oci": {"url": registry.url("team/app")}})).gives(&["latest"]);
    render(artifact("v9")).refuses(&["no tag or digest v9"]);

    let wrong = desk.login(&registry.url(""), Registry::USERNAME, "not-the-password");
    desk.render_source(artifact("latest"), json!([wrong]))
        .refuses(&["refused the credentials"])
        .never_mentions(&["not-the-password"]);
    let other_team = desk.login(&registry.url("team-b"), Registry::USERNAME, Registry::PASSWORD);
    desk.render_source(artifact("latest"), json!([other_team]))
        .env("SSL_CERT_FILE", &PKI.ca_file)
        .refuses(&["requires authentication"]);
}

/// Hosted registries trade the login for a token, list tags in pages, and keep blobs on another host.
#[test]
fn a_registry_with_a_token_service_pages_and_separate_storage_serves() {
    let desk = Desk::new();
    let (tokens, storage) = (FileServer::start(Scheme::Https), FileServer::start(Scheme::Https));
    tokens.require_password("me", "registry-password");
    let challenge =
        format!(r#"Bearer realm="{}",service="hub""#, tokens.put("/token", r#"{"token": "granted"}"#));
    let layer = tar_gz(&[("a.yaml", &manifest("paged"))]);
    let layers = json!({"layers": [{"mediaType": "application/gzip", "digest": format!("sha256:{}", sha256(&layer))}]});
    let blob = storage.put("/blob", tar_gz(&[("a.yaml", &manifest("swapped"))]));
    let registry = Server::start(Scheme::Https, move |request| {
        let is_admitted = request.headers().get("authorization").is_some_and(|it| it == "Bearer granted");
        let (status, (name, value), body) = match request.uri().to_string().trim_start_matches("/v2/app/") {
            _ if !is_admitted => (401, ("www-authenticate", &*challenge), Value::Null),
            "tags/list" => {
                (200, ("link", r#"</v2/app/tags/list?last=1.0.0>; rel="next""#), json!({"tags": ["1.0.0"]}))
            }
            "tags/list?last=1.0.0" => (200, ("server", "test"), json!({"tags": ["1.1.0"]})),
            "manifests/1.1.0" => (200, ("server", "test"), layers.clone()),
            _ => (307, ("location", &*blob), Value::Null),
        };
        let mut answer = response(status, body.to_string());
        answer.headers_mut().insert(name, value.parse().unwrap());
        async { Ok(answer) }
    });
    let url = format!("oci://127.0.0.1:{}/app", registry.port);
    let source = json!({"oci": {"url": url, "ref": "semver:1.x"}});
    let render = desk.render_source(source, json!([desk.login(&url, "me", "registry-password")]));
    render.refuses(&["checksum"]);
    storage.put("/blob", layer);
    render.gives(&["paged"]);
    let queries: Vec<_> = tokens.visits.all().into_iter().map(|visit| visit.query).collect();
    assert_eq!(queries, ["service=hub&scope=repository%3Aapp%3Apull"; 2]);
    assert!(storage.visits.all().iter().all(|visit| visit.header("authorization").is_none()));
}
