//! A chart's dependency that cannot be fetched.

use super::*;

#[test]
fn only_a_transient_failure_to_fetch_a_dependency_is_retried_quickly() {
    let (world, server) = (World::new(), FileServer::start(Scheme::Http));
    for (name, status) in [("missing", 404), ("busy", 503)] {
        server.answer_with(&format!("/{name}/index.yaml"), status);
        let dependency =
            format!("dependencies: [{{name: a, repository: '{}'}}]", server.url(&format!("/{name}")));
        world
            .repo
            .put(&format!("{name}/moorline.yaml"), &[release(name, json!({}))])
            .write(&format!("{name}/Chart.yaml"), format!("{CHART}{dependency}"));
    }
    world.repo.push("Two charts");

    let requests = |name: &str| server.visits.to(&format!("{name}/index.yaml")).len();
    let daemon = world.daemon();
    daemon.eventually("both to fail", || {
        ["missing", "busy"].iter().all(|name| world.release_status(name).to_string().contains("index.yaml"))
    });
    let before = [requests("missing"), requests("busy")];
    daemon.eventually("two more tries", || requests("busy") >= before[1] + 2);
    assert_eq!(requests("missing"), before[0]);
}
