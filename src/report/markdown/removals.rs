//! The list of deletions, replacements and holds. It gets shorter to fit, but none goes unreported.

use std::collections::BTreeMap;

use super::{
    named,
    quote::{code, span},
};
use crate::{
    plan::{Action, Step, some_of},
    report::{fleet::Change, printable},
};

pub struct Removals {
    pub text: String,
    /// If not, some are only counted.
    pub names_all: bool,
}

impl Removals {
    pub fn within(room: usize, mut entries: Vec<&Change>) -> Self {
        entries.sort_by_key(|change| (is_held(change.step), change.step.action.name()));
        let line = |change: &&Change| {
            let reason = match &change.step.action {
                Action::Hold(reason) => format!(": {}", code(&reason.to_string())),
                _ => String::new(),
            };
            format!("- **{}** {}{reason}\n", change.step.action.name(), named(change))
        };
        let text: String = entries.iter().map(line).collect();
        if text.len() <= room { Self { text, names_all: true } } else { Self::grouped(room, &entries) }
    }

    /// Bare names by release, kind and namespace, as many as fit. The others are counted.
    fn grouped(room: usize, entries: &[&Change]) -> Self {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for change in entries {
            let (step, id) = (change.step, &change.step.object_ref.id);
            let key = (
                is_held(step),
                step.action.name(),
                change.release(),
                &id.kind.kind,
                &id.namespace,
                change.on_clusters(),
            );
            groups.entry(key).or_default().push(&id.name);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        // Holds go last, since `approve` shows them again. Small groups go first, since they are less likely
        // to be expected.
        groups.sort_by_key(|((is_held, ..), names)| (*is_held, names.len()));
        let (mut text, mut counted) = (String::new(), BTreeMap::<_, BTreeMap<_, usize>>::new());
        for ((_, action, release, kind, namespace, cluster), names) in groups {
            let namespace = namespace.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
            let (group, release) = (code(&format!("{kind}{namespace}{cluster}")), code(&release));
            let start = format!("- **{action}** {group} in {release}: ");
            let shown = fitting(&names, room.saturating_sub(text.len() + start.len()));
            if !shown.is_empty() {
                text += &format!("{start}{}\n", span(&shown.join(" ")));
            }
            if shown.len() < names.len() {
                *counted.entry(action).or_default().entry(kind).or_default() += names.len() - shown.len();
            }
        }
        for (action, kinds) in &counted {
            let total: usize = kinds.values().sum();
            let kinds: Vec<_> = kinds.iter().map(|(kind, number)| format!("{number} {kind}")).collect();
            text +=
                &format!("- **{action}** {total} more, too many to name here: {}\n", code(&some_of(&kinds)));
        }
        Self { text, names_all: counted.is_empty() }
    }
}

fn is_held(step: &Step) -> bool {
    matches!(step.action, Action::Hold(_))
}

/// The names that one code span of at most `room` bytes can hold.
fn fitting<'a>(names: &[&'a str], room: usize) -> Vec<&'a str> {
    let all = names.join(" ");
    let mut room = room.saturating_sub(span(&all).len() - printable(&all).len());
    let mut fitting = Vec::new();
    for name in names {
        if let Some(left) = room.checked_sub(printable(name).len() + 1) {
            room = left;
            fitting.push(*name);
        }
    }
    fitting
}
