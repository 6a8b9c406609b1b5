//! From a change of state to a request at a receiver.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// A daemon, and the receiver of its notices.
struct Notified {
    world: World,
    receiver: FileServer,
    daemon: Daemon,
}

impl Notified {
    fn start(spec: Value, objects: &[Value]) -> Notified {
        let (mut world, receiver) = (World::new(), FileServer::start(Scheme::Https));
        world.trust_servers();
        world.repo.put_release("shop", objects).put("shop/moorline.yaml", &[release("shop", spec)]);
        let url = world.file("url", receiver.answer_with("/hook", 200));
        let config = json!({
            "repositories": [{"url": world.repo.url(), "namespace": world.namespace, "poll": "200ms"}],
            "notifications": [{"type": "webhook", "url": {"file": url}}],
        });
        let daemon = run_config(&world, &write_config(&world, config)).daemon();
        Notified { world, receiver, daemon }
    }

    fn notices(&self) -> Vec<Value> {
        let visits = self.receiver.visits.to("/hook");
        visits.iter().map(|visit| serde_json::from_slice(&visit.body).unwrap()).collect()
    }

    /// All that has come so far, in order.
    #[track_caller]
    fn expect(&self, events: &[&str]) -> Value {
        eventually_eq(
            || self.notices().iter().map(|notice| notice["event"].clone()).collect::<Vec<_>>(),
            events,
        );
        self.notices().pop().unwrap()
    }
}

#[test]
fn each_change_of_state_is_told_once() {
    let notified = Notified::start(json!({}), &[config_map("a", "1"), volume_claim("data")]);
    let Notified { world, daemon, .. } = &notified;

    let commit = deploy(world, daemon);
    let notice = notified.expect(&["deployed"]);
    assert_eq!(
        json!([notice["release"], notice["commit"], notice["revision"]]),
        json!(["deploy/shop", commit, 1])
    );

    deploy(world, daemon);
    expect_repair(world, daemon, "a");
    assert!(notified.expect(&["deployed", "drifted"])["message"].to_string().contains("kubectl-edit"));

    world.repo.write("shop/broken.yaml", "a: [");
    let commit = push(world, daemon);
    assert_eq!(notified.expect(&["deployed", "drifted", "failed"])["commit"], commit);

    push(world, daemon);
    set(&world.repo, "2").remove("shop/broken.yaml");
    deploy(world, daemon);
    let events = ["deployed", "drifted", "failed", "deployed", "held"];
    assert!(notified.expect(&events)["message"].to_string().contains("moorline approve"));

    daemon.terminate().exits(0);
    let restarted = run_config(world, world.path("config/config.yaml").to_str().unwrap()).daemon();
    deploy(world, &restarted);
    restarted.terminate().exits(0);
    notified.expect(&events);
}

#[test]
fn a_lasting_loss_of_health_is_told_once_and_so_is_the_recovery_across_a_restart() {
    let pod =
        object("v1", "Pod", "web").with("/spec/containers", json!([{"name": "main", "image": image::GOOD}]));
    let notified = Notified::start(json!({"drift": {"mode": "ignore"}}), &[pod]);
    let Notified { world, daemon, .. } = &notified;
    let commit = deploy(world, daemon);
    let run = |daemon: &Daemon, image: &str, phase: &str| {
        world
            .kubectl(&["set", "image", "pod/web", &format!("main={image}"), "-n", &world.namespace])
            .exits(0);
        wait_for_phase(world, daemon, "shop", phase);
    };

    run(daemon, image::MISSING, "Degraded");
    run(daemon, image::GOOD, "Ready");
    run(daemon, image::CRASH_LOOP, "Degraded");
    let notice = notified.expect(&["deployed", "degraded"]);
    assert!(
        notice["message"].to_string().contains("keeps crashing") && notice["commit"] == commit,
        "{notice}"
    );

    run(daemon, image::GOOD, "Ready");
    daemon.terminate().exits(0);
    let _restarted = run_config(world, world.path("config/config.yaml").to_str().unwrap()).daemon();
    notified.expect(&["deployed", "degraded", "recovered"]);
}

