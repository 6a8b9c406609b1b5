//! Writing down what is about to happen, before it does; or in a preview, showing it instead.

use std::collections::BTreeSet;

use chrono::Utc;

use super::{
    Progress,
    pass::{Goal, Pass, Stop},
    services::Access,
};
use crate::{
    cluster::kinds,
    config::ClusterName,
    manifest::{HookPhase, ObjectId},
    plan::{Action, Claim, Entry, Hold, HoldReason, Place, Plan, Stage, Standing, Write},
    state::{Failure, Part, Revision, RevisionOutcome, Wait},
};

/// The order in which writes happen, and so in which a preview lists them.
fn order(write: &Write) -> impl Ord + use<> {
    let phase = match write.step.action {
        Action::Hook(HookPhase::PreSync) => 0,
        Action::Hook(HookPhase::PostSync) => 2,
        _ => 1,
    };
    (phase, write.wanted.object.markers.wave, Stage::of(&write.wanted.object.kind))
}

impl Pass<'_> {
    pub async fn preview(&mut self, goal: &Goal, plan: Plan) -> Result<(), Stop> {
        // A daemon that only reports would otherwise ask about these again at every event.
        plan.matched.iter().for_each(|(place, entry)| self.worker.state.refresh(place, entry.clone()));
        self.outcome.rolling &= !plan.writes.is_empty();
        self.outcome.waits.extend(plan.waits_with.clone().map(Wait::HeldSecret));
        self.list(plan);
        self.prune(goal, |_| true).await
    }

    pub fn list(&mut self, mut plan: Plan) {
        plan.writes.sort_by_key(order);
        let (writes, held) =
            (plan.writes.into_iter().map(|write| write.step), plan.held.into_iter().map(|(step, _)| step));
        self.outcome.steps.extend(plan.namespace.into_iter().chain(writes).chain(held));
    }

    /// After this, whatever a crash interrupts is in the inventory, and the revision can be finished or restored.
    pub async fn record_intent(&mut self, goal: &Goal, plan: &Plan) -> Result<(), Stop> {
        if self.halt.is_cancelled() {
            return Err(Stop::Interrupted);
        }
        self.worker.before_rollback = None;
        if goal.fresh.is_some() {
            self.record_revision(goal).await?;
            self.inherit_hooks(&goal.claim);
        }
        let (daemon, worker) = (self.is_daemon(), &mut *self.worker);
        for (place, entry) in &plan.matched {
            let known = worker.state.inventory.get(place).and_then(|known| known.standing.digest());
            match daemon && known == entry.standing.digest() {
                true => worker.state.refresh(place, entry.clone()),
                false => worker.state.set(place, Some(entry.clone())),
            }
        }
        for place in &plan.ceded {
            worker.state.set(place, None);
            worker.ceded.insert(place.clone());
        }
        self.record_holds(goal, plan).await?;
        if !goal.superseded {
            self.record_wholesale_holds(goal).await?;
        }
        if !plan.may_stop_short(&goal.claim) {
            self.intend(&plan.writes);
            self.mark_leaving(goal, |_| !goal.superseded);
        }
        self.outcome.steps.extend(plan.held.iter().map(|(step, _)| step.clone()));
        if !plan.writes.is_empty() {
            self.tell(Progress::Planned { steps: plan.writes.len() });
        }
        self.save().await
    }

    pub fn intend(&mut self, writes: &[Write]) {
        let state = &mut self.worker.state;
        // What a rollback makes again is newer than every revision so far.
        let revision = state.record.next_number() - u32::from(state.record.pin.is_none());
        for Write { wanted, step, .. } in writes {
            let known = state.inventory.get(&wanted.place);
            let standing = match known.map(|entry| entry.standing) {
                _ if wanted.object.markers.hook.is_some() => Standing::Hook,
                // After a crash and a revert, an old digest would pass for what the cluster has.
                Some(written) if written.digest() == Some(wanted.object.digest) => written,
                _ => Standing::Intended,
            };
            // Until the write lands, the live object may still be the decrypted one.
            let decrypted = wanted.object.decrypted || known.is_some_and(|entry| entry.decrypted);
            let created_by = (step.action == Action::Create || step.before.is_none()).then_some(revision);
            state.set(
                &wanted.place,
                Some(Entry { decrypted, created_by, ..Entry::new(&wanted.object, standing) }),
            );
        }
    }

    async fn record_revision(&mut self, goal: &Goal) -> Result<(), Stop> {
        let has_chart = self.has_chart();
        let (Some(candidate), state) = (&goal.fresh, &mut self.worker.state) else { return Ok(()) };
        state.record.has_chart = Some(has_chart);
        let buckets =
            self.session.store.put_objects(&self.owner.release.name, state, &goal.claim.objects).await?;
        state.record.begin(Revision {
            number: state.record.next_number(),
            content: goal.claim.objects.digest,
            inputs: candidate.inputs,
            target: goal.claim.target.clone(),
            commit: self.round.snapshot.as_ref().map(|snapshot| snapshot.commit.clone()).unwrap_or_default(),
            source: candidate.source.clone(),
            time: Utc::now(),
            occasion: candidate.occasion,
            outcome: RevisionOutcome::Pending,
            buckets,
        });
        self.worker.stored_objects = Some(goal.claim.objects.clone());
        self.worker.troubles.clear();
        Ok(())
    }

    /// Hooks that another release has left behind, and that may not run here for a long time.
    fn inherit_hooks(&mut self, claim: &Claim) {
        if claim.objects.iter().all(|object| object.markers.hook.is_none()) {
            return;
        }
        for member in self.round.members.values() {
            let hooks = member.inventory.iter().filter(|(_, entry)| entry.standing.is_hook());
            for (place, entry) in hooks.filter(|(place, _)| claim.wants(place)) {
                if !self.worker.state.inventory.contains_key(place) {
                    self.worker.state.set(
                        place,
                        Some(Entry { created_by: None, standing: Standing::Hook, ..entry.clone() }),
                    );
                }
            }
        }
    }

    /// An approval lasts until its step is done. A hold on a delete ends when the object is wanted again.
    async fn record_holds(&mut self, goal: &Goal, plan: &Plan) -> Result<(), Stop> {
        let holds = &mut self.worker.state.record.holds;
        let is_undeclared = |hold: &Hold| hold.reason == HoldReason::Undeclared;
        let agreed = holds.values().any(|hold| is_undeclared(hold) && hold.approval.is_some())
            || (self.round.layout.undeclared && self.round.options.approve);
        let pending: BTreeSet<&Place> = plan.writes.iter().map(|write| &write.wanted.place).collect();
        holds.retain(|place, hold| match hold.reason.holds_write() {
            true => hold.approval.is_some() && pending.contains(place),
            false => !goal.claim.wants(place),
        });
        holds.extend(plan.held.iter().map(|(step, hold)| (step.place.clone(), hold.clone())));
        if agreed && !plan.held.iter().any(|(_, hold)| is_undeclared(hold)) && !self.round.layout.foreign {
            let mut repository = self.session.repository.lock().await;
            repository.record.declares = self.round.layout.declared;
            self.session.save_repository(&mut repository).await?;
        }
        Ok(())
    }

    /// A kubeconfig that now points elsewhere would make everything look absent.
    pub async fn check_cluster(
        &mut self,
        cluster: &Option<ClusterName>,
        access: &Access,
    ) -> Result<(), Stop> {
        let Some(name) = cluster else { return Ok(()) };
        let namespaces = kinds::namespaces();
        let system = match access
            .client
            .impersonating(None)
            .get(&namespaces, &ObjectId::of_namespace("kube-system"))
            .await
        {
            Err(error) if error.has_code(403) => None,
            read => read?,
        };
        let Some(uid) = system.map(|system| system.uid().to_owned()) else { return Ok(()) };
        let state = &mut self.worker.state;
        let has_objects = state.inventory.keys().any(|place| place.cluster == *cluster);
        if has_objects && state.record.cluster_uids.get(name).is_some_and(|known| *known != uid) {
            let release = &self.owner.release;
            let message = format!(
                "cluster {name} is not the one that this release was installed on: it was rebuilt, or its kubeconfig \
                 points elsewhere. To start afresh there, `moorline uninstall --keep {release}` and `moorline resume {release}`"
            );
            return Err(Failure::new(Part::Cluster, message, false).into());
        }
        state.record.cluster_uids.insert(name.clone(), uid);
        Ok(())
    }
}
