//! The list, the grid, the tree and the graph say what is so.

use super::names;
use crate::{
    access::{OPERATOR, call, daemon_with_access, declare, user_with},
    fleets::{CANARY, Fleet, stages},
    support::*,
};

/// As another shard would publish it.
fn publish(world: &World, name: &str, spec: Value, status: Value) {
    let name = format!("other.{name}");
    world.api.apply("test", &world.state_namespace, &release(&name, spec));
    world.api.patch(
        "test",
        "Release",
        &world.state_namespace,
        &format!("{name}/status"),
        &json!({"status": status}),
    );
}

#[test]
fn an_error_stands_beside_its_commit_and_a_long_list_says_what_it_leaves_out() {
    let world = World::new();
    let many: Vec<_> = (0..25).map(|number| config_map(&format!("c{number}"), "1")).collect();
    declare(&world, "web", json!({}), &[config_map("web", "1")]);
    declare(&world, "web-admin", json!({"drift": {"mode": "report"}}), &many);
    let good = world.repo.push("A good commit");
    let daemon = world.daemon();
    daemon.eventually("the releases", || world.is_ready("web") && world.is_ready("web-admin"));
    for object in &many {
        world.edit("ConfigMap", name_of(object), json!({"data": {"key": "by hand"}}));
    }
    let browser = Browser::start();
    browser.open(&daemon.url());
    browser.sees("#rows tr:first-child", &["web-admin", "drift"]);

    browser.fill("#filter", "web");
    browser.press("Enter");
    eventually_eq(|| browser.texts("#release h1"), ["deploy / web"]);
    let filter = || browser.eval("[location.hash, document.getElementById('filter').value]");
    browser.eval("history.back()");
    eventually_eq(filter, json!(["#/?q=web", "web"]));
    browser.open("about:blank");
    browser.open(&format!("{}/#/?q=web&state=wary", daemon.url()));
    eventually_eq(|| names(&browser), ["deploy/web-admin"]);
    browser.click("#rows", "deploy/web-admin");
    browser.sees("[data-part=drift]", &["25 objects", "And 5 more"]);
    world.run(&["status"]).mentions(&["and 5 more"]);
    browser.click("#release", "← All releases");
    eventually_eq(filter, json!(["#/?q=web&state=wary", "web"]));

    browser.open(&format!("{}/#/", daemon.url()));
    let broken = world.repo.write("web/broken.yaml", "a: [").push("A broken commit");
    browser.sees("#rows tr:first-child", &["broken.yaml", &broken[..7], "A broken commit"]);
    assert!(!browser.texts("#rows tr")[0].contains(&good[..7]));
    browser.resize(400, 800);
    browser.sees("#rows td", &["broken.yaml", "invalid YAML"]);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.screenshot("list-phone");
    browser.resize(1280, 800);
    browser.click("#rows tr:first-child", "deploy/web");
    browser.sees("#release .notice", &["broken.yaml", &broken[..7]]);
    browser.sees(".facts", &[&good[..7]]);
    browser.screenshot("broken-commit");

    let unreadable = world.repo.write("web/moorline.yaml", "kind: [").push("An unreadable commit");
    browser.press("Escape");
    browser.sees(".repository .notice", &["web/moorline.yaml", &unreadable[..7], "An unreadable commit"]);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn the_totals_add_up_trees_nest_and_a_large_graph_keeps_its_names() {
    const PHASES: &str = "Installing Upgrading Paused Ready Degraded Failed Waiting Held Suspended Skipped RolledBack Deleting Uninstalled Unknown";
    const LONG: &str = "kube-prometheus-stack-for-the-payments-platform";
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("Deploy");
    let daemon = daemon_with_access(&world, json!({}));
    daemon.eventually("the release", || world.is_ready("deploy"));
    for phase in PHASES.split(' ') {
        publish(
            &world,
            &phase.to_lowercase(),
            json!({}),
            json!({"phase": phase, "message": format!("it is {phase}")}),
        );
    }
    for number in 0..150 {
        let spec = json!({"dependsOn": [format!("other/{LONG}-{}", number / 6)]});
        publish(&world, &format!("{LONG}-{}", number + 1), spec, json!({"phase": "Ready"}));
    }
    let team = &*world.namespace;
    for (kind, namespace, name, parent, phase) in [
        ("Kustomization", "flux-system", "flux-system", "flux-system", "Ready"),
        ("Kustomization", "flux-system", "apps", "flux-system", "Ready"),
        ("Kustomization", team, "shop", "apps", "Ready"),
        ("HelmRelease", team, "redis", "shop", "Failed"),
    ] {
        let declared_by = json!({"kind": kind, "namespace": namespace, "name": name});
        let status = json!({"phase": phase, "message": format!("it is {phase}"), "declaredBy": declared_by, "parent": format!("{parent}-0a1b2c3d")});
        publish(&world, &format!("{name}-0a1b2c3d"), json!({"namespace": team}), status);
    }

    // Rights follow the declaring object's namespace, and not the one that it deploys to.
    let list = call(&daemon, &user_with(&world, OPERATOR, team).token, "releases", None).success().json();
    let visible: Vec<_> =
        list["releases"].as_array().unwrap().iter().map(|it| json!([it["name"], it["parent"]])).collect();
    let expected = json!([
        ["deploy/deploy", null],
        ["other/redis-0a1b2c3d", "other/shop-0a1b2c3d"],
        ["other/shop-0a1b2c3d", null]
    ]);
    assert_eq!(json!(visible), expected);

    let browser = Browser::start();
    browser.open(&daemon.url());
    browser.sees("#provider[href*=fragment] + form", &[]);
    browser.fill("#token", crate::access::SHARED_TOKEN);
    browser.press("Enter");
    browser.sees(".tile.all", &["169"]);
    let totals: Vec<usize> =
        browser.texts(".tile:not(.all) strong").iter().map(|it| it.parse().unwrap()).collect();
    assert_eq!((totals.iter().sum::<usize>(), names(&browser).len()), (169, 169));
    browser.screenshot("phases");

    browser.click("#views", "Tree");
    browser.fill("#filter", "HelmRelease");
    browser
        .sees(".tree > li > ul > li > ul > li > ul > li", &[&format!("HelmRelease/{team}/redis"), "Failed"]);
    browser.screenshot("tree");
    browser.eval("document.querySelector('.tree .toggle').click()");
    assert_eq!(browser.texts(".tree a"), ["Kustomization/flux-system/flux-system"]);
    browser.sees(".tree", &["1 in trouble"]);

    browser.open(&format!("{}/#/?view=graph&focus=other/{LONG}-3", daemon.url()));
    browser.sees("#graph .node[aria-current]", &[&format!("{LONG}-3")]);
    assert_eq!(browser.texts("#graph .node").len(), 8);
    let right_of = |selector: &str| {
        format!(
            "Math.max(...[...node.querySelectorAll('{selector}')].map(it => it.getBoundingClientRect().right))"
        )
    };
    let fits = format!("node => {} < {} && {1} < innerWidth", right_of("text"), right_of("rect"));
    assert_eq!(browser.eval(&format!("[...document.querySelectorAll('#graph .node')].every({fits})")), true);
    browser.prefer("dark");
    browser.screenshot("large-graph");
    assert!(
        browser.complaints().iter().all(|it| it["entry"]["source"] == "network"),
        "{:?}",
        browser.complaints()
    );
}

#[test]
fn a_fleet_is_a_grid_that_marks_the_stage_that_is_moving() {
    let fleet = Fleet::new();
    let spec = stages(json!({}), json!({"maxParallel": 1}));
    fleet.declare(spec.clone(), "1");
    let daemon = fleet.daemon();
    daemon.eventually("the fleet", || fleet.phases() == ["Ready"; 3]);
    let browser = Browser::start();
    browser.open(&format!("{}/#/?view=fleets", daemon.url()));
    browser.sees(".grid tr", &["deploy/shop", "Rolled out"]);
    assert_eq!(browser.texts(".grid thead th"), ["Release", "canary", "eu", "us"]);

    fleet.declare(spec, "slow");
    browser.sees(".grid tr", &["Stage canary is rolling out", "Waiting"]);
    assert_eq!(browser.texts(".unit[aria-current] strong"), ["Upgrading"]);
    fleet.set_health(CANARY, "up");
    browser.sees(".grid tr", &["Stage rest is rolling out"]);
    assert_eq!(browser.texts(".unit[aria-current]").len(), 2);
    browser.screenshot("fleets");

    browser.click(".grid", "Ready");
    browser.sees("#release h1", &["shop@canary"]);
    browser.sees(".objects tr", &["ConfigMap", "web"]);
    browser.click(".facts", "deploy/shop");
    browser.sees("[data-part=fleet] .grid", &["Stage rest"]);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}
