//! A preview as a comment on a pull request. Text from outside only ever stands in code spans and
//! code blocks, where a forge makes no markup, link or mention of it.

mod folded;
mod quote;
mod removals;

use std::collections::BTreeSet;

use self::{folded::folded, quote::code, removals::Removals};
use super::{Kind, Report, Unknown, count, fleet::Change, remarks::RemarkKind, short};
use crate::plan::{Action, Cause, Outcome, Step, some_of};

/// GitHub takes 65,536 characters. The rest is for headings, and for what a pipeline puts around it.
const MAX_BYTES: usize = 60_000;
/// The most that one list, or one object's diff, may use.
const SECTION_BYTES: usize = 6_000;

struct Comment(String);

impl Report<'_> {
    pub fn markdown(&self) -> String {
        let mut comment = Comment(format!("### moorline: {}\n{}", self.totals(), self.scope()));
        let (mut errors, mut notes): (Vec<_>, _) =
            (self.errors.iter().map(|it| format!("- {}\n", code(it))).collect(), Vec::new());
        for (kind, release, remark) in self.remarks() {
            let list = if kind == RemarkKind::Error { &mut errors } else { &mut notes };
            list.push(format!("- {} in {}: {}\n", kind.word(), code(&release), code(&remark)));
        }
        comment.section("Errors", errors, SECTION_BYTES);
        let names = self.shown_names();
        let unknown_item = |Unknown { release, why }: &Unknown| {
            format!("- **{}** in {}: {}\n", why.label(), code(&names.of(release)), code(&why.to_string()))
        };
        let (unknown_deletions, unknown_changes): (Vec<_>, Vec<_>) =
            self.unknown().iter().partition(|unknown| unknown.why.hides_deletions());
        comment.section(
            "Deletions that cannot be listed",
            unknown_deletions.into_iter().map(unknown_item),
            SECTION_BYTES,
        );
        let changes = self.changes();
        let removals =
            Removals::within(comment.room(), changes.iter().filter(|it| removes(it.step)).collect());
        comment.add("Deletions, holds and replacements", &removals.text);
        comment.section(
            "Other changes that cannot be listed",
            unknown_changes.into_iter().map(unknown_item),
            SECTION_BYTES,
        );
        let restarts = changes.iter().filter(|it| it.step.restarts && !removes(it.step));
        comment.section(
            "Workloads that will restart",
            restarts.map(|change| format!("- {}\n", named(change))),
            SECTION_BYTES,
        );
        comment.section("Notes", notes, SECTION_BYTES);
        let for_diffs = if removals.names_all { MAX_BYTES } else { 0 };
        for (title, cause) in
            [("Changes", Cause::Commit), ("Drift that was already there, and will be undone", Cause::Drift)]
        {
            comment.section(title, changes.iter().filter(|it| it.step.cause == cause).map(folded), for_diffs);
        }
        comment.0
    }

    fn scope(&self) -> String {
        let commits: BTreeSet<_> =
            self.outcomes.iter().filter_map(|it| it.commit.as_deref()).map(short).collect();
        let at = match commits.into_iter().map(code).collect::<Vec<_>>() {
            none if none.is_empty() => String::new(),
            commits => format!(" at {}", some_of(&commits)),
        };
        let changes = |outcome: &&Outcome| {
            !outcome.steps.is_empty() || self.unknown().iter().any(|it| it.release == outcome.release)
        };
        let changed = self.outcomes.iter().filter(changes).count();
        let against = match self.kind {
            Kind::Comparison { base, .. } => format!("{}; no cluster was asked", code(base)),
            Kind::Preview | Kind::Deploy => "the cluster".to_owned(),
        };
        match self.outcomes.len() {
            0 => String::new(),
            all => {
                format!("\nChanges in {changed} of {}{at}, compared with {against}.\n", count(all, "release"))
            }
        }
    }
}

fn removes(step: &Step) -> bool {
    matches!(step.action, Action::Delete | Action::Hold(_) | Action::Replace)
}

impl Comment {
    fn room(&self) -> usize {
        MAX_BYTES.saturating_sub(self.0.len())
    }

    /// As many items as fit, and the number of the others.
    fn section(&mut self, title: &str, items: impl IntoIterator<Item = String>, share: usize) {
        let (mut body, mut left_out, room) = (String::new(), 0, self.room().min(share));
        for item in items {
            if body.len() + item.len() <= room { body += &item } else { left_out += 1 }
        }
        if left_out > 0 {
            body += &format!("\n_{left_out} more did not fit here; `moorline diff` shows them all._\n");
        }
        self.add(title, &body);
    }

    fn add(&mut self, title: &str, body: &str) {
        if !body.is_empty() {
            self.0 += &format!("\n#### {title}\n\n{body}");
        }
    }
}

fn named(change: &Change) -> String {
    format!("{} in {}", code(&change.object()), code(&change.release()))
}
