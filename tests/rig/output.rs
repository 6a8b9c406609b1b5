//! What a finished command printed. Every assertion here shows all of it on failure.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::process::last_lines;

#[derive(Clone)]
pub struct Output {
    pub line: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

/// One step of `diff -o json` or `sync -o json`.
#[derive(Clone, Debug)]
pub struct Step {
    pub release: String,
    pub action: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub json: Value,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self
    }

    /// Exit 1 or 2, where either is right.
    #[track_caller]
    pub fn falls_short(self) -> Output {
        assert!(matches!(self.code, Some(1 | 2)), "expected exit 1 or 2\n{self}");
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Each of the texts is on standard output or standard error.
    #[track_caller]
    pub fn mentions(self, texts: &[&str]) -> Output {
        for text in texts {
            assert!(self.text().contains(text), "expected a mention of {text:?}\n{self}");
        }
        self
    }

    /// The file is named, with the line number right after it.
    #[track_caller]
    pub fn points_at(self, file: &str, line: usize) -> Output {
        let place = regex::Regex::new(&format!(r"{}\D{{1,10}}{line}\b", regex::escape(file))).unwrap();
        assert!(place.is_match(&self.text()), "expected a mention of {file}, line {line}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_mentions(self, texts: &[&str]) -> Output {
        for text in texts {
            assert!(!self.text().contains(text), "expected no mention of {text:?}\n{self}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error})\n{self}"),
        }
    }

    /// The YAML documents on standard output, without empty ones.
    #[track_caller]
    pub fn documents(&self) -> Vec<Value> {
        let documents = serde_yaml::Deserializer::from_str(&self.stdout).map(serde::Deserialize::deserialize);
        match documents.collect::<Result<Vec<Value>, _>>() {
            Ok(documents) => documents.into_iter().filter(|document| !document.is_null()).collect(),
            Err(error) => panic!("expected YAML ({error})\n{self}"),
        }
    }

    #[track_caller]
    pub fn steps(&self) -> Vec<Step> {
        let report = self.json();
        let Some(releases) = report["releases"].as_array() else { panic!("expected releases\n{self}") };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut steps = Vec::new();
        for release in releases {
            steps.extend(release["steps"].as_array().into_iter().flatten().map(|step| Step {
                release: text(&release["name"]),
                action: text(&step["action"]),
                kind: text(&step["kind"]),
                namespace: text(&step["namespace"]),
                name: text(&step["name"]),
                json: step.clone(),
            }));
        }
        steps
    }

    /// The one step for an object.
    #[track_caller]
    pub fn step(&self, kind: &str, name: &str) -> Step {
        let mut steps = self.steps();
        steps.retain(|step| step.kind == kind && step.name == name);
        assert!(steps.len() == 1, "expected one step for {kind}/{name}\n{self}");
        steps.remove(0)
    }

    /// The steps as sorted lines such as `create ConfigMap/settings`.
    #[track_caller]
    pub fn actions(&self) -> Vec<String> {
        let mut actions: Vec<_> =
            self.steps().iter().map(|step| format!("{} {}/{}", step.action, step.kind, step.name)).collect();
        actions.sort();
        actions
    }

    /// The steps are exactly these, in any order.
    #[track_caller]
    pub fn has_steps(self, expected: &[&str]) -> Output {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(self.actions(), expected, "\n{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "$ {}\nexit {:?} after {:.1?}", self.line, self.code, self.elapsed)?;
        writeln!(f, "--- standard output\n{}", last_lines(&self.stdout, 200))?;
        write!(f, "--- standard error\n{}", last_lines(&self.stderr, 200))
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
