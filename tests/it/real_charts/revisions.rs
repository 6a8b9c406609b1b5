//! `.Release.Revision`

use super::*;

fn declare(world: &World, value: &str) {
    let objects =
        [job("migrate-{{ .Release.Revision }}", image::GOOD), config_map("setting", "{{ .Values.a }}")];
    declare_chart(world, json!({"a": value}), &yaml(&objects));
    let inner = config_map("inner", "{{ with .Release }}{{ add .Revision 100 }}{{ end }}");
    world
        .repo
        .write("chart/charts/inner/Chart.yaml", CHART.replace("web", "inner"))
        .put("chart/charts/inner/templates/deep/down/map.yaml", &[inner]);
}

#[track_caller]
fn deploy(world: &World, helm: tools::Tool, value: &str, number: u32) {
    declare(world, value);
    world.repo.push("Change a value");
    run_with(world, "sync", helm).exits(0);
    assert_eq!(world.managed("Job"), [format!("migrate-{number}")]);
    assert_eq!(world.setting("inner"), (number + 100).to_string());
}

#[test]
fn the_number_rises_with_each_change_and_only_then() {
    let world = World::new();
    deploy(&world, tools::HELM, "one", 1);
    deploy(&world, tools::HELM, "two", 2);

    world.repo.write("chart/templates/_helpers.tpl", "{{/* Renders nothing */}}").push("Comment");
    world.clear_cache();
    world.assert_converged();

    declare(&world, "one");
    world.repo.remove("chart/templates/_helpers.tpl").push("Revert");
    assert!(world.diff().exits(1).actions().contains(&"create Job/migrate-3".to_owned()));
    world.sync().exits(0);
    assert_eq!(world.managed("Job"), ["migrate-3"]);
}

#[test]
fn the_number_carries_on_from_helms_own_record() {
    for helm in HELMS {
        let world = World::new();
        declare(&world, "one");
        let chart = format!("{}/chart", world.repo.folder());
        for _ in 0..2 {
            let upgrade = ["upgrade", "--install", "shop", &chart, "-n", &world.namespace];
            world.tool(helm).args(&upgrade).run().exits(0);
        }
        deploy(&world, helm, "two", 3);

        world.kubectl(&["delete", "secrets", "-l", "owner=helm"]);
        run_with(&world, "diff", helm).exits(0);
        deploy(&world, helm, "three", 4);
    }
}
