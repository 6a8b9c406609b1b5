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
    probe::DryRunner,
    round::GRACE,
    services::Access,
};
use crate::{
    cluster::{Discovery, Resource},
    config::ReleaseId,
    manifest::{GroupKind, HelmOperation, HookPhase, Object, ObjectId, Owner},
    plan::{
        self, Activity, Comparison, DesiredObject, DesiredState, EntryState, Failure, HoldReason, ObjectRef,
        Part, Plan, Policy, RolloutState, Siblings, Wait,
    },
    release::{DriftMode, Prune},
};

pub(super) const ROLLOUT_PHASES: [HookPhase; 3] = [HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync];

impl Pass<'_> {
    /// A revision that the server rejects is never recorded, so the one before stays in force.
    pub async fn plan_or_fall_back(&mut self, goal: Goal) -> Result<(Goal, Vec<DesiredObject>, Plan), Stop> {
        if goal.fresh.is_none() || self.worker.refused.is_empty() {
            match self.plan(&goal).await {
                Err(Stop::Explained) if goal.fresh.is_some() && self.role == Role::Write => {
                    self.worker.refused = std::mem::take(&mut self.outcome.errors);
                }
                planned => return planned.map(|(desired, plan)| (goal, desired, plan)),
            }
        }
        self.outcome.errors.clone_from(&self.worker.refused);
        let goal = self.goal_in_force().await?;
        let (desired, plan) = self.plan(&goal).await?;
        Ok((goal, desired, plan))
    }

    async fn plan(&mut self, goal: &Goal) -> Result<(Vec<DesiredObject>, Plan), Stop> {
        let record = &self.worker.state.record;
        // Only a preview works towards what git says while a pin stands. It shows what lifting that will do.
        let starts = goal.fresh.is_some() || (record.pin.is_some() && !goal.superseded);
        self.outcome.rolling = starts || record.rollout.state != RolloutState::Done;
        let runs_hooks = starts || (self.outcome.rolling && record.pin.is_none());
        let access = self.access(&goal.desired_state.target.cluster)?;
        if !goal.superseded {
            self.worker.taken_over.clear();
        }
        let (mut desired, kinds) = self.resolve(&access, &goal.desired_state).await?;
        desired.retain(|desired| !self.worker.taken_over.contains(&desired.object_ref));
        let observed =
            self.session.services.index.observed(&access, &self.session.name, &kinds, &self.spec.health);
        self.worker.observed = self.prepare_revision(goal, observed).await??;
        if self.has_lost_its_state(goal, &desired) {
            (self.worker.was_installed, self.worker.candidate) = (true, None);
            return Err(Stop::Replan);
        }
        let suspects: Vec<_> = desired.iter().filter(|desired| self.may_differ(desired)).cloned().collect();
        let phases = if runs_hooks { &ROLLOUT_PHASES[..] } else { &[] };
        let hooks = desired.iter().filter(|desired| !self.due(goal, desired, phases).is_empty()).cloned();
        let all = desired.iter().filter(|desired| desired.object.markers.hook.is_none()).count();
        let unsuspected = all - suspects.len();
        let suspects = suspects.into_iter().chain(hooks).collect();
        let plan = self.examine(goal, &access, suspects, phases).await?;
        self.outcome.unchanged = unsuspected + plan.matched.len();
        for drift in &plan.drift {
            if let Some(retry) = self.worker.fights.paused_until(&drift.object_ref, Utc::now()) {
                self.outcome.waits.push(Wait::Conflict { drift: drift.clone(), retry });
                self.wake_on(sleep_until(instant_of(retry)));
            }
        }
        self.outcome.drift.clone_from(&plan.drift);
        Ok((desired, plan))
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
    fn has_lost_its_state(&self, goal: &Goal, desired: &[DesiredObject]) -> bool {
        let is_install = goal.fresh.as_ref().is_some_and(|fresh| fresh.operation == HelmOperation::Install);
        let is_labelled = |desired: &DesiredObject| {
            self.worker
                .observed
                .get(&desired.object_ref.id)
                .is_some_and(|seen| seen.belongs_to(&self.owner.release))
        };
        let is_new = self.worker.state.record.revisions.is_empty() && !self.worker.was_installed;
        is_install && is_new && desired.iter().any(is_labelled)
    }

    /// What a controller has added to a field gives way only if git has changed that field.
    async fn probe(&self, prober: &DryRunner<'_>, desired: &DesiredObject) -> Result<Comparison, Failure> {
        let comparison = prober.probe(desired, &[]).await?;
        let applied =
            self.worker.state.inventory.get(&desired.object_ref).and_then(|entry| entry.entry_state.digest());
        if comparison.additions.is_empty() || applied == Some(desired.object.digest) {
            return Ok(comparison);
        }
        let was_applied =
            |form: &Object| applied.map_or(form.digest != desired.object.digest, |it| it == form.digest);
        let Some(before) = self.stored_form(&desired.object_ref, was_applied).await? else {
            return Ok(comparison);
        };
        let (before, now) = (before.to_value(), desired.object.to_value());
        let changed: Vec<_> = comparison
            .additions
            .iter()
            .filter(|field| before.pointer(field) != now.pointer(field))
            .cloned()
            .collect();
        Ok(if changed.is_empty() { comparison } else { prober.probe(desired, &changed).await? })
    }

    /// How this very manifest stands in this release's inventory, or in that of the release it moves from.
    fn applied_as(&self, desired: &DesiredObject) -> Option<EntryState> {
        let inventories = self.round.members.values().map(|member| &member.inventory);
        let entry = std::iter::once(&self.worker.state.inventory)
            .chain(inventories)
            .find_map(|it| it.get(&desired.object_ref))?;
        Some(entry.entry_state).filter(|entry_state| entry_state.digest() == Some(desired.object.digest))
    }

    /// The objects that have the labels of another repository's release, whose state does not list them.
    async fn abandoned(
        &self,
        comparisons: &[(DesiredObject, Comparison)],
    ) -> Result<BTreeSet<ObjectRef>, Stop> {
        let mut by_owner = BTreeMap::<&ReleaseId, Vec<&ObjectRef>>::new();
        for (desired, comparison) in comparisons {
            let owner = comparison.existing.as_ref().and_then(|live| live.owner.as_ref());
            // The state of another state namespace may be on any cluster.
            let is_neighbouring = |owner: &&Owner| {
                owner.instance == self.owner.instance && !owner.shares_repository_with(&self.owner)
            };
            if let Some(owner) = owner.filter(is_neighbouring) {
                by_owner.entry(&owner.release).or_default().push(&desired.object_ref);
            }
        }
        let mut abandoned = BTreeSet::new();
        for (owner, object_refs) in by_owner {
            let state = match self.session.store.of(&owner.repository).load_release(&owner.name).await {
                Err(error) if !error.is_transient() => continue,
                state => state?,
            };
            // The other repository may know this cluster by another name.
            let listed: BTreeSet<_> = state.inventory.keys().map(|object_ref| &object_ref.id).collect();
            abandoned.extend(
                object_refs.into_iter().filter(|object_ref| !listed.contains(&object_ref.id)).cloned(),
            );
        }
        Ok(abandoned)
    }

    /// Asks the server about `suspects` and plans from its answers. Any rejection stops the release.
    pub async fn examine(
        &mut self,
        goal: &Goal,
        access: &Access,
        suspects: Vec<DesiredObject>,
        phases: &[HookPhase],
    ) -> Result<Plan, Stop> {
        if suspects.is_empty() {
            self.worker.comparisons = Default::default();
            return Ok(Plan::default());
        }
        let discovery = access.client.discovery().await?;
        let applied_as = |desired: &DesiredObject| self.applied_as(desired);
        let (pass, observed) = (&*self, &self.worker.observed);
        let prober = DryRunner::new(
            access,
            &discovery,
            &self.owner,
            &self.spec,
            &goal.desired_state,
            observed,
            &applied_as,
        );
        let comparison = |index: usize| {
            let (desired, prober) = (&suspects[index], &prober);
            let known = self.remembered(desired);
            async move {
                match known {
                    Some(known) => Ok(known),
                    None => Box::pin(pass.probe(prober, desired)).await,
                }
            }
        };
        let found = self
            .prepare_revision(goal, concurrently(suspects.len(), access.client.window(), comparison))
            .await?;
        let found: Vec<Comparison> = found.into_iter().collect::<Result<_, _>>()?;
        let comparisons: Vec<_> = suspects.into_iter().zip(found).collect();
        let settled = |comparison: &Comparison| {
            comparison.existing.as_ref().is_some_and(|live| live.owner.as_ref() == Some(&self.owner))
        };
        let siblings = match comparisons.iter().all(|(_, comparison)| settled(comparison)) {
            true => Siblings::default(),
            false => self.neighbours_after_grace(&goal.desired_state).await?,
        };
        let abandoned = self.abandoned(&comparisons).await?;
        let unadopted =
            self.unless_halted(self.unadopted(access, &goal.desired_state, &siblings, &comparisons)).await?;
        self.outcome.warnings.extend(unadopted);
        let (state, now) = (&self.worker.state, Utc::now());
        let was_undeclared = state.record.holds.values().any(|hold| hold.reason == HoldReason::Undeclared);
        let policy = Policy {
            owner: &self.owner,
            desired_state: &goal.desired_state,
            inventory: &state.inventory,
            siblings: &siblings,
            holds: &state.record.holds,
            approves_all: self.round.options.approve,
            abandoned: &abandoned,
            has_chart: self.has_chart(),
            undeclared: if goal.superseded { was_undeclared } else { self.round.layout.undeclared },
            prunes_first: self.spec.prune == Prune::First
                && state.inventory.iter().any(|(object_ref, entry)| {
                    entry.entry_state != EntryState::KeptHook && !goal.desired_state.wants(object_ref)
                }),
            awaits_dependencies: goal.awaits_dependencies,
            superseded: goal.superseded,
            repairs: &|object_ref| {
                self.drift_mode() == DriftMode::Correct
                    && self.worker.fights.paused_until(object_ref, now).is_none()
            },
            due: &|desired| self.due(goal, desired, phases),
        };
        let mut plan = plan::plan(&policy, &comparisons);
        self.outcome.warnings.append(&mut plan.warnings);
        if !plan.writes.is_empty() || !plan.drift.is_empty() || !plan.rejections.is_empty() {
            self.check_cluster(&goal.desired_state.target.cluster, access).await?;
        }
        if !plan.rejections.is_empty() {
            plan.rejections.into_iter().for_each(|rejection| self.outcome.fail(rejection.into()));
            return Err(Stop::Explained);
        }
        let left: BTreeSet<&ObjectRef> = plan
            .drift
            .iter()
            .map(|drift| &drift.object_ref)
            .chain(plan.held.iter().map(|(step, _)| &step.object_ref))
            .collect();
        // While a wave is stuck, each event would otherwise ask again about all that comes after it.
        let first_wave = goal.desired_state.objects.iter().map(|object| object.markers.wave).min();
        let is_queued = |DesiredObject { object, .. }: &DesiredObject, comparison: &Comparison| {
            let is_sound = !comparison.equal && comparison.refusal.is_none() && comparison.unserved.is_none();
            let is_behind = plan.waits_with.is_some() || Some(object.markers.wave) > first_wave;
            is_sound && object.markers.hook.is_none() && is_behind
        };
        let remembered = comparisons.into_iter().filter(|(desired, comparison)| {
            left.contains(&desired.object_ref) || is_queued(desired, comparison)
        });
        self.worker.comparisons = remembered
            .map(|(desired, comparison)| (desired.object_ref, (desired.object.digest, comparison)))
            .collect();
        Ok(plan)
    }

    /// A command waits for every render, so that its result does not depend on which is quicker.
    async fn neighbours_after_grace(&mut self, desired_state: &DesiredState) -> Result<Siblings, Stop> {
        let (round, clusters) = (self.round, BTreeSet::from([desired_state.target.cluster.clone()]));
        self.wait(self.is_daemon().then(|| Instant::now() + GRACE), round.rendered(&clusters)).await?;
        Ok(self.siblings(&clusters))
    }

    pub fn drift_mode(&self) -> DriftMode {
        self.spec.drift.mode.unwrap_or(self.round.options.drift)
    }

    pub fn may_differ(&self, desired: &DesiredObject) -> bool {
        let entry_state = self.worker.state.inventory.get(&desired.object_ref).map(|entry| entry.entry_state);
        if desired.object.markers.hook.is_some() {
            return false;
        } else if entry_state.and_then(|entry_state| entry_state.digest()) != Some(desired.object.digest) {
            return true;
        }
        match (entry_state, self.worker.observed.get(&desired.object_ref.id).filter(|seen| !seen.gone)) {
            _ if self.drift_mode() == DriftMode::Ignore => false,
            _ if self.trigger == Trigger::FullCheck => true,
            (Some(EntryState::Applied { fingerprint, .. }), Some(seen)) => fingerprint != seen.fingerprint,
            (_, None) => !(desired.removes_itself() && self.worker.observed.watch(&desired.object_ref.id)),
            _ => true,
        }
    }

    /// An earlier finding, if neither side has moved since.
    fn remembered(&self, desired: &DesiredObject) -> Option<Comparison> {
        let (digest, comparison) = self.worker.comparisons.get(&desired.object_ref)?;
        let labelled =
            comparison.existing.as_ref().filter(|live| live.owner.is_some()).map(|live| live.fingerprint);
        let unmoved =
            labelled == self.worker.observed.get(&desired.object_ref.id).map(|seen| seen.fingerprint);
        (self.trigger == Trigger::Watch && *digest == desired.object.digest && unmoved)
            .then(|| comparison.clone())
    }

    /// The phases among `phases` in which this hook has yet to run.
    pub fn due(&self, goal: &Goal, desired: &DesiredObject, phases: &[HookPhase]) -> Vec<HookPhase> {
        let (Some(hook), record) = (&desired.object.markers.hook, &self.worker.state.record) else {
            return Vec::new();
        };
        // A chart may declare an object twice, as a hook too, so that it exists early. Once is enough.
        let entry = self.worker.state.inventory.get(&desired.object_ref);
        if entry.is_some_and(|entry| entry.entry_state.digest().is_some())
            && goal.desired_state.wants_for_good(&desired.object_ref)
        {
            return Vec::new();
        }
        let ledger = &record.hooks;
        let revision = if goal.superseded { record.in_force() } else { record.revisions.last() };
        let is_due = |phase: &HookPhase| match (&goal.fresh, revision) {
            (Some(candidate), _) => hook.runs(*phase, candidate.operation),
            (None, revision) => {
                revision.is_some_and(|revision| hook.runs(*phase, revision.operation))
                    && !ledger.finished.contains(phase)
                    && !ledger.done.contains(&(*phase, desired.object_ref.clone()))
            }
        };
        phases.iter().copied().filter(is_due).collect()
    }

    /// Settles each object's scope, and with it its identity.
    pub async fn resolve(
        &mut self,
        access: &Access,
        desired_state: &DesiredState,
    ) -> Result<(Vec<DesiredObject>, Kinds), Stop> {
        let mut discovery = self.unless_halted(access.client.discovery()).await??;
        let unknown = |discovery: &Discovery| {
            desired_state
                .objects
                .iter()
                .any(|object| discovery.resource(&object.kind, &object.api_version).is_err())
        };
        let mut siblings = Siblings::default();
        if unknown(&discovery) {
            siblings = self.neighbours_after_grace(desired_state).await?;
            discovery = access.client.discovery_since(Some(self.started)).await?;
        }
        let default: Arc<str> = (*desired_state.target.namespace).into();
        let (mut desired, mut kinds, mut unserved) =
            (Vec::<DesiredObject>::with_capacity(desired_state.objects.len()), Kinds::new(), Kinds::new());
        for object in desired_state.objects.iter() {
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
                    .or_insert_with(|| (self.foreseen(object, desired_state, &siblings), BTreeSet::new())),
            };
            let id = ObjectId { namespace: None, ..object.id_in(&default) };
            let object_ref = desired_state.target.object_ref(if resource.namespaced {
                object.id_in(&default)
            } else {
                id
            });
            namespaces.insert(object_ref.id.namespace.clone());
            // Only the scope could show that these are one object.
            let ordinary = |object: &Object| object.markers.hook.is_none();
            if let Some(twin) = desired
                .last()
                .filter(|last| last.object_ref == object_ref && ordinary(&last.object) && ordinary(object))
            {
                let message = format!(
                    "it is also declared at {}, with another namespace, but its kind has none",
                    twin.object.origin
                );
                return Err(Failure::new(Part::Render, message, false)
                    .at(&object_ref, Some(&object.origin))
                    .into());
            }
            desired.push(DesiredObject { object: object.clone(), object_ref });
        }
        Ok((desired, kinds))
    }

    /// The scope of a kind that is not served: from its CRD in git, or from how it was applied before.
    fn foreseen(&self, object: &Object, desired_state: &DesiredState, siblings: &Siblings) -> Arc<Resource> {
        let kind: &GroupKind = &object.kind;
        let crd = std::iter::once(desired_state)
            .chain(siblings.claims(&desired_state.target.cluster))
            .find_map(|desired_state| desired_state.definition(kind));
        let before = || {
            self.worker
                .state
                .inventory
                .keys()
                .find(|object_ref| object_ref.id.kind == *kind)
                .is_none_or(|object_ref| object_ref.id.namespace.is_some())
        };
        Resource::known(
            &object.api_version,
            &kind.kind,
            "",
            crd.map_or_else(before, |crd| plan::crd_scope(crd)),
        )
    }
}
