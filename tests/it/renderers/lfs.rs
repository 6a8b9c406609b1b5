//! Files that Git LFS keeps, of which git has only a pointer.

use super::*;

const POINTER: &str = "version https://git-lfs.github.com/spec/v1
oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393
size 12345
";

fn template(value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  key: {{{{ {value} | quote }}}}\n"
    )
}

#[test]
fn a_generator_file_that_becomes_a_pointer_is_not_deployed() {
    let world = World::new();
    let kustomization =
        "configMapGenerator: [{name: a, files: [key=page.html], options: {disableNameSuffixHash: true}}]";
    world.repo.write("kustomization.yaml", kustomization).write("page.html", "Hello");
    world.deploy();

    world.repo.write("page.html", POINTER).push("Move the page to LFS");

    world.sync().exits(2).mentions(&["page.html", "Git LFS"]);
    assert_eq!(world.setting("a"), "Hello");
}

#[test]
fn a_pointer_is_an_error_in_every_file_that_a_render_uses() {
    let kustomization = |text: &str| vec![("kustomization.yaml", text.to_owned())];
    let chart = |value| vec![("Chart.yaml", CHART.to_owned()), ("templates/a.yaml", template(value))];
    let declared = |spec| ("moorline.yaml", yaml(&[release("shop", spec)]));
    let with_values = [chart("1"), vec![declared(json!({"helm": {"valuesFiles": ["prod.yaml"]}}))]].concat();
    let mut missed = Vec::new();
    for (file, others) in [
        ("a.yaml", vec![]),
        ("moorline.yaml", vec![]),
        ("kustomization.yaml", vec![]),
        ("a.env", kustomization("secretGenerator: [{name: a, envs: [a.env]}]")),
        ("a.key", kustomization("secretGenerator: [{name: a, files: [a.key]}]")),
        ("a.yaml", kustomization("resources: [a.yaml]")),
        (".patch.yaml", vec![declared(json!({"patches": [{"path": ".patch.yaml"}]}))]),
        ("prod.yaml", with_values),
        ("values.yaml", chart("1")),
        ("values.schema.json", chart("1")),
        ("crds/a.yaml", chart("1")),
        ("charts/db-1.0.0.tgz", chart("1")),
        ("files/a.txt", chart(r#".Files.Get "files/a.txt""#)),
        ("files/a.png", chart(r#"(.Files.Glob "files/*").AsSecrets"#)),
        ("files/a.png", chart(r#"print "x" (.Files.Get "files/a.png") | b64enc"#)),
        ("files/a.json", chart(r#"(.Files.Get "files/a.json" | fromJson).colour"#)),
    ] {
        let checkout = Checkout::of(&[(file, POINTER)]);
        for (path, content) in others {
            checkout.repo.write(path, content);
        }
        let output = checkout.render();
        if output.text().contains(&format!("{file} is a Git LFS pointer")) {
            output.exits(2);
        } else {
            missed.push(format!("{file}: {output}"));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn a_pointer_that_no_render_uses_fails_nothing() {
    let checkout = Checkout::of(&[
        ("b.yaml", &manifest("b")),
        ("diagram.png", POINTER),
        ("deaf/Chart.yaml", CHART),
        ("deaf/templates/a.yaml", SHOWS_VALUES),
        ("deaf/logo.png", POINTER),
        ("reads/Chart.yaml", CHART),
        ("reads/templates/a.yaml", &template(r#".Files.Get "greeting""#)),
        ("reads/templates/b.yaml", r#"{{ if .Values.logo }}{{ .Files.Get "logo.png" }}{{ end }}"#),
        ("reads/greeting", "Hello"),
        ("reads/logo.png", POINTER),
    ]);
    let objects = checkout.declare(json!({})).objects();
    assert_eq!(names(&objects), ["a", "b", "shop-web"]);
    assert_eq!(objects[0]["data"]["key"], "Hello");
}
