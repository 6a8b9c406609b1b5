//! What makes the daemon read its source.

use std::io::{BufRead, BufReader, Write};

use hmac::{Hmac, KeyInit, Mac};

use super::*;

const SECRET: &str = "webhook-secret-value";

fn sign(secret: &str, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body);
    hex::encode(mac.finalize().into_bytes())
}

/// Each forge's way to prove that it knows `secret`.
fn proofs(secret: &str, body: &str) -> [(&'static str, String); 6] {
    [
        ("X-Hub-Signature", format!("sha256={}", sign(secret, body))),
        ("X-Hub-Signature-256", format!("sha256={}", sign(secret, body))),
        ("X-Gitea-Signature", sign(secret, body)),
        ("X-Forgejo-Signature", sign(secret, body)),
        ("X-Gitlab-Token", secret.to_owned()),
        ("Authorization", format!("Bearer {secret}")),
    ]
}

/// A daemon that hears of commits only by webhook.
fn behind_a_server(world: &World, server: &GitServer) -> Daemon {
    let run = world.moorline(&["run", &server.url(&world.repo), "-n", &world.namespace]).args(&NO_POLL);
    run.env("MOORLINE_WEBHOOK_SECRET", SECRET).daemon()
}

fn hooked() -> (World, GitServer, Daemon) {
    let world = World::new();
    set(&world.repo, "first").push("First");
    let server = GitServer::public(&world.repo);
    let daemon = behind_a_server(&world, &server);
    daemon.eventually("the first deploy", || world.is_ready("shop"));
    (world, server, daemon)
}

fn call(daemon: &Daemon) {
    assert_eq!(daemon.post("/webhook/deploy", &[("X-Gitlab-Token", SECRET)], "").status, 202);
}

fn fetches(daemon: &Daemon) -> f64 {
    daemon.metric("moorline_fetches_total", &[])
}

#[test]
fn a_push_to_a_local_repository_deploys_with_no_poll_also_after_its_refs_are_packed() {
    let (world, daemon) = running(&[config_map("a", "1")]);
    for value in ["2", "3"] {
        set(&world.repo, value).push("Change");
        wait_for_setting(&world, &daemon, "a", value);
        run(git().current_dir(&world.repo.remote).args(["gc", "--quiet"]));
    }
}

#[test]
fn a_save_in_a_folder_deploys_also_outside_the_path_and_in_a_new_sub_folder() {
    let world = World::new();
    let declaration = release("shop", json!({"path": "../../apps"}));
    world.repo.put("clusters/prod/moorline.yaml", &[declaration]).put("apps/a.yaml", &[config_map("a", "1")]);
    let source = ["run", world.repo.folder(), "--path", "clusters/prod", "-n", &world.namespace];
    let daemon = world.moorline(&source).args(&NO_POLL).daemon();
    wait_for_setting(&world, &daemon, "a", "1");

    world.repo.put("apps/.a.yaml.swp", &[config_map("a", "2")]).rename("apps/.a.yaml.swp", "apps/a.yaml");
    wait_for_setting(&world, &daemon, "a", "2");

    for _ in 0..2 {
        for value in ["1", "2"] {
            world.repo.put("apps/more/b.yaml", &[config_map("b", value)]);
            wait_for_setting(&world, &daemon, "b", value);
        }
        world.repo.remove("apps/more");
        daemon.eventually("b to be pruned", || !world.exists("ConfigMap", "b"));
    }
}

#[test]
fn files_in_a_folder_that_are_no_input_start_no_round() {
    let world = World::new();
    set(&world.repo, "1").write("notes.log", "one");
    let source = ["run", world.repo.folder(), "-n", &world.namespace, "--cache-dir", ".cache"];
    let daemon = world.moorline(&source).args(&NO_POLL).in_folder(&world.repo.work).daemon();
    daemon.eventually("the first deploy", || world.is_ready("shop"));
    let (rounds, before) = (|| daemon.logs().matches("read the source").count(), fetches(&daemon));
    let rounds_before = rounds();

    world.repo.write("notes.log", "two");
    daemon.eventually("a look at the folder", || fetches(&daemon) > before);
    expect_repair(&world, &daemon, "a");

    assert_eq!(rounds(), rounds_before);
    assert!(fetches(&daemon) <= before + 2.0, "its own reads prompt it");
}

#[test]
fn a_webhook_from_each_forge_prompts_a_fetch_and_its_body_is_not_believed() {
    let (world, _server, daemon) = hooked();
    let body = json!({"ref": "refs/heads/other", "after": world.repo.head()}).to_string();
    for (header, proof) in proofs(SECRET, &body) {
        set(&world.repo, header).push("Change");
        assert_eq!(daemon.post("/webhook/deploy", &[(header, &proof)], body.clone()).status, 202, "{header}");
        wait_for_setting(&world, &daemon, "a", header);
    }
}

#[test]
fn a_webhook_without_proof_or_past_the_limit_fetches_nothing() {
    let (_world, server, daemon) = hooked();
    let visits = server.visits.all().len();

    let for_another_body = proofs(SECRET, "other").into_iter().take(3);
    let malformed = [("X-Hub-Signature-256", "sha256="), ("X-Gitlab-Token", ""), ("Authorization", SECRET)];
    let malformed = malformed.map(|(header, proof)| (header, proof.to_owned()));
    for (header, proof) in proofs("wrong", "{}").into_iter().chain(for_another_body).chain(malformed) {
        assert_eq!(
            daemon.post("/webhook/deploy", &[(header, &proof)], "{}").status,
            401,
            "{header}: {proof}"
        );
    }
    assert_eq!(daemon.post("/webhook/deploy", &[], "{}").status, 401);
    assert_eq!(daemon.post("/webhook/other", &[("X-Gitlab-Token", SECRET)], "").status, 404);
    assert_eq!(daemon.get("/webhook/deploy").status, 405);
    // Only the head is sent, so the refusal cannot have waited for the body.
    let mut connection = std::net::TcpStream::connect(daemon.url().trim_start_matches("http://")).unwrap();
    let head = format!("Host: a\r\nX-Gitlab-Token: {SECRET}\r\nContent-Length: {}", (25 << 20) + 1);
    write!(connection, "POST /webhook/deploy HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    assert_eq!(BufReader::new(connection).lines().next().unwrap().unwrap(), "HTTP/1.1 413 Payload Too Large");

    throughout(Duration::from_millis(300), "no fetch", || server.visits.all().len() == visits);
    assert!(!daemon.logs().contains(SECRET));
}

#[test]
fn the_webhook_route_is_off_until_the_config_names_a_secret_which_can_be_rotated() {
    let world = World::new();
    let (_repo, entry) = listed_repo(&world, "one");
    let file = write_config(&world, json!({"repositories": [entry]}));
    let daemon = run_config(&world, &file).env("MOORLINE_WEBHOOK_SECRET", "").daemon();
    let call = |token| daemon.post("/webhook/one", &[("X-Gitlab-Token", token)], "").status;
    assert_eq!(call(""), 404);

    world.file("config/secret", "old\n");
    write_config(&world, json!({"repositories": [entry.with("/webhookSecret/file", "secret")]}));
    eventually_eq(|| call("old"), 202);

    world.file("config/secret", "new\n");
    assert_eq!([call("old"), call("new")], [401, 202]);
}

#[test]
fn a_burst_of_pushes_and_webhooks_makes_one_revision_and_one_fetch_serves_all_releases() {
    let (world, server, daemon) = hooked();
    let (downloads, looks, visits) = (server.fetches(), fetches(&daemon), server.visits.all().len());
    server.stall.set(true);
    call(&daemon);
    eventually("a fetch to be under way", || server.visits.all().len() > visits);

    for value in ["1", "2", "3", "4", "last"] {
        set(&world.repo, value).put_release("other", &[config_map("b", value)]).push("Change");
        (0..4).for_each(|_| call(&daemon));
    }
    server.stall.set(false);

    daemon
        .eventually("the last commit", || world.is_ready("other") && status(&world, "shop")["revision"] == 2);
    assert_eq!([world.setting("a"), world.setting("b")], ["last", "last"]);
    eventually_eq(|| fetches(&daemon), looks + 2.0);
    assert_eq!(server.fetches(), downloads + 1);
}

#[test]
fn a_replica_that_stands_by_passes_a_webhook_on() {
    let (world, server, holder) = hooked();
    let standby = behind_a_server(&world, &server);
    standby.wait_for_log("standing by");

    set(&world.repo, "2").push("Change");
    call(&standby);

    wait_for_setting(&world, &holder, "a", "2");
    assert_eq!(fetches(&standby), 0.0);
}
