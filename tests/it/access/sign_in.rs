//! Signing in through a real OpenID Connect provider, over TLS.

use super::*;
use crate::forges::gitea::{self, Gitea};

#[test]
fn a_browser_signs_in_at_gitea_and_its_session_serves_on_every_replica() {
    let (world, gitea) = (World::new(), Gitea::shared());
    declare(&world, "shop", json!({}), &[config_map("a", "1")]);
    declare(&world, "vault", json!({"namespace": world.unique("other")}), &[config_map("a", "1")]);
    world.repo.push("Deploy");
    let config = json!({"credentials": [{"prefix": gitea.url, "caFile": PKI.ca_file}]})
        .with("/access/tls", json!({"cert": PKI.cert_file, "key": PKI.key_file}));
    let daemon = daemon_with_access(&world, config.clone());
    daemon.eventually("the releases", || world.is_ready("shop") && world.is_ready("vault"));
    let secure = |daemon: &Daemon| daemon.url().replace("http:", "https:");
    let url = secure(&daemon);
    assert!(web::get(&format!("{}/healthz", daemon.url())).is_err(), "it should speak only TLS");

    // The provider must know the daemon's port, so `oidc` arrives by a reload.
    let redirect = format!("{url}/auth/callback");
    let (id, secret) = gitea.add_client(&world.unique("client"), &redirect);
    let oidc = json!({"issuer": gitea.issuer(), "clientId": id, "clientSecret": {"file": world.file("secret", &secret)}, "redirectUrl": redirect});
    let replica = daemon_with_access(&world, config.with("/access/oidc", oidc));
    daemon.wait_for_log("reloaded the config");
    let team = world.unique("team");
    gitea.add_organisation(&team);
    let grant = binding("RoleBinding", "team", OPERATOR, "");
    world.apply(&grant.with("/subjects", json!([{"kind": "Group", "name": format!("oidc:{team}")}])));

    let browser = Browser::start();
    browser.call("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
    browser.open(&format!("{url}/#/releases/deploy/shop"));
    browser.sees("h1", &["Sign in"]);
    browser.screenshot("sign-in");
    browser.click("main", "Sign in with your identity provider");
    browser.fill("#user_name", gitea::USER);
    browser.fill("#password", gitea::PASSWORD);
    browser.press("Enter");
    browser.click("form", "Cancel");
    browser.sees("main", &["not signed in", "cancelled"]);
    browser.screenshot("sign-in-cancelled");

    browser.open(&format!("{url}/#/releases/deploy/shop"));
    browser.sees("#provider[href*=shop]", &[]);
    browser.click("main", "Sign in with your identity provider");
    browser.click("form", "Authorize");
    browser.sees("#release h1", &["shop"]);
    let asked = browser.requested_urls();
    assert!(asked.iter().any(|it| it.contains("code_challenge_method=S256")), "no PKCE in {asked:?}");

    let cookies = browser.call("Network.getCookies", json!({}))["cookies"].take();
    let session =
        cookies.as_array().unwrap().iter().find(|it| it["name"] == "__Host-moorline-session").unwrap();
    assert_eq!(
        [&session["httpOnly"], &session["secure"], &session["sameSite"]],
        [&json!(true), &json!(true), &json!("Lax")]
    );
    // Gitea's ID tokens last an hour.
    let seconds_left = session["expires"].as_f64().unwrap() as i64 - chrono::Utc::now().timestamp();
    assert!((3000..=3600).contains(&seconds_left), "{seconds_left}");
    let cookie = format!("__Host-moorline-session={}", session["value"].as_str().unwrap());
    let with_cookie = |request: reqwest::RequestBuilder| replica.send(request.header("cookie", &cookie));
    let get = |route: &str| with_cookie(web::CLIENT.get(format!("{}/api/v1/{route}", secure(&replica))));
    assert_eq!(get("user").success().json()["name"], "oidc:platform@example.com");
    eventually_eq(|| get("releases").success().json()["releases"].as_array().unwrap().len(), 1);

    let suspend = || web::CLIENT.post(format!("{}/api/v1/releases/deploy/shop/suspend", secure(&replica)));
    assert_eq!(with_cookie(suspend().header("content-type", "text/plain").body("{}")).status, 403);
    with_cookie(suspend().json(&json!({}))).success();
    assert!(
        world.release_status("shop")["status"]["message"]
            .as_str()
            .unwrap()
            .contains("by oidc:platform@example.com")
    );

    // The way back from the provider is good once, and only in the browser that set out.
    let way_back = asked.iter().find(|it| it.starts_with(&redirect) && it.contains("code=")).unwrap();
    let replayed = web::get(way_back).unwrap();
    assert!(replayed.status == 401 && !replayed.headers.contains_key("set-cookie"), "{replayed:?}");

    world.api.delete("Secret", &world.state_namespace, "moorline-session-key");
    eventually_eq(|| get("user").status, 401);
    assert!(!daemon.logs().contains(&secret));
}

#[test]
fn a_certificate_that_cannot_be_used_stops_the_daemon_before_it_writes() {
    let world = World::new();
    let tls = json!({"cert": PKI.cert_file, "key": world.file("not-a-key.pem", "s3cr3t")});
    let daemon = daemon_with_access(&world, json!({"access": {"tls": tls}}));
    daemon.wait().exits(2).mentions(&["not-a-key.pem", "no PEM private key"]).never_mentions(&["s3cr3t"]);
    world.calls().assert_none();
}
