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
        Action, Disposal, Doubts, Entry, HoldReason, Neighbours, Place, PrunePolicy, Stage, Stale, StaleWait,
        Standing, dispose, removal_order,
    },
    state::{Part, Wait},
};

/// One cluster's share of a prune.
pub(super) struct Ground<'a> {
    pub goal: &'a Goal,
    pub access: Access,
    pub discovery: Arc<Discovery>,
    served: Box<dyn Fn(&GroupKind) -> bool + Send + Sync>,
    neighbours: Neighbours,
    wholesale: Option<HoldReason>,
    pub claims: Claims,
}

pub(super) fn is_container(place: &Place) -> bool {
    Stage::of(&place.id.kind) == Stage::Containers
}

impl Pass<'_> {
    pub async fn prune(&mut self, goal: &Goal, selects: impl Fn(&Place) -> bool) -> Result<(), Stop> {
        self.explain_survivors(goal);
        let mut by_cluster = BTreeMap::<_, Vec<Place>>::new();
        for place in
            self.worker.state.inventory.keys().filter(|place| self.is_stale(goal, place) && selects(place))
        {
            by_cluster.entry(place.cluster.clone()).or_default().push(place.clone());
        }
        if by_cluster.is_empty() {
            return Ok(());
        }
        // `prune: first` comes here twice.
        self.outcome.waits.retain(|wait| matches!(wait, Wait::Fight { .. }));
        self.outcome.steps.retain(
            |step| !matches!(&step.action, Action::Hold(why) if !why.holds_write() && selects(&step.place)),
        );
        let (round, clusters): (_, BTreeSet<_>) = (self.round, by_cluster.keys().cloned().collect());
        self.wait(None, round.all_rendered()).await?;
        for (cluster, places) in by_cluster {
            match self.prune_cluster(goal, &cluster, &places).await {
                // Nothing can be unlabelled on a cluster that is gone, and nothing is lost by forgetting it.
                Err(Stop::Failed(failure))
                    if failure.part == Part::Cluster && !failure.passing && self.forgets() =>
                {
                    self.outcome.warnings.push(format!(
                        "forgot {} objects on cluster {}",
                        places.len(),
                        cluster.as_deref().unwrap_or_default()
                    ));
                    places.iter().for_each(|place| self.forget(place));
                }
                other => other?,
            }
        }
        self.offer_waiting_deletes(&self.neighbours(&clusters).never_rendered).await
    }

    async fn prune_cluster(
        &mut self,
        goal: &Goal,
        cluster: &Option<ClusterName>,
        places: &[Place],
    ) -> Result<(), Stop> {
        let access = self.access(cluster)?;
        let mut discovery = access.client.discovery().await?;
        let known = discovery.clone();
        let served = Box::new(move |kind: &GroupKind| known.preferred(kind).is_some());
        let doubts = Doubts { served: &served, aliases: self.role == Role::Write };
        let Some(neighbours) = self.await_neighbours(cluster, places, doubts).await? else {
            self.list_recorded_holds(|place| places.binary_search(place).is_ok());
            return Ok(());
        };
        self.check_cluster(cluster, &access).await?;
        if places.iter().any(|place| discovery.preferred(&place.id.kind).is_none() || is_container(place)) {
            discovery = access.client.discovery_since(Some(self.started)).await?;
        }
        let wholesale = if neighbours.unknown.is_none() { self.any_wholesale_hold(goal) } else { None };
        let ground =
            Ground { goal, access, discovery, served, neighbours, wholesale, claims: Claims::default() };
        let preview = self.role == Role::Preview;
        let mut judged = self.judge(&ground, places, preview).await?;
        if preview {
            self.take_stock(&ground, judged);
            return Ok(());
        }
        let containers: Vec<_> = judged
            .extract_if(.., |(stale, _)| is_container(&stale.place))
            .map(|(stale, _)| stale.place)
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
        places: &[Place],
        doubts: Doubts<'_>,
    ) -> Result<Option<Neighbours>, Stop> {
        let (round, clusters) = (self.round, BTreeSet::from([cluster.clone()]));
        let neighbours = self.neighbours(&clusters);
        let heirs: BTreeSet<_> = places
            .iter()
            .filter_map(|place| neighbours.heir(place, &doubts))
            .map(|heir| heir.name.clone())
            .collect();
        let holds = &self.worker.state.record.holds;
        for member in round.members.values().filter(|member| member.milestones.borrow().wants != Wants::Known)
        {
            self.wake_on(member.reached(|milestones| milestones.wants == Wants::Known));
        }
        let has_hook = places.iter().any(|place| {
            self.worker.state.inventory.get(place).is_some_and(|it| it.standing == Standing::Hook)
        });
        let needs_reads = !heirs.is_empty() || has_hook || holds.values().any(|hold| hold.approval.is_some());
        if let Some(why) = neighbours.unknown_to(&self.owner.release).filter(|_| !needs_reads) {
            let is_unheld = |place: &&Place| holds.get(place).is_none_or(|hold| !hold.is_step());
            let places: Vec<_> = places.iter().filter(is_unheld).cloned().collect();
            self.outcome.waits.extend((!places.is_empty()).then_some(Wait::Stale { places, why }));
            return Ok(None);
        }
        let rests = |place: &Place| {
            let may_have_changed = |reason: &HoldReason| {
                matches!(reason, HoldReason::InUse { .. }) && self.trigger != Trigger::Watch
            };
            holds.get(place).is_some_and(|hold| {
                let is_judged =
                    hold.is_step() && hold.subject.is_some() && !self.worker.unjudged.contains(place);
                is_judged && hold.approval.is_none() && !may_have_changed(&hold.reason)
            })
        };
        if self.is_daemon()
            && self.trigger != Trigger::FullCheck
            && !self.approves_all()
            && !self.keeps_all()
            && heirs.is_empty()
            && places.iter().all(rests)
        {
            return Ok(None);
        }
        // Before our own apply, an heir that depends on us could wait for ever.
        if self.role == Role::Write && self.member.milestones.borrow().applied {
            for heir in heirs.iter().filter_map(|name| round.members.get(name)) {
                let deadline = Instant::now() + if self.is_daemon() { GRACE } else { self.timeout() };
                if self.wait(Some(deadline), heir.reached(|milestones| milestones.applied)).await?.is_none()
                    || self.is_daemon()
                {
                    let mut changes = heir.milestones.subscribe();
                    self.wake_on(async move { drop(changes.changed().await) });
                }
            }
        }
        Ok(Some(self.neighbours(&clusters)))
    }

    /// Other releases may be pruning what is inside these.
    async fn await_other_tenants(&mut self, containers: &[Place]) -> Result<(), Stop> {
        let inside = |place: &Place| {
            containers.iter().any(|outer| {
                place.id.namespace.as_ref() == Some(&outer.id.name)
                    || (outer.id.kind.is_crd()
                        && outer.id.name.ends_with(&format!(".{}", place.id.kind.group)))
            })
        };
        let (round, deadline) = (self.round, Instant::now() + self.timeout());
        for member in round.members.values().filter(|member| !std::ptr::eq(*member, self.member)) {
            let other = member.slot.shared.lock().clone();
            // One that this release depends on is waiting for this one to go.
            let follows_us = self.outcome.removing
                && super::dependencies::releases(&self.session.name, &self.spec)
                    .any(|id| id.name == other.neighbour.name);
            if !follows_us
                && other
                    .neighbour
                    .inventory
                    .keys()
                    .any(|place| inside(place) && !other.neighbour.wants(place))
            {
                self.wait(Some(deadline), member.reached(|milestones| milestones.emptied)).await?;
            }
        }
        Ok(())
    }

    pub fn policy<'p>(&'p self, ground: &'p Ground) -> PrunePolicy<'p> {
        PrunePolicy {
            owner: &self.owner,
            claim: &ground.goal.claim,
            neighbours: &ground.neighbours,
            inventory: &self.worker.state.inventory,
            served: &ground.served,
            holds: &self.worker.state.record.holds,
            approves_all: self.approves_all(),
            keeps_all: self.keeps_all(),
            cause: self.prune_cause(),
            has_chart: self.has_chart(),
            wholesale: ground.wholesale.clone(),
            preview: self.role == Role::Preview,
        }
    }

    async fn judge(
        &mut self,
        ground: &Ground<'_>,
        places: &[Place],
        with_contents: bool,
    ) -> Result<Vec<(Stale, Disposal)>, Stop> {
        let read = |index: usize| Box::pin(self.read_stale(ground, &places[index], with_contents));
        let results =
            self.unless_halted(concurrently(places.len(), ground.access.client.window(), read)).await?;
        let (mut stale, mut unread) = (Vec::new(), false);
        for result in results {
            unread |=
                result.map(|read| stale.extend(read)).map_err(|failure| self.outcome.fail(failure)).is_err();
        }
        // What could not be read may be what a Secret, or an operator, has to stay for.
        if unread {
            return Err(Stop::Explained);
        }
        let disposals = dispose(&self.policy(ground), &stale);
        Ok(stale.into_iter().zip(disposals).collect())
    }

    /// Takes note of all that needs no request, and gives back the rest in the order of its removal.
    pub fn take_stock(
        &mut self,
        ground: &Ground,
        mut judged: Vec<(Stale, Disposal)>,
    ) -> Vec<(Stale, Disposal)> {
        let preview = self.role == Role::Preview;
        judged.sort_by_key(|(stale, _)| removal_order(&stale.place.id.kind, stale.entry.wave));
        judged.retain(|(stale, disposal)| {
            let place = &stale.place;
            if preview || matches!(disposal, Disposal::Hold(_)) {
                self.outcome.steps.extend(stale.step(disposal));
            }
            match disposal {
                // The heir's own preview shows it as a move.
                Disposal::Wait(StaleWait::HandOver(_))
                    if preview && ground.neighbours.wanting(place).next().is_some() => {}
                Disposal::Wait(why) => {
                    match self.outcome.waits.last_mut() {
                        Some(Wait::Stale { places, why: same }) if same == why => places.push(place.clone()),
                        _ => self
                            .outcome
                            .waits
                            .push(Wait::Stale { places: vec![place.clone()], why: why.clone() }),
                    }
                    if !preview && ground.neighbours.wanting(place).next().is_some() {
                        self.worker.state.record.holds.remove(place);
                    }
                }
                _ if preview => {}
                Disposal::Forget => self.forget(place),
                Disposal::Hold(hold) => {
                    self.worker.unjudged.remove(place);
                    self.worker.state.record.holds.insert(place.clone(), hold.clone());
                }
                Disposal::RetainHook => {
                    self.worker.state.record.holds.remove(place);
                    self.worker
                        .state
                        .set(place, Some(Entry { standing: Standing::KeptHook, ..stale.entry.clone() }));
                }
                Disposal::Keep | Disposal::LeaveHook | Disposal::Bequeath(_) | Disposal::Delete => {
                    return true;
                }
            }
            false
        });
        judged
    }

    pub fn forget(&mut self, place: &Place) {
        if self.role == Role::Write {
            self.worker.state.set(place, None);
            self.worker.unjudged.remove(place);
            self.worker.state.record.holds.remove(place);
        }
    }
}
