//! The content of the `Release` and `Repository` objects that people read with kubectl.

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    config::{ClusterName, Namespace, ReleaseId, ReleaseName, Schedule, StageName, TimeZone, Window},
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
    #[serde(skip_serializing_if = "Omitted::is_nothing")]
    pub omitted: Omitted,
    /// The commit that `message` is about, if that is newer than the revision in force and has not got in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_commit: Option<String>,
    /// The Flux or Argo CD object that the release was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared_by: Option<DeclaredBy>,
    /// The release of the same repository that renders that object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<ReleaseName>,
    pub conditions: Vec<Condition>,
}

pub use crate::release::DeclaredBy;

/// How many entries did not fit into each list of a status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Omitted {
    pub waits: usize,
    pub drift: usize,
    pub unhealthy: usize,
}

impl Omitted {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// What is wrong with a repository.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub message: &'a str,
    /// The commit that has the problem. `None` if none could be fetched.
    pub commit: Option<&'a Commit>,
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
    /// The commit that its problem is about. If that could not be read at all, `commit` is an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem_commit: Option<Commit>,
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

/// A suspension or a pin is about no commit, and an error in a rollout is about that of the revision in force.
fn blocked_commit(outcome: &Outcome, record: &Record) -> Option<String> {
    let is_refused = |error: &Failure| {
        matches!(error.part, Part::Source | Part::Render) || (error.part == Part::DryRun && !error.transient)
    };
    let waits = matches!(
        outcome.gate,
        Some(Gate::Approval { .. } | Gate::Window { .. } | Gate::Dependency { .. } | Gate::Stage(_))
    );
    let is_newer = |commit: &String| record.in_force().is_none_or(|revision| revision.commit.id != *commit);
    outcome
        .commit
        .clone()
        .filter(|commit| (waits || outcome.errors.iter().any(is_refused)) && is_newer(commit))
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
        let truncated =
            |object: &Unhealthy| Unhealthy { message: truncate(&object.message), ..object.clone() };
        let beyond_limit = |length: usize| length.saturating_sub(MAX_LISTED);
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
            omitted: Omitted {
                waits: beyond_limit(outcome.waits.len()),
                drift: beyond_limit(outcome.drift.len()),
                unhealthy: beyond_limit(unhealthy.len()),
            },
            blocked_commit: blocked_commit(outcome, record),
            declared_by: outcome.translated.as_ref().and_then(|it| it.declared_by.clone()),
            parent: outcome.translated.as_ref().and_then(|it| it.parent.clone()),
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

    /// The status after a fetch.
    pub fn next(&self, fetched: Option<(&Commit, DateTime<Utc>)>, problem: Option<Problem>) -> Self {
        let ready = match problem {
            Some(problem) => (ConditionStatus::False, "SourceFailed".to_owned(), problem.message.to_owned()),
            None => (ConditionStatus::True, "Fetched".to_owned(), String::new()),
        };
        let mut next = Self {
            conditions: vec![condition(&self.conditions, ConditionType::Ready, ready)],
            problem_commit: problem.and_then(|problem| problem.commit.cloned()),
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
