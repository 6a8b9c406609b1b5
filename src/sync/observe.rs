//! Finding out which wanted objects may have changed, asking the server about those, and planning.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::Utc;
use tokio::time::{Instant, sleep_until};

use super::{
    concurrently,
    index::Kinds,
    pacing::{Trigger, instant_of},
    pass::{Goal, Pass, Role, Stop},
    probe::Prober,
    round::GRACE,
    services::Access,
};
use crate::{
    cluster::{Discovery, Resource},
    config::ReleaseId,
    manifest::{GroupKind, HookPhase, Object, ObjectId, Occasion, Owner},
    plan::{self, Claim, Finding, HoldReason, Neighbours, Place, Plan, Policy, Standing, Wanted},
    release::{DriftMode, Prune},
    state::{Activity, Failure, Part, RolloutState, Wait},
};

pub(super) const ROLLOUT_PHASES: [HookPhase; 3] = [HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync];

impl Pass<'_> {
    /// A revision that the server rejects is never recorded, so the one before stays in force.
    pub async fn plan_or_fall_back(&mut self, goal: Goal) -> Result<(Goal, Vec<Wanted>, Plan), Stop> {
        if goal.fresh.is_none() || self.worker.refused.is_empty() {
            match self.plan(&goal).await {
                Err(Stop::Explained) if goal.fresh.is_some() && self.role == Role::Write => {
                    self.worker.refused = std::mem::take(&mut self.outcome.errors);
                }
                planned => return planned.map(|(wanted, plan)| (goal, wanted, plan)),
            }
        }
        self.outcome.errors.clone_from(&self.worker.refused);
        let goal = self.goal_in_force().await?;
        let (wanted, plan) = self.plan(&goal).await?;
        Ok((goal, wanted, plan))
    }

    async fn plan(&mut self, goal: &Goal) -> Result<(Vec<Wanted>, Plan), Stop> {
        let record = &self.worker.state.record;
        // Only a preview works towards what git says while a pin stands. It shows what lifting that will do.
        let starts = goal.fresh.is_some() || (record.pin.is_some() && !goal.superseded);
        self.outcome.rolling = starts || record.rollout.state != RolloutState::Done;
        let runs_hooks = starts || (self.outcome.rolling && record.pin.is_none());
        let access = self.access(&goal.claim.target.cluster)?;
        if !goal.superseded {
            self.worker.ceded.clear();
        }
        let (mut wanted, kinds) = self.resolve(&access, &goal.claim).await?;
        wanted.retain(|wanted| !self.worker.ceded.contains(&wanted.place));
        let sight = self.session.services.index.sight(&access, &self.session.name, &kinds, &self.spec.health);
        self.worker.sight = self.prepare_revision(goal, sight).await??;
        if self.has_lost_its_state(goal, &wanted) {
            (self.worker.was_installed, self.worker.candidate) = (true, None);
            return Err(Stop::Replan);
        }
        let suspects: Vec<_> = wanted.iter().filter(|wanted| self.may_differ(wanted)).cloned().collect();
        let phases = if runs_hooks { &ROLLOUT_PHASES[..] } else { &[] };
        let hooks = wanted.iter().filter(|wanted| !self.due(goal, wanted, phases).is_empty()).cloned();
        let all = wanted.iter().filter(|wanted| wanted.object.markers.hook.is_none()).count();
        let unsuspected = all - suspects.len();
        let suspects = suspects.into_iter().chain(hooks).collect();
        let plan = self.examine(goal, &access, suspects, phases).await?;
        self.outcome.unchanged = unsuspected + plan.matched.len();
        for drift in &plan.drift {
            if let Some(retry) = self.worker.fights.paused_until(&drift.place, Utc::now()) {
                self.outcome.waits.push(Wait::Fight { drift: drift.clone(), retry });
                self.wake_on(sleep_until(instant_of(retry)));
            }
        }
        self.outcome.drift.clone_from(&plan.drift);
        Ok((wanted, plan))
    }

    /// For reads that a new revision waits for.
    async fn prepare_revision<T>(&self, goal: &Goal, work: impl Future<Output = T>) -> Result<T, Stop> {
        // A first install has no status yet that could pass for Ready.
        match goal.fresh.is_some() && !self.worker.state.record.revisions.is_empty() {
            true => self.prepare(Activity::AskingCluster, work).await,
            false => self.unless_halted(work).await,
        }
    }

    /// A chart that is installed already must not run its install hooks again.
    fn has_lost_its_state(&self, goal: &Goal, wanted: &[Wanted]) -> bool {
        let is_install = goal.fresh.as_ref().is_some_and(|fresh| fresh.occasion == Occasion::Install);
        let is_labelled = |wanted: &Wanted| {
            self.worker.sight.get(&wanted.place.id).is_some_and(|seen| seen.belongs_to(&self.owner.release))
        };
        let is_new = self.worker.state.record.revisions.is_empty() && !self.worker.was_installed;
        is_install && is_new && wanted.iter().any(is_labelled)
    }

    /// What a controller has added to a field gives way only if git has changed that field.
    async fn probe(&self, prober: &Prober<'_>, wanted: &Wanted) -> Result<Finding, Failure> {
        let finding = prober.probe(wanted, &[]).await?;
        let applied =
            self.worker.state.inventory.get(&wanted.place).and_then(|entry| entry.standing.digest());
        if finding.additions.is_empty() || applied == Some(wanted.object.digest) {
            return Ok(finding);
        }
        let was_applied =
            |form: &Object| applied.map_or(form.digest != wanted.object.digest, |it| it == form.digest);
        let Some(before) = self.stored_form(&wanted.place, was_applied).await? else { return Ok(finding) };
        let (before, now) = (before.to_value(), wanted.object.to_value());
        let changed: Vec<_> = finding
            .additions
            .iter()
            .filter(|field| before.pointer(field) != now.pointer(field))
            .cloned()
            .collect();
        Ok(if changed.is_empty() { finding } else { prober.probe(wanted, &changed).await? })
    }

    /// How this very manifest stands in this release's inventory, or in that of the release it moves from.
    fn applied_as(&self, wanted: &Wanted) -> Option<Standing> {
        let inventories = self.round.members.values().map(|member| &member.inventory);
        let entry = std::iter::once(&self.worker.state.inventory)
            .chain(inventories)
            .find_map(|it| it.get(&wanted.place))?;
        Some(entry.standing).filter(|standing| standing.digest() == Some(wanted.object.digest))
    }

    /// The objects that have the labels of another repository's release, whose state does not list them.
    async fn abandoned(&self, findings: &[(Wanted, Finding)]) -> Result<BTreeSet<Place>, Stop> {
        let mut by_owner = BTreeMap::<&ReleaseId, Vec<&Place>>::new();
        for (wanted, finding) in findings {
            let owner = finding.existing.as_ref().and_then(|live| live.owner.as_ref());
            // The state of another state namespace may be on any cluster.
            let is_neighbouring = |owner: &&Owner| {
                owner.instance == self.owner.instance && !owner.shares_repository_with(&self.owner)
            };
            if let Some(owner) = owner.filter(is_neighbouring) {
                by_owner.entry(&owner.release).or_default().push(&wanted.place);
            }
        }
        let mut abandoned = BTreeSet::new();
        for (owner, places) in by_owner {
            let state = match self.session.store.of(&owner.repository).load_release(&owner.name).await {
                Err(error) if !error.is_passing() => continue,
                state => state?,
            };
            // The other repository may know this cluster by another name.
            let listed: BTreeSet<_> = state.inventory.keys().map(|place| &place.id).collect();
            abandoned.extend(places.into_iter().filter(|place| !listed.contains(&place.id)).cloned());
        }
        Ok(abandoned)
    }

    /// Asks the server about `suspects` and plans from its answers. Any rejection stops the release.
    pub async fn examine(
        &mut self,
        goal: &Goal,
        access: &Access,
        suspects: Vec<Wanted>,
        phases: &[HookPhase],
    ) -> Result<Plan, Stop> {
        if suspects.is_empty() {
            self.worker.findings = Default::default();
            return Ok(Plan::default());
        }
        let discovery = access.client.discovery().await?;
        let applied_as = |wanted: &Wanted| self.applied_as(wanted);
        let (pass, sight) = (&*self, &self.worker.sight);
        let prober =
            Prober::new(access, &discovery, &self.owner, &self.spec, &goal.claim, sight, &applied_as);
        let finding = |index: usize| {
            let (wanted, prober) = (&suspects[index], &prober);
            let known = self.remembered(wanted);
            async move {
                match known {
                    Some(known) => Ok(known),
                    None => Box::pin(pass.probe(prober, wanted)).await,
                }
            }
        };
        let found = self
            .prepare_revision(goal, concurrently(suspects.len(), access.client.window(), finding))
            .await?;
        let found: Vec<Finding> = found.into_iter().collect::<Result<_, _>>()?;
        let findings: Vec<_> = suspects.into_iter().zip(found).collect();
        let settled = |finding: &Finding| {
            finding.existing.as_ref().is_some_and(|live| live.owner.as_ref() == Some(&self.owner))
        };
        let neighbours = match findings.iter().all(|(_, finding)| settled(finding)) {
            true => Neighbours::default(),
            false => self.neighbours_after_grace(&goal.claim).await?,
        };
        let abandoned = self.abandoned(&findings).await?;
        let unadopted =
            self.unless_halted(self.unadopted(access, &goal.claim, &neighbours, &findings)).await?;
        self.outcome.warnings.extend(unadopted);
        let (state, now) = (&self.worker.state, Utc::now());
        let was_undeclared = state.record.holds.values().any(|hold| hold.reason == HoldReason::Undeclared);
        let policy = Policy {
            owner: &self.owner,
            claim: &goal.claim,
            inventory: &state.inventory,
            neighbours: &neighbours,
            holds: &state.record.holds,
            approves_all: self.round.options.approve,
            abandoned: &abandoned,
            has_chart: self.has_chart(),
            undeclared: if goal.superseded { was_undeclared } else { self.round.layout.undeclared },
            prunes_first: self.spec.prune == Prune::First
                && state
                    .inventory
                    .iter()
                    .any(|(place, entry)| entry.standing != Standing::KeptHook && !goal.claim.wants(place)),
            awaits_dependencies: goal.awaits_dependencies,
            superseded: goal.superseded,
            repairs: &|place| {
                self.drift_mode() == DriftMode::Correct
                    && self.worker.fights.paused_until(place, now).is_none()
            },
            due: &|wanted| self.due(goal, wanted, phases),
        };
        let mut plan = plan::plan(&policy, &findings);
        self.outcome.warnings.append(&mut plan.warnings);
        if !plan.writes.is_empty() || !plan.drift.is_empty() || !plan.rejections.is_empty() {
            self.check_cluster(&goal.claim.target.cluster, access).await?;
        }
        if !plan.rejections.is_empty() {
            plan.rejections.into_iter().for_each(|rejection| self.outcome.fail(rejection.into()));
            return Err(Stop::Explained);
        }
        let left: BTreeSet<&Place> = plan
            .drift
            .iter()
            .map(|drift| &drift.place)
            .chain(plan.held.iter().map(|(step, _)| &step.place))
            .collect();
        // While a wave is stuck, each event would otherwise ask again about all that comes after it.
        let first_wave = goal.claim.objects.iter().map(|object| object.markers.wave).min();
        let is_queued = |Wanted { object, .. }: &Wanted, finding: &Finding| {
            let is_sound = !finding.equal && finding.refusal.is_none() && finding.unserved.is_none();
            let is_behind = plan.waits_with.is_some() || Some(object.markers.wave) > first_wave;
            is_sound && object.markers.hook.is_none() && is_behind
        };
        let remembered = findings
            .into_iter()
            .filter(|(wanted, finding)| left.contains(&wanted.place) || is_queued(wanted, finding));
        self.worker.findings =
            remembered.map(|(wanted, finding)| (wanted.place, (wanted.object.digest, finding))).collect();
        Ok(plan)
    }

    /// A command waits for every render, so that its result does not depend on which is quicker.
    async fn neighbours_after_grace(&mut self, claim: &Claim) -> Result<Neighbours, Stop> {
        let (round, clusters) = (self.round, BTreeSet::from([claim.target.cluster.clone()]));
        self.wait(self.is_daemon().then(|| Instant::now() + GRACE), round.rendered(&clusters)).await?;
        Ok(self.neighbours(&clusters))
    }

    pub fn drift_mode(&self) -> DriftMode {
        self.spec.drift.mode.unwrap_or(self.round.options.drift)
    }

    pub fn may_differ(&self, wanted: &Wanted) -> bool {
        let standing = self.worker.state.inventory.get(&wanted.place).map(|entry| entry.standing);
        if wanted.object.markers.hook.is_some() {
            return false;
        } else if standing.and_then(|standing| standing.digest()) != Some(wanted.object.digest) {
            return true;
        }
        match (standing, self.worker.sight.get(&wanted.place.id).filter(|seen| !seen.gone)) {
            _ if self.drift_mode() == DriftMode::Ignore => false,
            _ if self.trigger == Trigger::FullCheck => true,
            (Some(Standing::Applied { fingerprint, .. }), Some(seen)) => fingerprint != seen.fingerprint,
            (_, None) => !(wanted.removes_itself() && self.worker.sight.watch(&wanted.place.id)),
            _ => true,
        }
    }

    /// An earlier finding, if neither side has moved since.
    fn remembered(&self, wanted: &Wanted) -> Option<Finding> {
        let (digest, finding) = self.worker.findings.get(&wanted.place)?;
        let labelled =
            finding.existing.as_ref().filter(|live| live.owner.is_some()).map(|live| live.fingerprint);
        let unmoved = labelled == self.worker.sight.get(&wanted.place.id).map(|seen| seen.fingerprint);
        (self.trigger == Trigger::Watch && *digest == wanted.object.digest && unmoved)
            .then(|| finding.clone())
    }

    /// The phases among `phases` in which this hook has yet to run.
    pub fn due(&self, goal: &Goal, wanted: &Wanted, phases: &[HookPhase]) -> Vec<HookPhase> {
        let (Some(hook), record) = (&wanted.object.markers.hook, &self.worker.state.record) else {
            return Vec::new();
        };
        // A chart may declare an object twice, as a hook too, so that it exists early. Once is enough.
        let entry = self.worker.state.inventory.get(&wanted.place);
        if entry.is_some_and(|entry| entry.standing.digest().is_some())
            && goal.claim.wants_for_good(&wanted.place)
        {
            return Vec::new();
        }
        let ledger = &record.hooks;
        let revision = if goal.superseded { record.in_force() } else { record.revisions.last() };
        let is_due = |phase: &HookPhase| match (&goal.fresh, revision) {
            (Some(candidate), _) => hook.runs(*phase, candidate.occasion),
            (None, revision) => {
                revision.is_some_and(|revision| hook.runs(*phase, revision.occasion))
                    && !ledger.finished.contains(phase)
                    && !ledger.done.contains(&(*phase, wanted.place.clone()))
            }
        };
        phases.iter().copied().filter(is_due).collect()
    }

    /// Settles each object's scope, and with it its identity.
    pub async fn resolve(&mut self, access: &Access, claim: &Claim) -> Result<(Vec<Wanted>, Kinds), Stop> {
        let mut discovery = self.unless_halted(access.client.discovery()).await??;
        let unknown = |discovery: &Discovery| {
            claim.objects.iter().any(|object| discovery.resource(&object.kind, &object.api_version).is_err())
        };
        let mut neighbours = Neighbours::default();
        if unknown(&discovery) {
            neighbours = self.neighbours_after_grace(claim).await?;
            discovery = access.client.discovery_since(Some(self.started)).await?;
        }
        let default: Arc<str> = (*claim.target.namespace).into();
        let (mut wanted, mut kinds, mut unserved) =
            (Vec::<Wanted>::with_capacity(claim.objects.len()), Kinds::new(), Kinds::new());
        for object in claim.objects.iter() {
            let served = discovery
                .resource(&object.kind, &object.api_version)
                .ok()
                .or(discovery.preferred(&object.kind));
            let (resource, namespaces) = match served {
                Some(resource) => {
                    kinds.entry(object.kind.clone()).or_insert_with(|| (resource.clone(), BTreeSet::new()))
                }
                None => unserved
                    .entry(object.kind.clone())
                    .or_insert_with(|| (self.foreseen(object, claim, &neighbours), BTreeSet::new())),
            };
            let id = ObjectId { namespace: None, ..object.id_in(&default) };
            let place = claim.target.place(if resource.namespaced { object.id_in(&default) } else { id });
            namespaces.insert(place.id.namespace.clone());
            // Only the scope could show that these are one object.
            let ordinary = |object: &Object| object.markers.hook.is_none();
            if let Some(twin) =
                wanted.last().filter(|last| last.place == place && ordinary(&last.object) && ordinary(object))
            {
                let message = format!(
                    "it is also declared at {}, with another namespace, but its kind has none",
                    twin.object.origin
                );
                return Err(Failure::new(Part::Render, message, false)
                    .at(&place, Some(&object.origin))
                    .into());
            }
            wanted.push(Wanted { object: object.clone(), place });
        }
        Ok((wanted, kinds))
    }

    /// The scope of a kind that is not served: from its CRD in git, or from how it was applied before.
    fn foreseen(&self, object: &Object, claim: &Claim, neighbours: &Neighbours) -> Arc<Resource> {
        let kind: &GroupKind = &object.kind;
        let crd = std::iter::once(claim)
            .chain(neighbours.claims(&claim.target.cluster))
            .find_map(|claim| claim.definition(kind));
        let before = || {
            self.worker
                .state
                .inventory
                .keys()
                .find(|place| place.id.kind == *kind)
                .is_none_or(|place| place.id.namespace.is_some())
        };
        Resource::known(
            &object.api_version,
            &kind.kind,
            "",
            crd.map_or_else(before, |crd| plan::crd_scope(crd)),
        )
    }
}
