//! Metrics, logs, and stopping.

use super::*;

#[test]
fn metrics_count_what_happened() {
    let (world, daemon) = running(&[config_map("a", "1"), config_map("b", "1"), service_account("c")]);
    world.repo.put_release("shop", &[config_map("a", "1"), service_account("c")]);
    deploy(&world, &daemon);
    expect_repair(&world, &daemon, "a");

    let exactly: [(&str, &[&str], f64); 8] = [
        ("moorline_objects_total", &[r#"kind="ConfigMap""#, r#"action="create""#], 2.0),
        ("moorline_objects_total", &[r#"kind="ServiceAccount""#], 1.0),
        ("moorline_objects_total", &[r#"action="delete""#], 1.0),
        ("moorline_drift_repairs_total", &[r#"repository="deploy""#], 1.0),
        ("moorline_release_ready", &[r#"release="shop""#], 1.0),
        ("moorline_lease_held", &[], 1.0),
        ("moorline_repository_failing", &[], 0.0),
        ("moorline_api_requests_total", &[r#"method="DELETE""#], world.calls().verb("delete").len() as f64),
    ];
    for (name, labels, wanted) in exactly {
        eventually_eq(|| (name, daemon.metric(name, labels)), (name, wanted));
    }
    daemon
        .eventually("three passes", || daemon.metric("moorline_passes_total", &[r#"result="done""#]) >= 3.0);
    assert!(daemon.metric("moorline_pass_duration_seconds_sum", &[]) > 0.0);
    assert!(daemon.metric("moorline_last_fetch_age_seconds", &[]) > 0.0);
    assert!(daemon.get("/metrics").body.ends_with("# EOF\n"));
}

#[test]
fn json_logs_tell_each_change_once_and_hold_no_secret() {
    let objects = [config_map("a", "1"), secret("login", "hunter2-value")];
    let (world, daemon) = running_with(json!({}), &objects, &["--log-format", "json"]);
    world.edit("Secret", "login", json!({"stringData": {"password": "edited-value"}}));
    daemon.wait_for_log("drift");
    deploy(&world, &daemon);

    let output =
        daemon.terminate().exits(0).never_mentions(&["hunter2", "aHVudGVyMi", "edited-value", "ZWRpdGVk"]);

    let lines: Vec<Value> = output.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ready: Vec<_> = lines.iter().filter(|line| line["phase"] == "Ready").collect();
    assert!(ready.len() == 1 && ready[0]["release"] == "deploy/shop", "{output}");
    assert_eq!(output.stdout, "");
}

#[test]
fn sigterm_in_the_middle_of_a_rollout_ends_cleanly_and_the_next_daemon_finishes_it() {
    let (world, daemon) = running(&[config_map("a", "1"), config_map("old", "1")]);
    world.repo.put_release("shop", &[config_map("a", "1"), deployment("web", image::GATED)]);
    push(&world, &daemon);

    daemon.terminate().exits(0).never_mentions(&["ERROR"]);
    assert!(world.exists("ConfigMap", "old"));

    let daemon = world.daemon();
    world.open_gate(image::GATED);
    daemon.eventually("the prune", || !world.exists("ConfigMap", "old"));
    wait_for_phase(&world, &daemon, "shop", "Ready");
}
