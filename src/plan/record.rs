//! What is remembered about a repository and about each release. This is a stored format.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    ApprovalScopes, Candidate, Cluster, HeldRevision, Hold, HoldReason, Holds, ObjectRef, SignedRequest,
    Target, ToolRender,
};
use crate::{
    config::{ClusterName, Namespace, Reference, ServiceAccount, UnitName, Username},
    manifest::{Digest, Hasher, HelmOperation, HookPhase},
    release::{Commit, Resolved, Spec},
};

const REVISIONS_KEPT: usize = 10;
const REQUESTS_KEPT: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RepositoryRecord {
    pub origin: String,
    pub path: String,
    /// It has declared releases before, so it does not fall back to the implicit one unasked.
    pub declares: bool,
    pub resolved: Option<Resolved>,
    /// Set once a daemon has run it.
    pub follows: Option<Follows>,
    /// From `suspend --all`; releases that appear meanwhile start suspended.
    pub suspension: Option<Suspension>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<crate::config::Tool>,
}

/// Where a daemon reads the repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Follows {
    pub local: Option<PathBuf>,
    pub reference: Option<Reference>,
    /// The daemon's defaults for releases that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub reason: Option<String>,
    pub since: DateTime<Utc>,
    /// It was asked for this release by name, so the end of a `suspend --all` does not lift it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_name: bool,
    /// It was asked for all the units of a fleet, so a cluster that joins starts suspended too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_fleet: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Username>,
}

impl Suspension {
    /// For a release that someone had suspended in the tool before.
    pub fn carried_over(reason: Option<String>, since: DateTime<Utc>) -> Self {
        Self { reason, since, by_name: true, of_fleet: false, by: None }
    }
    /// Whether a release has this suspension only because of the repository's.
    pub fn is_part_of(&self, blanket: &Self) -> bool {
        !self.by_name && self.since >= blanket.since
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// As last read from git, so that the release can be kept up and removed without it.
    pub spec: Arc<Spec>,
    pub account: Option<ServiceAccount>,
    /// Whether a `moorline.yaml` declared it.
    pub declared: bool,
    /// The origin and path that it was last synced from.
    pub origin: String,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub rollout: Rollout,
    pub hooks: HookLedger,
    #[serde(with = "pairs")]
    pub holds: Holds,
    pub suspension: Option<Suspension>,
    pub pin: Option<Pin>,
    pub removal: Option<Removal>,
    /// The releases that came into git as this one left it, until they have been Ready.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub successors: BTreeSet<UnitName>,
    /// Releases that have never rendered, and that its approved deletes no longer wait for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub not_awaited: BTreeSet<UnitName>,
    /// Whether any revision came from a chart. `None` if the program that made them did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_chart: Option<bool>,
    /// It had rolled out, and its last pass did not end Ready: a newer commit was not deployed, or it is degraded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unready: bool,
    /// The UID of `kube-system` in each other cluster that it has used, by which a rebuilt one is told.
    pub cluster_uids: BTreeMap<ClusterName, String>,
    /// The manual approvals that the revision in force asks of the next.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub approvals: ApprovalScopes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_revision: Option<HeldRevision>,
    /// For a unit of a fleet: since when the revision in force has been Ready. Its soak counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<DateTime<Utc>>,
    /// For a unit of a fleet: git has a newer revision for it, which has not started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Wanted>,
    /// For a unit of a fleet: it was there before its stage had deployed anything, so it has not joined later,
    /// and its first install waits like any other revision.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_first_rollout: bool,
    /// The unit of the same release whose history it carries on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<UnitName>,
    /// What signed-in users have asked of it, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<SignedRequest>,
    /// What its parent said of it when git was last deployed. See [`crate::release::Translated::declaration`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Digest>,
    /// It has been found suspended in the old tool. That stays so there, and must not undo a later resume.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_suspended_in_tool: bool,
}

/// The commit at which a unit's inputs changed. Its revision is of that commit, however many others come while
/// it waits, so all the stages of a rollout name the same one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub inputs: Digest,
    pub commit: Commit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    pub content: Digest,
    /// Of the last render that gave this content. Equal inputs are not rendered again.
    pub inputs: Digest,
    pub target: Target,
    pub commit: Commit,
    pub source: Option<Resolved>,
    pub time: DateTime<Utc>,
    #[serde(rename = "occasion")]
    pub operation: HelmOperation,
    /// What its chart saw as `.Release.Revision`, if it uses that. It differs from `number` after an adoption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_revision: Option<u32>,
    #[serde(default, skip_serializing_if = "ToolRender::is_empty")]
    pub tool_render: ToolRender,
    pub outcome: RevisionOutcome,
    pub buckets: Vec<Digest>,
    /// Who last put it in force, by approving it or by rolling back to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Username>,
}

