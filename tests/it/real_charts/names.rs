//! Release names that are too long for Helm.

use super::*;

#[test]
fn a_chart_deep_in_a_repository_deploys_under_a_name_that_helm_takes() {
    let world = World::new();
    let folder = "platform/clusters/production/europe-west/applications/storefront/charts";
    for name in ["web-a", "web-b"] {
        world.repo.write(&format!("{folder}/{name}/Chart.yaml"), CHART).put(
            &format!("{folder}/{name}/templates/job.yaml"),
            &[job("{{ .Release.Name }}-migration", image::GOOD)],
        );
    }
    world.repo.push("Two charts");

    for (name, helm) in ["web-a", "web-b"].into_iter().zip(HELMS) {
        let run = |verb| world.on_repo(verb).args(&["--path", &format!("{folder}/{name}")]).tool(helm).run();
        run("sync").exits(0);
        run("diff").exits(0);
    }
    assert_eq!(world.managed("Job").len(), 2);
}

#[test]
fn a_name_that_helm_takes_stays() {
    let world = World::new();
    let names = ["a".repeat(53), "a".repeat(54)];
    let releases = names.each_ref().map(|name| release(name, json!({"path": "chart"})));
    declare_chart(&world, json!({}), &yaml(&[config_map("{{ .Release.Name }}", "1")]));
    world.repo.put("moorline.yaml", &releases);

    let objects = offline(&world.repo.work).args(&["render", "."]).run().exits(0).documents();
    assert_eq!(name_of(&objects[0]), names[0]);
    // The shortened name is in deployed objects, so it can never change.
    assert_eq!(name_of(&objects[1]), format!("{}-cb46a44d", "a".repeat(31)));
}
