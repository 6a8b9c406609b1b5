//! Git over HTTPS: passwords, certificates, proxies and redirects.

use super::*;

fn private() -> (Desk, GitServer, String) {
    let desk = Desk::with_commit();
    let server = GitServer::private(&desk.repo);
    let url = server.url(&desk.repo);
    (desk, server, url)
}

#[test]
fn the_password_of_the_longest_prefix_is_used_and_never_shown() {
    let (desk, server, url) = private();
    let right = desk.login(&url, GitServer::USERNAME, GitServer::PASSWORD);
    let wrong = desk.login(&server.server.url(), GitServer::USERNAME, "not-the-password");
    desk.render_config(json!({"url": url}), json!([wrong, right])).gives(&["one"]);
    desk.render_config(json!({"url": url}), json!([wrong]))
        .env("RUST_LOG", "trace")
        .refuses(&["refused the credentials"])
        .never_mentions(&["not-the-password"]);
}

#[test]
fn a_password_for_another_prefix_is_not_sent() {
    let (desk, server, url) = private();
    let near = desk.login(&format!("{}/dep", server.server.url()), GitServer::USERNAME, GitServer::PASSWORD);
    desk.render_config(json!({"url": url}), json!([near]))
        .env("SSL_CERT_FILE", &PKI.ca_file)
        .refuses(&["requires authentication", "credentials"]);
    assert!(server.visits.all().iter().all(|visit| visit.header("authorization").is_none()));
}

#[test]
fn a_password_in_the_url_works_and_is_neither_shown_nor_stored() {
    let (desk, server, _) = private();
    let render = |password, reference| {
        desk.render(&[&server.url_with_password(&desk.repo, password), "--ref", reference])
            .env("SSL_CERT_FILE", &PKI.ca_file)
    };
    let (head, password) = (desk.repo.head(), GitServer::PASSWORD);
    render(password, &head).gives(&["one"]).never_mentions(&[password]);
    render(password, "gone").refuses(&["gone"]).never_mentions(&[password]);
    // Not even a commit that the cache has.
    render("not-the-password", &head).refuses(&["refused"]).never_mentions(&["not-the-password"]);
    let holds_it = |file: &PathBuf| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(password);
    assert!(!desk.cached().is_empty() && !desk.cached().iter().any(holds_it));
}

#[test]
fn a_private_ca_is_trusted_only_for_its_prefix() {
    let (desk, server, url) = private();
    let elsewhere = json!({"prefix": format!("{}/other", server.server.url()), "caFile": PKI.ca_file});
    desk.render_config(json!({"url": url}), json!([elsewhere])).refuses(&["certificate", "caFile"]);
    assert!(server.visits.all().is_empty());
}

#[test]
fn the_users_credential_helper_and_url_rewrites_apply() {
    let (desk, server, url) = private();
    let store =
        write_file(desk.path("store"), server.url_with_password(&desk.repo, GitServer::PASSWORD) + "\n");
    let settings = format!(
        "[credential]\nhelper = store --file {}\n[url \"{}/\"]\ninsteadOf = https://127.0.0.1:{}/\n",
        store.display(),
        server.server.url(),
        free_port(),
    );
    write_file(desk.path("home/.gitconfig"), &settings);
    let alias = format!("{}deploy.git", settings.trim_end().rsplit(' ').next().unwrap());
    for url in [url, alias] {
        desk.render(&[&url]).env("SSL_CERT_FILE", &PKI.ca_file).gives(&["one"]);
    }
}

#[test]
fn nothing_prompts_for_a_password() {
    let (desk, _server, url) = private();
    let asked = desk.path("asked");
    let prompt = write_file(desk.path("prompt"), format!("#!/bin/sh\ntouch {}\n", asked.display()));
    run(std::process::Command::new("chmod").arg("+x").arg(&prompt));
    desk.render(&[&url])
        .env("SSL_CERT_FILE", &PKI.ca_file)
        .env("GIT_ASKPASS", &prompt)
        .env("SSH_ASKPASS", &prompt)
        .refuses(&["requires authentication"]);
    assert!(!asked.exists());
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    let (desk, server, url) = private();
    let proxy = ForwardProxy::start();
    let login = desk.login(&url, GitServer::USERNAME, GitServer::PASSWORD);
    let render = desk.render_config(json!({"url": url}), json!([login])).env("https_proxy", proxy.url());
    render.clone().env("no_proxy", "127.0.0.1").gives(&["one"]);
    assert!(proxy.ports_reached().is_empty());
    render.gives(&["one"]);
    assert_eq!(proxy.ports_reached(), [server.server.port]);
}

#[test]
fn a_moved_repository_is_followed_without_the_old_password() {
    let desk = Desk::with_commit();
    let new = GitServer::start(&desk.repo, Scheme::Https, None);
    let old = FileServer::start(Scheme::Https);
    old.require_password("me", "old-password");
    old.redirect("/old.git/info/refs", &format!("{}/info/refs?service=git-upload-pack", new.url(&desk.repo)));
    let login = desk.login(&old.url("/"), "me", "old-password");
    desk.render_config(json!({"url": old.url("/old.git")}), json!([login]))
        .env("SSL_CERT_FILE", &PKI.ca_file)
        .gives(&["one"]);
    assert!(new.visits.all().iter().all(|visit| visit.header("authorization").is_none()));
}

#[test]
fn a_login_page_or_a_closed_port_is_named_as_such() {
    let desk = Desk::new();
    let server = FileServer::start(Scheme::Http);
    server.put("/a.git/info/refs", "<html>Sign in</html>");
    desk.render(&[&server.url("/a.git")]).refuses(&["no git server"]);
    desk.render(&[&server.url("/b.git")]).refuses(&["404"]);
    desk.render(&[&format!("http://127.0.0.1:{}/a.git", free_port())]).refuses(&["cannot reach", "refused"]);
}