impl Revision {
    pub fn is(&self, Candidate { desired_state, tool_render, .. }: &Candidate) -> bool {
        self.content == desired_state.objects.digest
            && self.target == desired_state.target
            && self.tool_render.declares == tool_render.declares
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RevisionOutcome {
    Pending,
    Deployed,
    Failed,
    RolledBack,
    /// A newer revision came before it had finished.
    Superseded,
}

/// How far the revision in force has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub since: DateTime<Utc>,
    pub state: RolloutState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RolloutState {
    #[default]
    Running,
    Failed,
    Done,
}

/// Which hooks the newest revision has run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookLedger {
    /// Written on each hook, so that after a crash one that is running is awaited and not run again.
    pub run: u32,
    pub done: BTreeSet<(HookPhase, ObjectRef)>,
    /// Phases that are over, their clean-up included.
    pub finished: BTreeSet<HookPhase>,
    pub failed: Vec<(HookPhase, ObjectRef, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub revision: u32,
    /// Why the newest revision was rolled back, if moorline did it. Such a pin ends when the content changes.
    pub after_failure: Option<String>,
    /// By `resume`. The revision stays in force until what git says can be deployed.
    #[serde(default)]
    pub lifted: bool,
    /// Not all of the revision has been applied again yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Username>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Removal {
    LeftGit,
    /// By `uninstall`.
    Asked {
        keep: bool,
        approved: bool,
        /// The approval has been stored with each object's UID, and covers no other.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        itemised: bool,
    },
}

impl HookLedger {
    /// Its run differs from that of any hook object that an earlier revision has left.
    fn after(earlier: &Self, now: DateTime<Utc>) -> Self {
        let digest = Hasher::default().add_json(&(earlier.run, now)).finish();
        let run = digest.as_ref().iter().take(4).fold(0, |run, byte| run << 8 | u32::from(*byte));
        Self { run, ..Self::default() }
    }
}

impl Record {
    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    pub fn in_force(&self) -> Option<&Revision> {
        match &self.pin {
            Some(pin) => self.revision(pin.revision),
            None => self.revisions.last(),
        }
    }

    /// Every revision whose objects are stored.
    pub fn stored_revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.revisions.iter().chain(self.held_revision.iter().map(|held| &held.revision))
    }

    /// `None` if it has no revision.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.in_force().map(|revision| &revision.target.cluster)
    }

    pub fn awaits_approval(&self) -> Option<&HeldRevision> {
        self.held_revision.as_ref().filter(|held| !held.is_approved)
    }

    /// The newest revision has rolled out whole, and nothing has been asked of the release since.
    pub fn is_ready(&self) -> bool {
        let is_whole = self.holds.values().all(|hold| !hold.reason.holds_write());
        let is_left_alone = self.pin.is_none() && self.removal.is_none() && self.suspension.is_none();
        self.rollout.state == RolloutState::Done && is_whole && is_left_alone && !self.is_unready
    }

    /// Whether a step on this object is listed as held.
    pub fn is_held(&self, object_ref: &ObjectRef) -> bool {
        self.holds.get(object_ref).is_some_and(Hold::is_step)
    }

    /// The newest revision before the one in force that was deployed.
    pub fn last_good(&self) -> Option<&Revision> {
        let current = self.in_force()?.number;
        self.revisions.iter().rfind(|old| old.number < current && old.outcome == RevisionOutcome::Deployed)
    }

    /// As for Helm, a release that goes to another namespace is installed there.
    pub fn operation(&self, namespace: &Namespace) -> HelmOperation {
        let deployed = self.revisions.iter().rfind(|revision| revision.outcome == RevisionOutcome::Deployed);
        if deployed.is_some_and(|revision| revision.target.namespace != *namespace) {
            return HelmOperation::Install;
        }
        let installed = |revision: &Revision| {
            revision.operation == HelmOperation::Upgrade
                || matches!(revision.outcome, RevisionOutcome::Deployed | RevisionOutcome::RolledBack)
        };
        if self.revisions.iter().any(installed) { HelmOperation::Upgrade } else { HelmOperation::Install }
    }

