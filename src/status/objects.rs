//! The content of the `Release` and `Repository` objects that people read with kubectl.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    config::{ClusterName, Namespace, ReleaseId, Schedule, StageName, TimeZone, Window},
    plan::{
        Action, Drift, Failure, Gate, Health, ObjectRef, Outcome, Part, Phase, Record, RolloutState,
        Unhealthy, some_of,
    },
    release::{Commit, Resolved},
};

/// Lists and messages in a status are cut short; the stored state and the commands have them whole.
const MAX_LISTED: usize = 20;
const LONGEST_MESSAGE: usize = 4000;

/// A `Release`'s spec: the settings that explain its status. Editing it changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseSummary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    /// For a unit of a fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<StageSummary>,
    pub depends_on: Vec<ReleaseId>,
    /// Present while a daemon runs the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_schedule: Option<Schedule>,
    pub windows: Vec<Window>,
    pub time_zone: TimeZone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageSummary {
    pub name: StageName,
    /// Its position in the rollout, from 0.
    pub index: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseStatus {
    pub phase: Phase,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// The commit that made the revision in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_time: Option<DateTime<Utc>>,
    /// The exact version and digest that `source` resolved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Resolved>,
    pub objects: usize,
    pub held: usize,
    pub holds: Vec<HeldObject>,
    /// Commits that wait for an approval, or for their stage.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending_commits: Vec<String>,
    /// The revision in force has not finished rolling out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rolling: bool,
    /// People were told that it has stopped being healthy, and not yet that it has recovered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub degradation_announced: bool,
    /// The previous phase, while `phase` is `Waiting` because new inputs are being rendered or compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase_before: Option<Phase>,
    /// When it will have been Ready for its stage's soak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soaks_until: Option<DateTime<Utc>>,
    /// Deletes and repairs that have yet to happen.
    pub waits: Vec<String>,
    pub drift: Vec<Drift>,
    pub unhealthy: Vec<Unhealthy>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldObject {
    #[serde(flatten)]
    pub object_ref: ObjectRef,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositorySummary {
    /// Without scheme and credentials.
    pub origin: String,
    pub path: String,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositoryStatus {
    /// The newest commit. It is written once every release has published its status for that commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The commits seen before it, newest first.
    pub earlier_commits: Vec<String>,
    /// The last good fetch, as of this write. Polls that find nothing new write nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetch_time: Option<DateTime<Utc>>,
    /// A daemon is expected to run it. Only its Lease tells whether one does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub daemon: bool,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: ConditionType,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
    pub last_transition_time: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConditionType {
    SourceReady,
    Applied,
    Healthy,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

fn condition(
    earlier: &[Condition],
    r#type: ConditionType,
    (status, reason, message): (ConditionStatus, String, String),
) -> Condition {
    let same = earlier.iter().find(|old| old.r#type == r#type && old.status == status);
    let last_transition_time =
        same.map_or_else(|| Utc::now().trunc_subsecs(0), |old| old.last_transition_time);
    Condition { r#type, status, reason, message: truncate(&message), last_transition_time }
}

fn truncate(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_MESSAGE)].to_owned()
}

impl ReleaseStatus {
    pub fn new(outcome: &Outcome, record: &Record, objects: usize, earlier: &[Condition]) -> Self {
        use ConditionStatus::{False, True, Unknown};
        let (phase, message) = (outcome.phase(), outcome.message());
        let state = |truth, reason: &str, message: &str| (truth, reason.to_owned(), message.to_owned());
        let failed = |failure: &Failure| (False, format!("{:?}Failed", failure.part), failure.to_string());
        let of_source = |failure: &&Failure| matches!(failure.part, Part::Source | Part::Render);
        let source =
            outcome.errors.iter().find(of_source).map_or_else(|| state(True, "Rendered", ""), failed);
        let applied = match outcome.errors.first() {
            Some(failure) => failed(failure),
            None if outcome.gate.is_some() || phase == Phase::Held => {
                state(False, &phase.to_string(), &message)
            }
            None if outcome.rolling && outcome.health == Health::NotChecked => state(Unknown, "Applying", ""),
            None => state(True, "Applied", ""),
        };
        let unhealthy = outcome.health.unhealthy();
        let healthy = match &outcome.health {
            Health::NotChecked => state(Unknown, "NotChecked", ""),
            Health::Ready => state(True, "Healthy", ""),
            Health::Waiting(_) => state(False, "Progressing", &some_of(unhealthy)),
            Health::Paused(_) => state(Unknown, "Paused", &some_of(unhealthy)),
            Health::Failed(_) => state(False, "Unhealthy", &some_of(unhealthy)),
        };
        let ready = state(if phase == Phase::Ready { True } else { False }, &phase.to_string(), &message);
        let holds = outcome.steps.iter().filter_map(|step| match &step.action {
            Action::Hold(reason) => {
                Some(HeldObject { object_ref: step.object_ref.clone(), reason: reason.to_string() })
            }
            _ => None,
        });
        let revision = record.in_force();
        let truncated = |object: &Unhealthy| Unhealthy {
            object_ref: object.object_ref.clone(),
            message: truncate(&object.message),
        };
        Self {
            phase,
            message: truncate(&message),
            pending_commits: Vec::new(),
            degradation_announced: false,
            phase_before: None,
            soaks_until: outcome.soaks_until.map(|time| time.trunc_subsecs(0)),
            rolling: revision.is_some() && record.rollout.state != RolloutState::Done,
            revision: revision.map(|revision| revision.number),
            commit: revision.map(|revision| revision.commit.id.clone()).filter(|id| !id.is_empty()),
            revision_time: revision.map(|revision| revision.time.trunc_subsecs(0)),
            source: revision.and_then(|revision| revision.source.clone()),
            objects,
            held: outcome.held().count(),
            holds: holds.take(MAX_LISTED).collect(),
            waits: outcome.waits.iter().take(MAX_LISTED).map(ToString::to_string).collect(),
            drift: outcome.drift.iter().take(MAX_LISTED).cloned().collect(),
            unhealthy: unhealthy.iter().take(MAX_LISTED).map(truncated).collect(),
            conditions: vec![
                condition(earlier, ConditionType::SourceReady, source),
                condition(earlier, ConditionType::Applied, applied),
                condition(earlier, ConditionType::Healthy, healthy),
                condition(earlier, ConditionType::Ready, ready),
            ],
        }
    }

    /// This status with the phase `Waiting`, to show that it does not reflect the newest inputs yet.
    pub fn waiting_for(&self, gate: &Gate) -> Self {
        let (phase, message) = (Phase::Waiting, gate.to_string());
        let ready = (ConditionStatus::False, phase.to_string(), message.clone());
        let others = self.conditions.iter().filter(|old| old.r#type != ConditionType::Ready).cloned();
        let conditions = others.chain([condition(&self.conditions, ConditionType::Ready, ready)]).collect();
        Self {
            phase,
            message,
            phase_before: self.phase_before.or(Some(self.phase)),
            conditions,
            ..self.clone()
        }
    }
}

impl RepositoryStatus {
    const MAX_EARLIER: usize = 50;

    /// The status after a fetch. `problem` is what is wrong at that commit, or why no newer one could be
    /// fetched.
    pub fn next(&self, fetched: Option<(&Commit, DateTime<Utc>)>, problem: Option<&str>) -> Self {
        let ready = match problem {
            Some(problem) => (ConditionStatus::False, "SourceFailed".to_owned(), problem.to_owned()),
            None => (ConditionStatus::True, "Fetched".to_owned(), String::new()),
        };
        let mut next = Self {
            conditions: vec![condition(&self.conditions, ConditionType::Ready, ready)],
            ..self.clone()
        };
        if let Some((commit, time)) = fetched {
            let previous = next
                .commit
                .replace(commit.clone())
                .filter(|previous| previous.id != commit.id && !previous.id.is_empty());
            next.earlier_commits.splice(..0, previous.map(|previous| previous.id));
            // The ref was set back, so what came after this commit is no longer deployed.
            if let Some(at) = next.earlier_commits.iter().rposition(|seen| *seen == commit.id) {
                next.earlier_commits.drain(..=at);
            }
            next.earlier_commits.truncate(Self::MAX_EARLIER);
            if next != *self {
                next.fetch_time = Some(time.trunc_subsecs(0));
            }
        }
        next
    }

    pub fn problem(&self) -> Option<&str> {
        self.conditions
            .iter()
            .find(|condition| condition.status == ConditionStatus::False)
            .map(|condition| &*condition.message)
    }
}
