//! Performs the planner's operations on the fleet's model.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{
    super::{
        cluster::{AllKinds, Watch},
        deployment,
        executor::candidate,
        owner,
    },
    checks,
    world::{CLUSTERS, Outages, Running, Seen, World, index_of},
};
use crate::{
    config::UnitName,
    manifest::{Digest, Fingerprint, Objects},
    plan::{
        Await, Change, Cluster, DesiredObject, Facts, Failure, InMemoryExecutor, ObjectCache, ObjectRef,
        Operation, Part, Read, Stop, Stored, Unsaved, Wakes,
    },
};

/// Far more than any round needs, so that a planner which loops fails and does not hang.
const MOST_OPERATIONS: usize = 10_000;

pub struct Round<'a> {
    world: &'a mut World,
    outages: Outages,
    units: Vec<(UnitName, Cluster)>,
    writes: usize,
    operations: usize,
}

impl InMemoryExecutor for Round<'_> {
    fn perform(
        &mut self,
        unit: usize,
        operation: Operation,
        stored: &mut Stored,
        facts: &mut Facts,
    ) -> Result<(), Stop> {
        match operation {
            Operation::Read(read) => self.read(unit, read, facts)?,
            Operation::Await(Await::ObjectChange { objects, until, .. }) => {
                self.await_change(unit, &objects, until)
            }
            Operation::Await(_) => panic!("the model lacks this wait"),
            Operation::Change(change) => self.change(unit, change, stored, facts),
        }
        Ok(())
    }

    fn observed(&self, unit: usize) -> impl ObjectCache {
        Watch { clusters: &self.world.clusters, cluster: Some(&self.units[unit].1) }
    }

    fn now(&self) -> DateTime<Utc> {
        self.world.now
    }

    fn choose(&mut self, able: &[usize]) -> Option<usize> {
        self.operations += 1;
        assert!(self.operations < MOST_OPERATIONS, "the round does not end");
        if self.has_crashed() {
            let is_soaking = |(name, saved): (&UnitName, &Stored)| {
                let soak = self.world.stages[CLUSTERS[index_of(name)].1].soak;
                saved.record.ready_since.is_some_and(|since| since + soak > self.world.now)
            };
            let is_soaking = self.world.saved.iter().any(is_soaking);
            self.world.seen.extend(is_soaking.then_some(Seen::CrashDuringSoak));
            return None;
        }
        self.world.rng.choice(able).copied()
    }

    fn note_wakes(&mut self, unit: usize, wakes: Wakes) {
        let events = [wakes.after_pass, wakes.at_once].concat();
        checks::does_not_spin(self.world, &events);
        self.world.wakes[index_of(&self.units[unit].0)] = events;
    }
}

impl<'a> Round<'a> {
    pub fn new(world: &'a mut World, outages: Outages, units: Vec<UnitName>) -> Self {
        let units = units.into_iter().map(|name| (name.clone(), name.cluster())).collect();
        Self { world, outages, units, writes: 0, operations: 0 }
    }

    pub fn has_crashed(&self) -> bool {
        self.outages.crash_after_writes.is_some_and(|limit| self.writes >= limit)
    }

    fn read(&mut self, unit: usize, read: Read, facts: &mut Facts) -> Result<(), Failure> {
        let name = &self.units[unit].0;
        let is_local =
            matches!(read, Read::Render(_) | Read::RenderAt(_) | Read::Revision(_) | Read::Uids(_));
        if !is_local && self.outages.unreachable == Some(index_of(name)) {
            return Err(Failure::transient(Part::Cluster, "no answer"));
        }
        if !is_local && self.outages.forbidden == Some(index_of(name)) {
            return Err(Failure::permanent(Part::Cluster, "forbidden"));
        }
        let (world, at) = (&*self.world, |version| Objects::new(vec![deployment("web", version)]));
        match read {
            Read::Render(request) => facts.candidate = Some(Ok(candidate(&request, at(world.head())))),
            Read::RenderAt(asked) => {
                facts.candidate = Some(Ok(candidate(&asked.1, at(asked.0.id.parse().unwrap()))))
            }
            Read::Revision(revision) => {
                facts.revision = Some((revision.content, world.revisions[&revision.content].clone()))
            }
            Read::Kinds(_) => facts.kinds = Some(Arc::new(AllKinds)),
            Read::List(..) | Read::ListMore(..) => {}
            Read::DryRuns(_, requests) => {
                let compare =
                    requests.iter().map(|request| world.clusters.dry_run(&request.desired, &owner(name)));
                facts.comparisons = Some(compare.collect());
            }
            Read::ClusterUid(cluster) => facts.cluster_uid = Some(Some(cluster.to_string())),
            Read::Uids(objects) => {
                let uid =
                    |it: ObjectRef| Some((it.clone(), Digest::of(&world.clusters.objects.get(&it)?.uid)));
                facts.uids = Some(objects.into_iter().filter_map(uid).collect());
            }
            Read::Stale(_, requests) => {
                facts.stale =
                    Some(requests.iter().map(|request| Ok(world.clusters.read_stale(request))).collect())
            }
            Read::PodProblems(..) => facts.pod_problems = Some(Vec::new()),
            Read::Dependants => facts.dependants = Some(Vec::new()),
            Read::Users(..) => facts.users = Some(Vec::new()),
            _ => panic!("the model lacks this read"),
        }
        Ok(())
    }

