//! Plans and status as text, JSON and Markdown.

mod answer;
mod fleet;
pub mod history;
mod json;
mod markdown;
mod page;
mod remarks;
mod repeats;
mod shown_names;
mod stages;
mod status;
mod text;
mod tool_objects;
mod unified;
mod unknown;

pub use answer::{answer, nothing_held, refusal};
pub use page::{Page, printable, style};
pub use repeats::merge_repeats;
pub use shown_names::ShownNames;
pub use status::{Overview, ReleaseView, RepositoryView, is_settled};
pub use unified::unified;
pub use unknown::{Unknown, UnknownReason};

use chrono::{DateTime, Utc};

use crate::plan::{Outcome, Severity};

/// The result of one command.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub kind: Kind<'a>,
    pub outcomes: &'a [Outcome],
    /// Errors that belong to no one release.
    pub errors: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind<'a> {
    /// The steps have been taken.
    Deploy,
    Preview,
    /// A preview from two renders, which no cluster has seen.
    Comparison {
        base: &'a str,
        unknown: &'a [Unknown],
    },
}

impl Report<'_> {
    pub fn severity(&self) -> Severity {
        let known = self.worst(if self.is_preview() { Outcome::preview_severity } else { Outcome::severity });
        if self.unknown().is_empty() { known } else { known.max(Severity::Unfinished) }
    }

    fn shown_names(&self) -> ShownNames {
        let outcomes = self.outcomes.iter();
        ShownNames::new(
            outcomes.map(|it| (&it.release, it.translated.as_ref().and_then(|it| it.declared_by.as_ref()))),
        )
    }

    fn unknown(&self) -> &[Unknown] {
        match self.kind {
            Kind::Comparison { unknown, .. } => unknown,
            Kind::Deploy | Kind::Preview => &[],
        }
    }

    fn worst(&self, severity_of: impl Fn(&Outcome) -> Severity) -> Severity {
        let own = if self.errors.is_empty() { Severity::Done } else { Severity::Error };
        self.outcomes.iter().map(severity_of).fold(own, Severity::max)
    }

    fn is_preview(&self) -> bool {
        self.kind != Kind::Deploy
    }
}

/// The abbreviated commit hash.
pub fn short(commit: &str) -> &str {
    &commit[..commit.floor_char_boundary(7)]
}

/// The time between two moments, in its largest unit.
fn age(from: DateTime<Utc>, to: DateTime<Utc>) -> String {
    match (to - from).num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
