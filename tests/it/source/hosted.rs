//! What hosted registries, chart repositories and forges do beyond the plain protocols.

use std::sync::{
    Arc,
    atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst},
};

use super::{gateway::*, *};
use crate::rig::http::response;

#[test]
fn a_registry_that_wants_scoped_tokens_and_refuses_passwords_serves() {
    let (desk, registry) = (Desk::new(), Registry::start());
    push_chart(&registry, "1.0.0");
    push_chart(&registry, "v1.1.0");
    let gateway = Gateway::before(&registry, |visit| {
        let login = visit.header("authorization").unwrap_or_default();
        if visit.path == "/token" {
            let scope = parameter(&visit.query, "scope").unwrap();
            let may = login == basic("admin", "secret")
                || login == basic("puller", "secret") && scope.ends_with(":pull");
            return Some(if may {
                response(200, json!({"token": scope}).to_string())
            } else {
                response(401, "")
            });
        }
        let action = if visit.path.ends_with("/tags/list") { "metadata_read" } else { "pull" };
        let scope = format!("repository:charts/shop:{action}");
        match login.strip_prefix("Bearer ") {
            Some(granted) if granted == scope => None,
            None if !login.is_empty() => Some(response(403, "")),
            _ => Some(challenge(visit, &scope)),
        }
    });
    let render = |user, version| {
        let git_login = desk.login(&gateway.server.url(), "git", "for-git-on-the-same-host");
        let logins = json!([desk.login(&gateway.oci(""), user, "secret"), git_login]);
        desk.render_source(chart(&gateway.oci("charts"), version), logins)
    };
    render("puller", "1.0.0").gives(&["v1.0.0"]);
    render("puller", "=1.1.0").gives(&["vv1.1.0"]);
    assert!(gateway.visits.to("/tags/list").is_empty());
    render("puller", "1.2.0").refuses(&["no tag or digest 1.2.0"]);
    render("puller", "1.x").refuses(&["refused the credentials", "right to list tags"]);
    render("admin", "1.0.x").gives(&["v1.0.0"]);
    render("nobody", "1.0.0").refuses(&["refused the credentials"]).never_mentions(&["secret"]);
}

#[test]
fn a_registry_that_hides_what_is_private_gets_the_password() {
    let (desk, registry) = (Desk::new(), Registry::start());
    push_artifact(&registry, "app", "latest", "one");
    let gateway =
        Gateway::before(&registry, |visit| visit.refusal("me", "secret").map(|_| response(404, "")));
    let login = desk.login(&gateway.oci(""), "me", "secret");
    desk.render_source(json!({"oci": {"url": gateway.oci("app")}}), json!([login])).gives(&["one"]);
}

