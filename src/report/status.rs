//! What is deployed, and how it is doing.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Page, ShownNames, age, json,
    page::{Cell, cell},
    remarks::{RemarkKind, phase_style},
    short, stages, style,
};
use crate::{
    config::{ReleaseId, RepositoryName, Window},
    health::Verdict,
    plan::{Phase, Pin, Severity, StaleToolObject, Suspension, by_whom},
    status::{ObjectHealth, Outage, ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary},
};

/// Its serialised form is what a daemon sends to `status --server`.
#[derive(Default, Serialize, Deserialize)]
pub struct Overview {
    pub repositories: Vec<RepositoryView>,
    pub releases: Vec<ReleaseView>,
    /// Only when one release was asked about.
    pub objects: Option<Vec<ObjectHealth>>,
    pub errors: Vec<String>,
    /// Only for all releases at once, and where the stored state could be read.
    #[serde(default)]
    pub stale_tool_objects: Vec<StaleToolObject>,
}

#[derive(Serialize, Deserialize)]
pub struct RepositoryView {
    pub name: RepositoryName,
    pub summary: RepositorySummary,
    pub status: RepositoryStatus,
    pub outage: Option<Outage>,
}

#[derive(Serialize, Deserialize)]
pub struct ReleaseView {
    pub id: ReleaseId,
    pub summary: ReleaseSummary,
    pub status: ReleaseStatus,
    pub suspension: Option<Suspension>,
    pub pin: Option<Pin>,
}

/// Whether the release is done, with nothing held or waiting.
pub fn is_settled(status: &ReleaseStatus) -> bool {
    let done = matches!(status.phase, Phase::Ready | Phase::Skipped | Phase::Uninstalled);
    done && status.held == 0 && status.waits.is_empty()
}

impl Overview {
    pub fn severity(&self) -> Severity {
        let is_unhealthy = |object: &ObjectHealth| {
            !object.hook && !object.stale && [style::BAD, style::WARNING].contains(&health(object).0)
        };
        let fine = self.releases.iter().all(|release| is_settled(&release.status))
            && self.repositories.iter().all(|repository| repository.problem().is_none())
            && !self.objects.iter().flatten().any(is_unhealthy);
        match (self.errors.is_empty(), fine) {
            (false, _) => Severity::Error,
            (true, false) => Severity::Unfinished,
            (true, true) => Severity::Done,
        }
    }

    pub fn text(&self, now: DateTime<Utc>) -> Page {
        let mut page = Page::default();
        self.repositories.iter().for_each(|repository| repository.describe(&mut page, now));
        let heads = [
            "RELEASE",
            "PHASE",
            "REVISION",
            "COMMIT",
            "AGE",
            "OBJECTS",
            "CLUSTER",
            "SOURCE",
            "DRIFT CHECK",
            "WINDOW",
        ];
        let names = ShownNames::new(self.releases.iter().map(|it| (&it.id, it.status.declared_by.as_ref())));
        page.table(heads, self.releases.iter().map(|release| release.row(&names, now)));
        stages::table(&mut page, &self.releases);
        let row = |object: &ObjectHealth| {
            let (style, word, message) = health(object);
            let role = match (object.hook, object.stale) {
                (true, _) => "hook",
                (false, true) => "left git",
                (false, false) => "",
            };
            [cell(&object.object_ref), (style, word.to_owned()), cell(role), cell(message)]
        };
        page.table(["OBJECT", "HEALTH", "NOTE", "MESSAGE"], self.objects.iter().flatten().map(row));
        super::tool_objects::table(&mut page, &self.stale_tool_objects);
        let outages: Vec<_> =
            self.repositories.iter().filter_map(|it| Some(&it.outage.as_ref()?.message)).collect();
        for release in &self.releases {
            release.explain(&mut page, &self.releases, &outages, &names, now);
        }
        if self.releases.is_empty() {
            page.line(style::PLAIN, "No releases are deployed.");
        }
        page
    }

