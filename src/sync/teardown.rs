//! Uninstalling a release, because it left git or because someone asked.

use std::collections::BTreeSet;

use chrono::Utc;

use super::{
    pass::{Goal, Pass, Role, Stop},
    round::{Declared, Wants},
};
use crate::{
    manifest::{HookPhase, Object},
    plan::{Action, Approval, Claim, Place, Stage, Standing},
    state::{Gate, Record, Removal, Suspension},
};

impl Pass<'_> {
    pub async fn tear_down(&mut self) -> Result<(), Stop> {
        let asked = matches!(self.worker.state.record.removal, Some(Removal::Asked { .. }));
        let has_objects = !self.worker.state.inventory.is_empty();
        let gate = if asked || !has_objects {
            None
        } else {
            self.suspension().filter(|_| !self.round.options.overrides).or_else(|| self.window())
        };
        let frozen =
            self.role == Role::Write && matches!(gate, Some(Gate::Suspended { .. } | Gate::SuspendedInGit));
        self.declare(None, frozen, Wants::Known);
        self.member.reach(|milestones| (milestones.ready, milestones.applied) = (false, true));
        (self.outcome.removing, self.outcome.gate) = (true, gate);
        if self.role == Role::Bystander || (self.role == Role::Write && self.outcome.gate.is_some()) {
            return Ok(());
        }
        if has_objects {
            self.remove_objects(asked).await?;
        }
        if self.role == Role::Write && self.worker.state.inventory.is_empty() {
            self.close_record(asked).await?;
        }
        Ok(())
    }

    async fn remove_objects(&mut self, asked: bool) -> Result<(), Stop> {
        let (round, record) = (self.round, &mut self.worker.state.record);
        let target = record.in_force().map(|revision| revision.target.clone()).unwrap_or_default();
        let superseded = !asked && !matches!(self.member.declared, Declared::Removed);
        let nothing = Goal {
            claim: Claim { target, ..Claim::default() },
            fresh: None,
            superseded,
            awaits_dependencies: false,
        };
        if self.role == Role::Write && !superseded {
            if !round.layout.foreign {
                record.removal.get_or_insert(Removal::LeftGit);
            }
            self.record_departures(&nothing).await?;
            self.save().await?;
        }
        let inventory = self.worker.state.inventory.clone();
        let clusters: BTreeSet<_> = inventory.keys().map(|place| place.cluster.clone()).collect();
        self.wait(None, round.rendered(&clusters)).await?;
        let neighbours = round.neighbours(self.name(), &clusters);
        let inherited = inventory.keys().filter(|place| neighbours.wanting(place).next().is_some()).count();
        if self.keeps_all() || inherited == inventory.len() {
            return self.prune(&nothing, |_| true).await;
        }
        let users = self.users(&nothing.claim.target.cluster).await?;
        if !users.is_empty() {
            self.outcome.gate = Some(Gate::InUse(users));
            if self.role == Role::Write {
                return Ok(());
            }
        }
        // A release that lives on under another name, or whose deletes all wait, is not being deleted yet.
        let wholesale = neighbours.unknown.is_none() && self.any_wholesale_hold(&nothing).await?.is_some();
        let holds = &self.worker.state.record.holds;
        let goes = |place: &Place| match holds.get(place) {
            Some(hold) if hold.approval.is_some() => hold.approval == Some(Approval::Proceed),
            _ => self.approves_all() || (!superseded && !wholesale && !holds.contains_key(place)),
        };
        let deletes = inventory.iter().any(|(place, entry)| entry.standing != Standing::Hook && goes(place));
        let begun = self.worker.state.record.hooks.finished.contains(&HookPhase::PreDelete);
        let runs_hooks = begun || (deletes && inherited == 0 && neighbours.unknown.is_none());
        match self.worker.state.record.in_force().filter(|_| runs_hooks) {
            Some(revision) => {
                let claim =
                    Claim { target: revision.target.clone(), objects: self.objects_of(revision).await? };
                self.worker.stored_objects = Some(claim.objects.clone());
                let last = Goal { claim, superseded: true, ..nothing.clone() };
                let result = self.prune_between_hooks(&nothing, &last).await;
                // Clearing away the delete hooks is part of running them, and no step that a preview could show.
                self.outcome
                    .steps
                    .retain(|step| step.action != Action::Delete || inventory.contains_key(&step.place));
                result
            }
            None => self.prune(&nothing, |_| true).await,
        }
    }

    async fn prune_between_hooks(&mut self, nothing: &Goal, last: &Goal) -> Result<(), Stop> {
        self.run_phase(last, HookPhase::PreDelete).await?;
        let writes = self.role == Role::Write;
        if writes {
            self.worker.state.record.hooks.finished.insert(HookPhase::PreDelete);
        }
        let finished = self.worker.state.record.hooks.finished.contains(&HookPhase::PostDelete);
        if finished || !last.claim.objects.iter().any(|object| is_post_delete(object)) {
            return self.prune(nothing, |_| true).await;
        } else if !writes {
            self.prune(nothing, |_| true).await?;
            return self.run_phase(last, HookPhase::PostDelete).await;
        }
        // The hooks still need their Namespace, and one may be running from before a crash.
        let outlasts = |place: &Place| {
            Stage::of(&place.id.kind) == Stage::Containers
                || last
                    .claim
                    .objects
                    .named(&place.id.name)
                    .iter()
                    .any(|object| is_post_delete(object) && object.kind == place.id.kind)
        };
        self.prune(nothing, |place| !outlasts(place)).await?;
        let state = &self.worker.state;
        if state.inventory.keys().all(|place| outlasts(place) || state.record.holds.contains_key(place)) {
            self.run_phase(last, HookPhase::PostDelete).await?;
            self.prune(nothing, |_| true).await?;
        }
        Ok(())
    }

    /// One that may still be in git is left suspended, or the next pass would install it again.
    async fn close_record(&mut self, asked: bool) -> Result<(), Stop> {
        let worker = &mut *self.worker;
        if asked && !matches!(self.member.declared, Declared::Removed) {
            let suspension = Some(Suspension { reason: Some("uninstalled".to_owned()), since: Utc::now() });
            let record = std::mem::take(&mut worker.state.record);
            worker.state.record = Record {
                spec: record.spec,
                declared: record.declared,
                origin: record.origin,
                suspension,
                ..Record::default()
            };
        } else {
            let removed = self.session.store.remove(&self.owner.release.name, &mut worker.state).await;
            worker.state_in_doubt = removed.is_err();
            removed?;
        }
        (worker.sight, worker.stored_objects, worker.candidate) = Default::default();
        self.outcome.removed = true;
        Ok(())
    }
}

fn is_post_delete(object: &Object) -> bool {
    object.markers.hook.iter().flat_map(|hook| &hook.phases).any(|(phase, _)| *phase == HookPhase::PostDelete)
}
