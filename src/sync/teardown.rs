//! Uninstalling a release, because it left git or because someone asked.

use std::{collections::BTreeSet, sync::Arc};

use chrono::Utc;

use super::{
    pass::{Goal, Pass, Role, Stop},
    prune::is_container,
    round::{Declared, Wants},
    slot::Grip,
};
use crate::{
    manifest::{HookPhase, Object},
    plan::{Action, Approval, Claim, Neighbour, Neighbours, Place, StaleWait, Unrendered},
    state::{Gate, Record, ReleaseState, Removal, Suspension, Wait},
};

const DELETE_PHASES: [HookPhase; 2] = [HookPhase::PreDelete, HookPhase::PostDelete];

impl Pass<'_> {
    pub async fn tear_down(&mut self) -> Result<(), Stop> {
        let asked = matches!(self.worker.state.record.removal, Some(Removal::Asked { .. }));
        let has_objects = !self.worker.state.inventory.is_empty();
        let gate = if asked || !has_objects {
            None
        } else {
            let suspension = self.suspension().filter(|_| !self.round.options.overrides);
            suspension
                .map(|gate| if gate == Gate::SuspendedInGit { Gate::LeftSuspended } else { gate })
                .or_else(|| self.window())
        };
        let grip = match gate {
            Some(Gate::Suspended { .. }) => Grip::UntilResumed,
            Some(Gate::LeftSuspended) => Grip::Fast,
            _ => Grip::Loose,
        };
        self.declare(None, grip, Wants::Known);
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
        let (round, record) = (self.round, &self.worker.state.record);
        let target = record.in_force().map(|revision| revision.target.clone()).unwrap_or_default();
        let superseded = !asked && !matches!(self.member.declared, Declared::Removed);
        let nothing = Goal {
            claim: Claim { target, ..Claim::default() },
            fresh: None,
            superseded,
            awaits_dependencies: false,
        };
        if !asked && !superseded {
            self.note_successors();
        }
        if self.role == Role::Write && !superseded {
            if !round.layout.foreign {
                self.worker.state.record.removal.get_or_insert(Removal::LeftGit);
            }
            self.itemise_approval().await?;
            self.record_wholesale_holds(&nothing).await?;
            self.mark_leaving(&nothing, |_| true);
            self.save().await?;
        }
        let inventory = self.worker.state.inventory.clone();
        let clusters: BTreeSet<_> = inventory.keys().map(|place| place.cluster.clone()).collect();
        self.wait(None, round.all_rendered()).await?;
        let neighbours = self.neighbours(&clusters);
        let unwanted = inventory.keys().filter(|place| neighbours.wanting(place).next().is_none());
        let places: Vec<_> = unwanted.cloned().collect();
        if self.keeps_all() || places.is_empty() {
            return self.prune(&nothing, |_| true).await;
        }
        if !asked
            && !superseded
            && let Some(name) = self.unready_successor().await?
        {
            self.outcome.waits.push(Wait::Stale { places, why: StaleWait::Successor(name) });
            return Ok(());
        }
        let users = self.users(&nothing.claim.target.cluster).await?;
        if !users.is_empty() {
            self.outcome.gate = Some(Gate::InUse(users));
            if self.role == Role::Write {
                return Ok(());
            }
        }
        let last = self.goal_of_delete_hooks(&nothing, &neighbours).await?;
        if neighbours.unknown.is_none() {
            // They have been Ready, and a later relapse does not bring this release back.
            self.worker.state.record.successors.clear();
        }
        let Some(last) = last else {
            return self.prune(&nothing, |_| true).await;
        };
        let result = self.prune_between_hooks(&nothing, &last).await;
        // Clearing away the delete hooks is part of running them, and no step that a preview could show.
        self.outcome.steps.retain(|step| {
            !matches!(step.action, Action::Delete | Action::Keep) || inventory.contains_key(&step.place)
        });
        result
    }

    /// The revision whose delete hooks run. `None` if all deletes wait, or it lives on under another name.
    async fn goal_of_delete_hooks(
        &mut self,
        nothing: &Goal,
        neighbours: &Neighbours,
    ) -> Result<Option<Goal>, Stop> {
        let wholesale = neighbours.unknown.is_none() && self.any_wholesale_hold(nothing).is_some();
        let ReleaseState { record, inventory, .. } = &self.worker.state;
        let goes = |place: &Place| match record.holds.get(place) {
            Some(hold) if hold.approval.is_some() => {
                hold.approval == Some(Approval::Proceed) && (hold.is_step() || !wholesale)
            }
            hold => {
                let is_held = match hold {
                    Some(hold) => hold.is_step() || neighbours.never_rendered != Unrendered::NotApprovable,
                    None => false,
                };
                self.approves_all() || (!nothing.superseded && !wholesale && !is_held)
            }
        };
        let deletes = inventory.iter().any(|(place, entry)| {
            !entry.standing.is_hook() && goes(place) && neighbours.wanting(place).next().is_none()
        });
        let begun = record.hooks.finished.contains(&HookPhase::PreDelete);
        let Some(revision) = record.in_force().filter(|_| begun || (deletes && neighbours.unknown.is_none()))
        else {
            return Ok(None);
        };
        let claim = Claim { target: revision.target.clone(), objects: self.objects_of(revision).await? };
        let namespace = (*claim.target.namespace).into();
        let hooks = claim.objects.iter().filter(|object| runs_in(object, &DELETE_PHASES));
        let hooks: Vec<_> = hooks.map(|hook| claim.target.place(hook.id_in(&namespace))).collect();
        let is_successor = |heir: &&Arc<Neighbour>| {
            record.successors.contains(&heir.name) || hooks.iter().any(|hook| heir.wants(hook))
        };
        let successor = inventory.keys().flat_map(|place| neighbours.wanting(place)).find(is_successor);
        if let Some(Neighbour { name, .. }) = successor.filter(|_| !begun).map(|heir| &**heir) {
            let warning = format!("its delete hooks do not run, as it lives on as the new release {name}");
            self.outcome.warnings.extend((!hooks.is_empty()).then_some(warning));
            return Ok(None);
        }
        self.worker.stored_objects = Some(claim.objects.clone());
        Ok(Some(Goal { claim, superseded: true, ..nothing.clone() }))
    }

    async fn prune_between_hooks(&mut self, nothing: &Goal, last: &Goal) -> Result<(), Stop> {
        self.run_phase(last, HookPhase::PreDelete).await?;
        let writes = self.role == Role::Write;
        if writes {
            self.worker.state.record.hooks.finished.insert(HookPhase::PreDelete);
        }
        let finished = self.worker.state.record.hooks.finished.contains(&HookPhase::PostDelete);
        if finished || !last.claim.objects.iter().any(|object| runs_in(object, &[HookPhase::PostDelete])) {
            return self.prune(nothing, |_| true).await;
        } else if !writes {
            self.prune(nothing, |_| true).await?;
            return self.run_phase(last, HookPhase::PostDelete).await;
        }
        // The hooks still need their Namespace, and one may be running from before a crash. Secrets are
        // judged along with a Namespace or CRD, as they wait with one that is held.
        let has_containers = self.worker.state.inventory.keys().any(is_container);
        let outlasts =
            |place: &Place| {
                is_container(place)
                    || (has_containers && place.id.kind.is_secret())
                    || last.claim.objects.named(&place.id.name).iter().any(|object| {
                        runs_in(object, &[HookPhase::PostDelete]) && object.kind == place.id.kind
                    })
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
            let suspension =
                Some(Suspension { reason: Some("uninstalled".to_owned()), since: Utc::now(), by_name: true });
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
        (worker.sight, worker.stored_objects, worker.candidate, worker.values) = Default::default();
        worker.was_installed = false;
        self.outcome.removed = true;
        Ok(())
    }
}

fn runs_in(object: &Object, phases: &[HookPhase]) -> bool {
    object.markers.hook.iter().flat_map(|hook| &hook.phases).any(|(phase, _)| phases.contains(phase))
}
