//! Pruning: finding what a release no longer wants, and having the planner judge it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use super::{
    concurrently,
    pacing::Trigger,
    pass::{Goal, Pass, Role, Stop},
    round::{GRACE, Wants},
    services::Access,
    stale::Claims,
};
use crate::{
    cluster::Discovery,
    config::ClusterName,
    manifest::GroupKind,
    plan::{
        Action, Entry, EntryState, HoldReason, LookalikeRules, ObjectRef, Part, PruneDecision, PrunePolicy,
        Siblings, Stage, Stale, StaleWait, Wait, decide_prune, removal_order,
    },
};

/// One cluster's share of a prune.
pub(super) struct Ground<'a> {
    pub goal: &'a Goal,
    pub access: Access,
    pub discovery: Arc<Discovery>,
    served: Box<dyn Fn(&GroupKind) -> bool + Send + Sync>,
    siblings: Siblings,
    blanket_hold: Option<HoldReason>,
    pub claims: Claims,
}

pub(super) fn is_container(object_ref: &ObjectRef) -> bool {
    Stage::of(&object_ref.id.kind) == Stage::Containers
}

impl Pass<'_> {
    pub async fn prune(&mut self, goal: &Goal, selects: impl Fn(&ObjectRef) -> bool) -> Result<(), Stop> {
        self.explain_survivors(goal);
        let mut by_cluster = BTreeMap::<_, Vec<ObjectRef>>::new();
        for object_ref in self
            .worker
            .state
            .inventory
            .keys()
            .filter(|object_ref| self.is_stale(goal, object_ref) && selects(object_ref))
        {
            by_cluster.entry(object_ref.cluster.clone()).or_default().push(object_ref.clone());
        }
        if by_cluster.is_empty() {
            return Ok(());
        }
        // `prune: first` comes here twice.
        self.outcome.waits.retain(|wait| matches!(wait, Wait::Conflict { .. }));
        self.outcome.steps.retain(
            |step| !matches!(&step.action, Action::Hold(why) if !why.holds_write() && selects(&step.object_ref)),
        );
        let (round, clusters): (_, BTreeSet<_>) = (self.round, by_cluster.keys().cloned().collect());
        self.wait(None, round.all_rendered()).await?;
        for (cluster, object_refs) in by_cluster {
            match self.prune_cluster(goal, &cluster, &object_refs).await {
                // Nothing can be unlabelled on a cluster that is gone, and nothing is lost by forgetting it.
                Err(Stop::Failed(failure))
                    if failure.part == Part::Cluster && !failure.transient && self.forgets() =>
                {
                    self.outcome.warnings.push(format!(
                        "forgot {} objects on cluster {}",
                        object_refs.len(),
                        cluster.as_deref().unwrap_or_default()
                    ));
                    object_refs.iter().for_each(|object_ref| self.forget(object_ref));
                }
                other => other?,
            }
        }
        self.offer_waiting_deletes(&self.siblings(&clusters).never_rendered).await
    }

    async fn prune_cluster(
        &mut self,
        goal: &Goal,
        cluster: &Option<ClusterName>,
        object_refs: &[ObjectRef],
    ) -> Result<(), Stop> {
        let access = self.access(cluster)?;
        let mut discovery = access.client.discovery().await?;
        let known = discovery.clone();
        let served = Box::new(move |kind: &GroupKind| known.preferred(kind).is_some());
        let lookalikes = LookalikeRules { served: &served, aliases: self.role == Role::Write };
        let Some(siblings) = self.await_neighbours(cluster, object_refs, lookalikes).await? else {
            self.list_recorded_holds(|object_ref| object_refs.binary_search(object_ref).is_ok());
            return Ok(());
        };
        self.check_cluster(cluster, &access).await?;
        if object_refs
            .iter()
            .any(|object_ref| discovery.preferred(&object_ref.id.kind).is_none() || is_container(object_ref))
        {
            discovery = access.client.discovery_since(Some(self.started)).await?;
        }
        let blanket_hold = if siblings.unknown.is_none() { self.any_wholesale_hold(goal) } else { None };
        let ground =
            Ground { goal, access, discovery, served, siblings, blanket_hold, claims: Claims::default() };
        let preview = self.role == Role::Preview;
        let mut judged = self.judge(&ground, object_refs, preview).await?;
        if preview {
            self.take_stock(&ground, judged);
            return Ok(());
        }
        let containers: Vec<_> = judged
            .extract_if(.., |(stale, _)| is_container(&stale.object_ref))
            .map(|(stale, _)| stale.object_ref)
            .collect();
        let emptied = self.carry_out_disposals(&ground, judged).await?;
        self.member.reach(|milestones| milestones.emptied = true);
        if emptied && !containers.is_empty() {
            self.await_other_tenants(&containers).await?;
            let judged = self.judge(&ground, &containers, true).await?;
            self.carry_out_disposals(&ground, judged).await?;
        }
        Ok(())
    }

    /// Lets releases that take objects over go first. `None` if there is nothing to ask the cluster.
    async fn await_neighbours(
        &mut self,
        cluster: &Option<ClusterName>,
        object_refs: &[ObjectRef],
        lookalikes: LookalikeRules<'_>,
    ) -> Result<Option<Siblings>, Stop> {
        let (round, clusters) = (self.round, BTreeSet::from([cluster.clone()]));
        let siblings = self.siblings(&clusters);
        let next_owners: BTreeSet<_> = object_refs
            .iter()
            .filter_map(|object_ref| siblings.next_owner(object_ref, &lookalikes))
            .map(|next_owner| next_owner.name.clone())
            .collect();
        let holds = &self.worker.state.record.holds;
        for member in round.members.values().filter(|member| member.milestones.borrow().wants != Wants::Known)
        {
            self.wake_on(member.reached(|milestones| milestones.wants == Wants::Known));
        }
        let has_hook = object_refs.iter().any(|object_ref| {
            self.worker.state.inventory.get(object_ref).is_some_and(|it| it.entry_state == EntryState::Hook)
        });
        let needs_reads =
            !next_owners.is_empty() || has_hook || holds.values().any(|hold| hold.approval.is_some());
        if let Some(why) = siblings.unknown_to(&self.owner.release).filter(|_| !needs_reads) {
            let is_unheld =
                |object_ref: &&ObjectRef| holds.get(object_ref).is_none_or(|hold| !hold.is_step());
            let object_refs: Vec<_> = object_refs.iter().filter(is_unheld).cloned().collect();
            self.outcome.waits.extend((!object_refs.is_empty()).then_some(Wait::Stale { object_refs, why }));
            return Ok(None);
        }
        let rests = |object_ref: &ObjectRef| {
            let may_have_changed = |reason: &HoldReason| {
                matches!(reason, HoldReason::InUse { .. }) && self.trigger != Trigger::Watch
            };
            holds.get(object_ref).is_some_and(|hold| {
                let is_judged =
                    hold.is_step() && hold.subject.is_some() && !self.worker.unjudged.contains(object_ref);
                is_judged && hold.approval.is_none() && !may_have_changed(&hold.reason)
            })
        };
        if self.is_daemon()
            && self.trigger != Trigger::FullCheck
            && !self.approves_all()
            && !self.keeps_all()
            && next_owners.is_empty()
            && object_refs.iter().all(rests)
        {
            return Ok(None);
        }
        // Before our own apply, an heir that depends on us could wait for ever.
        if self.role == Role::Write && self.member.milestones.borrow().applied {
            for next_owner in next_owners.iter().filter_map(|name| round.members.get(name)) {
                let deadline = Instant::now() + if self.is_daemon() { GRACE } else { self.timeout() };
                if self
                    .wait(Some(deadline), next_owner.reached(|milestones| milestones.applied))
                    .await?
                    .is_none()
                    || self.is_daemon()
                {
                    let mut changes = next_owner.milestones.subscribe();
                    self.wake_on(async move { drop(changes.changed().await) });
                }
            }
        }
        Ok(Some(self.siblings(&clusters)))
    }

    /// Other releases may be pruning what is inside these.
    async fn await_other_tenants(&mut self, containers: &[ObjectRef]) -> Result<(), Stop> {
        let inside = |object_ref: &ObjectRef| {
            containers.iter().any(|outer| {
                object_ref.id.namespace.as_ref() == Some(&outer.id.name)
                    || (outer.id.kind.is_crd()
                        && outer.id.name.ends_with(&format!(".{}", object_ref.id.kind.group)))
            })
        };
        let (round, deadline) = (self.round, Instant::now() + self.timeout());
        for member in round.members.values().filter(|member| !std::ptr::eq(*member, self.member)) {
            let other = member.slot.shared.lock().clone();
            // One that this release depends on is waiting for this one to go.
            let follows_us = self.outcome.removing
                && super::dependencies::releases(&self.session.name, &self.spec)
                    .any(|id| id.name == other.sibling.name);
            if !follows_us
                && other
                    .sibling
                    .inventory
                    .keys()
                    .any(|object_ref| inside(object_ref) && !other.sibling.wants(object_ref))
            {
                self.wait(Some(deadline), member.reached(|milestones| milestones.emptied)).await?;
            }
        }
        Ok(())
    }

    pub fn policy<'p>(&'p self, ground: &'p Ground) -> PrunePolicy<'p> {
        PrunePolicy {
            owner: &self.owner,
            desired_state: &ground.goal.desired_state,
            siblings: &ground.siblings,
            inventory: &self.worker.state.inventory,
            served: &ground.served,
            holds: &self.worker.state.record.holds,
            approves_all: self.approves_all(),
            keeps_all: self.keeps_all(),
            cause: self.prune_cause(),
            has_chart: self.has_chart(),
            blanket_hold: ground.blanket_hold.clone(),
            preview: self.role == Role::Preview,
        }
    }

    async fn judge(
        &mut self,
        ground: &Ground<'_>,
        object_refs: &[ObjectRef],
        with_contents: bool,
    ) -> Result<Vec<(Stale, PruneDecision)>, Stop> {
        let read = |index: usize| Box::pin(self.read_stale(ground, &object_refs[index], with_contents));
        let results =
            self.unless_halted(concurrently(object_refs.len(), ground.access.client.window(), read)).await?;
        let (mut stale, mut unread) = (Vec::new(), false);
        for result in results {
            unread |=
                result.map(|read| stale.extend(read)).map_err(|failure| self.outcome.fail(failure)).is_err();
        }
        // What could not be read may be what a Secret, or an operator, has to stay for.
        if unread {
            return Err(Stop::Explained);
        }
        let decisions = decide_prune(&self.policy(ground), &stale);
        Ok(stale.into_iter().zip(decisions).collect())
    }

    /// Takes note of all that needs no request, and gives back the rest in the order of its removal.
    pub fn take_stock(
        &mut self,
        ground: &Ground,
        mut judged: Vec<(Stale, PruneDecision)>,
    ) -> Vec<(Stale, PruneDecision)> {
        let preview = self.role == Role::Preview;
        judged.sort_by_key(|(stale, _)| removal_order(&stale.object_ref.id.kind, stale.entry.wave));
        judged.retain(|(stale, decision)| {
            let object_ref = &stale.object_ref;
            if preview || matches!(decision, PruneDecision::Hold(_)) {
                self.outcome.steps.extend(stale.step(decision));
            }
            match decision {
                // The heir's own preview shows it as a move.
                PruneDecision::Wait(StaleWait::HandOver(_))
                    if preview && ground.siblings.wanting(object_ref).next().is_some() => {}
                PruneDecision::Wait(why) => {
                    match self.outcome.waits.last_mut() {
                        Some(Wait::Stale { object_refs, why: same }) if same == why => {
                            object_refs.push(object_ref.clone())
                        }
                        _ => self
                            .outcome
                            .waits
                            .push(Wait::Stale { object_refs: vec![object_ref.clone()], why: why.clone() }),
                    }
                    if !preview && ground.siblings.wanting(object_ref).next().is_some() {
                        self.worker.state.record.holds.remove(object_ref);
                    }
                }
                _ if preview => {}
                PruneDecision::Forget => self.forget(object_ref),
                PruneDecision::Hold(hold) => {
                    self.worker.unjudged.remove(object_ref);
                    self.worker.state.record.holds.insert(object_ref.clone(), hold.clone());
                }
                PruneDecision::RetainHook => {
                    self.worker.state.record.holds.remove(object_ref);
                    self.worker.state.set(
                        object_ref,
                        Some(Entry { entry_state: EntryState::KeptHook, ..stale.entry.clone() }),
                    );
                }
                PruneDecision::Keep
                | PruneDecision::LeaveHook
                | PruneDecision::Relabel(_)
                | PruneDecision::Delete => {
                    return true;
                }
            }
            false
        });
        judged
    }

    pub fn forget(&mut self, object_ref: &ObjectRef) {
        if self.role == Role::Write {
            self.worker.state.set(object_ref, None);
            self.worker.unjudged.remove(object_ref);
            self.worker.state.record.holds.remove(object_ref);
        }
    }
}
