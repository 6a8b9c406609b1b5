use serde_json::{Value, json};

use crate::{
    manifest::GroupKind,
    plan::{Shown, scrub_values},
};

fn shown(kind: &str, decrypted: bool, before: Value, after: Value) -> [Value; 2] {
    let pair = Shown::pair(&GroupKind::new("", kind), decrypted, Some(&before), Some(&after));
    [pair.0, pair.1].map(|side| side.unwrap().to_value())
}

#[test]
fn a_secret_shows_which_keys_change_and_no_value() {
    let secret = |changed: &str| json!({"type": "Opaque", "data": {"same": "YQ==", "changed": changed}});
    let masked = |changed: &str| json!({"type": "Opaque", "data": {"same": "(hidden)", "changed": changed}});
    assert_eq!(
        shown("Secret", false, secret("Yg=="), secret("Yw==")),
        [masked("(hidden, old value)"), masked("(hidden, new value)")]
    );
}

#[test]
fn a_copy_of_a_secret_in_its_annotations_is_hidden() {
    let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
    let secret = annotated(json!({
        "kubectl.kubernetes.io/last-applied-configuration": "word",
        "kapp.k14s.io/original": "{\"data\": \"word\"}",
        "team": "shop",
    }));
    let [_, after] = shown("Secret", false, json!({}), secret);
    assert_eq!(after, annotated(json!({"kapp.k14s.io/original": "(hidden)", "team": "shop"})));
}

#[test]
fn another_kind_is_masked_only_if_it_was_decrypted() {
    let object = json!({"metadata": {"name": "a"}, "spec": {"ports": [80], "on": true}});
    assert_eq!(shown("Service", false, json!({}), object.clone())[1], object);
    let masked = json!({"metadata": {"name": "a"}, "spec": {"ports": ["(hidden)"], "on": "(hidden)"}});
    assert_eq!(shown("Service", true, json!({}), object)[1], masked);
}

#[test]
fn a_message_loses_a_value_whether_encoded_plain_or_escaped() {
    let secret = json!({"metadata": {"name": "login"}, "data": {"password": "cGEic3M="}});
    let message = r#"login: cGEic3M= is pa"ss, or "pa\"ss""#;
    assert_eq!(scrub_values(message, &secret), r#"login: (hidden) is (hidden), or "(hidden)""#);
}
