//! What one pass over one release came to. Reports, status objects and exit codes all derive from it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Action, Drift, Failure, Gate, Step, Unhealthy, Wait, some_of};
use crate::config::ReleaseId;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub release: ReleaseId,
    /// The commit that the pass read. `None` if it worked from the stored state, or from a plain folder.
    pub commit: Option<String>,
    /// The revision in force.
    pub revision: Option<u32>,
    /// In a preview, what would be done. Otherwise what was done, and what is held.
    pub steps: Vec<Step>,
    pub unchanged: usize,
    /// Found and left as it is: the release only reports drift, or it is backing off because another manager keeps undoing the repair.
    pub drift: Vec<Drift>,
    pub errors: Vec<Failure>,
    /// Why what git says is not being deployed. A preview still lists the steps behind it.
    pub gate: Option<Gate>,
    pub waits: Vec<Wait>,
    pub health: Health,
    pub warnings: Vec<String>,
    /// A revision is rolling out.
    pub rolling: bool,
    /// The release is being uninstalled.
    pub removing: bool,
    /// Nothing of it is left.
    pub removed: bool,
    /// When a unit of a fleet will have been Ready for its stage's soak.
    pub soaks_until: Option<DateTime<Utc>>,
    /// For a release that Flux's or Argo CD's objects declare.
    pub translated: Option<std::sync::Arc<crate::release::Translated>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    NotChecked,
    Ready,
    Waiting(Vec<Unhealthy>),
    /// All that is not ready is paused, and may stay so for any time.
    Paused(Vec<Unhealthy>),
    /// An object or a hook has failed, or the time ran out.
    Failed(Vec<Unhealthy>),
}

impl Health {
    /// The objects that are not ready.
    pub fn unhealthy(&self) -> &[Unhealthy] {
        match self {
            Self::Waiting(objects) | Self::Paused(objects) | Self::Failed(objects) => objects,
            Self::NotChecked | Self::Ready => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Installing,
    Upgrading,
    /// An object, such as a canary, waits to be promoted.
    Paused,
    Ready,
    /// It was deployed, and something has stopped being healthy since.
    Degraded,
    Failed,
    /// For a window, a dependency or an earlier stage.
    Waiting,
    /// A write or a whole revision waits for approval. Held deletes leave a release Ready.
    Held,
    Suspended,
    Skipped,
    RolledBack,
    Deleting,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

/// In the order of the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Done,
    Unfinished,
    Error,
}

impl Outcome {
    pub fn new(release: ReleaseId, commit: Option<String>) -> Self {
        Self {
            release,
            commit,
            revision: None,
            steps: Vec::new(),
            unchanged: 0,
            drift: Vec::new(),
            errors: Vec::new(),
            gate: None,
            waits: Vec::new(),
            health: Health::NotChecked,
            warnings: Vec::new(),
            rolling: false,
            removing: false,
            removed: false,
            soaks_until: None,
            translated: None,
        }
    }

    /// Like errors are reported once, with all their objects.
    pub fn fail(&mut self, failure: Failure) {
        let gist = |failure: &Failure| {
            failure
                .objects
                .first()
                .map(|(object_ref, _)| (failure.part, failure.message.replace(&*object_ref.id.name, "")))
        };
        let own = gist(&failure);
        match self.errors.iter_mut().rev().take(50).find(|earlier| own.is_some() && gist(earlier) == own) {
            Some(earlier) => earlier.objects.extend(failure.objects),
            None => self.errors.push(failure),
        }
    }

    pub fn held(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| matches!(step.action, Action::Hold(_)))
    }

    pub fn holds_write(&self) -> bool {
        self.steps.iter().any(|step| matches!(&step.action, Action::Hold(why) if why.holds_write()))
    }

    pub fn phase(&self) -> Phase {
        let holds_write = self.holds_write();
        match (&self.gate, &self.health) {
            _ if !self.errors.is_empty() => Phase::Failed,
            _ if self.removed => Phase::Uninstalled,
            (Some(Gate::Suspended { .. } | Gate::SuspendedInGit | Gate::LeftSuspended), _) => {
                Phase::Suspended
            }
            _ if self.removing => Phase::Deleting,
            (Some(Gate::Unfit(_)), _) => Phase::Skipped,
            (Some(Gate::Pinned { .. }), _) => Phase::RolledBack,
            (Some(Gate::RollingBack { .. }), Health::Failed(_)) => Phase::Failed,
            (Some(Gate::RollingBack { .. }), _) if holds_write => Phase::Held,
            (Some(Gate::RollingBack { .. }), _) => Phase::Upgrading,
            (Some(Gate::Approval { .. }), _) => Phase::Held,
            (Some(_), _) => Phase::Waiting,
            (None, Health::Failed(_)) if self.rolling => Phase::Failed,
            _ if holds_write => Phase::Held,
            (None, Health::Paused(_)) => Phase::Paused,
            _ if self.rolling && self.revision.is_none_or(|number| number == 1) => Phase::Installing,
            _ if self.rolling => Phase::Upgrading,
            (None, Health::Failed(_) | Health::Waiting(_)) => Phase::Degraded,
            (None, Health::Ready | Health::NotChecked) => Phase::Ready,
        }
    }

    /// For a pass that writes.
    pub fn severity(&self) -> Severity {
        let settled = matches!(self.phase(), Phase::Ready | Phase::Skipped | Phase::Uninstalled);
        self.severity_if(settled && self.waits.is_empty() && self.held().next().is_none())
    }

    pub fn preview_severity(&self) -> Severity {
        self.severity_if(self.steps.is_empty())
    }

    pub fn severity_if(&self, done: bool) -> Severity {
        match (self.errors.is_empty(), done) {
            (false, _) => Severity::Error,
            (true, false) => Severity::Unfinished,
            (true, true) => Severity::Done,
        }
    }

    /// The one thing most worth knowing.
    pub fn message(&self) -> String {
        let others =
            |count: usize| if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        if let Some(first) = self.errors.first() {
            return format!("{first}{}", others(self.errors.len()));
        }
        match (&self.gate, &self.health, self.waits.first(), self.held().next()) {
            (Some(gate @ Gate::RollingBack { .. }), ..) => {
                format!("{gate}: {}", Self { gate: None, ..self.clone() }.message())
            }
            (Some(gate), ..) => gate.to_string(),
            (_, Health::Waiting(objects) | Health::Paused(objects) | Health::Failed(objects), ..) => {
                some_of(objects)
            }
            (_, _, Some(wait), _) => wait.to_string(),
            (.., Some(first)) => {
                format!("{first}{}; see `moorline approve {}`", others(self.held().count()), self.release)
            }
            _ if !self.drift.is_empty() => format!("drift: {}", some_of(&self.drift)),
            _ if self.removed => "uninstalled".to_owned(),
            _ if self.removing => "uninstalling".to_owned(),
            _ => match self.revision {
                Some(number) if self.rolling => format!("applying revision {number}"),
                Some(number) => format!("revision {number} is deployed"),
                None if self.rolling => "planning the first revision".to_owned(),
                None => "nothing to deploy".to_owned(),
            },
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
