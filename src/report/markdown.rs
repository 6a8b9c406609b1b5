//! A preview as a comment on a pull request. Text from outside only ever stands in code spans and
//! code blocks, where a forge makes no markup, link or mention of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Kind, Report, count, printable,
    remarks::{self, Tone},
    short, unified,
};
use crate::{
    plan::{Action, Cause, Step, some_of},
    state::Outcome,
};

/// GitHub takes 65,536 characters. The rest is for headings, and for what a pipeline puts around it.
const MOST_BYTES: usize = 60_000;
/// What one list, or one object's diff, may take from the others.
const SHARE: usize = 6_000;
const LONGEST_SPAN: usize = 600;

type Entry<'a> = (&'a Outcome, &'a Step);

struct Comment(String);

impl Report<'_> {
    pub fn markdown(&self) -> String {
        let mut comment = Comment(format!("### moorline: {}\n{}", self.totals(), self.scope()));
        let (mut errors, mut notes): (Vec<_>, _) =
            (self.errors.iter().map(|it| format!("- {}\n", code(it))).collect(), Vec::new());
        for outcome in self.outcomes {
            for (tone, remark) in remarks::on_release(outcome) {
                let list = if tone == Tone::Error { &mut errors } else { &mut notes };
                list.push(format!(
                    "- {} in {}: {}\n",
                    tone.word(),
                    code(&outcome.release.to_string()),
                    code(&remark)
                ));
            }
        }
        comment.section("Errors", errors, SHARE);
        comment.removals(self.steps().filter(|(_, step)| removes(step)).collect());
        let restarts = self.steps().filter(|(_, step)| step.restarts && !removes(step));
        comment.section(
            "Workloads that will restart",
            restarts.map(|entry| format!("- {}\n", named(entry))),
            SHARE,
        );
        comment.section("Notes", notes, SHARE);
        for (title, cause) in
            [("Changes", Cause::Commit), ("Drift that was already there, and will be undone", Cause::Drift)]
        {
            comment.section(
                title,
                self.steps().filter(|(_, step)| step.cause == cause).map(folded),
                MOST_BYTES,
            );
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
        let changed = self.outcomes.iter().filter(|outcome| !outcome.steps.is_empty()).count();
        let against = match self.kind {
            Kind::Comparison { base } => format!("{}; no cluster was asked", code(base)),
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
        MOST_BYTES.saturating_sub(self.0.len())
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
        if !body.is_empty() {
            self.0 += &format!("\n#### {title}\n\n{body}");
        }
    }

    /// These come before all else that could be cut. They get shorter, but none goes unreported.
    fn removals(&mut self, mut entries: Vec<Entry>) {
        const TITLE: &str = "Deletions, holds and replacements";
        entries.sort_by_key(|(_, step)| step.action.name());
        let line = |entry: &Entry| {
            let reason = match &entry.1.action {
                Action::Hold(reason) => format!(": {}", code(&reason.to_string())),
                _ => String::new(),
            };
            format!("- **{}** {}{reason}\n", entry.1.action.name(), named(*entry))
        };
        let mut lines: Vec<_> = entries.iter().map(line).collect();
        if lines.iter().map(String::len).sum::<usize>() > self.room() {
            lines = grouped(&entries, self.room());
        }
        if !lines.is_empty() {
            self.0 += &format!("\n#### {TITLE}\n\n{}", lines.concat());
        }
    }
}

/// Bare names by release, kind and namespace. Past even that, the largest groups are counted.
fn grouped(entries: &[Entry], mut room: usize) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for (outcome, Step { action, place, .. }) in entries {
        let key = (action.name(), &outcome.release, &place.id.kind.kind, &place.id.namespace, &place.cluster);
        groups.entry(key).or_default().push(&place.id.name);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, names)| names.len());
    let (mut lines, mut counted) = (Vec::new(), BTreeMap::<_, BTreeMap<_, usize>>::new());
    for ((action, release, kind, namespace, cluster), names) in groups {
        let namespace = namespace.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let cluster = cluster.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        let (group, release) = (code(&format!("{kind}{namespace}{cluster}")), code(&release.to_string()));
        let line = format!("- **{action}** {group} in {release}: {}\n", span(&names.join(" ")));
        match room.checked_sub(line.len()) {
            Some(left) => (room, _) = (left, lines.push(line)),
            None => *counted.entry(action).or_default().entry(kind).or_default() += names.len(),
        }
    }
    lines.extend(counted.into_iter().map(|(action, kinds)| {
        let total: usize = kinds.values().sum();
        let kinds: Vec<_> = kinds.into_iter().map(|(kind, number)| format!("{number} {kind}")).collect();
        format!("- **{action}** {total} more, too many to name here: {}\n", code(&some_of(&kinds)))
    }));
    lines
}

fn named((outcome, step): Entry) -> String {
    format!("{} in {}", code(&step.place.to_string()), code(&outcome.release.to_string()))
}

fn folded((outcome, step): Entry) -> String {
    let (action, place, release) = (step.action.name(), html(&step.place.to_string()), &outcome.release);
    let mut text =
        format!("<details><summary>{action} <code>{place}</code> in <code>{release}</code></summary>\n\n");
    for note in step.origin.iter().map(ToString::to_string).chain(remarks::on_step(step, true)) {
        text += &format!("- {}\n", code(&note));
    }
    let (hunks, mut shown) = (unified(step), String::new());
    let mut lines = hunks.lines().peekable();
    while let Some(line) = lines.next_if(|_| shown.len() < SHARE) {
        shown += &format!("{}\n", printable(&clipped(line)));
    }
    if lines.peek().is_some() {
        shown += &format!("… and {}\n", count(lines.count(), "more line"));
    }
    if !shown.is_empty() {
        let fence = fence(&shown, 3);
        text += &format!("\n{fence}diff\n{shown}{fence}\n");
    }
    text + "\n</details>\n"
}

fn clipped(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_SPAN);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

fn code(text: &str) -> String {
    span(&clipped(&text.lines().map(str::trim).collect::<Vec<_>>().join(" ")))
}

fn span(text: &str) -> String {
    let (text, padding) = (printable(text), if text.contains('`') || text.is_empty() { " " } else { "" });
    let fence = fence(&text, 1);
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// More backticks than the text has in a row, so that it cannot end its own span or block.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).fold(0, usize::max);
    "`".repeat(least.max(longest + 1))
}

fn html(text: &str) -> String {
    printable(&clipped(text)).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