    pub fn json(&self, now: DateTime<Utc>) -> Value {
        let repository = |view: &RepositoryView| {
            let RepositoryView { name, summary, status, outage } = view;
            let mut json = json!({
                "name": name, "origin": summary.origin, "path": summary.path, "ref": summary.reference,
                "commit": status.commit, "fetchTime": status.fetch_time, "problem": view.problem(),
            });
            if let Some(outage) = outage {
                json["outage"] = json!(outage);
            }
            if let Some(commit) = &status.problem_commit {
                json["problemCommit"] = json!(commit);
            }
            json
        };
        let object = |object: &ObjectHealth| {
            let (_, word, message) = health(object);
            let mut json = json::object(&object.object_ref, &object.api_version);
            json["health"] = word.into();
            json["message"] = message.into();
            json["hook"] = object.hook.into();
            json["stale"] = object.stale.into();
            json
        };
        let release = |release: &ReleaseView| {
            let mut json = release.json(now);
            if let Some(objects) = &self.objects {
                let cluster = release.id.name.cluster();
                let own =
                    objects.iter().filter(|object| cluster.is_none() || object.object_ref.cluster == cluster);
                json["inventory"] = own.map(object).collect();
            }
            json
        };
        json!({
            "repositories": self.repositories.iter().map(repository).collect::<Value>(),
            "releases": self.releases.iter().map(release).collect::<Value>(),
            "stages": stages::json(&self.releases),
            "staleToolObjects": self.stale_tool_objects,
            "errors": json::errors(&self.errors),
        })
    }
}

fn health(object: &ObjectHealth) -> (anstyle::Style, &'static str, &str) {
    match &object.verdict {
        Some(Verdict::Ready) => (style::GOOD, "Ready", ""),
        Some(verdict @ (Verdict::Progressing(_) | Verdict::Unbound { .. })) => {
            (style::BAD, "Progressing", verdict.why().unwrap_or_default())
        }
        Some(Verdict::Paused(why, _)) => (style::WARNING, "Paused", why),
        Some(Verdict::Failed(why)) => (style::BAD, "Failed", why),
        Some(Verdict::Unreported) => (style::FAINT, "Unreported", "no controller has written its status"),
        // Hooks are cleaned up, and a finished Job may remove itself.
        None if object.hook || object.object_ref.id.kind.is_job() => (style::FAINT, "Missing", ""),
        None => (style::BAD, "Missing", ""),
    }
}

impl RepositoryView {
    /// An outage comes first, since the rest was written before it.
    fn problem(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| &*outage.message).or(self.status.problem())
    }

    fn describe(&self, page: &mut Page, now: DateTime<Utc>) {
        let RepositorySummary { origin, path, reference } = &self.summary;
        let path = Some(path).filter(|path| !path.is_empty()).map(|path| format!(", path {path}"));
        let reference = reference.as_ref().map(|reference| format!(", ref {reference}"));
        page.span(style::STRONG, &self.name);
        page.line(
            style::FAINT,
            &format!("  {origin}{}{}", path.unwrap_or_default(), reference.unwrap_or_default()),
        );
        if let Some(commit) = self.status.commit.as_ref().filter(|commit| !commit.id.is_empty()) {
            let when = commit.time.map(|time| format!(", {} ago", age(time, now))).unwrap_or_default();
            page.span(style::ACCENT, &format!("  {} ", short(&commit.id)));
            page.span(style::PLAIN, &commit.subject);
            page.line(style::FAINT, &format!(" ({}{when})", commit.author));
        }
        if let Some(outage) = &self.outage {
            page.labelled(RemarkKind::Error.style(), "  error:", &outage.message);
        }
        if let Some(problem) = self.status.problem() {
            let newer =
                self.status.problem_commit.as_ref().filter(|it| Some(*it) != self.status.commit.as_ref());
            let label = newer.map_or("  error:".to_owned(), |it| format!("  error in {}:", short(&it.id)));
            page.labelled(RemarkKind::Error.style(), &label, problem);
            if let Some(time) = self.status.fetch_time {
                page.line(style::WARNING, &format!("  The last good fetch was {} ago.", age(time, now)));
            }
        }
    }
}

impl ReleaseView {
    fn next_drift_check(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.summary.drift_schedule.as_ref()?.next_after(now, self.summary.time_zone)
    }

    /// Whether it is open, and until when that stays so.
    fn window(&self, now: DateTime<Utc>) -> Option<(bool, Option<DateTime<Utc>>)> {
        let ReleaseSummary { windows, time_zone, .. } = &self.summary;
        let state = || {
            (
                Window::closed(windows, *time_zone, now).is_none(),
                Window::next_change(windows, *time_zone, now),
            )
        };
        (!windows.is_empty()).then(state)
    }

