//! Choosing what a pass works towards: what git says, or else the revision in force.

use std::sync::Arc;

use chrono::Utc;
use tokio::time::sleep_until;

use super::{
    candidate::{self, Candidate},
    pacing::{Trigger, instant_of},
    pass::{Goal, Pass, Role, Stop},
    round::{Declared, Wants},
};
use crate::{
    config::{ServiceAccount, Window},
    plan::Claim,
    release::Release,
    state::{Failure, Gate, Part, Phase, Removal, RolloutState},
};

impl Pass<'_> {
    /// Settles the spec and the account for this pass, and remembers them for passes without git.
    pub async fn take_up_declaration(&mut self) -> Result<(), Stop> {
        if self.worker.state_in_doubt {
            self.worker.state = self.session.store.load_release(self.name()).await?;
            self.worker.state_in_doubt = false;
        }
        let (round, state) = (self.round, &mut self.worker.state);
        self.account = round.policy.service_account.clone().or_else(|| state.record.account.clone());
        if let Declared::Present(release) = &self.member.declared {
            self.spec = if *state.record.spec == release.spec {
                state.record.spec.clone()
            } else {
                Arc::new(release.spec.clone())
            };
            let namespace = candidate::target(&round.policy, release).namespace;
            let named = release.spec.service_account.clone().map(|name| ServiceAccount { namespace, name });
            if let Some((pinned, named)) = round
                .policy
                .service_account
                .as_ref()
                .zip(named.as_ref())
                .filter(|(pinned, named)| pinned != named)
            {
                let message =
                    format!("serviceAccount {named} is refused: the config pins this repository to {pinned}");
                return Err(Failure::new(Part::Render, message, false).into());
            }
            self.account = round.policy.service_account.clone().or(named);
            if !state.exists() {
                state.record.suspension = self.session.repository.lock().await.record.suspension.clone();
            }
        }
        let record = &mut self.worker.state.record;
        if round.layout.foreign
            && self.role == Role::Write
            && record.suspension.is_none()
            && !record.spec.suspend
        {
            self.role = Role::Preview;
        }
        if self.role == Role::Write
            && !round.layout.foreign
            && matches!(self.member.declared, Declared::Present(_))
        {
            (record.spec, record.account) = (self.spec.clone(), self.account.clone());
            if record.removal.take_if(|removal| *removal == Removal::LeftGit).is_some() {
                record.hooks.forget_removal();
                record.restart_rollout();
            }
        }
        Ok(())
    }

    pub async fn choose_goal(&mut self) -> Result<Goal, Stop> {
        match &self.member.declared {
            Declared::Present(release) => return self.goal_from_git(release).await,
            Declared::Broken(error) => {
                self.declare(None, true, Wants::Unknown);
                self.outcome.fail(Failure::new(Part::Render, error, false));
            }
            Declared::Removed | Declared::Unknown => {
                self.declare(None, true, Wants::Known);
                for problem in self.round.problems.iter().take(1) {
                    self.outcome.fail(Failure::new(Part::Render, problem, false));
                }
            }
        }
        self.outcome.gate = self.suspension().or_else(|| self.pin(None));
        if let Some(pin) = self.worker.state.record.pin.as_ref().filter(|pin| pin.lifted) {
            let revision = pin.revision;
            self.outcome
                .warnings
                .push(format!("revision {revision} stays until the next sync deploys what git says"));
        }
        if self.worker.state.record.removal.is_some() {
            self.tear_down().await?;
            return Err(Stop::Explained);
        }
        self.goal_in_force().await
    }

    async fn goal_from_git(&mut self, release: &Release) -> Result<Goal, Stop> {
        let unfit = self.unfit(release).await;
        let mut candidate = self.candidate(release).await?;
        let skipped = matches!(unfit, Ok(Some(_)));
        self.declare_candidate(&candidate, skipped);
        let is_current = |pass: &Self, candidate: &Result<Candidate, Failure>| {
            let in_force = pass.worker.state.record.in_force();
            candidate
                .as_ref()
                .is_ok_and(|candidate| in_force.is_some_and(|revision| revision.is(&candidate.claim)))
        };
        if self.role != Role::Write {
            let deployed =
                is_current(self, &candidate) && self.worker.state.record.rollout.state == RolloutState::Done;
            self.member.reach(|milestones| milestones.ready = deployed);
        }
        if self.role == Role::Bystander {
            return Err(Stop::Explained);
        }
        let overrides = self.round.options.overrides;
        let mut gate = match self.suspension() {
            Some(_) if overrides => None,
            suspended => suspended.or_else(|| self.pin(candidate.as_ref().ok())),
        };
        let mut unfit = unfit?;
        // What a dependency installs may be what the chart, or `requires`, is missing.
        let may_be_cured =
            skipped || !candidate.as_ref().is_err_and(|failure| !failure.passing && self.spec.helm.is_none());
        let mut awaits_dependencies = false;
        if !is_current(self, &candidate) && !overrides && !self.spec.depends_on.is_empty() && may_be_cured {
            let waits = gate.is_none() && self.window().is_none();
            let unmet = self.unmet_dependency(release, waits).await?;
            awaits_dependencies = unmet.is_some();
            let is_settled = !skipped && candidate.as_ref().is_ok_and(|candidate| !candidate.runs_programs);
            if unmet.is_none() && !is_settled && self.trigger != Trigger::Watch {
                self.access(&self.round.cluster_of(release))?
                    .client
                    .discovery_since(Some(self.started))
                    .await?;
                unfit = self.unfit(release).await?;
                candidate = self.candidate(release).await?;
                self.declare_candidate(&candidate, unfit.is_some());
            }
            gate = gate.or(unmet.filter(|_| waits));
        }
        if let Some(why) = unfit.filter(|_| !(awaits_dependencies && self.role == Role::Preview)) {
            self.outcome.gate = gate.or(Some(Gate::Unfit(why)));
            return Err(Stop::Explained);
        }
        let current = is_current(self, &candidate);
        self.outcome.gate = gate.or_else(|| self.window().filter(|_| !current && candidate.is_ok()));
        match candidate {
            Err(failure) if awaits_dependencies && failure.passing => {
                self.outcome.warnings.push(failure.to_string())
            }
            Err(failure) => self.outcome.fail(self.with_fallback_hint(failure)),
            Ok(candidate) if self.outcome.gate.is_none() || self.role == Role::Preview => {
                return self.goal_of(candidate, awaits_dependencies);
            }
            Ok(_) => {}
        }
        if current && self.outcome.phase() == Phase::Suspended {
            let deployed = self.worker.state.record.rollout.state == RolloutState::Done;
            self.member.reach(|milestones| (milestones.ready, milestones.applied) = (deployed, true));
        }
        self.goal_in_force().await
    }

    fn goal_of(&mut self, mut candidate: Candidate, awaits_dependencies: bool) -> Result<Goal, Stop> {
        self.outcome.warnings.append(&mut candidate.warnings);
        let record = &mut self.worker.state.record;
        if record.revisions.is_empty() && candidate.claim.objects.is_empty() {
            self.outcome.warnings.push("it has no manifests".to_owned());
            return Err(Stop::Explained);
        }
        let claim = candidate.claim.clone();
        let is_newest = record.revisions.last().is_some_and(|newest| newest.is(&claim));
        if let Some(newest) = record.revisions.last_mut().filter(|_| is_newest && self.role == Role::Write) {
            (newest.inputs, newest.source) = (candidate.inputs, candidate.source.clone());
        }
        if is_newest && record.pin.take_if(|pin| pin.lifted || self.role == Role::Write).is_some() {
            record.restart_rollout();
        }
        Ok(Goal { claim, fresh: (!is_newest).then_some(candidate), superseded: false, awaits_dependencies })
    }

    /// The last good revision stays in force. After an error a command changes nothing, and the daemon repairs drift.
    pub async fn goal_in_force(&mut self) -> Result<Goal, Stop> {
        let record = &self.worker.state.record;
        // A person's rollback goes ahead on a suspended release, unless the suspension came after it.
        let rolls_back = record.pin.as_ref().is_some_and(|pin| pin.after_failure.is_none())
            && record.rollout.state == RolloutState::Running
            && record.suspension.as_ref().is_none_or(|suspension| suspension.since < record.rollout.since);
        let stands_still = (self.suspension().is_some() && !rolls_back)
            || (!self.outcome.errors.is_empty() && !self.is_daemon())
            || self.role == Role::Bystander;
        let revision = record.in_force().filter(|_| !stands_still).ok_or(Stop::Explained)?;
        let claim = Claim { target: revision.target.clone(), objects: self.objects_of(revision).await? };
        self.worker.stored_objects = Some(claim.objects.clone());
        Ok(Goal { claim, fresh: None, superseded: true, awaits_dependencies: false })
    }

    fn declare_candidate(&self, candidate: &Result<Candidate, Failure>, skipped: bool) {
        let stands_still = self.suspension().is_some() || self.pin(candidate.as_ref().ok()).is_some();
        let frozen = skipped || (stands_still && self.role == Role::Write && !self.round.options.overrides);
        match candidate {
            Ok(candidate) => self.declare(Some(candidate.claim.clone()), frozen, Wants::Known),
            // A chart may refuse to render on the very cluster that it does not fit.
            Err(_) if skipped => self.declare(None, true, Wants::Known),
            Err(failure) if failure.part == Part::Cluster => {
                self.declare(None, true, Wants::UnknownOnItsCluster)
            }
            Err(_) => self.declare(None, true, Wants::Unknown),
        }
    }

    fn with_fallback_hint(&self, mut failure: Failure) -> Failure {
        if self.round.layout.undeclared {
            failure.message +=
                "\nThe last moorline.yaml is gone, so the whole repository was read as one release.";
        }
        failure
    }

    pub fn suspension(&self) -> Option<Gate> {
        let by_hand = self.worker.state.record.suspension.as_ref();
        let by_hand = by_hand.map(|suspension| Gate::Suspended { reason: suspension.reason.clone() });
        by_hand.or(self.spec.suspend.then_some(Gate::SuspendedInGit))
    }

    /// An automatic pin ends when git says something other than what failed.
    fn pin(&self, candidate: Option<&Candidate>) -> Option<Gate> {
        let record = &self.worker.state.record;
        let moved_on =
            candidate.zip(record.revisions.last()).is_some_and(|(new, failed)| !failed.is(&new.claim));
        let pin =
            record.pin.as_ref().filter(|pin| !pin.lifted && (pin.after_failure.is_none() || !moved_on))?;
        Some(Gate::Pinned { revision: pin.revision, after_failure: pin.after_failure.clone() })
    }

    pub fn window(&self) -> Option<Gate> {
        let closed = Window::closed(&self.spec.windows, self.spec.time_zone, Utc::now());
        let opens = closed.filter(|_| !self.round.options.overrides)?.opens;
        self.wake_on(sleep_until(instant_of(opens.unwrap_or(Utc::now() + chrono::Duration::hours(1)))));
        Some(Gate::Window { opens })
    }

    /// How the cluster falls short of `requires`.
    async fn unfit(&self, release: &Release) -> Result<Option<String>, Failure> {
        let requires = &self.spec.requires;
        if *requires == crate::release::Requires::default() {
            return Ok(None);
        }
        let access = self.access(&self.round.cluster_of(release))?;
        let mut lacking: Vec<_> = (requires.cluster_labels.iter())
            .filter(|(key, value)| access.labels.get(*key) != Some(value))
            .map(|(key, value)| format!("the cluster label {key}={value}"))
            .collect();
        if lacking.is_empty() {
            let since = (self.trigger == Trigger::FullCheck).then_some(self.started);
            let discovery = access.client.discovery_since(since).await?;
            let (apis, version) = (discovery.apis(), &discovery.version);
            let range = requires.kubernetes.as_ref().filter(|range| !range.matches_release(version));
            lacking.extend(range.map(|range| format!("Kubernetes {range} (the cluster runs {version})")));
            lacking.extend(
                requires.apis.iter().filter(|api| !apis.contains(*api)).map(|api| format!("the API {api}")),
            );
            if !lacking.is_empty() && self.is_daemon() {
                self.wake_on(self.session.services.apis_change(&access, discovery.asked));
            }
        }
        Ok((!lacking.is_empty()).then(|| format!("it requires {}", lacking.join(" and "))))
    }
}
