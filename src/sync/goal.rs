//! Choosing what a pass works towards: what git says, or else the revision in force.

use std::sync::Arc;

use super::{
    candidate::{self, Candidate},
    pacing::Trigger,
    pass::{Goal, Pass, Role, Stop},
    round::{Declared, Wants},
    slot::Grip,
};
use crate::{
    config::ServiceAccount,
    plan::Claim,
    release::Release,
    state::{Failure, Gate, Part, Phase, Removal, RolloutState},
};

/// What git says of a release, and how the cluster falls short of what it `requires`.
struct Proposal {
    candidate: Result<Candidate, Failure>,
    unfit: Option<String>,
}

impl Pass<'_> {
    /// Settles the spec and the account for this pass, and remembers them for passes without git.
    pub async fn take_up_declaration(&mut self) -> Result<(), Stop> {
        if self.worker.state_in_doubt {
            self.worker.state = self
                .session
                .store
                .load_release(self.name())
                .await
                .map_err(|error| self.state_failure(error))?;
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
        if !round.layout.foreign && matches!(self.member.declared, Declared::Present(_)) {
            if self.role == Role::Write {
                (record.spec, record.account) = (self.spec.clone(), self.account.clone());
            }
            if self.role != Role::Bystander && record.removal == Some(Removal::LeftGit) {
                record.call_off_removal();
            }
        }
        Ok(())
    }

    pub async fn choose_goal(&mut self) -> Result<Goal, Stop> {
        match &self.member.declared {
            Declared::Present(release) => return self.goal_from_git(release).await,
            Declared::Broken(error) => {
                self.declare(None, Grip::Fast, Wants::Unknown);
                self.outcome.fail(Failure::new(Part::Render, error, false));
            }
            Declared::Removed | Declared::Unknown => {
                self.declare(None, Grip::Fast, Wants::Known);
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
        let candidate = self.candidate(release).await?;
        self.declare_candidate(&candidate, matches!(unfit, Ok(Some(_))));
        if self.role != Role::Write {
            let deployed = self.is_in_force(&candidate) && self.is_rolled_out();
            self.member.reach(|milestones| milestones.ready = deployed);
        }
        if self.role == Role::Bystander {
            return Err(Stop::Explained);
        }
        let by_hand = match self.suspension() {
            Some(_) if self.round.options.overrides => None,
            suspended => suspended.or_else(|| self.pin(candidate.as_ref().ok())),
        };
        let mut proposal = Proposal { candidate, unfit: unfit? };
        let (gate, awaits_dependencies) = self.await_dependencies(release, &mut proposal, by_hand).await?;
        let Proposal { candidate, unfit } = proposal;
        if let Some(why) = unfit.filter(|_| !(awaits_dependencies && self.role == Role::Preview)) {
            self.outcome.gate = gate.or(Some(Gate::Unfit(why)));
            return Err(Stop::Explained);
        }
        let is_current = self.is_in_force(&candidate);
        self.outcome.gate = gate.or_else(|| self.window().filter(|_| !is_current && candidate.is_ok()));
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
        if is_current && self.outcome.phase() == Phase::Suspended {
            let deployed = self.is_rolled_out();
            self.member.reach(|milestones| (milestones.ready, milestones.applied) = (deployed, true));
        }
        self.goal_in_force().await
    }

    /// Gives the gate that stands afterwards, and whether a dependency is still not ready.
    async fn await_dependencies(
        &mut self,
        release: &Release,
        proposal: &mut Proposal,
        gate: Option<Gate>,
    ) -> Result<(Option<Gate>, bool), Stop> {
        let Proposal { candidate, unfit } = proposal;
        // What a dependency installs may be what the chart, or `requires`, is missing.
        let is_hopeless = unfit.is_none()
            && candidate.as_ref().is_err_and(|failure| !failure.passing && self.spec.helm.is_none());
        let is_exempt = self.spec.depends_on.is_empty() || self.round.options.overrides;
        if is_exempt || is_hopeless || self.is_in_force(candidate) {
            return Ok((gate, false));
        }
        let waits = gate.is_none() && self.window().is_none();
        let unmet = self.unmet_dependency(release, waits).await?;
        let is_settled = unfit.is_none() && candidate.as_ref().is_ok_and(|candidate| !candidate.has_chart);
        if unmet.is_none() && !is_settled && self.trigger != Trigger::Watch {
            let access = self.access(&self.round.cluster_of(release))?;
            access.client.discovery_since(Some(self.started)).await?;
            *unfit = self.unfit(release).await?;
            *candidate = self.candidate(release).await?;
            self.declare_candidate(candidate, unfit.is_some());
        }
        let awaits = unmet.is_some();
        Ok((gate.or(unmet.filter(|_| waits)), awaits))
    }

    fn is_in_force(&self, candidate: &Result<Candidate, Failure>) -> bool {
        let in_force = self.worker.state.record.in_force();
        candidate
            .as_ref()
            .is_ok_and(|candidate| in_force.is_some_and(|revision| revision.is(&candidate.claim)))
    }

    fn is_rolled_out(&self) -> bool {
        self.worker.state.record.rollout.state == RolloutState::Done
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
        let grip = if skipped {
            Grip::Fast
        } else if stands_still && !self.round.options.overrides {
            Grip::UntilResumed
        } else {
            Grip::Loose
        };
        match candidate {
            Ok(candidate) => self.declare(Some(candidate.claim.clone()), grip, Wants::Known),
            // A chart may refuse to render on the very cluster that it does not fit.
            Err(_) if skipped => self.declare(None, Grip::Fast, Wants::Known),
            Err(failure) if failure.part == Part::Cluster => {
                self.declare(None, Grip::Fast, Wants::UnknownOnItsCluster)
            }
            Err(_) => self.declare(None, Grip::Fast, Wants::Unknown),
        }
    }

    fn with_fallback_hint(&self, mut failure: Failure) -> Failure {
        if self.round.layout.undeclared {
            failure.message +=
                "\nThe last moorline.yaml is gone, so the whole repository was read as one release.";
        }
        failure
    }
}
