//! The reasons and totals that every form of report gives, in the same words.

use std::collections::BTreeMap;

use anstyle::Style;

use super::{Kind, Report, UnknownReason, count, fleet, merge_repeats, style};
use crate::plan::{Action, Cause, Health, Outcome, Phase, Step, some_of};

/// The order in which actions are totalled, each with its word before and after it is done.
const TOTALS: [(&str, &str, &str); 9] = [
    ("create", "to create", "created"),
    ("update", "to update", "updated"),
    ("adopt", "to adopt", "adopted"),
    ("move", "to move", "moved"),
    ("replace", "to replace", "replaced"),
    ("delete", "to delete", "deleted"),
    ("keep", "to keep", "kept"),
    ("hook", "to run", "run"),
    ("hold", "held", "held"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RemarkKind {
    Error,
    Unhealthy,
    Waiting,
    Drift,
    Warning,
}

impl RemarkKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Unhealthy => "unhealthy",
            Self::Waiting => "waiting",
            Self::Drift => "drift",
            Self::Warning => "warning",
        }
    }

    pub fn style(self) -> Style {
        if self <= Self::Unhealthy { style::BAD.bold() } else { style::WARNING.bold() }
    }
}

/// What there is to say about a release besides its steps and warnings.
fn on_release(outcome: &Outcome) -> Vec<(RemarkKind, String)> {
    let is_paused = matches!(outcome.health, Health::Paused(_));
    let unready = if is_paused { RemarkKind::Waiting } else { RemarkKind::Unhealthy };
    let errors = outcome.errors.iter().map(|failure| (RemarkKind::Error, failure.to_string()));
    errors
        .chain(outcome.health.unhealthy().iter().map(|object| (unready, object.to_string())))
        .chain(outcome.gate.iter().map(|gate| (RemarkKind::Waiting, gate.to_string())))
        .chain(outcome.waits.iter().map(|wait| (RemarkKind::Waiting, wait.to_string())))
        .chain(outcome.drift.iter().map(|drift| (RemarkKind::Drift, format!("{drift}; it is left as it is"))))
        .collect()
}

/// What there is to say about a step besides its action and object.
pub fn on_step(step: &Step, kind: Kind) -> Vec<String> {
    let action = match &step.action {
        Action::Move { from } => Some(format!("from release {from}")),
        Action::Hold(reason) => Some(reason.to_string()),
        Action::Hook(phase) => Some(phase.to_string()),
        Action::Replace => Some("deleted and created again".to_owned()),
        Action::Keep => Some("stays in the cluster, unlabelled".to_owned()),
        Action::Create | Action::Update | Action::Adopt | Action::Delete => None,
    };
    let drift = match (step.cause, step.drifted.as_slice()) {
        (Cause::Commit, []) => None,
        (Cause::Commit, fields) => Some(format!("also undoes drift: {}", some_of(fields))),
        (Cause::Drift, []) if step.action == Action::Create => Some("drift: it was deleted".to_owned()),
        (Cause::Drift, []) => Some("drift".to_owned()),
        (Cause::Drift, fields) => Some(format!("drift: {}", some_of(fields))),
    };
    let restarts = step.restarts.then(|| "restarts its Pods".to_owned());
    let unverified =
        step.unverified.as_ref().filter(|_| kind != Kind::Deploy).map(|why| format!("unverified: {why}"));
    [action, restarts, drift, unverified].into_iter().flatten().collect()
}

pub fn action_style(action: &Action) -> Style {
    match action {
        Action::Create => style::GOOD,
        Action::Delete | Action::Replace => style::BAD,
        Action::Update | Action::Adopt | Action::Move { .. } => style::WARNING,
        Action::Hold(_) => style::WARNING.bold(),
        Action::Keep | Action::Hook(_) => style::ACCENT,
    }
}

pub fn phase_style(phase: Phase) -> Style {
    match phase {
        Phase::Ready => style::GOOD,
        Phase::Failed | Phase::Degraded => style::BAD,
        Phase::Skipped | Phase::Uninstalled | Phase::Unknown => style::FAINT,
        _ => style::WARNING,
    }
}

impl<'a> Report<'a> {
    pub(super) fn changes(&self) -> Vec<fleet::Change<'a>> {
        fleet::changes(self.outcomes, self.kind, &self.shown_names())
    }

    fn steps(&self) -> impl Iterator<Item = (&'a Outcome, &'a Step)> + use<'a> {
        self.outcomes.iter().flat_map(|outcome| outcome.steps.iter().map(move |step| (outcome, step)))
    }

    /// The remarks on each release, and then the warnings, of which those that repeat are given once.
    pub(super) fn remarks(&self) -> Vec<(RemarkKind, String, String)> {
        let remarks = self
            .outcomes
            .iter()
            .flat_map(|outcome| on_release(outcome).into_iter().map(|remark| (&outcome.release, remark)));
        let warnings = self
            .outcomes
            .iter()
            .flat_map(|outcome| outcome.warnings.iter().map(|warning| (&outcome.release, warning.as_str())));
        let warnings = merge_repeats(warnings).into_iter();
        let warnings = warnings.map(|(release, warning)| (RemarkKind::Warning, release.to_string(), warning));
        let names = self.shown_names();
        let shown = |text: String| names.in_text(&text).into_owned();
        let all = fleet::remarks(remarks).into_iter().chain(warnings);
        all.map(|(kind, release, remark)| (kind, shown(release), shown(remark))).collect()
    }

    /// Such as `1 to create, 2 to update (1 undoes drift), 14 unchanged`.
    pub(super) fn totals(&self) -> String {
        let mut parts = Vec::new();
        for (action, planned, done) in TOTALS {
            let causes =
                self.steps().filter(|(_, step)| step.action.name() == action).map(|(_, step)| step.cause);
            let causes: Vec<_> = causes.collect();
            let word = if self.is_preview() { planned } else { done };
            match (causes.len(), causes.iter().filter(|cause| **cause == Cause::Drift).count()) {
                (0, _) => {}
                (all, _) if action == "hook" => parts.push(format!("{} {word}", count(all, "hook"))),
                (all, 0) => parts.push(format!("{all} {word}")),
                (all, drifted) => parts.push(format!("{all} {word} ({drifted} for drift)")),
            }
        }
        parts.extend(self.unknown_totals());
        let errors = self.errors.len() + self.outcomes.iter().map(|it| it.errors.len()).sum::<usize>();
        if errors > 0 {
            parts.push(count(errors, "error"));
        } else if parts.is_empty() {
            parts.push("No changes".to_owned());
        }
        let unchanged: usize = self.outcomes.iter().map(|outcome| outcome.unchanged).sum();
        parts.extend((unchanged > 0).then(|| format!("{unchanged} unchanged")));
        parts.join(", ")
    }

    fn unknown_totals(&self) -> Vec<String> {
        let mut totals = BTreeMap::<_, usize>::new();
        for unknown in self.unknown() {
            let words = match unknown.why {
                UnknownReason::FileAdded(_) => ("encrypted file", "added"),
                UnknownReason::FileChanged(_) => ("encrypted file", "changed"),
                UnknownReason::FileRemoved(_) => ("encrypted file", "removed"),
                UnknownReason::BaseUnrendered(_) => ("release", "with unknown deletions"),
                UnknownReason::ValuesFromChanged => ("release", "with unknown values"),
            };
            *totals.entry(words).or_default() += 1;
        }
        totals.into_iter().map(|((noun, what), number)| format!("{} {what}", count(number, noun))).collect()
    }
}
