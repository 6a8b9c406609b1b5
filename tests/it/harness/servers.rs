use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

fn published_repo() -> (TempDir, Repo) {
    let folder = scratch("served");
    let repo = Repo::create(folder.path(), "deploy");
    repo.write("a.txt", "served").push("First");
    (folder, repo)
}

fn git_client(folder: &TempDir) -> Invocation {
    Invocation::new("git", folder.path()).env("GIT_SSL_CAINFO", &PKI.ca_file).env("GIT_TERMINAL_PROMPT", "0")
}

#[test]
fn the_git_server_wants_its_password_and_can_be_reached_through_the_proxy() {
    let (folder, repo) = published_repo();
    let (server, proxy) = (GitServer::private(&repo), ForwardProxy::start());
    let clone = |password| {
        let url = server.url_with_password(&repo, password);
        git_client(&folder).env("https_proxy", proxy.url()).args(&["clone", "--depth=1", &url, "copy"]).run()
    };

    clone("wrong").exits(128);
    clone(GitServer::PASSWORD).exits(0);

    assert_eq!(std::fs::read_to_string(folder.path().join("copy/a.txt")).unwrap(), "served");
    assert_eq!(server.fetches(), 1);
    assert!(proxy.ports_reached().contains(&server.server.port));
}

#[test]
fn the_git_server_stalls_goes_away_and_comes_back() {
    let (folder, repo) = published_repo();
    let mut server = GitServer::public(&repo);
    let list = git_client(&folder).args(&["ls-remote", &server.url(&repo)]);

    server.stall.set(true);
    let mut stalled = list.spawn();
    eventually("the request to arrive", || !server.visits.all().is_empty());
    assert_eq!(stalled.process.wait(Duration::from_millis(200)), None);
    server.stall.set(false);
    stalled.finish().exits(0);

    server.server.stop();
    list.run().exits(128);
    server.server.resume();
    list.run().exits(0).mentions(&[&repo.head()]);
}

#[test]
fn the_ssh_server_admits_its_key_and_is_known_by_its_own() {
    let (folder, repo) = published_repo();
    let server = SshServer::start();
    let agent = server.agent();
    let list = |known_host: String, socket: &Path| {
        let hosts = write_file(folder.path().join("known_hosts"), known_host);
        let ssh = format!(
            "{}/ssh -F none -o BatchMode=yes -o IdentityFile=none -o UserKnownHostsFile={}",
            tools::SSHD.folder().display(),
            hosts.display()
        );
        let client = git_client(&folder).env("GIT_SSH_COMMAND", ssh).env("SSH_AUTH_SOCK", socket);
        client.args(&["ls-remote", &server.url(&repo)]).run()
    };

    list(server.known_host(), &agent.socket).exits(0).mentions(&[&repo.head()]);
    list(server.known_host(), Path::new("")).exits(128).mentions(&["Permission denied"]);
    list(server.stale_known_host(), &agent.socket).exits(128).mentions(&["Host key verification failed"]);
}

#[test]
fn the_registry_holds_charts_and_artifacts_behind_a_password() {
    let registry = Registry::start();
    let chart = scratch("chart");
    write_file(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: shop\nversion: 0.0.0\n");

    registry.push_chart(chart.path(), "1.2.3");
    let digest = registry.push_artifact("bundle", "v1", &tar_gz(&[("a.yaml", "")]));

    let read = |path: &str| {
        let accept = "application/vnd.oci.image.manifest.v1+json";
        web::send(registry.request(http::Method::GET, path).header("accept", accept)).unwrap().success()
    };
    assert_eq!(read("charts/shop/tags/list").json()["tags"], json!(["1.2.3"]));
    assert_eq!(read("bundle/manifests/v1").headers["docker-content-digest"], digest);
    assert_eq!(web::get(&format!("https://{}/v2/bundle/tags/list", registry.host)).unwrap().status, 401);
}

#[test]
fn the_file_server_serves_redirects_tears_and_records() {
    let server = FileServer::start(Scheme::Https);
    let whole = server.put("/whole", "content");

    assert_eq!(web::get(&whole).unwrap().body, "content");
    assert_eq!(web::get(&server.redirect("/moved", &whole)).unwrap().headers["location"], whole);
    assert_eq!(web::get(&server.url("/absent")).unwrap().status, 404);
    let torn = web::get(&server.put_torn("/torn", "content")).unwrap_err();
    assert!(torn.is_decode() || torn.is_body(), "{torn:?}");
    server.require_password("name", "word");
    assert_eq!(web::get(&whole).unwrap().status, 401);
    assert_eq!(web::send(web::CLIENT.get(&whole).basic_auth("name", Some("word"))).unwrap().status, 200);
    assert_eq!(server.visits.to("/whole").len(), 3);
}
