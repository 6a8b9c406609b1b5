//! Warnings that repeat.

use crate::support::*;

#[test]
fn a_warning_about_many_objects_is_printed_once_with_a_count() {
    const WARNING: &str = "deprecated since";
    let world = World::new();
    let warned = |number| {
        deployment(&format!("web-{number}"), image::GOOD)
            .with("/spec/replicas", 0)
            .with("/spec/template/spec/nodeSelector", json!({"beta.kubernetes.io/os": "linux"}))
    };
    let workloads: Vec<_> = (0..12).map(warned).collect();
    world.repo.put_release("plain", &workloads[..7]).put_release("overlay", &workloads[7..]);
    world.repo.write("overlay/kustomization.yaml", "resources: [objects.yaml]").push("Add workloads");

    for format in ["text", "markdown"] {
        let output =
            world.on_repo("diff").args(&["-o", format]).run().exits(1).mentions(&["(12 times; also"]);
        assert_eq!(output.text().matches(WARNING).count(), 1, "{output}");
    }
    assert_eq!(world.diff().stdout.matches(WARNING).count(), 12);
    let daemon = world.daemon();
    daemon.wait_for_log("(7 times; also");
    daemon.wait_for_log("(5 times; also");
}
