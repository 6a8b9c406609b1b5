//! The repository under `examples/`, which the demo deploys.

use std::path::Path;

use crate::support::*;

#[test]
fn both_environments_of_the_example_deploy_side_by_side_and_settle() {
    let world = World::new();
    world.repo.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/repository"), ".").push("First");

    let labels = json!({"env": "production", "ring": "0"});
    let clusters =
        json!({"clusters": [{"name": "canary", "kubeconfig": world.kubeconfig, "labels": labels}]});
    let config = world.file("config.yaml", yaml(&[clusters]));

    for (environment, replicas) in [("staging", 1), ("production", 3)] {
        let path = ["--path", &format!("clusters/{environment}"), "--config", &config];
        let namespace = format!("shop-{environment}");
        let mark = world.mark();

        world.sync_with(&[&path[..], &["--approve"]].concat()).exits(0);

        let mut order: Vec<_> =
            world.managed_writes_since(mark).iter().map(|call| call.resource.clone()).collect();
        order.retain(|resource| ["statefulsets", "jobs", "deployments"].contains(&resource.as_str()));
        order.dedup();
        assert_eq!(order[..3], ["statefulsets", "jobs", "deployments"]);
        let shop = world.api.get("Deployment", &namespace, "shop").unwrap();
        assert_eq!(shop["status"]["availableReplicas"], replicas);
        world.diff_with(&path).exits(0);
    }
}
