//! The dashboard in a real browser.

mod acting;
mod views;

use crate::{
    access::{self, declare},
    support::*,
};

fn names(browser: &Browser) -> Vec<String> {
    browser.texts("#rows a")
}

#[test]
fn the_page_follows_releases_as_they_deploy_fail_drift_and_wait() {
    let world = World::new();
    let server = GitServer::public(&world.repo);
    let declare = |name: &str, needs: &[&str], objects: &[Value]| {
        let drift = if name == "ingress" { "report" } else { "correct" };
        let spec =
            json!({"dependsOn": needs, "drift": {"mode": drift}, "health": {"wait": name != "database"}});
        declare(&world, name, spec, objects);
    };
    declare("certificates", &[], &[config_map("certificates", "1")]);
    declare("ingress", &["certificates"], &[config_map("ingress", "1")]);
    declare("database", &[], &[config_map("database", "1"), volume_claim("old-data")]);
    declare("payments", &["database"], &[deployment("payments", image::GOOD)]);
    declare("shop", &["ingress", "payments"], &[config_map("shop", "1"), secret("shop", "hunter2")]);
    declare("search", &["ingress", "database"], &[config_map("search", "1")]);
    let first = world.repo.push("Set up the shop");
    let daemon = world
        .moorline(&["run", &server.url(&world.repo), "-n", &world.namespace, "--poll", "200ms"])
        .daemon();
    daemon.get("/healthz").success();
    let browser = Browser::start();
    browser.open(&daemon.url());
    browser.sees(".tile.good", &["6"]);
    browser.sees("#rows tr", &["deploy/shop", "Ready", &first[..7], "Set up the shop"]);
    assert_eq!(browser.texts("#rows time").len(), 6);
    browser.click("#views", "Dependencies");
    browser.sees("#graph .node", &["shop"]);
    let left_of = |name: &str| {
        let node = format!("document.querySelector('#graph a[href$=\"/{name}\"]')");
        browser.eval(&format!("{node}.getBoundingClientRect().left")).as_f64().unwrap()
    };
    assert!(left_of("database") < left_of("payments") && left_of("payments") < left_of("shop"));
    assert_eq!(browser.texts("#graph .edge").len(), 6);
    browser.screenshot("graph");
    browser.click("#views", "List");

    declare("database", &[], &[config_map("database", "1")]);
    world.repo.push("Retire the old volume");
    browser.sees("#rows tr", &["deploy/database", "1 held"]);
    world.edit("ConfigMap", "ingress", json!({"data": {"key": "by hand"}}));
    world.patch_as("night-shift", "ConfigMap", "search", json!({"data": {"key": "by hand"}}));
    declare("payments", &["database"], &[deployment("payments", image::MISSING)]);
    declare("shop", &["ingress", "payments"], &[config_map("shop", "2"), secret("shop", "hunter3")]);
    world.repo.push("Take payments in euros");
    browser.sees("#rows tr", &["deploy/shop", "Waiting", "payments"]);
    browser.sees("#rows tr", &["deploy/ingress", "drift"]);
    browser.sees("#rows tr", &["deploy/payments", "ImagePullBackOff"]);
    let background = |scheme: &str| {
        browser.prefer(scheme);
        browser.screenshot(&format!("overview-{scheme}"));
        browser.eval("getComputedStyle(document.body).backgroundColor")
    };
    assert_ne!(background("dark"), background("light"));

    // From here on, by keyboard alone.
    let open = |name: &str| {
        browser.press("Escape");
        browser.sees("#rows", &["deploy/"]);
        browser.press("/");
        format!("deploy/{name}").chars().for_each(|key| browser.press(&key.to_string()));
        assert!(names(&browser).contains(&format!("deploy/{name}")) && names(&browser).len() < 6);
        eventually("the arrow key to reach it", || {
            browser.press("ArrowDown");
            browser.eval("document.activeElement.textContent") == format!("deploy/{name}")
        });
        browser.press("Enter");
        browser.sees("#release h1", &[name]);
    };
    open("shop");
    browser.sees(".diff .removed", &["key: \"1\""]);
    browser.sees(".diff .added", &["key: \"2\""]);
    browser.sees(".step", &["Secret", "(hidden, new value)"]);
    browser.sees(".objects tr", &["ConfigMap", "shop", "Ready"]);
    assert!(!browser.texts("main")[0].contains("hunter") && world.setting("shop") == "1");
    browser.screenshot("pending");
    open("payments");
    browser.sees(".objects tr", &["Deployment", "payments", "Progressing"]);
    browser.sees(".history tr", &["in force", "Take payments in euros"]);
    browser.sees(".history tr", &["Deployed", "Set up the shop"]);
    open("database");
    browser.sees(".holds tr", &["PersistentVolumeClaim", "old-data"]);
    browser.sees("[data-part=holds]", &["moorline approve deploy/database", "--keep"]);
    assert_eq!(browser.texts(".actions button"), [] as [&str; 0]);
    browser.sees(".step", &["hold", "old-data"]);
    browser.screenshot("held");
    open("search");
    browser.sees(".drift tr", &["Repaired", "data.key", "night-shift"]);
    open("ingress");
    browser.sees(".drift tr", &["Drifted", "data.key", "kubectl-edit"]);
    browser.prefer("dark");
    browser.screenshot("drift");
    browser.resize(400, 800);
    browser.screenshot("narrow");
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);

    assert_eq!(browser.complaints(), [] as [Value; 0]);
    assert!(
        browser.requested_urls().iter().all(|url| url.starts_with(&daemon.url()) || url.starts_with("data:"))
    );
    daemon.terminate().exits(0);
    browser.sees("#errors", &["out of date"]);
}

