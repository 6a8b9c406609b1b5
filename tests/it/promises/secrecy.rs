//! A Secret's values show nowhere, whatever is wrong with it.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Runs every command that reports, at the most verbose level. Gives all they printed, the Events and the
/// status objects.
fn all_that_is_said(world: &World, sync_exits: i32) -> String {
    let verbose = |command: Invocation| command.env("MOORLINE_LOG", "trace").run();
    let mut outputs: Vec<_> =
        ["text", "json", "markdown"].map(|form| verbose(world.on_repo("diff").args(&["-o", form]))).into();
    outputs.push(verbose(world.on_repo("diff").args(&["--base", "main"])));
    outputs.push(verbose(world.on_repo("sync")).exits(sync_exits).mentions(&["TRACE"]));
    outputs.push(verbose(world.on_repo("sync").args(&["-o", "json", "--log-format", "json"])));
    for command in
        [&["status"][..], &["status", "deploy", "-o", "json"], &["history", "deploy", "-o", "json"]]
    {
        outputs.push(verbose(world.moorline(command)));
    }
    let published =
        ["Event", "Release", "Repository"].map(|kind| world.api.list(kind, &world.state_namespace, ""));
    assert!(published.iter().all(|objects| !objects.is_empty()), "{published:?}");
    let texts = outputs.iter().map(Output::text).chain([json!(published).to_string()]);
    texts.collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_silent_on(said: &str, values: &[&str]) {
    for form in values.iter().flat_map(|value| [value.to_string(), BASE64_STANDARD.encode(value)]) {
        assert_eq!(said.lines().find(|line| line.contains(&form)), None, "{form} is shown");
    }
}

fn deployed() -> World {
    let world = World::new();
    world.repo.put("anchor.yaml", &[config_map("anchor", "1")]);
    world.deploy();
    world
}

#[test]
fn a_number_in_string_data_is_refused_by_its_key_and_not_shown() {
    let world = deployed();
    world.repo.put("pin.yaml", &[object("v1", "Secret", "pin").with("/stringData/code", 73_914_682)]);
    world.repo.push("Forget the quotes");

    let said = all_that_is_said(&world, 2);

    assert!(said.contains("stringData.code"), "{said}");
    assert_silent_on(&said, &["73914682", "7.3914682"]);
}

#[test]
fn what_the_server_echoes_of_a_malformed_secret_is_not_shown() {
    let world = deployed();
    let bare = |name| object("v1", "Secret", name);
    let malformed = [
        bare("unencoded").with("/data/password", "plain-tangerine!"),
        bare("misspelt").with("/stringdata/password", "plain-mandarin"),
        bare("registry")
            .with("/type", "kubernetes.io/dockerconfigjson")
            .with("/stringData/.dockerconfigjson", "plain-satsuma"),
    ];
    world.repo.put("secrets.yaml", &malformed).push("Three mistakes");

    let said = all_that_is_said(&world, 2);

    assert!(["unencoded", "misspelt", "registry"].iter().all(|name| said.contains(name)), "{said}");
    assert_silent_on(&said, &["plain-tangerine", "plain-mandarin", "plain-satsuma"]);
}

#[test]
fn a_last_applied_annotation_is_not_shown_when_a_secret_is_held_adopted_or_pruned() {
    let world = deployed();
    let exported = |name, word| secret(name, word).annotated(LAST_APPLIED, &secret(name, word).to_string());
    for name in ["same", "differs"] {
        world.api.create("kubectl-client-side-apply", &world.namespace, &exported(name, "old-kumquat"));
    }
    world.repo.put("secrets.yaml", &[exported("same", "old-kumquat"), exported("differs", "new-pomelo")]);
    world.repo.push("Adopt them");

    let mut said = all_that_is_said(&world, 1);
    said += &world.sync_with(&["--approve"]).exits(0).has_steps(&["adopt Secret/differs"]).text();
    world.edit("Secret", "same", json!({}).annotated(LAST_APPLIED, "stale-citron"));
    world.repo.remove("secrets.yaml").push("Drop them");
    said += &all_that_is_said(&world, 0);

    assert!(!world.exists("Secret", "same"));
    assert_silent_on(&said, &["old-kumquat", "new-pomelo", "stale-citron"]);
}

#[test]
fn a_policy_that_quotes_the_old_and_the_new_value_shows_neither() {
    let world = deployed();
    world.repo.put("secrets.yaml", &[secret("login", "old-bergamot")]);
    world.deploy();
    let (group, name) = ("admissionregistration.k8s.io/v1", world.unique("quotes"));
    let quote = "'from ' + oldObject.data.password + (object == null ? '' : ' to ' + object.data.password)";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE", "DELETE"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": world.namespace}});
    world.apply(
        &object(group, "ValidatingAdmissionPolicy", &name)
            .with("/spec/matchConstraints", json!({"resourceRules": [rule], "namespaceSelector": here}))
            .with("/spec/validations", json!([{"expression": "false", "messageExpression": quote}])),
    );
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    world.apply(&object(group, "ValidatingAdmissionPolicyBinding", &name).with("/spec", binding));
    eventually("the policy to refuse", || {
        let path = format!("/api/v1/namespaces/{}/secrets/login?dryRun=All", world.namespace);
        let patch = json!({}).labelled("probe", "1");
        !world.api.try_patch(&path, "merge-patch+json", &patch).unwrap().is_success()
    });

    world.repo.put("secrets.yaml", &[secret("login", "new-yuzu")]).push("Change it");
    let changing = all_that_is_said(&world, 2);
    world.repo.remove("secrets.yaml").push("Drop it");
    let deleting = all_that_is_said(&world, 2);

    for said in [changing, deleting] {
        assert!(said.contains(&name), "{said}");
        assert_silent_on(&said, &["new-yuzu", "old-bergamot"]);
    }
}
