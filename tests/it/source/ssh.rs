//! Git over SSH: keys, the agent and host keys.

use super::*;

fn served() -> (Desk, SshServer, String) {
    let (desk, server) = (Desk::with_commit(), SshServer::start());
    let url = server.url(&desk.repo);
    (desk, server, url)
}

#[test]
fn the_users_key_file_fetches_and_follows_pushes() {
    let (desk, server, url) = served();
    server.set_up_home(&desk.path("home"));
    // An agent that has gone does not stand in the way.
    let render = desk.render(&[&url]).env("SSH_AUTH_SOCK", desk.path("no-agent"));
    render.gives(&["one"]);
    push_setting(&desk.repo, "two");
    render.gives(&["two"]);
    assert!(desk.cached().iter().any(|file| file.ends_with("shallow")));
}

#[test]
fn the_agents_key_serves_and_without_it_the_way_out_is_named() {
    let (desk, server, url) = served();
    write_file(desk.path("home/.ssh/known_hosts"), server.known_host());
    let agent = server.agent();
    desk.render(&[&url]).env("SSH_AUTH_SOCK", &agent.socket).gives(&["one"]);
    desk.render(&[&url]).refuses(&["accepted no SSH key", "sshKey"]);
    std::fs::rename(ssh_key(&desk.path(""), "other"), desk.path("home/.ssh/id_ed25519")).unwrap();
    desk.render(&[&url]).refuses(&["accepted no SSH key"]);
}

#[test]
fn a_configured_key_with_a_passphrase_and_hashed_known_hosts_serve() {
    let (desk, server, url) = served();
    let (key, hosts) = (desk.path("key"), write_file(desk.path("hosts"), server.known_host()));
    std::fs::copy(&server.client_key, &key).unwrap();
    run(tools::SSH_KEYGEN.command().args(["-p", "-a", "1", "-N", "open sesame", "-f"]).arg(&key));
    run(tools::SSH_KEYGEN.command().args(["-H", "-f"]).arg(&hosts));
    let credential = json!({
        "prefix": format!("ssh://127.0.0.1:{}/", server.port),
        "sshKey": {"file": "key"},
        "password": {"env": "PASSPHRASE"},
        "knownHosts": "hosts",
    });
    let render = desk.render_config(json!({"url": url}), json!([credential]));
    render.clone().env("PASSPHRASE", "open sesame").gives(&["one"]);
    render.clone().env("PASSPHRASE", "open barley").refuses(&["passphrase"]).never_mentions(&["barley"]);
    render.refuses(&["PASSPHRASE is not set"]);
}

#[test]
fn an_unknown_or_changed_host_key_is_refused_before_any_login() {
    let (desk, server, url) = served();
    server.set_up_home(&desk.path("home"));
    let hosts = write_file(desk.path("home/.ssh/known_hosts"), "");
    desk.render(&[&url]).refuses(&["is unknown", "SHA256:", &format!("ssh-keyscan -p {}", server.port)]);
    write_file(&hosts, server.stale_known_host());
    desk.render(&[&url]).refuses(&["has changed", hosts.to_str().unwrap()]);
    assert!(!server.log().contains("Accepted"));
}

#[test]
fn a_repository_that_the_server_lacks_is_an_error() {
    let (desk, server, url) = served();
    server.set_up_home(&desk.path("home"));
    desk.render(&[&url.replace("deploy.git", "absent.git")])
        .refuses(&["does not appear to be a git repository"]);
}

#[test]
fn a_missing_repository_is_not_taken_for_an_outage() {
    let (desk, server, url) = served();
    server.set_up_home(&desk.path("home"));
    desk.render(&[&url.replace("deploy.git", "missing.git")])
        .refuses(&["does not appear to be a git repository"])
        .never_mentions(&["cannot reach"]);
}