#[test]
fn a_token_service_gets_no_login_but_the_registrys() {
    let (desk, registry, forge) = (Desk::new(), Registry::start(), FileServer::start(Scheme::Https));
    push_artifact(&registry, "app", "latest", "one");
    let direct = forge.put("/token", r#"{"token": "public"}"#);
    let redirected = forge.redirect("/moved", &direct);
    for (realm, has_login) in [(direct, false), (redirected.clone(), false), (redirected, true)] {
        let gateway = Gateway::before(&registry, move |visit| {
            let challenge = format!(r#"Bearer realm="{realm}""#);
            (visit.header("authorization") != Some("Bearer public"))
                .then(|| with_header(response(401, ""), "www-authenticate", &challenge))
        });
        let mut logins = vec![desk.login(&forge.url("/"), "git", "for-the-forge")];
        logins.extend(has_login.then(|| desk.login(&gateway.oci(""), "me", "for-the-registry")));
        let render = desk.render_source(json!({"oci": {"url": gateway.oci("app")}}), logins.into());
        render.env("SSL_CERT_FILE", &PKI.ca_file).gives(&["one"]);
    }
    let logins = |path| {
        let visits = forge.visits.to(path);
        visits.iter().map(|visit| visit.header("authorization").map(str::to_owned)).collect::<Vec<_>>()
    };
    assert_eq!(logins("/moved"), [None, Some(basic("me", "for-the-registry"))]);
    assert_eq!(logins("/token"), [None, None, None]);
}

#[test]
fn a_registry_that_sends_strangers_to_a_sign_in_page_gets_the_login() {
    let (desk, registry) = (Desk::new(), Registry::start());
    push_artifact(&registry, "app", "latest", "one");
    let gateway = Gateway::before(&registry, |visit| match visit.header("authorization") {
        _ if visit.path == "/sign-in" => {
            Some(with_header(response(200, "<html>"), "content-type", "text/html"))
        }
        Some(login) if login == "Bearer secret" || login == basic("me", "secret") => None,
        _ => Some(with_header(response(302, ""), "location", "/sign-in")),
    });
    let render = |login| desk.render_source(json!({"oci": {"url": gateway.oci("app")}}), json!([login]));

    let token = json!({"prefix": gateway.oci(""), "token": {"env": "TOKEN"}, "caFile": PKI.ca_file});
    render(token).env("TOKEN", "secret").gives(&["one"]);
    assert!(gateway.visits.to("/sign-in").is_empty());
    render(desk.login(&gateway.oci(""), "me", "secret")).gives(&["one"]);
}

#[test]
fn a_chart_with_a_second_package_is_refused() {
    let (desk, registry) = (Desk::new(), Registry::start());
    let (repo, kind) = (push_chart(&registry, "1.0.0"), "application/vnd.oci.image.manifest.v1+json");
    let request = |method| registry.request(method, "charts/shop/manifests/1.0.0");
    let mut manifest = web::send(request(http::Method::GET).header("accept", kind)).unwrap().json();
    manifest["layers"] = json!([manifest["layers"][0], manifest["layers"][0]]);
    let replace = request(http::Method::PUT).header("content-type", kind).body(manifest.to_string());
    web::send(replace).unwrap().success();

    let login = desk.login(&repo, Registry::USERNAME, Registry::PASSWORD);
    desk.render_source(chart(&repo, "1.0.0"), json!([login])).refuses(&["more than one chart layer"]);
}

#[test]
fn an_index_may_list_packages_in_a_registry() {
    let (desk, registry, server) = (Desk::new(), Registry::start(), FileServer::start(Scheme::Http));
    let shop = push_chart(&registry, "1.0.0") + "/shop";
    let request = registry.request(http::Method::GET, "charts/shop/manifests/1.0.0");
    let pushed = web::send(request.header("accept", "application/vnd.oci.image.manifest.v1+json")).unwrap();
    let (digest, package) = (sha256(&pushed.body), pushed.json()["layers"][0]["digest"].clone());
    let list = |url: &str, digest: Value| {
        let entry = json!({"version": "1.0.0", "urls": [url], "digest": digest});
        server.put("/index.yaml", json!({"entries": {"shop": [entry]}}).to_string());
    };
    let login = desk.login(&registry.url("charts"), Registry::USERNAME, Registry::PASSWORD);
    let render = desk.render_source(chart(&server.url(""), "1.x"), json!([login]));
    for (url, digest) in [
        (format!("{shop}:1.0.0"), package),
        (shop.clone(), json!(digest)),
        (format!("{shop}:moved@sha256:{digest}"), Value::Null),
    ] {
        list(&url, digest);
        render.gives(&["v1.0.0"]);
    }
    list(&shop, json!(sha256("another package")));
    render.refuses(&["checksum"]);
    list(&shop, Value::Null);
    desk.render_config(json!({"url": desk.repo.folder(), "allowedUrls": [server.url("/")]}), json!([login]))
        .refuses(&[&shop, "allowedUrls"]);
    let of_index = desk.login(&server.url("/"), Registry::USERNAME, Registry::PASSWORD);
    desk.render_config(json!({"url": desk.repo.folder()}), json!([of_index]))
        .env("SSL_CERT_FILE", &PKI.ca_file)
        .refuses(&["requires authentication"]);
}

#[test]
fn a_chart_repositorys_query_goes_to_its_relative_packages_only() {
    let desk = Desk::new();
    let (server, elsewhere) = (FileServer::start(Scheme::Http), FileServer::start(Scheme::Http));
    let repo = publish_charts(&server, &["1.0.0"]) + "?sig=signed-token";
    desk.render_source(chart(&repo, "1.x"), json!([])).gives(&["v1.0.0"]);
    let queries: Vec<_> = server.visits.all().into_iter().map(|visit| visit.query).collect();
    assert_eq!(queries, ["sig=signed-token"; 2]);

    let link = elsewhere.url("/gone.tgz").replace("http:", "");
    let index = json!({"entries": {"shop": [{"version": "2.0.0", "urls": [link]}]}});
    server.put("/charts/index.yaml", index.to_string());
    desk.render_source(chart(&repo, "2.x"), json!([])).refuses(&["404"]).never_mentions(&["signed-token"]);
    assert_eq!(elsewhere.visits.to("/gone.tgz")[0].query, "");
}

#[test]
fn a_kustomization_reads_a_raw_file_from_gitlab_or_says_that_it_got_a_page() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let render = |url: String| {
        desk.repo.write("kustomization.yaml", json!({"resources": [url]}).to_string());
        desk.render(&[desk.repo.folder()])
    };
    for (path, query) in [
        ("/group/sub/app/-/raw/main/all.yaml", "?ref_type=heads&inline=false"),
        ("/group/app.git/-/raw/v1/install", "?ref=v1"),
        ("/api/v4/projects/7/repository/files/all.yaml/raw", "?ref=main"),
    ] {
        render(server.put(path, manifest("raw")) + query).gives(&["raw"]);
    }
    let sign_in = server.put("/users/sign_in", "\n<!DOCTYPE html>\n<html><title>Sign in</title></html>");
    render(server.redirect("/group/private/-/raw/main/all.yaml", &sign_in)).refuses(&["a web page", "login"]);
}

#[test]
fn a_checkout_with_a_reftable_is_named_as_such() {
    let desk = Desk::with_commit();
    // What `git init --ref-format=reftable` sets, written so that any version of git can run this test.
    desk.repo.git(&["config", "core.repositoryformatversion", "1"]);
    desk.repo.git(&["config", "extensions.refstorage", "reftable"]);
    for args in [&[desk.repo.folder()][..], &[desk.repo.folder(), "--ref", "main"]] {
        desk.render(args).refuses(&["reftable", "git refs migrate --ref-format=files"]);
    }
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_is_named() {
    let (desk, registry) = (Desk::with_commit(), Registry::start());
    let git = GitServer::public(&desk.repo);
    let requests = AtomicUsize::new(0);
    let forge = Gateway::start(git.server.url(), move |_| {
        (requests.fetch_add(1, SeqCst) == 0)
            .then(|| response(403, "You have exceeded a secondary rate limit."))
    });
    let render = desk.render(&[&format!("{}/deploy.git", forge.server.url())]);
    render.env("SSL_CERT_FILE", &PKI.ca_file).gives(&["one"]);

    push_artifact(&registry, "app", "latest", "two");
    let requests = AtomicUsize::new(0);
    let gateway = Gateway::before(&registry, move |visit| match requests.fetch_add(1, SeqCst) {
        0 => Some(response(429, "")),
        _ if visit.path.contains("/busy/") => Some(with_header(response(429, ""), "retry-after", "3600")),
        _ => None,
    });
    let render = |name| {
        let source = json!({"oci": {"url": gateway.oci(name)}});
        desk.render_source(source, json!([])).env("SSL_CERT_FILE", &PKI.ca_file)
    };
    render("app").gives(&["two"]);
    render("busy").refuses(&["limiting the rate"]);
    assert_eq!(gateway.visits.to("/busy/manifests/latest").len(), 1);
}

/// Both fail at the start. Only the one that may pass by itself is asked again before its hour is over.
#[test]
fn a_daemon_soon_retries_only_what_is_transient() {
    let (mut world, server) = (World::new(), FileServer::start(Scheme::Http));
    world.trust_servers();
    let source = |path, status| json!({"source": {"archive": {"url": server.answer_with(path, status)}}});
    world.repo.put("a/moorline.yaml", &[release("down", source("/down.yaml", 503))]);
    world.repo.put("b/moorline.yaml", &[release("gone", source("/gone.yaml", 404))]).push("First");
    let git = GitServer::public(&world.repo);
    let status = Arc::new(AtomicU16::new(503));
    let forge = Gateway::start(git.server.url(), {
        let status = status.clone();
        move |visit| match status.load(SeqCst) {
            _ if visit.path.starts_with("/missing.git") => Some(response(404, "")),
            200 => None,
            status => Some(response(status, "")),
        }
    });
    let repositories = [&*world.repo.name, "missing"].map(|name| {
        json!({"url": format!("{}/{name}.git", forge.server.url()), "namespace": world.namespace, "poll": "1h"})
    });
    let config = world.file("config.yaml", json!({"repositories": repositories}).to_string());
    let daemon = world.moorline(&["run", "--config", &config]).daemon();
    daemon.wait_for_log("answered 503");
    status.store(200, SeqCst);

    daemon.eventually("the release's source to be retried", || server.visits.to("/down.yaml").len() > 1);
    server.put("/down.yaml", manifest("back"));
    daemon.eventually("the release to deploy", || world.setting("settings") == "back");
    assert_eq!(server.visits.to("/gone.yaml").len(), 1);
    assert_eq!(forge.visits.to("/missing.git/info/refs").len(), 1);
}