    /// A sound Deployment gets Ready while it is waited for. Otherwise the time passes.
    fn await_change(&mut self, unit: usize, objects: &[DesiredObject], until: DateTime<Utc>) {
        let (cluster, world) = (index_of(&self.units[unit].0), &mut *self.world);
        let running = world.running[cluster].as_mut().unwrap();
        let is_sound = world.commits[running.version as usize] && self.outages.stuck != Some(cluster);
        if running.ready_since.is_some() || !is_sound {
            world.now = world.now.max(until);
            return;
        }
        running.ready_since = Some(world.now);
        world.proven.insert((CLUSTERS[cluster].1, running.version));
        for desired in objects {
            world.clusters.objects.get_mut(&desired.object_ref).unwrap().is_ready = true;
        }
    }

    fn change(&mut self, unit: usize, change: Change, stored: &mut Stored, facts: &mut Facts) {
        match change {
            Change::Save => self.save(unit, stored),
            Change::RemoveState => {
                self.world.saved.remove(&self.units[unit].0);
                *stored = Stored::default();
            }
            Change::StoreObjects(objects) => {
                facts.buckets = Some(vec![objects.digest]);
                self.world.revisions.insert(objects.digest, objects);
            }
            Change::Apply { writes, .. } => {
                facts.written =
                    Some(writes.iter().map(|write| Ok(self.apply(unit, &write.desired))).collect())
            }
            Change::Remove(_, requests) => {
                assert!(
                    requests.is_empty(),
                    "{} removes an object, and nobody has approved that",
                    self.units[unit].0
                );
                facts.removed = Some(Vec::new());
            }
            Change::PublishStatus | Change::WithdrawStatus => facts.status_error = Some(None),
            Change::Sweep
            | Change::PublishProgress
            | Change::AnnouncePlan { .. }
            | Change::AnnounceDone(_) => {}
            _ => panic!("the model lacks this change"),
        }
    }

    fn save(&mut self, unit: usize, stored: &mut Stored) {
        (stored.unsaved, stored.is_in_cluster) = (Unsaved::Nothing, true);
        let before = self.world.saved.insert(self.units[unit].0.clone(), stored.clone()).unwrap_or_default();
        if self.outages.unready != Some(index_of(&self.units[unit].0)) {
            checks::keeps_soak(&before.record, &stored.record);
        }
        self.writes += usize::from(before.record != stored.record);
    }

    fn apply(&mut self, unit: usize, desired: &DesiredObject) -> Fingerprint {
        let (name, world) = (&self.units[unit].0, &mut *self.world);
        let (cluster, version) =
            (index_of(name), desired.object.to_value()["spec"]["version"].as_u64().unwrap() as u32);
        if world.running[cluster].is_none_or(|running| running.version != version) {
            world.log.push(format!("  {name} gets {version} at {}", world.now.timestamp()));
            checks::may_get(world, self.outages, cluster, version);
            world.running[cluster] = Some(Running { version, ready_since: None });
        }
        self.writes += 1;
        let live = world.clusters.apply(desired, &owner(name));
        live.is_ready = world.running[cluster].is_some_and(|running| running.ready_since.is_some());
        live.fingerprint
    }
}
