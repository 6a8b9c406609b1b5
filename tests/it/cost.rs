//! Cost follows the change, not the size.

use crate::support::*;

#[test]
fn a_one_object_commit_among_a_thousand_costs_a_new_process_at_most_forty_requests() {
    let world = World::light();
    for name in (0..250).map(|number| format!("app-{number}")) {
        world.repo.put(&format!("{name}.yaml"), &app(&name, "1"));
    }
    world.repo.push("A thousand objects");
    // This plane has no controller to report on the Deployments.
    assert_eq!(world.sync_with(&["--no-wait"]).exits(0).steps().len(), 1000);
    for deployment in world.list("Deployment") {
        let done = json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"});
        let conditions = json!([{"type": "Available", "status": "True"}, done]);
        let status = json!({"status": {"observedGeneration": 1, "conditions": conditions}});
        world.patch_as("controller", "Deployment", &format!("{}/status", name_of(&deployment)), status);
    }

    world.repo.put("app-117.yaml", &app("app-117", "2")).push("One line");

    for (verb, exit) in [("diff", 1), ("sync", 0)] {
        world.clear_cache();
        let mark = world.mark();
        world.on_repo(verb).args(&["-o", "json"]).run().exits(exit).has_steps(&["update ConfigMap/app-117"]);
        world.calls_since(mark).assert_at_most(40);
    }
    assert_eq!(world.setting("app-117"), "2");
}

#[test]
fn unchanged_objects_get_a_dry_run_only_with_full() {
    let world = World::new();
    world.repo.put("all.yaml", &[config_map("a", "1"), deployment("web", image::GOOD)]);
    world.deploy();

    let mark = world.mark();
    world.diff().exits(0);
    world.calls_since(mark).dry_runs().assert_none();

    world.diff_with(&["--full"]).exits(0);
    assert_eq!(world.calls_since(mark).dry_runs().len(), 2);
}
