mod key_services;

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const PASSWORD: &str = "correct-horse";
const PASSWORD_IN_BASE64: &str = "Y29ycmVjdC1ob3JzZQ==";

struct Key {
    file: PathBuf,
    recipient: String,
    folder: TempDir,
}

impl Key {
    fn new() -> Key {
        let folder = scratch("age");
        let file = folder.path().join("key.txt");
        run(tools::AGE_KEYGEN.command().arg("-o").arg(&file));
        let recipient = run(tools::AGE_KEYGEN.command().arg("-y").arg(&file)).trim().to_owned();
        Key { file, recipient, folder }
    }

    /// The name's extension chooses the format.
    fn encrypt(&self, name: &str, content: &str, flags: &[&str]) -> String {
        let file = write_file(self.folder.path().join(name), content);
        run(tools::SOPS.command().args(["encrypt", "--age", &self.recipient]).args(flags).arg(file))
    }

    /// Only the values of Secrets are encrypted, as is usual.
    fn manifest(&self, name: &str, content: &str) -> String {
        self.encrypt(name, content, &["--encrypted-regex", "^(data|stringData)$"])
    }

    fn secret(&self, name: &str) -> String {
        self.manifest("secret.yaml", &yaml(&[secret(name, PASSWORD)]))
    }
}

/// Encrypted files wherever they may be, and the Secrets that they make.
fn write_all_kinds(repo: &Repo, key: &Key) -> [&'static str; 8] {
    let kustomization = "
resources: [secret.yaml, open.yaml]
generatorOptions: {disableNameSuffixHash: true}
secretGenerator: [{name: dotenv, envs: [app.env]}, {name: file, files: [password, app.ini]}]
";
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {password: '{{ .Values.password }}'}}";
    let two = yaml(&[secret("first", PASSWORD), secret("second", PASSWORD)]);
    repo.put("moorline.yaml", &[release("shop", json!({"helm": {"valuesFiles": [".values.yaml"]}}))])
        .write("two.yaml", key.manifest("two.yaml", &two).replace('\n', "\r\n"))
        .write("one.json", key.manifest("one.json", &secret("json", PASSWORD).to_string()))
        .write("whole.yaml", key.encrypt("whole.yaml", &yaml(&[secret("whole", PASSWORD)]), &[]))
        .write("overlay/kustomization.yaml", kustomization)
        .write("overlay/secret.yaml", key.secret("resource"))
        .put("overlay/open.yaml", &[config_map("open", "plain-to-see")])
        .write("overlay/app.env", key.encrypt("app.env", &format!("password={PASSWORD}\n"), &[]))
        .write("overlay/app.ini", key.encrypt("app.ini", &format!("[db]\npassword = {PASSWORD}\n"), &[]))
        .write("overlay/password", key.encrypt("password", PASSWORD, &[]))
        .write("chart/Chart.yaml", CHART)
        .write("chart/templates/secret.yaml", template)
        .write(".values.yaml", key.encrypt("values.yaml", &format!("password: {PASSWORD}"), &[]));
    ["dotenv", "file", "first", "json", "resource", "second", "values", "whole"]
}

