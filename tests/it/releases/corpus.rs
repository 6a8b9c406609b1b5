//! Public kustomizations, charts and hooks, from the folder `MOORLINE_CORPUS`.

use std::path::PathBuf;

use super::*;

const TUTORIAL: &str = "documentation/modules/ROOT/examples/minikube";

fn entry(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus")).join(name)
}

/// One `sync` does what `diff` showed, and nothing is left to do after it. `count` includes hooks.
#[track_caller]
fn goes_in(world: &World, name: &str, spec: Value, count: usize, flags: &[&str]) {
    let repo = world.another_repo(&format!("{name}-{}", fastrand::u32(..)));
    repo.copy_in(&entry(name), ".").put("moorline.yaml", &[release(name, spec)]).push("Import");
    let command = |verb: &str| {
        world
            .moorline(&[verb, &repo.url(), "-n", &world.namespace, "-o", "json"])
            .deadline(Duration::from_secs(300))
    };

    let preview = command("diff").run().exits(1);
    let sync = command("sync").args(flags).run().exits(0);
    assert_eq!(sync.actions(), preview.actions());
    assert_eq!(sync.steps().len(), count, "{sync}");

    command("diff").run().exits(0);
    command("diff").arg("--full").run().exits(0);
    let mark = world.mark();
    command("sync").args(flags).run().exits(0).has_steps(&[]);
    world.managed_writes_since(mark).assert_none();
}

#[test]
#[ignore = "needs the corpus"]
fn kube_prometheus() {
    goes_in(&World::private(), "kube-prometheus", json!({}), 131, &["--no-wait"]);
}

#[test]
#[ignore = "needs the corpus"]
fn online_boutique() {
    let spec = json!({"path": "kustomize/tests/memorystore-with-all-components"});
    goes_in(&World::new(), "online-boutique", spec, 49, &["--no-wait"]);
}

/// Five of its seven hooks run both before and after.
#[test]
#[ignore = "needs the corpus"]
fn ingress_nginx() {
    let spec = json!({"path": "charts/ingress-nginx"});
    goes_in(&World::private(), "ingress-nginx", spec, 11 + 7 + 5, &["--no-wait"]);
}

#[test]
#[ignore = "needs the corpus"]
fn podinfo() {
    for overlay in ["dev", "staging", "production"] {
        goes_in(&World::new(), "podinfo", json!({"path": format!("deploy/overlays/{overlay}")}), 10, &[]);
    }
    for (values, count) in [("values.yaml", 2), ("values-prod.yaml", 6)] {
        let helm = json!({"valuesFiles": [format!("charts/podinfo/{values}")]});
        goes_in(&World::new(), "podinfo", json!({"path": "charts/podinfo", "helm": helm}), count, &[]);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn argocd_tutorial() {
    let path = |folder: &str| json!({"path": format!("{TUTORIAL}/{folder}")});
    goes_in(&World::new(), "argocd-tutorial", path("syncwaves-hooks/syncwaves-and-hooks"), 3, &[]);
    goes_in(&World::new(), "argocd-tutorial", path("welcome-php-yaml"), 3, &[]);
    let todo = path("todo-yaml").with("/exclude", json!(["todo-application.yaml"]));
    goes_in(&World::new(), "argocd-tutorial", todo, 9, &[]);
}

#[test]
#[ignore = "needs the corpus"]
fn flux_example() {
    for paths in [&[("apps/staging", 3), ("infrastructure/controllers", 6)][..], &[("apps/production", 3)]] {
        let world = World::light();
        world.repo.copy_in(&entry("flux-crds"), ".");
        world.deploy();
        for (path, count) in paths {
            goes_in(&world, "flux-example", json!({"path": path}), *count, &["--no-wait"]);
        }
    }
}
