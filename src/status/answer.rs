//! What a command such as `approve` prints, in the form in which a daemon writes it on the `Repository` object.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plan::Severity;

/// For each of an answer's text and JSON. All the annotations of an object share 256 KiB.
const MAX_BYTES: usize = 40_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub severity: Severity,
    pub text: String,
    pub json: Value,
}

impl Answer {
    pub fn done(text: String, json: Value) -> Self {
        Self { severity: Severity::Done, text, json }
    }

    /// The answers of several repositories as one.
    pub fn merged(answers: &[Self]) -> Self {
        let all = |key: &str| -> Vec<&Value> {
            answers.iter().filter_map(|it| it.json[key].as_array()).flatten().collect()
        };
        let mut json = json!({"releases": all("releases"), "errors": all("errors")});
        if answers.iter().any(|answer| answer.json["truncated"] == true) {
            json["truncated"] = true.into();
        }
        let texts: Vec<_> = answers.iter().map(|it| it.text.trim_end()).filter(|it| !it.is_empty()).collect();
        let severity = answers.iter().map(|answer| answer.severity).fold(Severity::Done, Severity::max);
        Self { severity, text: texts.join("\n\n"), json }
    }

    /// The text keeps its end, where the errors and totals are.
    pub fn shortened(&self) -> Self {
        let mut short = self.clone();
        if let Some(excess) = self.text.len().checked_sub(MAX_BYTES) {
            let tail = &self.text[self.text.ceil_char_boundary(excess)..];
            short.text =
                format!("(earlier lines left out)\n{}", tail.split_once('\n').map_or(tail, |(_, rest)| rest));
        }
        let is_long = |json: &Value| json.to_string().len() > MAX_BYTES;
        if is_long(&short.json) {
            for release in short.json["releases"].as_array_mut().into_iter().flatten() {
                release["steps"] = json!([]);
            }
            if is_long(&short.json) {
                short.json = json!({"releases": [], "errors": []});
            }
            short.json["truncated"] = true.into();
        }
        short
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_answer_fits_an_annotation_and_keeps_its_verdict() {
        let steps = vec![json!({"action": "delete", "name": "é"}); 20_000];
        let answer = Answer {
            severity: Severity::Unfinished,
            text: "delete ConfigMap/é\n".repeat(20_000) + "20000 deleted\n",
            json: json!({"releases": [{"name": "deploy/shop", "steps": steps}]}),
        };
        let short = answer.shortened();
        assert!(json!(short).to_string().len() < 128 * 1024);
        assert!(short.text.ends_with("20000 deleted\n") && short.severity == Severity::Unfinished);
        assert_eq!(
            short.json,
            json!({"releases": [{"name": "deploy/shop", "steps": []}], "truncated": true})
        );
    }
}
