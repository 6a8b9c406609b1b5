use serde_json::json;

use super::*;

fn object() -> Value {
    json!({
        "metadata": {"name": "db-1", "generation": 3, "labels": {"c": "", "a": "", "d": "", "b": ""}},
        "data": {"password": "hunter2"},
        "status": {
            "replicas": 2, "load": 0.5, "later": null,
            "conditions": [
                {"type": "Synced"},
                {"type": "Ready", "status": "True", "message": "up", "at": "2026-01-01T00:00:00Z"},
            ],
        },
    })
}

fn test(text: &str, object: &Value) -> Result<bool, EvalError> {
    text.parse::<Expression>().unwrap_or_else(|error| panic!("{text}: {error}")).test(object)
}

#[test]
fn the_language_works_with_the_cost_limit() {
    for text in [
        "self.status.replicas == 2 && self.status.replicas + 1 >= self.metadata.generation",
        "self.status.load < 1 && type(self.status.replicas) == int",
        "self.status.conditions.exists(c, c.status == 'True')",
        "!self.status.conditions.all(c, c.status == 'False')",
        "self.status.conditions.exists_one(c, c.type == 'Ready')",
        "self.status.conditions.filter(c, c.type == 'Ready')[0].message == 'up'",
        "self.status.conditions.map(c, has(c.status), c.type) == ['Ready']",
        "self.?status.?phase.orValue('none') == 'none' && optional.of(1).hasValue()",
        "has(self.status.replicas) && !has(self.status.phase) && 'a' in self.metadata.labels",
        r"self.metadata.name.matches('^\\w+-\\d$') && !matches(self.metadata.name, '^x')",
        "timestamp(self.status.conditions[1].at) + duration('1h') > timestamp('2026-01-01T00:30:00Z')",
        "{'a': [1, 2]}['a'].size() == 2 ? self.status.later == null : false",
        "self.status.absent || true",
    ] {
        assert_eq!(test(text, &object()), Ok(true), "{text}");
    }
    assert_eq!(test("self.status.replicas > 2", &object()), Ok(false));
}

#[test]
fn text_is_the_same_each_time() {
    let text = |text: &str| text.parse::<Expression>().unwrap().text(&object());
    assert_eq!(text("self.metadata.labels.map(key, key).join(', ')").unwrap(), "a, b, c, d");
    assert_eq!(text("string(self.status.replicas) + ' up'").unwrap(), "2 up");
    assert!(matches!(text("self.status"), Err(EvalError::WrongResult { .. })));
}

#[test]
fn what_is_not_there_yet_is_told_from_what_is_wrong() {
    assert_eq!(test("self.status.phase == 'Up'", &object()), Err(EvalError::Absent(Some("phase".into()))));
    for absent in [
        "self.spec.size > 0",
        "self.status.conditions[5].status == 'True'",
        "self.status.later",
        "self.status.later.ready",
        "self.status.later > 1",
        "self.status.later.all(x, x)",
    ] {
        assert!(test(absent, &object()).unwrap_err().is_absent_field(), "{absent}");
    }
    for wrong in ["self.status.replicas", "self.status.replicas > 'a'", "self.status.nothing()", "1 / 0 == 1"]
    {
        assert!(!test(wrong, &object()).unwrap_err().is_absent_field(), "{wrong}");
    }
}

#[test]
fn errors_quote_no_value_of_the_object() {
    for text in [
        "P",
        "P + 1",
        "P - P",
        "P < 1",
        "int(P)",
        "double(P)",
        "bool(P)",
        "timestamp(P)",
        "duration(P)",
        "self[P]",
        "[1][P]",
        "{P: 1, P: 2}",
        "{[P]: 1}",
        "'a'.matches(P + '(')",
        "P.all(x, x)",
        "P.field",
        "-P",
        "timestamp('2026-01-01T00:00:00Z').getHours(P)",
    ] {
        let error = test(&text.replace('P', "self.data.password"), &object()).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn a_bad_expression_is_refused_when_read() {
    let refusal = |text: &str| serde_json::from_value::<Expression>(json!(text)).unwrap_err().to_string();
    assert!(refusal("self.a = 1").contains("line 1, column 8"), "{}", refusal("self.a = 1"));
    assert!(refusal("").contains("invalid CEL"));
    assert!(refusal("status.ready").contains("`self.status`"));
    assert!(refusal(&"1".repeat(5000)).contains("at most 4096 bytes"));
    for (open, close) in
        [("(", ")"), ("[", "]"), ("", ".a"), ("", "[0]"), ("", "+1"), ("1?1:", ""), ("f(", ")")]
    {
        let deep = format!("{}self{}", open.repeat(1000), close.repeat(1000));
        assert!(refusal(&deep).contains("levels deep"), "{open}{close}: {}", refusal(&deep));
    }
    let written = json!("self.status.ready\n");
    assert_eq!(json!(serde_json::from_value::<Expression>(written.clone()).unwrap()), written);
}

#[test]
fn the_deepest_expressions_that_are_accepted_run() {
    for (open, close) in [("[", "][0]"), ("dyn(", ")"), ("[1].all(x, ", ")"), ("", "==true")] {
        let nested =
            |depth: usize| format!("{}true{}", open.repeat(depth), close.repeat(depth)).parse::<Expression>();
        let deepest = (10..60).rev().find_map(|depth| nested(depth).ok()).unwrap();
        assert_eq!(deepest.test(&object()), Ok(true), "{deepest}");
    }
}

#[test]
fn runaway_expressions_are_stopped() {
    let big = json!({"list": vec![1; 5000], "text": "a".repeat(100_000)});
    assert_eq!(test("self.list.map(x, x + 1).filter(x, x > 1).all(x, x == 2)", &big), Ok(true));
    for text in [
        "self.list.all(a, self.list.all(b, self.list.exists(c, true))) || true".into(),
        "self.list.map(a, self.text).size() > 0".into(),
        format!("['ab']{}.size() > 0", ".map(s, s + s + s + s)".repeat(20)),
        format!("[[1]]{}.size() > 0", ".map(l, [l, l, l, l])".repeat(20)),
        "self.list.map(a, '').join(self.text) == ''".into(),
        "self.text.matches('(a{1,60}){1,60}b')".into(),
        "[optional.of(self)].all(self, [1, 2, 3, 4, 5, 6, 7, 8, 9, 0].all(a, self.value().list.all(b, has(self.list))))".into(),
    ] {
        let text: String = text;
        assert_eq!(test(&text, &big), Err(EvalError::TooCostly), "{text}");
    }
}

#[test]
fn no_text_panics_the_parser_or_the_interpreter() {
    let pieces = [
        "self",
        ".status",
        ".?a",
        "[0]",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ":",
        ",",
        "?",
        "-",
        "+",
        "%",
        "!",
        "'é'",
        "'",
        "b'\\xff'",
        "\\",
        "1",
        "9223372036854775807",
        "1u",
        "1e999",
        "null",
        " in ",
        ".all(x,",
        "has(",
        "size(",
        "\n",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut accepted = 0;
    for _ in 0..1500 {
        let text: String = (0..random.usize(1..6)).map(|_| *random.choice(&pieces).unwrap()).collect();
        // Without `on_large_stack`, which would hide a panic.
        if let Ok(tree) = compile(&text) {
            assert!(cost::run(&tree, to_cel(&object())).is_some(), "{text}");
            accepted += 1;
        }
    }
    assert!(accepted > 50, "only {accepted} were valid");
}
