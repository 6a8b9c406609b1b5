//! A daemon that is given less than everything.

use super::*;

const VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn grant(world: &World, user: &User, namespace: &str, rules: &[Value]) {
    world.api.apply("test", namespace, &rbac("Role", "moorline").with("/rules", rules));
    let bound = binding("RoleBinding", "moorline", "moorline", &user.name).with("/roleRef/kind", "Role");
    world.api.apply("test", namespace, &bound);
}

#[test]
fn the_rights_that_the_manual_lists_are_enough() {
    let mut world = World::new();
    let user = world.plane.new_user();
    let prepared = world.file("crds.yaml", world.run(&["install", "--crds"]).exits(0).stdout);
    world
        .tool(tools::KUBECTL)
        .args(&["apply", "--server-side", "--force-conflicts", "-f", &prepared])
        .run()
        .exits(0);
    let status_objects = ["releases", "releases/status", "repositories", "repositories/status"];
    let at_home = [
        rule("", &["secrets"], &VERBS),
        rule("coordination.k8s.io", &["leases"], &VERBS),
        rule("moorline.dev", &status_objects, &VERBS),
        rule("", &["events"], &["create"]),
    ];
    let at_work = [
        rule("", &["configmaps"], &VERBS),
        rule("apps", &["deployments"], &VERBS),
        rule("batch", &["jobs"], &VERBS),
        rule("", &["pods", "pods/log"], &["get", "list"]),
    ];
    grant(&world, &user, &world.state_namespace, &at_home);
    grant(&world, &user, &world.namespace, &at_work);
    world.act_as(user);
    world.repo.put_release("shop", &[config_map("a", "1"), deployment("web", image::GOOD)]);

    let daemon = world.daemon();
    deploy(&world, &daemon);
    expect_repair(&world, &daemon, "a");
    world.run(&["suspend", "shop"]).exits(0);
    world.run(&["resume", "shop"]).exits(0);
    set(&world.repo, "2");
    deploy(&world, &daemon);
    daemon.eventually("the prune", || !world.exists("Deployment", "web"));
    let hook = job("migrate", image::EXIT_1).annotated("moorline.dev/hook", "pre-sync").logging("it broke");
    world.repo.put("shop/hook.yaml", &[hook]).push("Migrate");
    daemon.wait_for_log("it broke");

    assert!(!world.api.list("Event", &world.state_namespace, "").is_empty());
    daemon.terminate().exits(0).never_mentions(&["forbidden"]);
}

#[test]
fn commands_reach_a_daemon_with_no_right_to_secrets() {
    // So many holds that they do not fit in one answer.
    let bulk = (0..130).map(|number| config_map(&format!("{}-{number}", "x".repeat(200)), "1"));
    let objects: Vec<_> = bulk.chain([config_map("a", "1"), volume_claim("data")]).collect();
    let (mut world, daemon) = running(&objects);
    set(&world.repo, "2");
    deploy(&world, &daemon);
    let user = world.plane.new_user();
    let rules = [
        rule("moorline.dev", &["releases", "repositories"], &["get", "list"]),
        rule("moorline.dev", &["repositories"], &["patch"]),
        rule("coordination.k8s.io", &["leases"], &["get", "list"]),
    ];
    grant(&world, &user, &world.state_namespace, &rules);
    world.act_as(user);
    eventually("the binding to count", || world.run(&["status"]).code == Some(1));
    let ask = |args: &[&str]| world.moorline(args).args(&["-o", "json"]).run();

    assert_eq!(ask(&["approve", "shop"]).exits(2).mentions(&["--yes"]).steps().len(), 131);
    ask(&["approve", "shop", "PersistentVolumeClaim/data", "--yes"]).exits(1);
    assert_eq!(world.managed("ConfigMap").len(), 131);
    ask(&["approve", "shop", "--yes"]);
    daemon.eventually("the deletes", || world.managed("ConfigMap") == ["a"]);
    daemon.eventually("the claim to go", || !world.exists("PersistentVolumeClaim", "data"));

    set(&world.repo, "3");
    deploy(&world, &daemon);
    ask(&["rollback", "shop"]).exits(0).has_steps(&["update ConfigMap/a"]);
    assert_eq!(world.setting("a"), "2");
    // With its revision named, the request goes back only once however often it is carried out.
    daemon.wait_for_log(r#""revision":2"#);
    ask(&["resume", "shop"]).exits(0);
    assert_eq!(world.setting("a"), "3");
    ask(&["suspend", "--all"]).exits(0);
    ask(&["status", "shop"]).exits(1).mentions(&["Suspended"]);
    ask(&["resume", "--all"]).exits(0);

    ask(&["uninstall", "shop"]).exits(2).has_steps(&["delete ConfigMap/a"]).mentions(&["--yes"]);
    world.uid("ConfigMap", "a");
    ask(&["uninstall", "--repository", "deploy", "--yes"]).exits(0).has_steps(&["delete ConfigMap/a"]);

    daemon.terminate().exits(0);
    ask(&["resume", "shop"]).exits(2).mentions(&["no daemon runs deploy", "Secrets"]);
}

#[test]
fn with_release_it_writes_only_that_one() {
    let world = World::new();
    world.repo.put_release("shop", &[config_map("a", "1")]).put_release("blog", &[config_map("b", "1")]);

    let daemon = world.daemon_with(&["--release", "shop"]);
    deploy(&world, &daemon);
    expect_repair(&world, &daemon, "a");

    assert_eq!(world.managed("ConfigMap"), ["a"]);
}
