//! ApplicationSets on a real cluster.

use super::*;

#[test]
fn a_row_that_goes_is_deleted_but_a_generator_that_fails_or_gives_nothing_deletes_nothing() {
    let world = World::new();
    let set = set_of_folders(&world.namespace);
    let declare = |set: Value| world.repo.put("root/set.yaml", &[set]);
    for name in ["a", "b", "c"] {
        world.repo.put(&format!("apps/{name}/a.yaml"), &[config_map(name, "1")]);
    }
    declare(set.clone());
    push_and_sync(&world).exits(0);
    world.repo.remove("apps/c");
    push_and_sync(&world).exits(0).has_steps(&["delete ConfigMap/c"]);

    declare(set.clone().with("/spec/generators/0/git/directories/0/path", "["));
    push_and_sync(&world).exits(2).has_steps(&[]).mentions(&["spec.generators[0].git"]);

    // One of two generators is enough.
    let listed = json!({"list": {"elements": [{"path.basename": "a"}]}});
    let misspelt = set["spec"]["generators"][0].clone().with("/git/directories/0/path", "aps/*");
    declare(set.with("/spec/generators", json!([listed, misspelt])));
    push_and_sync(&world).exits(1).has_steps(&["hold ConfigMap/b"]);
    assert_eq!(world.managed("ConfigMap"), ["a", "b"]);
}

#[test]
fn a_rolling_sync_stops_at_a_step_that_fails() {
    let world = World::new();
    let step = |name: &str| json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [name]}]});
    let strategy = json!({"type": "RollingSync", "rollingSync": {"steps": [step("staging"), step("prod")]}});
    let set = set_of_folders(&world.namespace).with("/spec/strategy", strategy);
    world.repo.put("root/set.yaml", &[set.with("/spec/template/metadata/labels/app", "{{path.basename}}")]);
    let declare = |version: &str, image: &str| {
        world.repo.put("apps/staging/a.yaml", &[job(&format!("check-{version}"), image)]);
        world.repo.put("apps/prod/a.yaml", &[config_map("prod", version)]);
        push_and_sync(&world)
    };
    declare("1", image::GOOD).exits(0);
    declare("2", image::EXIT_1).falls_short();
    assert_eq!(world.setting("prod"), "1");
    declare("3", image::GOOD).exits(0);
    assert_eq!(world.setting("prod"), "3");
}
