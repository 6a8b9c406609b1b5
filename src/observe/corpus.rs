//! The verdicts on statuses that real operators wrote, from `health/statuses.jsonl` in `MOORLINE_CORPUS`.
//!
//! These tests are here because `health/` may not read files. `--nocapture` shows the figures.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    health::{self, Verdict},
    manifest::{GroupKind, Live},
};

#[derive(Deserialize)]
struct Row {
    group: String,
    kind: String,
    /// As the contributors of Argo CD label it.
    verdict: Label,
    named: bool,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Label {
    Healthy,
    Progressing,
    Degraded,
    Suspended,
}

impl Row {
    fn judge_as(&self, group: &str) -> Verdict {
        let live = Live(json!({"metadata": {"generation": 1}, "spec": self.spec, "status": self.status}));
        health::assess(&GroupKind::new(group, &self.kind), &live)
    }
}

fn rows() -> Vec<Row> {
    let corpus = std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus");
    let text = std::fs::read_to_string(PathBuf::from(corpus).join("health/statuses.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// An object with no status counts as ready after a short wait.
fn is_ready(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Ready | Verdict::Unreported)
}

/// The share of the rows with this label that are read as ready.
fn share_ready(title: &str, judged: &[(Label, Verdict)], label: Label) -> f64 {
    let verdicts: Vec<_> = judged.iter().filter(|(own, _)| *own == label).map(|(_, it)| it).collect();
    let ready = verdicts.iter().filter(|verdict| is_ready(verdict)).count();
    println!("{title}: {ready} of {} {label:?} are Ready", verdicts.len());
    ready as f64 / verdicts.len() as f64
}

/// `Suspended` is not compared. It covers both a canary at a step, which is paused here, and an object that is
/// switched off by choice, such as a hibernated database, which must not hold up its release.
#[test]
#[ignore = "needs the corpus"]
fn of_known_operators_no_degraded_status_is_ready_and_every_healthy_one_is() {
    let (mut judged, mut wrong) = (Vec::new(), Vec::new());
    for (index, row) in rows().iter().enumerate().filter(|(_, row)| row.named) {
        let verdict = row.judge_as(&row.group);
        let is_right = match row.verdict {
            Label::Healthy => is_ready(&verdict),
            Label::Degraded => !is_ready(&verdict),
            Label::Progressing => !matches!(verdict, Verdict::Failed(_)),
            Label::Suspended => row.kind != "Rollout" || matches!(verdict, Verdict::Paused(..)),
        };
        if !is_right {
            wrong.push(format!("line {}: a {:?} {} is {verdict:?}", index + 1, row.verdict, row.kind));
        }
        judged.push((row.verdict, verdict));
    }
    for label in [Label::Healthy, Label::Degraded, Label::Progressing] {
        assert!(share_ready("known operators", &judged, label).is_finite(), "no row is {label:?}");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs the corpus"]
fn the_general_rule_notices_most_trouble_and_passes_nearly_all_that_is_healthy() {
    let rows = rows();
    let shares = [("other operators", false), ("known operators, without their checks", true)].map(
        |(title, named)| {
            let rows = rows.iter().filter(|row| row.named == named);
            let judged: Vec<_> = rows.map(|row| (row.verdict, row.judge_as("unknown.example.com"))).collect();
            [Label::Healthy, Label::Degraded, Label::Progressing]
                .map(|label| share_ready(title, &judged, label))
        },
    );
    for [healthy, degraded, _] in shares {
        assert!(healthy >= 0.95 && degraded <= 0.30, "{shares:?}");
    }
}
