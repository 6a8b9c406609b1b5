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
    plan::{
        Action, Approval, DesiredState, Gate, ObjectRef, Record, Removal, Sibling, Siblings, StaleWait,
        Suspension, Unrendered, Wait,
    },
    state::ReleaseState,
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
            desired_state: DesiredState { target, ..DesiredState::default() },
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
        let clusters: BTreeSet<_> = inventory.keys().map(|object_ref| object_ref.cluster.clone()).collect();
        self.wait(None, round.all_rendered()).await?;
        let siblings = self.siblings(&clusters);
        let unwanted = inventory.keys().filter(|object_ref| siblings.wanting(object_ref).next().is_none());
        let object_refs: Vec<_> = unwanted.cloned().collect();
        if self.keeps_all() || object_refs.is_empty() {
            return self.prune(&nothing, |_| true).await;
        }
        if !asked
            && !superseded
            && let Some(name) = self.unready_successor().await?
        {
            self.outcome.waits.push(Wait::Stale { object_refs, why: StaleWait::Successor(name) });
            return Ok(());
        }
        let users = self.users(&nothing.desired_state.target.cluster).await?;
        if !users.is_empty() {
            self.outcome.gate = Some(Gate::InUse(users));
            if self.role == Role::Write {
                return Ok(());
            }
        }
        let last = self.goal_of_delete_hooks(&nothing, &siblings).await?;
        if siblings.unknown.is_none() {
            // They have been Ready, and a later relapse does not bring this release back.
            self.worker.state.record.successors.clear();
        }
        let Some(last) = last else {
            return self.prune(&nothing, |_| true).await;
        };
        let result = self.prune_between_hooks(&nothing, &last).await;
        // Clearing away the delete hooks is part of running them, and no step that a preview could show.
        self.outcome.steps.retain(|step| {
            !matches!(step.action, Action::Delete | Action::Keep) || inventory.contains_key(&step.object_ref)
        });
        result
    }

    /// The revision whose delete hooks run. `None` if all deletes wait, or it lives on under another name.
    async fn goal_of_delete_hooks(
        &mut self,
        nothing: &Goal,
        siblings: &Siblings,
    ) -> Result<Option<Goal>, Stop> {
        let blanket_hold = siblings.unknown.is_none() && self.any_wholesale_hold(nothing).is_some();
        let ReleaseState { record, inventory, .. } = &self.worker.state;
        let goes = |object_ref: &ObjectRef| match record.holds.get(object_ref) {
            Some(hold) if hold.approval.is_some() => {
                hold.approval == Some(Approval::Proceed) && (hold.is_step() || !blanket_hold)
            }
            hold => {
                let is_held = match hold {
                    Some(hold) => hold.is_step() || siblings.never_rendered != Unrendered::NotApprovable,
                    None => false,
                };
                self.approves_all() || (!nothing.superseded && !blanket_hold && !is_held)
            }
        };
        let deletes = inventory.iter().any(|(object_ref, entry)| {
            !entry.entry_state.is_hook() && goes(object_ref) && siblings.wanting(object_ref).next().is_none()
        });
        let begun = record.hooks.finished.contains(&HookPhase::PreDelete);
        let Some(revision) = record.in_force().filter(|_| begun || (deletes && siblings.unknown.is_none()))
        else {
            return Ok(None);
        };
        let desired_state =
            DesiredState { target: revision.target.clone(), objects: self.objects_of(revision).await? };
        let namespace = (*desired_state.target.namespace).into();
        let hooks = desired_state.objects.iter().filter(|object| runs_in(object, &DELETE_PHASES));
        let hooks: Vec<_> =
            hooks.map(|hook| desired_state.target.object_ref(hook.id_in(&namespace))).collect();
        let is_successor = |next_owner: &&Arc<Sibling>| {
            record.successors.contains(&next_owner.name) || hooks.iter().any(|hook| next_owner.wants(hook))
        };
        let successor =
            inventory.keys().flat_map(|object_ref| siblings.wanting(object_ref)).find(is_successor);
        if let Some(Sibling { name, .. }) = successor.filter(|_| !begun).map(|next_owner| &**next_owner) {
            let warning = format!("its delete hooks do not run, as it lives on as the new release {name}");
            self.outcome.warnings.extend((!hooks.is_empty()).then_some(warning));
            return Ok(None);
        }
        self.worker.stored_objects = Some(desired_state.objects.clone());
        Ok(Some(Goal { desired_state, superseded: true, ..nothing.clone() }))
    }

    async fn prune_between_hooks(&mut self, nothing: &Goal, last: &Goal) -> Result<(), Stop> {
        self.run_phase(last, HookPhase::PreDelete).await?;
        let writes = self.role == Role::Write;
        if writes {
            self.worker.state.record.hooks.finished.insert(HookPhase::PreDelete);
        }
        let finished = self.worker.state.record.hooks.finished.contains(&HookPhase::PostDelete);
        if finished
            || !last.desired_state.objects.iter().any(|object| runs_in(object, &[HookPhase::PostDelete]))
        {
            return self.prune(nothing, |_| true).await;
        } else if !writes {
            self.prune(nothing, |_| true).await?;
            return self.run_phase(last, HookPhase::PostDelete).await;
        }
        // The hooks still need their Namespace, and one may be running from before a crash. Secrets are
        // judged along with a Namespace or CRD, as they wait with one that is held.
        let has_containers = self.worker.state.inventory.keys().any(is_container);
        let outlasts = |object_ref: &ObjectRef| {
            is_container(object_ref)
                || (has_containers && object_ref.id.kind.is_secret())
                || last.desired_state.objects.named(&object_ref.id.name).iter().any(|object| {
                    runs_in(object, &[HookPhase::PostDelete]) && object.kind == object_ref.id.kind
                })
        };
        self.prune(nothing, |object_ref| !outlasts(object_ref)).await?;
        let state = &self.worker.state;
        if state
            .inventory
            .keys()
            .all(|object_ref| outlasts(object_ref) || state.record.holds.contains_key(object_ref))
        {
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
        (worker.observed, worker.stored_objects, worker.candidate, worker.values) = Default::default();
        worker.was_installed = false;
        self.outcome.removed = true;
        Ok(())
    }
}

fn runs_in(object: &Object, phases: &[HookPhase]) -> bool {
    object.markers.hook.iter().flat_map(|hook| &hook.phases).any(|(phase, _)| phases.contains(phase))
}
