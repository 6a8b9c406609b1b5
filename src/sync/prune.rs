//! Removing what a release no longer wants, in the order and by the rules that the planner gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Progress, concurrently,
    pacing::Trigger,
    pass::{Goal, Pass, Role, Stop},
    round::{Declared, GRACE, Wants},
    services::Access,
    stale::{self, Claims},
};
use crate::{
    cluster::{self, Discovery, Unserved},
    config::ClusterName,
    manifest::{Live, labels},
    plan::{
        Contents, Disposal, HoldReason, Neighbours, Place, PrunePolicy, Stage, Stale, StaleWait, Standing,
        dispose, removal_order,
    },
    release::Prune,
    state::{Failure, Part, Removal, Wait},
};

/// The daemon waits this long for a stage to be gone, and is then woken by a watch.
const LINGER: Duration = Duration::from_secs(2);

/// One cluster's share of a prune.
struct Ground<'a> {
    goal: &'a Goal,
    access: Access,
    discovery: Arc<Discovery>,
    neighbours: Neighbours,
    wholesale: Option<HoldReason>,
    claims: Claims,
}

fn is_container(place: &Place) -> bool {
    Stage::of(&place.id.kind) == Stage::Containers
}

impl Pass<'_> {
    pub async fn prune(&mut self, goal: &Goal, selects: impl Fn(&Place) -> bool) -> Result<(), Stop> {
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
        self.outcome.steps.retain(|step| !matches!(&step.action, crate::plan::Action::Hold(why) if !why.holds_write() && selects(&step.place)));
        let (round, clusters): (_, BTreeSet<_>) = (self.round, by_cluster.keys().cloned().collect());
        self.wait(None, round.rendered(&clusters)).await?;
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
        Ok(())
    }

    /// Without git's word, only what a person approved goes, and what a rollback or an uninstall leaves behind.
    fn is_stale(&self, goal: &Goal, place: &Place) -> bool {
        if goal.claim.wants(place) {
            return false;
        }
        let (state, git) = (&self.worker.state, self.worker.candidate.iter().flatten().next());
        let left_by_rollback = state.record.pin.is_some()
            && state.inventory.get(place).is_some_and(|entry| entry.standing != Standing::Leaving);
        let approved = state.record.holds.get(place).is_some_and(|hold| hold.approval.is_some());
        match (&self.member.declared, git) {
            _ if !goal.superseded || left_by_rollback => true,
            (Declared::Present(_), Some(git)) => {
                !git.claim.wants(place) && (approved || self.outcome.errors.is_empty())
            }
            (Declared::Present(_) | Declared::Broken(_), _) => false,
            (Declared::Removed | Declared::Unknown, _) => approved,
        }
    }

    pub fn approves_all(&self) -> bool {
        self.round.options.approve
            || matches!(self.worker.state.record.removal, Some(Removal::Asked { approved: true, .. }))
    }

    pub fn forgets(&self) -> bool {
        matches!(self.worker.state.record.removal, Some(Removal::Asked { keep: true, .. }))
    }

    pub fn keeps_all(&self) -> bool {
        self.spec.prune == Prune::Never || self.forgets()
    }

    /// A reason, known without the other releases, to hold every delete of this pass.
    pub fn wholesale_hold(&self, goal: &Goal) -> Option<HoldReason> {
        let (layout, state) = (&self.round.layout, &self.worker.state);
        let record = &state.record;
        if self.round.snapshot.is_none()
            || goal.superseded
            || matches!(record.removal, Some(Removal::Asked { .. }))
        {
            None
        } else if layout.foreign {
            Some(HoldReason::Override)
        } else if !record.origin.is_empty() && record.origin != layout.origin {
            Some(HoldReason::OriginChanged)
        } else if !record.origin.is_empty() && record.declared != layout.declared {
            Some(HoldReason::LayoutChanged)
        } else {
            let is_empty = goal.claim.objects.iter().all(|object| object.markers.hook.is_some());
            (is_empty && matches!(self.member.declared, Declared::Present(_)))
                .then_some(HoldReason::RendersNothing)
        }
    }

    pub async fn any_wholesale_hold(&mut self, goal: &Goal) -> Result<Option<HoldReason>, Stop> {
        let round = self.round;
        if round.snapshot.is_none() || matches!(self.worker.state.record.removal, Some(Removal::Asked { .. }))
        {
            return Ok(None);
        }
        let everyone = async {
            for member in round.members.values() {
                member.reached(|milestones| milestones.wants != Wants::Pending).await;
            }
        };
        self.wait(Some(Instant::now() + GRACE), everyone).await?;
        Ok(self.wholesale_hold(goal).or_else(|| round.mass_delete()))
    }

    async fn prune_cluster(
        &mut self,
        goal: &Goal,
        cluster: &Option<ClusterName>,
        places: &[Place],
    ) -> Result<(), Stop> {
        let Some(neighbours) = self.await_neighbours(cluster, places).await? else { return Ok(()) };
        let access = self.access(cluster)?;
        self.check_cluster(cluster, &access).await?;
        let mut discovery = access.client.discovery().await?;
        if places.iter().any(|place| discovery.preferred(&place.id.kind).is_none() || is_container(place)) {
            discovery = access.client.discovery_since(Some(self.started)).await?;
        }
        let wholesale =
            if neighbours.unknown.is_none() { self.any_wholesale_hold(goal).await? } else { None };
        let ground = Ground { goal, access, discovery, neighbours, wholesale, claims: Claims::default() };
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
    ) -> Result<Option<Neighbours>, Stop> {
        let (round, clusters) = (self.round, BTreeSet::from([cluster.clone()]));
        let neighbours = round.neighbours(self.name(), &clusters);
        let heirs: BTreeSet<_> =
            places.iter().filter_map(|place| neighbours.heir(place)).map(|heir| heir.name.clone()).collect();
        let holds = &self.worker.state.record.holds;
        if let Some(broken) = neighbours
            .unknown
            .clone()
            .filter(|_| heirs.is_empty() && !holds.values().any(|hold| hold.approval.is_some()))
        {
            let places: Vec<_> = places.iter().filter(|place| !holds.contains_key(place)).cloned().collect();
            self.outcome.waits.extend(
                (!places.is_empty()).then_some(Wait::Stale { places, why: StaleWait::Unknown(broken) }),
            );
            for member in
                round.members.values().filter(|member| member.milestones.borrow().wants != Wants::Known)
            {
                self.wake_on(member.reached(|milestones| milestones.wants == Wants::Known));
            }
            return Ok(None);
        }
        let rests = |place: &Place| {
            let may_have_changed = |reason: &HoldReason| {
                matches!(reason, HoldReason::InUse { .. }) && self.trigger != Trigger::Watch
            };
            holds.get(place).is_some_and(|hold| {
                hold.approval.is_none() && hold.subject.is_some() && !may_have_changed(&hold.reason)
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
        Ok(Some(round.neighbours(self.name(), &clusters)))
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

    fn policy<'p>(&'p self, ground: &'p Ground) -> PrunePolicy<'p> {
        PrunePolicy {
            owner: &self.owner,
            claim: &ground.goal.claim,
            neighbours: &ground.neighbours,
            holds: &self.worker.state.record.holds,
            approves_all: self.approves_all(),
            keeps_all: self.keeps_all(),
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
        let read = |index: usize| Box::pin(self.read(ground, &places[index], with_contents));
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

    async fn read(
        &self,
        ground: &Ground<'_>,
        place: &Place,
        with_contents: bool,
    ) -> Result<Option<Stale>, Failure> {
        let (client, discovery, id) = (&ground.access.client, &ground.discovery, &place.id);
        let failed = |error: cluster::Error| {
            Failure::new(Part::Prune, &error, error.is_passing() || error.has_code(404)).at(place, None)
        };
        let Some(entry) = self.worker.state.inventory.get(place).cloned() else { return Ok(None) };
        let mut stale = Stale {
            place: place.clone(),
            entry,
            live: None,
            claims: Some(Vec::new()),
            contents: Contents::default(),
            aliased: false,
        };
        let resource = match discovery.preferred(&id.kind) {
            Some(resource) => resource,
            None if discovery.is_unavailable(&id.kind) => {
                return Err(Failure::new(Part::Prune, Unserved::Unavailable(id.kind.group.clone()), true)
                    .at(place, None));
            }
            // Its CRD is gone, and took it along.
            None => return Ok(Some(stale)),
        };
        stale.live = match client.get(resource, id).await {
            Err(error)
                if error.has_code(404)
                    && client.discovery_since(Some(self.started)).await.is_ok_and(|now| {
                        now.preferred(&id.kind).is_none() && !now.is_unavailable(&id.kind)
                    }) =>
            {
                None
            }
            read => read.map_err(failed)?,
        };
        let Some(live) = stale
            .live
            .as_ref()
            .filter(|live| live.owner().as_ref() == Some(&self.owner) && !self.keeps_all())
        else {
            return Ok(Some(stale));
        };
        let target = &ground.goal.claim.target;
        if target.cluster != place.cluster && ground.goal.claim.wants(&target.place(id.clone())) {
            let there = self.access(&target.cluster)?.client.get(resource, id).await.map_err(failed)?;
            stale.aliased = there.is_some_and(|there| there.uid() == live.uid());
        }
        if is_container(place) && with_contents {
            stale.contents = stale::contents(client, discovery, id, live).await.map_err(failed)?;
        } else if !is_container(place) {
            stale.claims = ground.claims.owned_by(client, discovery, id, live).await.map_err(failed)?;
        }
        Ok(Some(stale))
    }

    /// Takes note of all that needs no request, and gives back the rest in the order of its removal.
    fn take_stock(&mut self, ground: &Ground, mut judged: Vec<(Stale, Disposal)>) -> Vec<(Stale, Disposal)> {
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
                    drop(self.worker.state.record.holds.insert(place.clone(), hold.clone()))
                }
                Disposal::Keep | Disposal::Delete => return true,
            }
            false
        });
        judged
    }

    fn forget(&mut self, place: &Place) {
        if self.role == Role::Write {
            self.worker.state.set(place, None);
            self.worker.state.record.holds.remove(place);
        }
    }

    /// Tells whether all that was to go has gone.
    async fn carry_out_disposals(
        &mut self,
        ground: &Ground<'_>,
        judged: Vec<(Stale, Disposal)>,
    ) -> Result<bool, Stop> {
        let going = self.take_stock(ground, judged);
        // A hold that depends on what is about to go must outlive a crash.
        if !going.is_empty() && !self.worker.state.record.holds.is_empty() {
            self.save().await?;
        }
        let order = |stale: &Stale| removal_order(&stale.place.id.kind, stale.entry.wave);
        for stage in going.chunk_by(|(a, _), (b, _)| order(a) == order(b)) {
            let remove = |index: usize| Box::pin(self.remove(ground, &stage[index].0, &stage[index].1));
            let results = concurrently(stage.len(), ground.access.client.window(), remove).await;
            let (errors, mut terminating) = (self.outcome.errors.len(), Vec::new());
            for ((stale, disposal), result) in stage.iter().zip(results) {
                match result {
                    Ok(Some(gone)) => {
                        let was_under_way = *disposal == Disposal::Delete
                            && stale.live.as_ref().is_some_and(Live::is_terminating);
                        self.outcome.steps.extend(
                            stale.step(disposal).filter(|_| !was_under_way || !self.session.services.daemon),
                        );
                        if gone { self.forget(&stale.place) } else { terminating.push(stale) }
                    }
                    Ok(None) => {}
                    Err(failure) => self.outcome.fail(failure),
                }
            }
            if self.is_interrupted() {
                return Err(Stop::Interrupted);
            } else if self.outcome.errors.len() > errors {
                return Err(Stop::Explained);
            } else if !self.await_gone(ground, &terminating).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tells whether the object is out of our hands now; `None` if a newer commit or a stop came first.
    async fn remove(
        &self,
        ground: &Ground<'_>,
        stale: &Stale,
        disposal: &Disposal,
    ) -> Result<Option<bool>, Failure> {
        let (client, place) = (&ground.access.client, &stale.place);
        let mut read_again = None::<Stale>;
        for _ in 0..5 {
            let current = read_again.as_ref().unwrap_or(stale);
            let (Some(resource), Some(live)) = (ground.discovery.preferred(&place.id.kind), &current.live)
            else {
                return Ok(Some(true));
            };
            let done = match disposal {
                _ if self.is_interrupted() => return Ok(None),
                Disposal::Delete if live.is_terminating() => Ok(false),
                Disposal::Delete => client.delete(resource, live).await,
                _ => {
                    let unlabelled = Value::from_iter(labels::ALL.map(|label| (label, Value::Null)));
                    let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "labels": unlabelled}});
                    client.merge_patch(resource, &place.id, &patch).await.map(|_| true)
                }
            };
            match done {
                Ok(gone) => {
                    stale.step(disposal).iter().for_each(|step| self.tell(Progress::Done(step)));
                    return Ok(Some(gone));
                }
                // It changed since it was read, so it is judged anew.
                Err(error) if error.has_code(409) || error.has_code(404) => {
                    read_again = self.read(ground, place, true).await?
                }
                Err(error) => {
                    return Err(Failure::new(Part::Prune, &error, error.is_passing()).at(place, None));
                }
            }
            match dispose(&self.policy(ground), read_again.as_slice()).pop() {
                Some(Disposal::Forget) => return Ok(Some(true)),
                Some(again) if again == *disposal => {}
                _ => break,
            }
        }
        Err(Failure::new(
            Part::Prune,
            "it changed while it was being pruned, and was left for the next pass",
            true,
        )
        .at(place, None))
    }

    async fn await_gone(&mut self, ground: &Ground<'_>, terminating: &[&Stale]) -> Result<bool, Stop> {
        let deadline = Instant::now() + if self.is_daemon() { LINGER } else { self.timeout() };
        for stale in terminating {
            let (place, client) = (stale.place.clone(), ground.access.client.clone());
            let (Some(resource), Some(live)) =
                (ground.discovery.preferred(&place.id.kind).cloned(), &stale.live)
            else {
                continue;
            };
            let (uid, finalizers) =
                (live.uid().to_owned(), Arc::new(parking_lot::Mutex::new(live.finalizers())));
            self.outcome
                .waits
                .push(Wait::Terminating { place: place.clone(), finalizers: live.finalizers() });
            let latest = finalizers.clone();
            let mut gone = Box::pin(async move {
                let is_gone = |now: Option<&Live>| {
                    now.filter(|now| now.uid() == uid)
                        .map(|now| *latest.lock() = now.finalizers())
                        .is_none()
                        .then_some(())
                };
                // A 404 here is its CRD having gone. Without the right to watch, it is read now and then.
                while let Err(error) = client.wait_for(&resource, &place.id, is_gone).await {
                    if error.has_code(404)
                        || client
                            .get(&resource, &place.id)
                            .await
                            .is_ok_and(|now| is_gone(now.as_ref()).is_some())
                    {
                        break;
                    }
                    sleep(LINGER).await;
                }
            });
            let went = self.wait(Some(deadline), &mut gone).await?.is_some();
            self.outcome.waits.pop();
            if !went {
                self.outcome.waits.push(Wait::Terminating {
                    place: stale.place.clone(),
                    finalizers: finalizers.lock().clone(),
                });
                self.wake_on(gone);
                return Ok(false);
            }
            self.forget(&stale.place);
        }
        Ok(true)
    }
}