fn is_empty(folder: &Path) -> bool {
    std::fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn encrypted_files_are_applied_decrypted_and_are_shown_nowhere() {
    let (mut world, key, temporary) = (World::new(), Key::new(), scratch("tmp"));
    world.set_env("SOPS_AGE_KEY_FILE", &key.file);
    world.set_env("TMPDIR", temporary.path());
    let secrets = write_all_kinds(&world.repo, &key);
    world
        .repo
        .write("settings.yaml", key.manifest("settings.yaml", &yaml(&[config_map("settings", PASSWORD)])));
    world.repo.push("Add secrets");

    let diff = world.on_repo("diff").run().exits(1);
    diff.mentions(&["plain-to-see"]).never_mentions(&[PASSWORD, PASSWORD_IN_BASE64]);
    world.sync().exits(0).never_mentions(&[PASSWORD, PASSWORD_IN_BASE64]);
    for name in secrets {
        assert_eq!(world.field("Secret", name, "/data/password"), PASSWORD_IN_BASE64, "{name}");
    }
    assert_eq!(world.setting("settings"), PASSWORD);
    assert!(is_empty(temporary.path()));
}

#[test]
fn render_needs_no_key_and_decrypts_nothing_even_with_one() {
    let (checkout, key) = (Checkout::of(&[]), Key::new());
    let secrets = write_all_kinds(&checkout.repo, &key);
    let output = checkout.command().env("SOPS_AGE_KEY_FILE", &key.file).run().exits(0);
    let output = output
        .never_mentions(&[PASSWORD, PASSWORD_IN_BASE64, &key.recipient])
        .mentions(&["whole.yaml: left out"]);

    let objects = checkout.objects();
    assert_eq!(objects, sorted(output.documents()));
    assert_eq!(names(&objects).into_iter().filter(|name| *name != "open").collect::<Vec<_>>(), secrets[..7]);
}

#[test]
fn a_file_that_cannot_be_decrypted_is_never_applied() {
    let (mut world, key) = (World::new(), Key::new());
    let encrypted = key.secret("a");
    let refused = |world: &World, content: &str, expected: &str| {
        world.repo.write("secret.yaml", content).push("Change the secret");
        world.sync().exits(2).mentions(&["secret.yaml", expected]).never_mentions(&[PASSWORD]);
        assert!(!world.exists("Secret", "a"));
    };
    refused(&world, &encrypted, "no age key fits");
    world.set_env("SOPS_AGE_KEY", std::fs::read_to_string(&key.file).unwrap());
    refused(
        &world,
        &encrypted.replace("kind: Secret", "kind: Secret\ntype: Opaque"),
        "changed after it was encrypted",
    );
    refused(&world, encrypted.split("sops:").next().unwrap(), "has encrypted values");
}

#[test]
fn a_configured_key_is_the_only_one_and_no_key_server_is_called() {
    let (mut world, configured, ambient) = (World::new(), Key::new(), Key::new());
    world.set_env("SOPS_AGE_KEY_FILE", &ambient.file);
    let repository = json!({"url": world.repo.url(), "namespace": world.namespace, "sopsAgeKey": {"file": configured.file}});
    let config = world.file("config.yaml", yaml(&[json!({"repositories": [repository]})]));
    let vault = FileServer::start(Scheme::Http);
    let entry = json!([{"vault_address": vault.url(""), "engine_path": "a", "key_name": "b", "enc": "c", "created_at": "2024-01-01T00:00:00Z"}]);
    let sync = |key: &Key| {
        let content = key.secret("a").replace("sops:\n", &format!("sops:\n    hc_vault: {entry}\n"));
        world.repo.write("secret.yaml", content).push("Change the secret");
        world.run(&["sync", "--config", &config])
    };

    sync(&ambient).exits(2).mentions(&["secret.yaml", "not encrypted for the key in sopsAgeKey"]);
    sync(&configured).exits(0);
    assert_eq!(world.field("Secret", "a", "/data/password"), PASSWORD_IN_BASE64);
    assert!(vault.visits.all().is_empty());
}

#[test]
fn a_chart_that_fails_does_not_quote_decrypted_values() {
    let (mut world, key) = (World::new(), Key::new());
    world.set_env("SOPS_AGE_KEY_FILE", &key.file);
    world
        .repo
        .put("moorline.yaml", &[release("shop", json!({"helm": {"valuesFiles": ["secret.yaml"]}}))])
        .write("secret.yaml", key.encrypt("values.yaml", &format!("password: {PASSWORD}"), &[]))
        .write("Chart.yaml", CHART)
        .write("templates/a.yaml", "{{ fail (print .Values.password (b64enc .Values.password)) }}")
        .push("Add a chart");
    world.sync().exits(2).points_at("templates/a.yaml", 1).never_mentions(&[PASSWORD, PASSWORD_IN_BASE64]);
}

/// A Secret whose values are the given files.
fn secret_of(name: &str, files: &[(&str, &str)]) -> Value {
    let data: serde_json::Map<_, _> =
        files.iter().map(|(key, file)| (key.to_string(), BASE64_STANDARD.encode(file).into())).collect();
    object("v1", "Secret", name).with("/data", Value::from(data))
}

fn value_of(world: &World, name: &str, key: &str) -> String {
    let encoded = world.field("Secret", name, &format!("/data/{key}"));
    String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn a_sops_file_in_a_secret_is_decrypted_to_the_format_of_its_key() {
    let (mut world, key) = (World::new(), Key::new());
    world.set_env("SOPS_AGE_KEY_FILE", &key.file);
    let (in_yaml, in_env) = (format!("password: {PASSWORD}\n"), format!("password={PASSWORD}\n"));
    let (in_ini, in_json) = (format!("[db]\npassword = {PASSWORD}\n"), json!({"password": PASSWORD}));
    let encrypted = key.encrypt("a.yaml", &in_yaml, &[]);
    let files = [
        ("a.yaml", &*encrypted),
        ("converted.env", &encrypted),
        ("unnamed", &encrypted),
        ("a.json", &key.encrypt("a.json", &in_json.to_string(), &[])),
        ("a.env", &key.encrypt("a.env", &in_env, &[])),
        ("a.ini", &key.encrypt("a.ini", &in_ini, &[])),
        ("password", &key.encrypt("password", PASSWORD, &[])),
        ("plain", "as it is"),
    ];
    let opted_out =
        secret_of("kept", &files[..1]).annotated("kustomize.toolkit.fluxcd.io/decrypt", "disabled");
    let written = object("v1", "Secret", "written").with("/stringData", json!({"a.yaml": encrypted}));
    world.repo.put("secrets.yaml", &[secret_of("a", &files), written, opted_out]);

    world.deploy().never_mentions(&[PASSWORD, PASSWORD_IN_BASE64]);

    for (key, expected) in [
        ("a.yaml", &*in_yaml),
        ("converted.env", &in_env),
        ("unnamed", &in_yaml),
        ("a.env", &in_env),
        ("a.ini", &in_ini),
        ("password", PASSWORD),
        ("plain", "as it is"),
    ] {
        assert_eq!(value_of(&world, "a", key), expected, "{key}");
    }
    assert_eq!(serde_json::from_str::<Value>(&value_of(&world, "a", "a.json")).unwrap(), in_json);
    assert_eq!(value_of(&world, "written", "a.yaml"), in_yaml);
    assert_eq!(value_of(&world, "kept", "a.yaml"), encrypted);
    world.assert_converged();
}

#[test]
fn a_sops_file_in_a_secret_is_a_warning_until_the_key_is_there() {
    let (mut world, key, other) = (World::new(), Key::new(), Key::new());
    let encrypted = key.encrypt("password", PASSWORD, &[]);
    let holder = |name| [secret_of(name, &[("password", &encrypted)])];
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: chart}, data: {password: '{{ b64enc .Values.file }}'}}";
    let random = "{apiVersion: v1, kind: Secret, metadata: {name: random}, data: {password: '{{ randAlpha 20 | b64enc }}'}}";
    world
        .repo
        .put_release("plain", &holder("plain"))
        .put_release("overlay", &[])
        .put("overlay/secret.yaml", &holder("overlay"))
        .write("overlay/kustomization.yaml", "resources: [secret.yaml]")
        .put("chart/moorline.yaml", &[release("chart", json!({"helm": {"values": {"file": encrypted}}}))])
        .write("chart/Chart.yaml", CHART)
        .write("chart/templates/a.yaml", template)
        .put("random/moorline.yaml", &[release("random", json!({}))])
        .write("random/Chart.yaml", CHART)
        .write("random/templates/a.yaml", random);
    let names = ["plain", "overlay", "chart"];

    let output = world.deploy().text();
    for name in names {
        assert!(output.contains(&format!("password in Secret/{name} is a SOPS file")), "{output}");
        assert_eq!(value_of(&world, name, "password"), encrypted);
    }
    let generated = value_of(&world, "random", "password");

    world.set_env("SOPS_AGE_KEY_FILE", &other.file);
    world.sync().exits(0).mentions(&["is a SOPS file"]);
    std::fs::copy(&key.file, &other.file).unwrap();
    world.sync().exits(0).never_mentions(&["is a SOPS file", PASSWORD, PASSWORD_IN_BASE64]);
    for name in names {
        assert_eq!(value_of(&world, name, "password"), PASSWORD, "{name}");
    }
    assert_eq!(value_of(&world, "random", "password"), generated);
}