#[test]
fn no_notice_holds_a_secrets_value() {
    let notified = Notified::start(json!({}), &[secret("login", "old-quince")]);
    let Notified { world, daemon, .. } = &notified;
    deploy(world, daemon);

    world.edit("Secret", "login", json!({"stringData": {"password": "edited-medlar"}}));
    notified.expect(&["deployed", "drifted"]);
    let unencoded = object("v1", "Secret", "login").with("/data/password", "new-loquat!");
    world.repo.put_release("shop", &[unencoded]);
    push(world, daemon);
    assert!(notified.expect(&["deployed", "drifted", "failed"])["message"].to_string().contains("login"));

    let said = json!(notified.notices()).to_string();
    for value in ["old-quince", "edited-medlar", "new-loquat"] {
        assert!(!said.contains(value) && !said.contains(&BASE64_STANDARD.encode(value)), "{said}");
    }
}

#[test]
fn a_rollback_names_the_commit_that_was_given_up() {
    let notified = Notified::start(json!({"onFailure": "rollback"}), &[config_map("a", "1")]);
    let Notified { world, daemon, .. } = &notified;
    deploy(world, daemon);

    world.repo.put("shop/job.yaml", &[job("migrate", image::EXIT_1)]);
    let bad = push(world, daemon);

    let notice =
        eventually_some("a notice", || notified.notices().into_iter().find(|it| it["event"] == "rolledBack"));
    assert_eq!(json!([notice["commit"], notice["revision"]]), json!([bad, 1]));
}

#[test]
fn a_receiver_that_stalls_delays_no_deploy_and_hears_of_each_later() {
    let notified = Notified::start(json!({}), &[config_map("a", "1")]);
    let Notified { world, daemon, receiver } = &notified;
    receiver.stall.set(true);

    for value in ["1", "2", "3"] {
        set(&world.repo, value);
        deploy(world, daemon);
    }
    receiver.stall.set(false);

    let revisions = || {
        let mut revisions: Vec<_> =
            notified.notices().iter().map(|notice| notice["revision"].clone()).collect();
        revisions.dedup();
        revisions
    };
    eventually_eq(revisions, [1, 2, 3]);
}

#[test]
fn a_repository_that_cannot_be_fetched_is_told_once_and_so_is_its_return() {
    let notified = Notified::start(json!({}), &[config_map("a", "1")]);
    let Notified { world, daemon, .. } = &notified;
    deploy(world, daemon);
    let away = world.path("away");

    std::fs::rename(&world.repo.remote, &away).unwrap();
    let notice = notified.expect(&["deployed", "failed"]);
    assert_eq!(
        json!([notice["repository"], notice["release"], notice["commit"]]),
        json!(["deploy", null, null])
    );
    let failures = || daemon.metric("moorline_fetches_total", &[r#"result="error""#]);
    let so_far = failures();
    daemon.eventually("another try", || failures() > so_far);

    std::fs::rename(&away, &world.repo.remote).unwrap();
    notified.expect(&["deployed", "failed", "deployed"]);
}

#[test]
fn a_hold_is_not_told_again_after_each_slow_rollout() {
    let notified = Notified::start(json!({}), &[config_map("a", "1"), volume_claim("data")]);
    let Notified { world, daemon, .. } = &notified;
    deploy(world, daemon);
    set(&world.repo, "2");
    deploy(world, daemon);
    notified.expect(&["deployed", "deployed", "held"]);

    world.repo.put("shop/web.yaml", &[deployment("web", image::GATED)]);
    push(world, daemon);
    wait_for_phase(world, daemon, "shop", "Upgrading");
    world.open_gate(image::GATED);
    wait_for_phase(world, daemon, "shop", "Ready");

    daemon.terminate().exits(0);
    notified.expect(&["deployed", "deployed", "held", "deployed"]);
}