#[test]
fn markup_in_commits_and_manifests_stays_text() {
    const MARKUP: &str = "</td></script><img id=injected src=x onerror=\"window.injected=1\">";
    let world = World::new();
    let role = world.unique("<b id=injected>");
    declare(&world, "app", json!({}), &[config_map("a", "1"), rbac("Role", &role)]);
    world.repo.push(&format!("{MARKUP} \u{202e}reversed"));
    let daemon = world.daemon();
    daemon.eventually("the release", || world.is_ready("app"));
    world.run(&["suspend", "app", "--reason", MARKUP]).exits(0);
    world.repo.put("app/objects.yaml", &[config_map("a", MARKUP), rbac("Role", &role)]).push(MARKUP);

    let browser = Browser::start();
    let is_inert = || {
        assert_eq!(
            browser.eval("[window.injected, document.getElementById('injected')]"),
            json!([null, null])
        );
        assert_eq!(browser.complaints(), [] as [Value; 0]);
    };
    browser.open(&daemon.url());
    browser.sees("#rows tr", &[&format!("suspended ({MARKUP})"), &format!("{MARKUP} \\u{{202e}}reversed")]);
    browser.sees(".repository", &[MARKUP]);
    is_inert();
    browser.open(&format!("{}/#/releases/deploy/app", daemon.url()));
    browser.sees(".diff .added", &["<img id=injected src=x"]);
    browser.sees(".objects", &[&role]);
    browser.sees(".history", &[MARKUP]);
    is_inert();

    let assigned = "try { document.body.innerHTML = '<b>'; 'allowed' } catch (error) { error.name }";
    assert_eq!(browser.eval(assigned), "TypeError", "the policy should stop a later mistake too");
}

#[test]
fn a_thousand_releases_cost_one_list_and_a_change_redraws_one_row() {
    let world = World::light();
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("Deploy");
    let daemon = world.daemon();
    daemon.eventually("the release", || world.is_ready("deploy"));
    // As another shard would publish them, with a cycle and a dependency that does not exist.
    let publish = |number: usize| {
        let needs = if number == 0 {
            vec!["big/r1".into(), "gone/away".into()]
        } else {
            vec![format!("big/r{}", number / 8)]
        };
        let listed = release(&format!("big.r{number}"), json!({"dependsOn": needs}));
        world.api.apply("test", &world.state_namespace, &listed);
    };
    std::thread::scope(|scope| {
        for part in 0..8 {
            scope.spawn(move || (part..1000).step_by(8).for_each(publish));
        }
    });

    let (browser, mark) = (Browser::start(), world.mark());
    browser.open(&daemon.url());
    eventually_eq(|| names(&browser).len(), 1001);

    browser.eval("document.querySelectorAll('#rows td').forEach(cell => cell.seen = true)");
    let failed = json!({"status": {"phase": "Failed", "message": "out of luck"}});
    world.api.patch("test", "Release", &world.state_namespace, "big.r777/status", &failed);

    browser.sees("#rows tr:first-child", &["big/r777", "Failed", "out of luck"]);
    let redrawn = "[...document.querySelectorAll('#rows tr')].filter(row => !row.firstChild.seen).length";
    assert_eq!(browser.eval(redrawn), 1);
    browser.eval("document.querySelector('.tile.bad').click()");
    assert_eq!(names(&browser), ["big/r777"]);
    browser.click("#views", "Dependencies");
    eventually_eq(|| browser.texts("#graph .node").len(), 2);
    browser.open(&format!("{}/#/?view=graph&focus=big/r1", daemon.url()));
    // r0 on both sides, as the cycle has it, and the eight that wait for r1.
    eventually_eq(|| browser.texts("#graph .node").len(), 10);
    // One list of each kind, in pages.
    world.calls_since(mark).without_upkeep().assert_at_most(4);
    assert_eq!(browser.complaints(), [] as [Value; 0]);

    // A team is refused each of the others once, and not again at its page's next poll.
    drop((browser, daemon));
    let daemon = access::daemon_with_access(&world, json!({}));
    let team = access::user_with(&world, access::VIEWER, &world.namespace);
    let listed =
        || access::call(&daemon, &team.token, "releases", None).json()["releases"].as_array().map(Vec::len);
    eventually_eq(listed, Some(1));
    let mark = world.mark();
    assert_eq!(listed(), Some(1));
    world.calls_since(mark).resource("subjectaccessreviews").assert_at_most(2);
}

#[test]
fn a_browser_signs_in_with_the_token_and_sees_what_a_dry_run_would_do() {
    let mut world = World::new();
    world.set_env("MOORLINE_DASHBOARD_TOKEN", "open-sesame");
    world.repo.put("a.yaml", &[config_map("a", "1")]).push("Deploy");
    let daemon = world.daemon_with(&["--dry-run"]);
    // A browser shows this once its login is cancelled. A headless one has no login to cancel.
    let refusal = daemon.get("/");
    assert!(refusal.status == 401 && refusal.headers["content-type"].as_bytes().starts_with(b"text/html"));
    assert!(refusal.body.contains("any user name with the token as the password"), "{}", refusal.body);

    let browser = Browser::start();

    browser.open(&format!("{}/#/releases/deploy/deploy", daemon.url().replace("://", "://me:open-sesame@")));

    browser.sees("#dry-run", &["dry run"]);
    browser.sees(".step", &["create", "ConfigMap"]);
    world.calls().writes().assert_none();
}
