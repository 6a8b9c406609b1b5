//! Carrying a plan out: hooks, waves and health, and what follows a failure.

use std::collections::BTreeSet;

use super::{
    pass::{Goal, Pass, Stop},
    services::Access,
};
use crate::{
    manifest::HookPhase,
    plan::{Action, Cause, HoldReason, Place, Plan, Wanted, Write},
    release::{OnFailure, Prune},
    state::{Failure, Gate, Health, Part, RolloutState, Wait},
};

/// From this many writes on, the status says "applying" before they start.
const WORTH_ANNOUNCING: usize = 50;

impl Pass<'_> {
    pub async fn roll_out(&mut self, goal: &Goal, wanted: &[Wanted], plan: Plan) -> Result<(), Stop> {
        if plan.held.iter().any(|(_, hold)| hold.reason == HoldReason::Undeclared) && plan.writes.is_empty() {
            return Err(Stop::Explained);
        }
        let access = self.access(&goal.claim.target.cluster)?;
        let (errors_before, may_stop_short) = (self.outcome.errors.len(), plan.may_stop_short(&goal.claim));
        let result = self.deploy(goal, &access, wanted, plan).await;
        if let Err(Stop::Failed(failure)) = &result {
            self.outcome.fail(failure.clone());
        }
        match result {
            Ok(()) => {
                if std::mem::take(&mut self.outcome.rolling) {
                    self.worker.state.record.end_rollout(RolloutState::Done);
                }
                let ready = self.outcome.errors.is_empty()
                    && self.outcome.gate.is_none()
                    && self.outcome.phase() == crate::state::Phase::Ready;
                self.member.reach(|milestones| milestones.ready = ready);
                Ok(())
            }
            Err(Stop::Failed(_) | Stop::Explained) => {
                self.member.reach(|milestones| milestones.ready = false);
                let is_final = matches!(self.outcome.health, Health::Failed(_))
                    || self.outcome.errors[errors_before..].iter().any(|error| !error.passing);
                if self.outcome.rolling && is_final {
                    self.give_up(goal).await?;
                }
                if self.outcome.rolling && may_stop_short {
                    self.keep_up_unreached(goal).await?;
                }
                // An earlier change's approved or waiting deletes do not depend on today's health.
                if !self.outcome.rolling && self.outcome.errors.len() == errors_before {
                    return Ok(());
                }
                let state = &self.worker.state;
                let stale = state
                    .inventory
                    .iter()
                    .filter(|(place, entry)| !goal.claim.wants(place) && !entry.standing.is_hook())
                    .filter(|(place, _)| state.record.holds.get(place).is_none_or(|hold| !hold.is_step()))
                    .count();
                self.outcome.waits.extend((stale > 0).then_some(Wait::PruneAfterHealthy(stale)));
                Err(Stop::Explained)
            }
            Err(other) => Err(other),
        }
    }

    async fn deploy(
        &mut self,
        goal: &Goal,
        access: &Access,
        wanted: &[Wanted],
        plan: Plan,
    ) -> Result<(), Stop> {
        let (rolling, may_stop_short) = (self.outcome.rolling, plan.may_stop_short(&goal.claim));
        let is_whole = plan.held.is_empty();
        let left_out: BTreeSet<&Place> =
            plan.held.iter().map(|(step, _)| &step.place).chain(&plan.ceded).collect();
        let judged: Vec<&Wanted> = wanted
            .iter()
            .filter(|wanted| wanted.object.markers.hook.is_none() && !left_out.contains(&wanted.place))
            .collect();
        let (hooks, mut writes): (Vec<_>, Vec<_>) =
            plan.writes.into_iter().partition(|write| matches!(write.step.action, Action::Hook(_)));
        if let Some(secret) = plan.waits_with {
            writes.retain(|write| write.step.cause == Cause::Drift);
            self.apply(access, writes).await?;
            self.outcome.waits.push(Wait::HeldSecret(secret));
            return Err(Stop::Explained);
        }
        if rolling && writes.len() >= WORTH_ANNOUNCING {
            self.publish_so_far().await;
        }
        if let Some(step) = plan.namespace {
            self.create_namespace(access, step).await?;
        }
        // A hook, or an earlier wave, may need a new Namespace or CRD. Repairs need not wait for a stuck rollout.
        let runs_first = hooks.iter().any(|hook| hook.step.action == Action::Hook(HookPhase::PreSync));
        let goes_first = |write: &mut Write| {
            let kind = &write.wanted.object.kind;
            (write.step.action == Action::Create && (kind.is_namespace() || (kind.is_crd() && runs_first)))
                || (write.step.cause == Cause::Drift && goal.fresh.is_none())
        };
        let first: Vec<_> = writes.extract_if(.., goes_first).collect();
        if may_stop_short && !first.is_empty() {
            self.intend(&first);
            self.save().await?;
        }
        self.is_late = false;
        self.apply(access, first).await?;
        self.run_hooks(access, wanted, HookPhase::PreSync, &hooks, None).await?;
        self.is_late = runs_first;
        if self.spec.prune == Prune::First {
            self.mark_leaving(goal, |_| !goal.superseded);
            self.prune(goal, |_| true).await?;
        }
        let waits = self.spec.health.wait && !self.round.options.no_wait;
        let in_waves = wanted.iter().filter(|wanted| {
            wanted
                .object
                .markers
                .hook
                .as_ref()
                .is_none_or(|hook| hook.phases.iter().any(|(phase, _)| *phase == HookPhase::Sync))
        });
        let mut waves: BTreeSet<i32> = in_waves.map(|wanted| wanted.object.markers.wave).collect();
        while let Some(wave) = waves.pop_first() {
            let own: Vec<_> =
                writes.extract_if(.., |write| write.wanted.object.markers.wave == wave).collect();
            // Until its turn an object stands as it was applied, so that it can be repaired if that never comes.
            if may_stop_short && (!own.is_empty() || waves.is_empty()) {
                self.intend(&own);
                self.mark_leaving(goal, |_| waves.is_empty() && !goal.superseded);
                self.save().await?;
            }
            self.apply(access, own).await?;
            self.is_late = true;
            self.run_hooks(access, wanted, HookPhase::Sync, &hooks, Some(wave)).await?;
            if rolling && waits && !waves.is_empty() {
                let so_far = judged.iter().copied().filter(|wanted| wanted.object.markers.wave <= wave);
                self.await_health(access, so_far.collect()).await?;
            }
        }
        if is_whole {
            self.finish_rollback();
        }
        self.share();
        self.member.reach(|milestones| milestones.applied = true);
        if waits {
            self.await_health(access, judged).await?;
            self.outcome.health = Health::Ready;
        }
        self.run_hooks(access, wanted, HookPhase::Sync, &[], None).await?;
        self.run_hooks(access, wanted, HookPhase::PostSync, &hooks, None).await
    }

    async fn keep_up_unreached(&mut self, goal: &Goal) -> Result<(), Stop> {
        // What another release is to take over is no longer this one's to repair, or to roll back.
        let neighbours = self.neighbours(&BTreeSet::from([goal.claim.target.cluster.clone()]));
        self.mark_leaving(goal, |place| !goal.superseded && neighbours.wanting(place).next().is_some());
        match self.repair_unreached(goal).await {
            Err(Stop::Explained) => Ok(()),
            other => other,
        }
    }

    fn finish_rollback(&mut self) {
        self.worker.state.record.finish_rollback();
        if matches!(self.outcome.gate, Some(Gate::RollingBack { .. })) {
            self.outcome.gate = self.pin(None);
        }
    }

    /// A rollback whose pass has ended before its first write leaves no trace.
    pub fn call_off_rollback(&mut self) {
        let Some((pin, rollout)) = self.worker.before_rollback.take() else { return };
        let record = &mut self.worker.state.record;
        let Some(refused) = std::mem::replace(&mut record.pin, pin) else { return };
        record.rollout = rollout;
        self.outcome.rolling = record.rollout.state != RolloutState::Done;
        let cause = refused.after_failure.map(|why| format!(", after: {why}")).unwrap_or_default();
        let obstacle = self.outcome.gate.take().filter(|gate| !matches!(gate, Gate::RollingBack { .. }));
        self.outcome.gate = obstacle.or_else(|| self.pin(None));
        let message = format!("it was not rolled back to revision {}{cause}", refused.revision);
        let passing = self.outcome.errors.iter().any(|error| error.passing);
        self.outcome.fail(Failure::new(Part::Apply, message, passing));
    }

    /// The revision has failed. It can still turn Ready by itself, unless it is rolled back here.
    async fn give_up(&mut self, goal: &Goal) -> Result<(), Stop> {
        let why = self.outcome.message();
        self.worker.state.record.end_rollout(RolloutState::Failed);
        self.save().await?;
        if self.worker.state.record.pin.is_some() {
            return Ok(());
        }
        let (health, errors) = (self.outcome.health.clone(), self.outcome.errors.len());
        match self.run_phase(&Goal { fresh: None, ..goal.clone() }, HookPhase::SyncFailed).await {
            Err(Stop::Interrupted) => return Err(Stop::Interrupted),
            Err(Stop::Failed(failure)) => {
                self.outcome.warnings.push(format!("a sync-failed hook: {failure}"))
            }
            Err(_) if self.outcome.health != health || self.outcome.errors.len() > errors => {
                let troubles: Vec<_> =
                    self.outcome.errors.drain(errors..).map(|error| error.to_string()).collect();
                let troubles = if troubles.is_empty() { vec![self.outcome.message()] } else { troubles };
                self.outcome.warnings.extend(troubles);
            }
            _ => {}
        }
        self.outcome.health = health;
        let record = &self.worker.state.record;
        if let Some(revision) = record
            .last_good()
            .map(|good| good.number)
            .filter(|_| self.spec.on_failure == OnFailure::Rollback && !self.round.layout.foreign)
        {
            self.worker.roll_back(revision, Some(why));
            return Err(Stop::Replan);
        }
        Ok(())
    }
}
