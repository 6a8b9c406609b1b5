use serde_json::{Value, json};

use super::*;
use crate::manifest::{Object, Origin, to_yaml};

fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("../../../fixtures/yaml-cases.json")).unwrap()
}

fn values(bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, Error> {
    Ok(read(bytes.as_ref())?.into_iter().map(|document| document.value).collect())
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    values(bytes).unwrap_err().to_string()
}

#[test]
fn every_awkward_case_is_read_as_kubectl_reads_it() {
    let differs =
        |case: &Value| values(case["yaml"].as_str().unwrap()).ok().as_ref() != case["objects"].as_array();
    let wrong: Vec<_> = cases().into_iter().filter(differs).map(|case| case["name"].clone()).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn documents_and_fields_know_their_lines() {
    let documents = read(b"# c\n---\na: 1\n---\n\nb:\n  - x\n  - c/d: 1\n    c/d: 2\n").unwrap();
    assert_eq!([documents[0].line, documents[1].line], [3, 6]);
    assert_eq!(documents[1].line_of("/b/0/absent"), 7);
    assert_eq!(documents[1].line_of("/b/1/c~1d"), 9);
    assert_eq!(documents[1].duplicates, [(9, "c/d".to_owned())]);
}

#[test]
fn overriding_a_merged_key_is_no_duplicate() {
    assert!(read(b"a: &a {x: 1}\nb: {<<: *a, x: 2}").unwrap()[0].duplicates.is_empty());
}

#[test]
fn utf16_is_read_and_other_encodings_are_refused() {
    let text = "\u{feff}a: é\r\n";
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(values(&little).unwrap(), [json!({"a": "é"})]);
    assert_eq!(values(big).unwrap(), [json!({"a": "é"})]);
    assert!(refusal(b"a: 1\nb: \xe9\n").starts_with("line 2: this is not UTF-8"));
    assert!(refusal(b"a\0:\0 \x001\0").contains("not UTF-8"));
}

#[test]
fn json_escapes_are_read() {
    assert_eq!(
        values(r#"{"a":"\ud83d\ude00\/","b":[1.5,null]}"#).unwrap(),
        [json!({"a": "😀/", "b": [1.5, null]})]
    );
}

#[test]
fn errors_quote_no_text() {
    for text in [
        "a: @hunter2",
        "a: \"hunter2\\q\"",
        "a: *hunter2",
        "a: !!int hunter2",
        "a: hunter2: x",
        "a: [hunter2",
    ] {
        let message = refusal(text);
        assert!(!message.contains("hunter") && !message.contains('@'), "{message}");
    }
}

#[test]
fn what_comes_with_pasting_from_a_page_is_named() {
    assert!(refusal("a: 1\nb:\u{a0}2\nc: 3\n").starts_with("line 2: invalid YAML: a no-break space"));
    assert!(refusal("a:\u{a0}1\nb: 2\n").starts_with("line 1: invalid YAML: a no-break space"));
    assert!(Reader::new("a:\u{a0} 1\nb: 2\n").all(|document| document.is_err()));
    assert!(refusal("```yaml\na: 1\n```\n").contains("Markdown code fence"));
}

#[test]
fn nesting_is_limited_also_through_aliases() {
    let nested = |depth: usize, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(values(nested(limits::NESTING, "1")).is_ok());
    assert!(refusal(nested(limits::NESTING + 1, "1")).contains("nested deeper"));
    assert!(refusal(nested(100_000, "1")).contains("nested deeper"));
    assert!(refusal(format!("a: &a {}\nb: {}", nested(60, "1"), nested(60, "*a"))).contains("nested deeper"));
    assert!(refusal("a: &a [*a]").contains("alias"));
}

#[test]
fn aliases_of_a_long_text_count_by_its_length() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100));
    assert!(refusal(text).contains("aliases expand past the limit"));
}

#[test]
fn mutated_files_never_panic_and_what_is_read_prints_back_the_same() {
    const SPICE: &[u8] = b"\n\n  \t\r-:?[]{},&*!|>'\"%@#<\\0.e_x\xc3\xff";
    let mut random = fastrand::Rng::with_seed(1);
    for case in cases().iter().filter(|case| case["name"] != "laughs") {
        for _ in 0..60 {
            let mut bytes = case["yaml"].as_str().unwrap().as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(bytes.len() / 2..bytes.len());
                match random.u8(..3) {
                    0 => drop(bytes.remove(at)),
                    _ => bytes.insert(at, SPICE[random.usize(..SPICE.len())]),
                }
            }
            for value in values(&bytes).unwrap_or_default() {
                assert_eq!(values(to_yaml(&value)).unwrap(), std::slice::from_ref(&value));
                drop(Object::new(value, Origin { file: "a.yaml".into(), line: None }));
            }
        }
    }
}

#[test]
fn any_text_prints_back_the_same_wherever_it_stands() {
    let pieces =
        ["\n", "\n", " ", "\t", "a", "on", "1", "#", ":", "-", "---", "\"", "\\", "\r", "\u{85}", "é", "<<"];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let value = json!({"a": text, "b": [text, [text], {&text: text}], "c": {"d": text}});
        assert_eq!(values(to_yaml(&value)).unwrap(), [value]);
    }
    let long_key = json!({"k".repeat(2000): {"a": [1]}});
    assert_eq!(values(to_yaml(&long_key)).unwrap(), [long_key]);
}

#[test]
fn printed_yaml_quotes_what_would_change_type_and_keeps_lines_readable() {
    let value = json!({"a": ["on", "0644", "1e3", "100m", 1, {}], "b": {"c": "x\ny\n"}});
    assert_eq!(
        to_yaml(&value),
        "a:\n- \"on\"\n- \"0644\"\n- \"1e3\"\n- 100m\n- 1\n- {}\nb:\n  c: |\n    x\n    y\n"
    );
}