    pub fn next_number(&self) -> u32 {
        self.revisions.last().map_or(1, |last| last.number + 1)
    }

    pub fn note_request(&mut self, request: SignedRequest) {
        self.requests.push(request);
        self.requests.drain(..self.requests.len().saturating_sub(REQUESTS_KEPT));
    }

    pub fn begin(&mut self, mut revision: Revision) {
        // One that rendered to nothing, with its deletes never approved, is none to go back to.
        let is_held = self.holds.values().any(|hold| hold.reason == HoldReason::RendersNothing);
        let is_unfinished = |last: &&mut Revision| {
            last.outcome == RevisionOutcome::Pending || (is_held && last.buckets.is_empty())
        };
        if let Some(last) = self.revisions.last_mut().filter(is_unfinished) {
            last.outcome = RevisionOutcome::Superseded;
        }
        self.hooks = HookLedger::after(&self.hooks, revision.time);
        self.restart_rollout(revision.time);
        let approved = self.held_revision.take_if(|held| {
            (held.revision.content, &held.revision.target) == (revision.content, &revision.target)
        });
        revision.by = approved.and_then(|held| held.revision.by);
        self.wanted.take_if(|wanted| wanted.inputs == revision.inputs);
        self.awaits_first_rollout = false;
        self.revisions.push(revision);
        self.pin = None;
        // However many commits fail in a row, there is still something to roll back to.
        let last_good = self.last_good().map(|revision| revision.number);
        while self.revisions.len() > REVISIONS_KEPT {
            self.revisions.remove(usize::from(Some(self.revisions[0].number) == last_good));
        }
    }

    /// `after_failure` says why, if moorline decided it. The history changes only with `finish_rollback`.
    pub fn roll_back(&mut self, revision: u32, after_failure: Option<String>, now: DateTime<Utc>) {
        self.pin = Some(Pin { revision, after_failure, lifted: false, pending: true, by: None });
        self.restart_rollout(now);
    }

    /// The cluster has the pinned revision again.
    pub fn finish_rollback(&mut self) {
        let Some(pin) = self.pin.as_mut().filter(|pin| pin.pending) else { return };
        pin.pending = false;
        if let Some(restored) = self.revisions.iter_mut().find(|it| it.number == pin.revision) {
            restored.by = pin.by.clone().or(restored.by.take());
        }
        if let Some(left) = self.revisions.last_mut().filter(|last| last.number != pin.revision) {
            left.outcome = match left.outcome {
                RevisionOutcome::Failed if pin.after_failure.is_none() => RevisionOutcome::Failed,
                _ => RevisionOutcome::RolledBack,
            };
        }
    }

    /// The release is wanted again, so a later removal runs its hooks anew.
    pub fn call_off_removal(&mut self, now: DateTime<Utc>) {
        self.removal = None;
        self.successors.clear();
        self.holds.retain(|_, hold| !matches!(hold.reason, HoldReason::Uninstall | HoldReason::HelmHook));
        let hooks = &mut self.hooks;
        if hooks.finished.contains(&HookPhase::PreDelete) {
            // The deletes had begun, and may have taken what its other hooks made.
            *hooks = HookLedger::after(hooks, now);
        } else {
            hooks.done.retain(|(phase, _)| *phase != HookPhase::PreDelete);
            hooks.failed.retain(|(phase, ..)| *phase != HookPhase::PreDelete);
        }
        self.restart_rollout(now);
    }

    pub fn restart_rollout(&mut self, now: DateTime<Utc>) {
        self.rollout = Rollout { since: now, state: RolloutState::Running };
        self.ready_since = None;
    }

    pub fn end_rollout(&mut self, state: RolloutState) {
        self.rollout.state = state;
        if let (None, Some(newest)) = (&self.pin, self.revisions.last_mut()) {
            let done = state == RolloutState::Done;
            newest.outcome = if done { RevisionOutcome::Deployed } else { RevisionOutcome::Failed };
        }
    }
}

/// JSON has no maps with structured keys.
mod pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::plan::Holds;

    pub fn serialize<S: Serializer>(holds: &Holds, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(holds)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Holds, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
