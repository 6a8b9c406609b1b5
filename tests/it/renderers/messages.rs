//! What is shown of a program's error, which may quote a secret value.

use super::*;

/// The password as it is, in base64, and as Go prints bytes.
const FORMS: [&str; 3] = ["hunter2", "aHVudGVyMg", "104 117 110"];
const LITERALS: &str = "secretGenerator: [{name: a, literals: [password=hunter2, user]}]";

/// What is wrong with an output that should name `causes` and no password.
fn flaw(output: Output, causes: &[&str]) -> Option<String> {
    let text = output.text();
    let is_sound =
        causes.iter().all(|cause| text.contains(cause)) && !FORMS.iter().any(|form| text.contains(form));
    (!is_sound).then(|| format!("expected {causes:?} and no password\n{}", output.exits(2)))
}

#[test]
fn a_failed_generator_shows_its_literals_nowhere() {
    let world = World::new();
    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy();
    let base = world.repo.head();
    world.repo.write("kustomization.yaml", LITERALS).push("Add a password");

    let causes = ["kustomization.yaml", "expected key=value"];
    for flags in
        [&["-o", "text"][..], &["-o", "json"], &["-o", "markdown"], &["-o", "markdown", "--base", &base]]
    {
        world.on_repo("diff").args(flags).run().exits(2).never_mentions(&FORMS).mentions(&causes);
    }
    let daemon = world.daemon();
    daemon.wait_for_log("kustomize failed");
    let objects = || world.kubectl(&["get", "events,releases.moorline.dev", "-A", "-o", "json"]).stdout;
    let status = eventually_some("the status has the error", || {
        Some(world.release_status("deploy").to_string()).filter(|status| status.contains("kustomize failed"))
    });
    for text in [daemon.logs(), status, objects()] {
        assert!(!text.contains("password=hunter2"), "{text}");
    }
}

#[test]
fn a_kustomization_that_fails_names_the_cause_and_no_secret_value() {
    let checkout = Checkout::of(&[
        ("secret.yaml", &yaml(&[secret("a", "hunter2")])),
        ("alias.yaml", "kind: Secret\nstringData:\n  password: *hunter2\n"),
    ]);
    checkout.repo.write("latin1.env", b"password=hunter2\xe9\n");
    let with_secret = |rest: &str| format!("resources: [secret.yaml]\n{rest}");
    let replace = |source: &str| {
        let targets = "[{select: {name: a}, fieldPaths: [metadata.name]}]";
        with_secret(&format!("replacements: [{{source: {{name: a, {source}}}, targets: {targets}}}]"))
    };
    let generator =
        "{apiVersion: builtin, kind: SecretGenerator, metadata: {name: a}, literals: [a=hunter2, b]}";
    let stranger = "{apiVersion: v1, kind: Secret, metadata: {name: b}, data: {a: aHVudGVyMg==}}";
    let operation = json!([{"op": "add", "path": "/x/y", "value": "hunter2"}]);
    let cases = [
        (LITERALS.to_owned(), "expected key=value"),
        (format!("generators: ['{generator}']"), "expected key=value"),
        ("secretGenerator: [{name: a, envs: [latin1.env]}]".to_owned(), "latin1.env"),
        ("secretGenerator: [{name: a, envs: [password=hunter2]}]".to_owned(), "kustomization.yaml:1"),
        ("secretGenerator: [{name: a, files: [password=hunter2]}]".to_owned(), "kustomization.yaml:1"),
        ("resources: [alias.yaml]".to_owned(), "alias.yaml:3"),
        (with_secret("patches: [{patch: 'data: {a: aHVudGVyMg=='}]"), "unable to parse"),
        (with_secret("patchesStrategicMerge: ['stringData: {a: hunter2']"), "kustomization.yaml:2"),
        (with_secret("transformers: ['patch: {a: hunter2']"), "kustomization.yaml:2"),
        (with_secret(&format!("patches: [{{target: {{name: a}}, patch: '{operation}'}}]")), "does not apply"),
        (with_secret(&format!("patches: [{{patch: '{stranger}'}}]")), "Secret.v1.[noGrp]/b"),
        (replace("fieldPath: stringData.password, options: {delimiter: x, index: 4}"), "out of bounds"),
        (replace("fieldPath: stringData.password.inner"), "wrong node kind"),
    ];
    let flaws = cases.iter().filter_map(|(kustomization, cause)| {
        checkout.repo.write("kustomization.yaml", kustomization);
        flaw(checkout.render(), &[cause])
    });
    let mut flaws: Vec<_> = flaws.collect();

    checkout.repo.remove("kustomization.yaml");
    checkout.declare(json!({"path": "secret.yaml", "patches": [{"patch": "data: {a: aHVudGVyMg=="}]}));
    flaws.extend(flaw(checkout.render(), &["spec.patches", "unable to parse"]));
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
fn a_chart_that_fails_names_the_cause_and_no_value_of_its_secret() {
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  password: ";
    let checkout = Checkout::of(&[("Chart.yaml", CHART)]);
    checkout.declare(json!({"helm": {"values": {"password": "hunter2"}}}));
    let mut flaws = Vec::new();
    let mut check = |causes: &[&str]| {
        for helm in helm::BOTH {
            flaws.extend(flaw(checkout.command().tool(helm).run(), causes));
        }
    };
    for (value, cause) in [
        ("*{{ .Values.password }}", "unknown anchor"),
        ("{{ .Values.password }}: x", "line 5: mapping values are not allowed"),
        ("{{ range .Values.password }}{{ end }}", "can't iterate"),
        (r#"{{ fail (printf "the password %s is too short" (b64enc .Values.password)) }}"#, "is too short"),
        (r#"{{ required "set a size" .Values.size }}"#, "set a size"),
        ("{{ .Values.db.password }}", "<.Values.db.password>"),
    ] {
        checkout.repo.write("templates/a.yaml", format!("{head}{value}\n"));
        check(&["templates/a.yaml", cause]);
    }
    checkout.repo.write("values.schema.json", r#"{"properties": {"password": {"pattern": "^x"}}}"#);
    check(&["schema", "/password", "does not match pattern"]);
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
fn a_chart_that_fails_does_not_quote_what_it_looked_up() {
    let world = World::new();
    world.apply(&secret("existing", "hunter2"));
    let template = r#"{{ fail (toJson (lookup "v1" "Secret" .Release.Namespace "existing").data) }}"#;
    world.repo.write("Chart.yaml", CHART).write("templates/a.yaml", template).push("Add a chart");
    world.sync().exits(2).points_at("templates/a.yaml", 1).never_mentions(&FORMS);
}

#[test]
fn a_literal_with_a_colon_for_its_equals_sign_shows_no_password() {
    let world = World::new();
    let generator = "secretGenerator: [{name: a, literals: ['password: aHVudGVyMg==']}]";
    world.repo.write("kustomization.yaml", generator).push("Add a password");

    world.on_repo("diff").args(&["-o", "markdown"]).run().exits(2).never_mentions(&["aHVudGVyMg"]);
}
