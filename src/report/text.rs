//! A report for a terminal: diffs, then a table, then totals.

use super::{
    Kind, Page, Report, Unknown, count,
    fleet::{self, Change},
    page::cell,
    remarks::{self, RemarkKind, action_style, phase_style},
    short, style,
};
use crate::plan::Outcome;

impl Report<'_> {
    pub fn text(&self) -> Page {
        let mut page = Page::default();
        if self.is_preview() {
            self.changes().iter().for_each(|change| diff(&mut page, change));
        }
        self.list(&mut page);
        self.approvals(&mut page);
        match self.kind {
            Kind::Deploy => self.releases(&mut page),
            Kind::Preview => page.gap(),
            Kind::Comparison { base, .. } => {
                page.gap();
                page.line(style::FAINT, &format!("Compared with {base}; no cluster was asked."));
            }
        }
        // After `suspend`, say, there is nothing to total.
        let counts = |it: &Outcome| it.unchanged + it.steps.len() + it.errors.len() > 0;
        if self.is_preview() || self.outcomes.is_empty() || self.outcomes.iter().any(counts) {
            page.line(style::STRONG, &self.totals());
        }
        page
    }

    /// The steps and remarks alone, to be shown before a question.
    pub fn step_list(&self) -> Page {
        let mut page = Page::default();
        self.list(&mut page);
        page
    }

    fn list(&self, page: &mut Page) {
        let names = self.shown_names();
        let row = |change: Change| {
            let step = change.step;
            let action = (action_style(&step.action), step.action.name().to_owned());
            [
                cell(change.release()),
                action,
                cell(change.object_in_short()),
                cell(names.in_text(&remarks::on_step(step, self.kind).join("; "))),
            ]
        };
        page.table(["RELEASE", "ACTION", "OBJECT", "NOTE"], self.changes().into_iter().map(row));
        for (kind, release, remark) in self.remarks() {
            page.labelled(kind.style(), &format!("{}:", kind.word()), &format!("{release}: {remark}"));
        }
        for Unknown { release, why } in self.unknown() {
            let style = if why.hides_deletions() { style::BAD } else { style::WARNING };
            page.labelled(
                style.bold(),
                &format!("{}:", why.label()),
                &format!("{}: {why}", names.of(release)),
            );
        }
        self.errors.iter().for_each(|error| page.labelled(RemarkKind::Error.style(), "error:", error));
    }

    fn approvals(&self, page: &mut Page) {
        let hint = |outcome: &Outcome| {
            let (release, steps) = (&outcome.release, count(outcome.held().count(), "step"));
            let when = if self.kind == Kind::Deploy { "" } else { "after a sync, " };
            (RemarkKind::Waiting, format!("{steps} for approval; {when}see `moorline approve {release}`"))
        };
        let names = self.shown_names();
        let holding = self.outcomes.iter().filter(|outcome| outcome.held().next().is_some());
        for (kind, release, hint) in fleet::remarks(holding.map(|outcome| (&outcome.release, hint(outcome))))
        {
            page.labelled(kind.style(), "held:", &names.in_text(&format!("{release}: {hint}")));
        }
    }

    fn releases(&self, page: &mut Page) {
        let names = self.shown_names();
        let row = |outcome: &Outcome| {
            [
                cell(names.of(&outcome.release)),
                (phase_style(outcome.phase()), outcome.phase().to_string()),
                cell(outcome.revision.map(|number| number.to_string()).unwrap_or_default()),
                cell(short(outcome.commit.as_deref().unwrap_or_default())),
            ]
        };
        page.table(["RELEASE", "PHASE", "REVISION", "COMMIT"], self.outcomes.iter().map(row));
    }
}

fn diff(page: &mut Page, change: &Change) {
    let (step, hunks) = (change.step, change.diff());
    if hunks.is_empty() {
        return;
    }
    page.gap();
    page.span(action_style(&step.action).bold(), step.action.name());
    page.span(style::STRONG, &format!(" {}", change.object()));
    let origin = step.origin.as_ref().map(|origin| format!(", {origin}")).unwrap_or_default();
    page.line(style::FAINT, &format!("  ({}{origin})", change.release()));
    remarks::on_step(step, Kind::Preview)
        .iter()
        .for_each(|remark| page.line(style::WARNING, &format!("# {remark}")));
    for line in hunks.lines() {
        let style = match line.bytes().next() {
            Some(b'+') => style::GOOD,
            Some(b'-') => style::BAD,
            Some(b'@') => style::ACCENT,
            _ => style::PLAIN,
        };
        page.line(style, line);
    }
}