    fn row(&self, names: &ShownNames, now: DateTime<Utc>) -> [Cell; 10] {
        let status = &self.status;
        let source = status.source.as_ref().map(|source| {
            let (algorithm, hash) = source.digest.split_at(source.digest.find(':').map_or(0, |at| at + 1));
            format!("{} ({algorithm}{hash:.12})", source.version)
        });
        let window = self.window(now).map(|(open, until)| {
            let until = until.map(|time| time.format(" until %Y-%m-%d %H:%M UTC").to_string());
            format!("{}{}", if open { "open" } else { "closed" }, until.unwrap_or_default())
        });
        let optional = |text: Option<String>| cell(text.unwrap_or_default());
        [
            cell(names.of(&self.id)),
            (phase_style(status.phase), status.phase.to_string()),
            optional(status.revision.map(|number| {
                format!(
                    "{number}{}",
                    if self.pin.as_ref().is_some_and(|pin| !pin.lifted) { " (pinned)" } else { "" }
                )
            })),
            cell(short(status.commit.as_deref().unwrap_or_default())),
            optional(status.revision_time.map(|time| age(time, now))),
            cell(status.objects),
            optional(self.summary.cluster.as_ref().map(ToString::to_string)),
            optional(source),
            optional(self.next_drift_check(now).map(|time| format!("in {}", age(now, time)))),
            optional(window),
        ]
    }

    /// Adds the release's details. A message in `outages` is left out, since it is shown under its
    /// repository.
    fn explain(
        &self,
        page: &mut Page,
        all: &[Self],
        outages: &[&String],
        names: &ShownNames,
        now: DateTime<Utc>,
    ) {
        let Self { id, status, .. } = self;
        let is_outage_message = outages.contains(&&status.message);
        let mut add_line = |style, label: &str, text: String| {
            page.labelled(style, &format!("{label}:"), &names.in_text(&format!("{id}: {text}")))
        };
        let waiting_style = RemarkKind::Waiting.style();
        // The message is the most urgent detail, so it is left out if one of the lists below has it.
        let listed = status.waits.contains(&status.message)
            || status.unhealthy.first().is_some_and(|first| status.message.starts_with(&first.to_string()));
        let is_held = status.phase == Phase::Held && status.held > 0;
        match &self.suspension {
            Some(_) if status.phase == Phase::Suspended => {}
            _ if status.phase == Phase::Ready
                || is_held
                || listed
                || is_outage_message
                || stages::says_why(self, all) => {}
            _ => add_line(
                phase_style(status.phase).bold(),
                &status.phase.to_string().to_lowercase(),
                status.message.clone(),
            ),
        }
        if let Some(Suspension { reason, since, by, .. }) = &self.suspension {
            let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            add_line(
                waiting_style,
                "suspended",
                format!(
                    "{} ago{}{reason}; `moorline resume {id}` lifts that",
                    age(*since, now),
                    by_whom(by.as_ref())
                ),
            );
        }
        for object in &status.unhealthy {
            add_line(RemarkKind::Unhealthy.style(), "unhealthy", object.to_string());
        }
        for wait in &status.waits {
            add_line(waiting_style, "waiting", wait.clone());
        }
        for drift in &status.drift {
            add_line(waiting_style, "drift", drift.to_string());
        }
        let omitted = status.omitted;
        for (label, count) in
            [("unhealthy", omitted.unhealthy), ("waiting", omitted.waits), ("drift", omitted.drift)]
        {
            if count > 0 {
                add_line(waiting_style, label, format!("and {count} more"));
            }
        }
        for hold in &status.holds {
            add_line(waiting_style, "held", format!("{}: {}", hold.object_ref, hold.reason));
        }
        if status.held > 0 {
            add_line(waiting_style, "held", format!("{} in all; see `moorline approve {id}`", status.held));
        }
    }

    fn json(&self, now: DateTime<Utc>) -> Value {
        let mut json = json!(self.status);
        json["name"] = json!(self.id);
        json["cluster"] = json!(self.summary.cluster);
        json["stage"] = json!(self.summary.stage.as_ref().map(|stage| &stage.name));
        json["suspension"] = json!(self.suspension);
        json["pin"] = self.pin.as_ref().and_then(json::pin).into();
        json["nextDriftCheck"] = json!(self.next_drift_check(now));
        json["window"] = self.window(now).map(|(open, until)| json!({"open": open, "until": until})).into();
        json
    }
}
