//! A release's stored revisions, oldest first.

use chrono::SubsecRound;
use serde_json::{Value, json};

use super::{Page, page::cell, short, style};
use crate::{
    config::ReleaseId,
    plan::{Record, Revision, RevisionOutcome, SignedRequest},
};

fn is_in_force(record: &Record, revision: &Revision) -> bool {
    record.in_force().is_some_and(|current| current.number == revision.number)
}

pub fn text(units: &[(&ReleaseId, &Record)]) -> Page {
    let mut page = Page::default();
    for (unit, record) in units {
        if unit.name.cluster().is_some() {
            page.gap();
            page.line(style::STRONG, &unit.to_string());
        }
        table(&mut page, record);
    }
    page
}

fn table(page: &mut Page, record: &Record) {
    let row = |revision: &Revision| {
        let (style, outcome) = match revision.outcome {
            RevisionOutcome::Pending => (style::WARNING, "pending"),
            RevisionOutcome::Deployed => (style::GOOD, "deployed"),
            RevisionOutcome::Failed => (style::BAD, "failed"),
            RevisionOutcome::RolledBack => (style::WARNING, "rolled back"),
            RevisionOutcome::Superseded => (style::FAINT, "superseded"),
        };
        let number = match (is_in_force(record, revision), &record.pin) {
            (true, Some(pin)) if !pin.lifted => (style::STRONG, format!("{} (pinned)", revision.number)),
            (true, _) => (style::STRONG, format!("{} (in force)", revision.number)),
            (false, _) => cell(revision.number),
        };
        let commit = match short(&revision.commit.id) {
            id if revision.commit.uncommitted_edits => {
                (style::WARNING, format!("{id} (uncommitted edits)").trim_start().to_owned())
            }
            id => cell(id),
        };
        [
            number,
            cell(revision.time.format("%Y-%m-%d %H:%M UTC")),
            (style, outcome.to_owned()),
            commit,
            cell(revision.source.as_ref().map_or("", |source| &source.version)),
            cell(revision.by.as_deref().unwrap_or_default()),
            cell(&revision.commit.author),
            cell(&revision.commit.subject),
        ]
    };
    page.table(
        ["REVISION", "TIME", "OUTCOME", "COMMIT", "SOURCE", "BY", "AUTHOR", "SUBJECT"],
        record.revisions.iter().map(row),
    );
    if record.revisions.is_empty() {
        page.line(style::PLAIN, "No revision is stored.");
    }
    let row = |request: &SignedRequest| {
        let (time, reason) = (request.time.format("%Y-%m-%d %H:%M UTC"), request.reason.as_deref());
        [cell(request.command()), cell(time), cell(&request.by), cell(reason.unwrap_or_default())]
    };
    page.table(["REQUEST", "TIME", "BY", "REASON"], record.requests.iter().map(row));
}

pub fn json(units: &[(&ReleaseId, &Record)]) -> Value {
    json!({"releases": units.iter().map(|(unit, record)| unit_json(unit, record)).collect::<Value>(), "errors": []})
}

pub fn unit_json(release: &ReleaseId, record: &Record) -> Value {
    let revision = |revision: &Revision| {
        json!({
            "revision": revision.number,
            "time": revision.time.trunc_subsecs(0),
            "outcome": revision.outcome,
            "inForce": is_in_force(record, revision),
            "commit": Some(&revision.commit.id).filter(|id| !id.is_empty()),
            "uncommittedEdits": revision.commit.uncommitted_edits,
            "author": revision.commit.author,
            "subject": revision.commit.subject,
            "source": revision.source,
            "by": revision.by,
        })
    };
    let revisions: Value = record.revisions.iter().map(revision).collect();
    let pin = record.pin.as_ref().and_then(super::json::pin);
    json!({"name": release, "pin": pin, "revisions": revisions, "requests": record.requests})
}
