use std::collections::HashSet;

use serde_json::json;

use super::*;

fn public() -> BTreeMap<String, Value> {
    let values =
        json!({"A": "a", "N": 3, "ON": true, "EMPTY": "", "NESTED": "${A}", "LIST": [1], "YAML": "x\nb: {c"});
    serde_json::from_value(values).unwrap()
}

fn variables() -> Variables {
    let mut variables = Variables::default();
    variables.set(public(), Secrecy::Public);
    variables.set([("PASSWORD".to_owned(), json!("hunter2"))], Secrecy::Secret);
    variables
}

fn filled(mut object: Value) -> Result<Value, (String, VariableError)> {
    let result = Filling::new(&variables()).object(&mut object, &HashSet::new());
    result.map(|()| object).map_err(|failure| (failure.field, failure.cause))
}

#[test]
fn variables_defaults_and_escapes_are_filled_and_all_else_is_text() {
    for (written, wanted) in [
        ("${A}-${N}-${ON}", "a-3-true"),
        ("${A:=x} ${B:=x} ${EMPTY:=x} [${EMPTY}${B:=}]", "a x x []"),
        ("${B:=${C:=${A}}} ${B:={\"a\": {}}}", "a {\"a\": {}}"),
        ("$${A} é$${B} $$${A} $$ $A", "${A} é${B} $${A} $$ $A"),
        ("${NESTED}", "${A}"),
        ("${1} ${B:-x} ${B%.*} ${a.b} ${} ${{ x }} ${B", "${1} ${B:-x} ${B%.*} ${a.b} ${} ${{ x }} ${B"),
    ] {
        assert_eq!(fill_text(written, &public()).unwrap(), wanted);
    }
}

#[test]
fn bad_variables_are_named() {
    let error = |text: &str| fill_text(text, &public()).unwrap_err();
    assert_eq!(error("${A}${B}"), VariableError::Undefined("B".into()));
    assert_eq!(error("${A:=x"), VariableError::Unclosed("A".into()));
    assert_eq!(error("${LIST}"), VariableError::NotAScalar("LIST".into()));
    assert_eq!(error(&("${B:=".repeat(5000) + &"}".repeat(5000))), VariableError::TooDeep("B".into()));
    let large = BTreeMap::from([("A".to_owned(), json!("a".repeat(1 << 20)))]);
    assert_eq!(fill_text(&"${A}".repeat(200), &large), Err(VariableError::TooLarge("A".into())));
}

#[test]
fn a_lone_variable_keeps_its_type_except_where_kubernetes_wants_strings() {
    let object = |typed: Value, text: Value| {
        json!({
            "metadata": {"name": text, "labels": {"a": text}, "annotations": {"a": text}},
            "data": {"a": text},
            "spec": {
                "replicas": typed,
                "data": {"replicas": typed},
                "selector": {"a": text, "matchLabels": {"a": text}},
                "containers": [{"args": [text], "env": [{"name": "A", "value": text}], "ports": [typed]}],
            },
        })
    };
    assert_eq!(filled(object(json!("${N}"), json!("${N}"))), Ok(object(json!(3), json!("3"))));
    let mixed = json!(["${ON:=no}", "${B:=3}", "${N}${N}", "${YAML}"]);
    assert_eq!(filled(mixed), Ok(json!([true, "3", "33", "x\nb: {c"])));
}

#[test]
fn keys_are_filled_but_never_merged() {
    assert_eq!(filled(json!({"${A}.conf": 1})), Ok(json!({"a.conf": 1})));
    assert_eq!(filled(json!({"x": {"${A}": 1, "a": 2}})), Err((".x".into(), VariableError::RepeatedKey)));
}

#[test]
fn a_secret_is_reported_and_stays_out_of_what_is_always_shown() {
    let variables = variables();
    let mut filling = Filling::new(&variables);
    assert!(filling.values(&mut json!({"a": "${A}", "url": "me:${PASSWORD}"})).is_ok());
    assert_eq!(filling.secrets, ["hunter2", "me:hunter2"]);
    for object in [json!({"metadata": {"name": "${PASSWORD}"}}), json!({"data": {"${B:=${PASSWORD}}": ""}})] {
        assert_eq!(filled(object).unwrap_err().1, VariableError::WouldBeShown("PASSWORD".into()));
    }
}

#[test]
fn what_opts_out_or_is_escaped_comes_back_as_it_was() {
    let opted_out =
        json!({"kind": "A", "metadata": {"annotations": {OPT_OUT: "disabled"}}, "a": "${B} $${B}"});
    let original = json!({"${B}": ["${B} $${B} $$${B:="], "object": opted_out});
    let mut escaped = original.clone();
    escape(&mut escaped);
    assert_eq!(filled(escaped), Ok(original));
}

#[test]
fn the_digest_covers_only_the_variables_that_are_mentioned() {
    let digest = |text: &str, changed: &str| {
        let (mut variables, mut mentions) = (variables(), Mentions::default());
        variables.set([(changed.to_owned(), json!("other"))], Secrecy::Public);
        mentions.add_text(text);
        variables.digest(&mentions)
    };
    assert_eq!(digest("${A} $${N} ${N%x}", "N"), digest("${A}", "ON"));
    assert_ne!(digest("${B:=${A}}", "A"), digest("${B:=${A}}", "N"));
    assert_eq!((digest("${1}", "A"), digest("$${A}", "A").is_some()), (None, true));
}
