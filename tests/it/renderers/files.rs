//! Files as people save them, and files past a limit.

use super::*;

const MANIFEST: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  key: |\n    café\n    crème\n";

fn as_people_save(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.trim_end().into(),
        format!("# A comment\n---\n{text}---\n# Nothing more\n---\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn a_manifest_and_a_release_mean_the_same_however_they_were_saved() {
    let declaration = yaml(&[release("shop", json!({"path": "mes fichiers é"}))]);
    let clean =
        Checkout::of(&[("moorline.yaml", &declaration), ("mes fichiers é/a.yaml", MANIFEST)]).objects();
    assert_eq!(clean[0]["data"]["key"], "café\ncrème\n");
    for (declaration, manifest) in as_people_save(&declaration).into_iter().zip(as_people_save(MANIFEST)) {
        let checkout =
            Checkout::of(&[("elsewhere.yaml", "not: a manifest"), ("mes fichiers é/empty.yml", "")]);
        checkout.repo.write("Moorline.YAML", declaration).write("mes fichiers é/A.YAML", manifest);
        assert_eq!(checkout.objects(), clean);
    }
}

#[test]
fn kustomizations_and_charts_saved_as_utf16_render_too() {
    let utf16 = |text| as_people_save(text)[2].clone();
    let checkout = Checkout::of(&[]);
    checkout
        .repo
        .write("overlay/kustomization.yaml", utf16("resources:\n- a.yaml\n"))
        .write("overlay/a.yaml", utf16(MANIFEST));
    checkout.repo.write("chart/Chart.yaml", utf16(CHART)).write("chart/values.yaml", utf16("a: é\n"));
    checkout.repo.write("chart/templates/a.yaml", utf16(SHOWS_VALUES));

    let objects = checkout.objects();
    assert_eq!(objects[0]["data"]["key"], "café\ncrème\n");
    assert_eq!(shown_values(&objects[1]), json!({"a": "é"}));
}

#[test]
fn a_repeated_key_is_a_warning_with_its_line() {
    let output = Checkout::of(&[("a.yaml", &format!("{MANIFEST}  key: last\n"))]).render().exits(0);
    assert_eq!(output.points_at("a.yaml", 9).documents()[0]["data"]["key"], "last");
}

#[test]
fn every_broken_file_is_reported_at_once() {
    let checkout = Checkout::of(&[("a.yaml", "a: 1\npassword: hunter2: x"), ("b.yaml", "\nkind: Secret")]);
    checkout.repo.write("c.yaml", b"a: 1\nb: 2\nc: caf\xe9");
    let output =
        checkout.render().exits(2).points_at("a.yaml", 2).points_at("b.yaml", 2).points_at("c.yaml", 3);
    output.never_mentions(&["hunter2"]);
}

#[test]
fn the_default_namespace_equals_the_written_one() {
    let written = |value| yaml(&[config_map("a", value).in_namespace("shop")]);
    let checkout = Checkout::of(&[("a.yaml", &manifest("a")), ("b.yaml", &written("1"))]);
    assert_eq!(checkout.declare(json!({"namespace": "shop"})).objects().len(), 1);
    checkout.repo.write("b.yaml", written("2"));
    checkout.render().exits(2).points_at("a.yaml", 1).points_at("b.yaml", 1);
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    let aliases: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let objects =
        (0..=50_000).map(|n| format!("---\n{{apiVersion: v1, kind: A, metadata: {{name: a{n}}}}}\n"));
    for (content, expected) in [
        ("#".repeat(33 << 20), "a.yaml is larger than the limit of 32 MiB"),
        ("[".repeat(100_000), "a.yaml:1: nested deeper than the limit of 100 levels"),
        (format!("a0: &a0 x\n{aliases}"), "aliases expand past the limit of 64 MiB"),
        (objects.collect(), "limit of 50000 objects"),
    ] {
        Checkout::of(&[("a.yaml", &content)]).render().exits(2).mentions(&[expected]);
    }
}
