//! One command: what it printed, and what the clusters and their audit logs say that it did.

use std::collections::BTreeSet;
use std::fmt;

use crate::promises::histories::place::*;
use crate::promises::histories::site::{Effect, Writes};
use crate::promises::snapshot::uid;
use crate::support::*;

pub enum Command {
    Sync {
        repositories: Vec<Name>,
        approves: bool,
        is_spoilt: bool,
    },
    Approve(ReleaseId),
    Resume(ReleaseId),
    /// To the revision made of the history's commit with that index.
    Rollback {
        id: ReleaseId,
        commit: usize,
    },
}

pub struct Run {
    pub command: Command,
    pub before: Live,
    pub after: Live,
    /// The releases that had stored state before it.
    pub stored: BTreeSet<ReleaseId>,
    pub stored_after: BTreeSet<ReleaseId>,
    pub writes: Writes,
    pub output: Output,
}

impl Run {
    pub fn repositories(&self) -> Vec<Name> {
        match &self.command {
            Command::Sync { repositories, .. } => repositories.clone(),
            Command::Approve(id) | Command::Resume(id) | Command::Rollback { id, .. } => vec![id.repository],
        }
    }

    pub fn is_sync(&self) -> bool {
        matches!(self.command, Command::Sync { .. })
    }

    pub fn is_spoilt(&self) -> bool {
        matches!(self.command, Command::Sync { is_spoilt: true, .. })
    }

    pub fn approves_all(&self) -> bool {
        matches!(self.command, Command::Sync { approves: true, .. })
    }

    pub fn did(&self, effect: Effect, place: &Place) -> bool {
        self.writes.contains(&(place.clone(), effect))
    }

    /// The object that was there before, as it is now.
    pub fn survivor(&self, place: &Place) -> Option<&Value> {
        self.after.get(place).filter(|now| self.before.get(place).is_some_and(|old| uid(old) == uid(now)))
    }

    /// What releases of the command's repositories had before it.
    pub fn owned(&self) -> impl Iterator<Item = (&Place, &Value, ReleaseId)> {
        let all = self.before.iter().filter_map(|(place, object)| Some((place, object, owner(object)?)));
        all.filter(|(.., id)| self.repositories().contains(&id.repository))
    }

    /// None, if it was killed or failed before it could report on any release.
    pub fn steps(&self) -> Vec<Step> {
        if self.releases().is_empty() { Vec::new() } else { self.output.steps() }
    }

    pub fn has_step(&self, action: &str, place: &Place) -> bool {
        self.steps().iter().any(|step| step.action == action && Place::of_step(step) == *place)
    }

    /// What it reported of a release, or null.
    pub fn report(&self, id: ReleaseId) -> Value {
        self.releases().into_iter().find(|release| release["name"] == id.text()).unwrap_or_default()
    }

    /// Whether that field of a release's report has anything in it.
    pub fn reports(&self, id: ReleaseId, field: &str) -> bool {
        let value = &self.report(id)[field];
        !value.is_null() && *value != json!([])
    }

    pub fn warns_of(&self, id: ReleaseId, place: &Place) -> bool {
        self.report(id)["warnings"].to_string().contains(&format!("/{}", place.name()))
    }

    fn releases(&self) -> Vec<Value> {
        let report: Value = serde_json::from_str(&self.output.stdout).unwrap_or_default();
        report["releases"].as_array().cloned().unwrap_or_default()
    }

    /// A report in a few lines, as the whole of it would bury the history.
    pub fn summary(output: &Output) -> String {
        let Ok(report) = serde_json::from_str::<Value>(&output.stdout) else { return output.to_string() };
        let mut lines = vec![format!("exit {:?}, errors {}", output.code, report["errors"])];
        for release in report["releases"].as_array().into_iter().flatten() {
            let fields = ["phase", "revision", "gate", "waits", "unhealthy", "warnings", "errors"];
            let fields = fields.iter().filter(|it| !release[it].is_null() && release[it] != json!([]));
            let fields: String = fields.map(|field| format!(" {field}={}", release[field])).collect();
            lines.push(format!("  {}{fields}", release["name"]));
            for step in output.steps().iter().filter(|step| release["name"] == step.release) {
                let note = step.json["reason"].as_str().or(step.json["cause"].as_str()).unwrap_or_default();
                lines.push(format!("    {} {:?} ({note})", step.action, Place::of_step(step)));
            }
        }
        lines.join("\n")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\nwhich wrote {:?}", Run::summary(&self.output), self.writes)
    }
}
