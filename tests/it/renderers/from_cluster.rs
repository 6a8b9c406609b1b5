//! `varsFrom` and `valuesFrom`.

use super::*;

const TOKEN: &str = "hunter2-${X}";

fn declare(world: &World, spec: Value, objects: &[Value]) {
    world.repo.put("moorline.yaml", &[release("shop", spec)]).put("all.yaml", objects).push("Change");
}

fn put_settings(world: &World) {
    let settings = json!({"A": "map", "B": "map", "TOKEN": "map", "PORT": "80"});
    world.apply(&object("v1", "ConfigMap", "settings").with("/data", settings));
    world.apply(
        &object("v1", "Secret", "secrets").with("/stringData", json!({"TOKEN": TOKEN, "TEAM": "hunter3"})),
    );
}

fn vars_from() -> Value {
    let sources =
        json!([{"configMap": "settings"}, {"secret": "secrets"}, {"configMap": "late", "optional": true}]);
    json!({"varsFrom": sources, "vars": {"A": "own"}})
}

#[test]
fn values_from_secrets_are_deployed_and_never_shown() {
    let world = World::new();
    let hidden = |output: Output| output.never_mentions(&["hunter", "aHVudGVy"]);
    let preview = || {
        for format in ["text", "json", "markdown"] {
            hidden(world.on_repo("diff").args(&["-o", format]).run().exits(1));
        }
    };
    let private = |name: &str| config_map(name, "me:${TOKEN}").labelled("team", "${TEAM}");
    let public = config_map("public", "${A} ${B} ${PORT}");
    declare(&world, vars_from(), &[public.clone(), private("changes"), private("goes")]);
    world.diff().exits(2).mentions(&["settings does not exist"]);
    put_settings(&world);
    preview();
    world.diff().mentions(&["own map 80"]);
    hidden(world.sync().exits(0));
    assert_eq!(world.setting("goes"), format!("me:{TOKEN}"));

    for refused in [private("changes").labelled("team", "${TOKEN}"), config_map("${TEAM}", "1")] {
        declare(&world, vars_from(), &[refused]);
        hidden(world.sync().exits(2));
    }

    declare(&world, json!({}), &[public, config_map("changes", "plain")]);
    preview();
    hidden(world.sync().exits(0));
    hidden(world.run(&["rollback", "shop", "1", "-o", "json"]).exits(0));
    assert_eq!(world.setting("changes"), format!("me:{TOKEN}"));
}

#[test]
fn the_daemon_follows_what_vars_from_and_values_from_name() {
    let world = World::new();
    put_settings(&world);
    let values_from = json!([
        {"configMap": "values", "optional": true},
        {"secret": "secrets", "key": "TOKEN", "targetPath": "auth.token"},
        {"configMap": "settings", "key": "absent", "optional": true},
    ]);
    let templates =
        [config_map("token", "{{ .Values.auth.token }}"), config_map("size", "{{ .Values.size }}")];
    world.repo.write("chart/Chart.yaml", CHART).put("chart/templates/all.yaml", &templates);
    let spec = vars_from().with("/helm", json!({"valuesFrom": values_from, "values": {"b": "${B}"}}));
    declare(&world, spec, &[config_map("plain", "${B}")]);
    world.diff().exits(1).never_mentions(&["hunter"]);

    let daemon = world.daemon();
    daemon.eventually("the first revision", || world.setting("token") == TOKEN);
    world.edit("ConfigMap", "settings", json!({"data": {"B": "edited"}}));
    daemon.eventually("the edit", || world.setting("plain") == "edited");
    world.apply(&object("v1", "ConfigMap", "late").with("/data/B", "late"));
    daemon.eventually("the optional variables", || world.setting("plain") == "late");
    world.apply(&object("v1", "ConfigMap", "values").with("/data/values.yaml", "size: large"));
    daemon.eventually("the optional values", || world.setting("size") == "large");
    daemon.terminate().never_mentions(&["hunter"]);
}

#[test]
fn a_chart_masks_what_a_secret_variable_reaches() {
    let world = World::new();
    put_settings(&world);
    let templates = [config_map("url", "{{ .Values.url }}"), config_map("port", "port {{ .Values.port }}")];
    world.repo.write("chart/Chart.yaml", CHART).put("chart/templates/all.yaml", &templates);
    let values = json!({"url": "me:${TEAM}@db", "port": "${PORT}"});
    declare(&world, vars_from().with("/helm/values", values), &[]);
    world.diff().exits(1).never_mentions(&["hunter"]).mentions(&["port 80"]);

    world.repo.write("chart/templates/fails.yaml", "{{ fail .Values.url }}").push("Fail");
    world.diff().exits(2).never_mentions(&["hunter"]);
}

#[test]
fn variables_are_read_as_the_releases_account() {
    let world = World::new();
    put_settings(&world);
    world.apply(&service_account("deployer"));
    declare(&world, vars_from().with("/serviceAccount", "deployer"), &[config_map("a", "${B}")]);
    world.diff().exits(2).mentions(&["deployer", "settings"]);
}

#[test]
fn an_adoption_is_held_over_an_escaped_variable_and_not_over_a_filled_one() {
    let world = World::new();
    for name in ["filled", "escaped"] {
        world.apply_as("kustomize-controller", &config_map(name, "shop.example.com"));
    }
    let objects = [config_map("filled", "shop.${DOMAIN}"), config_map("escaped", "shop.$${DOMAIN}")];
    declare(&world, json!({"vars": {"DOMAIN": "example.com"}}), &objects);
    let preview = world.diff().exits(1);
    assert_eq!(preview.step("ConfigMap", "filled").action, "adopt");
    assert_eq!(preview.step("ConfigMap", "escaped").action, "hold");
}

#[test]
fn variables_in_an_encrypted_file_count_as_inputs_and_are_not_quoted() {
    let mut world = World::new();
    let key = world.path("key.txt");
    run(tools::AGE_KEYGEN.command().arg("-o").arg(&key));
    let recipient = run(tools::AGE_KEYGEN.command().arg("-y").arg(&key));
    world.set_env("SOPS_AGE_KEY_FILE", &key);
    let clear = world.file("clear.yaml", yaml(&[secret("login", "me@${hunter2}")]));
    let encrypt = ["encrypt", "--age", recipient.trim(), "--encrypted-regex", "^stringData$", &clear];
    world.repo.write("login.yaml", run(tools::SOPS.command().args(encrypt)));

    declare(&world, json!({"vars": {}}), &[]);
    world
        .diff()
        .exits(2)
        .mentions(&["login.yaml:1: Secret/login: stringData.password"])
        .never_mentions(&["hunter"]);
    for (host, encoded) in [("a", "bWVAYQ=="), ("b", "bWVAYg==")] {
        declare(&world, json!({"vars": {"hunter2": host}}), &[]);
        world.sync().exits(0);
        assert_eq!(world.field("Secret", "login", "/data/password"), encoded);
    }
}
