//! An incident, handled from the page.

use crate::{
    access::{OPERATOR, daemon_with_access, talkative, user_with},
    support::*,
};

#[test]
fn an_engineer_finds_the_cause_rolls_back_approves_and_uninstalls() {
    let world = World::new();
    let push = |image: &str, claims: &[&str], subject: &str| {
        let claims: Vec<_> = claims.iter().map(|name| volume_claim(name)).collect();
        let web = [talkative("web", image, "<b>listening</b> on :8080"), config_map("a", "1")];
        world.repo.put_release("shop", &claims).put("shop/web.yaml", &web);
        world.repo.put("shop/moorline.yaml", &[release("shop", json!({"health": {"timeout": "2s"}}))]);
        world.repo.push(subject)
    };
    push(image::GOOD, &["old", "kept"], "Set up the shop");
    let daemon = daemon_with_access(&world, json!({}));
    daemon.eventually("the release", || world.is_ready("shop"));
    let alice = user_with(&world, OPERATOR, &world.namespace);

    let browser = Browser::start();
    browser.open(&format!("{}/#/releases/deploy/shop", daemon.url()));
    browser.sees("#provider[href*=shop] + form", &[]);
    for (token, selector, text) in
        [("wrong", "#refusal", "does not accept"), (&alice.token, "#user", &alice.name)]
    {
        browser.fill("#token", token);
        browser.press("Enter");
        browser.sees(selector, &[text]);
    }
    let confirm = |label: &str, result: &str| {
        browser.click("dialog footer", label);
        browser.sees("dialog .result", &[result]);
        browser.click("dialog footer", "Close");
    };

    push(image::MISSING, &["old", "kept"], "Upgrade the shop");
    browser.sees(".title", &["Failed"]);
    browser.sees(
        ".unhealthy tr",
        &["Deployment", "web", "shop/web.yaml:1", "ImagePullBackOff", "image's name and tag"],
    );
    eventually("the preview", || !browser.texts("main")[0].contains("Asking the cluster"));
    assert_eq!(browser.texts("[data-part=pending] .card"), [] as [&str; 0]);
    browser.screenshot("missing-image");
    browser.click(".unhealthy", "Pods and Events");
    browser.sees("dialog .pod", &["Not ready", "cannot pull"]);
    browser.sees("dialog .events", &["ScalingReplicaSet"]);
    browser.click("dialog .pod:last-of-type", "Log");
    browser.sees("dialog .log", &["<b>listening</b> on :8080"]);
    browser.screenshot("pods");
    browser.click("dialog footer", "Close");

    browser.click("[data-part=unhealthy]", "Roll back to revision 1");
    browser.sees("dialog .diff .removed", &[image::MISSING]);
    assert_eq!(world.release_status("shop")["status"]["phase"], "Failed");
    browser.prefer("dark");
    browser.screenshot("rollback");
    browser.prefer("light");
    confirm("Roll back", &format!("revision 1 by {}", alice.name));
    browser.sees(".history tr", &["in force", &alice.name]);

    push(image::GOOD, &[], "Retire the volumes");
    browser.click(".actions", "Resume");
    confirm("Resume", "deploy/shop is");
    browser.sees(".holds tr", &["kept"]);
    browser.screenshot("holds");
    browser.resize(400, 800);
    browser.screenshot("holds-phone");
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.click(".holds tbody tr:first-child", "Keep");
    browser.sees("dialog", &["Leave these", "kept"]);
    browser.screenshot("keep-phone");
    confirm("Keep", "deploy/shop is");
    browser.resize(1280, 800);
    browser.click("[data-part=holds]", "Approve all");
    browser.sees("dialog .step", &["delete", "old"]);
    browser.screenshot("approve");
    confirm("Approve", "deploy/shop is ready");
    assert!(world.exists("PersistentVolumeClaim", "kept") && !world.exists("PersistentVolumeClaim", "old"));

    browser.click(".actions", "Suspend");
    browser.fill("#reason", "an incident");
    confirm("Suspend", "suspended by");
    world.edit("ConfigMap", "a", json!({"data": {"key": "by hand"}}));
    browser.sees(".drift tr", &["Drifted", "data.key", "kubectl-edit"]);
    browser.sees(".requests tr", &["suspend", &alice.name, "an incident"]);
    assert!(
        world.setting("a") == "by hand" && world.release_status("shop")["status"]["phase"] == "Suspended"
    );
    browser.screenshot("suspended");

    browser.click(".actions", "Refresh");
    browser.sees("dialog .result", &["suspended"]);
    browser.click("dialog footer", "Close");
    browser.click(".actions", "Uninstall");
    browser.sees("dialog .step", &["delete", "web"]);
    browser.eval("document.querySelector('dialog label:last-child input').click()");
    browser.sees("dialog .step", &["keep", "web"]);
    browser.screenshot("uninstall");
    confirm("Uninstall", "uninstalled");
    assert!(world.owner("Deployment", "web").is_null());

    // Only the anonymous visit and the wrong token.
    let complaints = browser.complaints();
    assert!(
        complaints.iter().all(|it| it["entry"]["text"].as_str().is_some_and(|it| it.contains("401"))),
        "{complaints:?}"
    );
    browser.click("#user", "Sign out");
    browser.sees("h1", &["Sign in"]);
}
