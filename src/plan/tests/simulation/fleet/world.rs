//! Git, the fleet's clusters and the stored state, and one round over them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;

use super::{
    super::{Clusters, owner},
    executor::Round,
};
use crate::{
    config::{ClusterFacts, ClusterName, UnitName},
    manifest::{Digest, Objects},
    plan::{
        Declarations, Flags, Gate, Inputs, Layout, Memory, Mode, Outcome, Published, Request, RoundInputs,
        StageWait, Stored, UnitInput, approval_digest, run_in_memory,
    },
    release::{self, ApprovalMode, Commit, Found, Release, RolloutStage, Spec},
};

/// Each with its stage.
pub const CLUSTERS: [(&str, usize); 5] = [("a", 0), ("b", 0), ("c", 1), ("d", 1), ("e", 2)];
const TIMEOUT: Duration = Duration::from_secs(10);

/// What the histories must reach, or the checks would prove nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    Stopped,
    TooManyUnreachable,
    Tolerated,
    Soak,
    MaxParallel,
    Approval,
    Deselected,
    GivenEarlierCommit,
    CrashDuringSoak,
}

impl Seen {
    pub const ALL: [Self; 9] = [
        Self::Stopped,
        Self::TooManyUnreachable,
        Self::Tolerated,
        Self::Soak,
        Self::MaxParallel,
        Self::Approval,
        Self::Deselected,
        Self::GivenEarlierCommit,
        Self::CrashDuringSoak,
    ];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outages {
    pub crash_after_writes: Option<usize>,
    /// An index into `CLUSTERS`.
    pub unreachable: Option<usize>,
}

/// What a cluster runs.
#[derive(Clone, Copy)]
pub struct Running {
    pub version: u32,
    pub ready_since: Option<DateTime<Utc>>,
}

pub struct World {
    pub rng: Rng,
    pub mode: Mode,
    pub stages: Vec<RolloutStage>,
    /// For each commit, whether its Deployment gets Ready. A commit's position is its version and its id.
    pub commits: Vec<bool>,
    pub is_selected: [bool; 5],
    pub clusters: Clusters,
    pub running: [Option<Running>; 5],
    /// Each stage with the versions that have been Ready in it.
    pub proven: BTreeSet<(usize, u32)>,
    /// Each cluster with the versions that a person has approved for it.
    pub approved: BTreeSet<(usize, u32)>,
    pub saved: BTreeMap<UnitName, Stored>,
    pub revisions: HashMap<Digest, Objects>,
    pub round_began: DateTime<Utc>,
    pub now: DateTime<Utc>,
    pub seen: BTreeSet<Seen>,
    pub log: Vec<String>,
    rounds: u64,
}

pub fn index_of(unit: &UnitName) -> usize {
    CLUSTERS.iter().position(|(name, _)| unit.parts().1 == Some(name)).unwrap()
}

impl World {
    pub fn new(mut rng: Rng) -> Self {
        let mut stage = |index: usize| RolloutStage {
            name: format!("stage-{index}").parse().unwrap(),
            select: format!("stage={index}").parse().unwrap(),
            soak: Duration::from_secs([0, 5, 25][rng.usize(..3)]),
            max_parallel: NonZeroUsize::new(rng.usize(..2)),
            tolerate: rng.usize(..2),
            approval: if rng.u32(..5) == 0 { ApprovalMode::Manual } else { ApprovalMode::Automatic },
        };
        let stages = (0..3).map(&mut stage).collect();
        Self {
            mode: if rng.bool() { Mode::Daemon } else { Mode::Command },
            stages,
            commits: vec![true],
            is_selected: [true, rng.bool(), true, rng.bool(), true],
            clusters: Clusters::default(),
            running: Default::default(),
            proven: BTreeSet::new(),
            approved: BTreeSet::new(),
            saved: BTreeMap::new(),
            revisions: HashMap::new(),
            now: DateTime::default(),
            round_began: DateTime::default(),
            seen: BTreeSet::new(),
            log: Vec::new(),
            rounds: 0,
            rng,
        }
    }

    pub fn head(&self) -> u32 {
        self.commits.len() as u32 - 1
    }

    pub fn push(&mut self, gets_ready: bool) {
        self.commits.push(gets_ready);
        self.log.push(format!("push {}, which gets Ready: {gets_ready}", self.head()));
    }

    pub fn toggle_label(&mut self, cluster: usize) {
        self.is_selected[cluster] ^= true;
        self.log.push(format!("selected: {:?}", self.is_selected));
    }

    pub fn select_all(&mut self) {
        self.is_selected = [true; 5];
    }

    /// `moorline approve` for each unit that holds a revision and no delete.
    pub fn approve_revisions(&mut self) {
        for (name, saved) in self.saved.iter_mut().filter(|(_, saved)| saved.record.holds.is_empty()) {
            let Some(held) = saved.record.awaits_approval() else { continue };
            let version = held.revision.commit.id.parse().unwrap();
            let seen = approval_digest(&saved.record);
            let request = Request::Approve { release: name.clone(), objects: Vec::new(), seen, keep: false };
            request
                .edit(&owner(name).release, &mut saved.record, &mut Memory::default(), None, self.now)
                .unwrap();
            self.approved.insert((index_of(name), version));
            self.log.push(format!("approve {name} at {version}"));
        }
    }

    /// Each round is a new process, so all that a rollout goes by must be in the stored state.
    pub fn sync(&mut self, outages: Outages) {
        self.now += TimeDelta::seconds(10);
        self.rounds += 1;
        self.round_began = self.now;
        self.start_pods();
        self.log.push(format!("{:?} round at {}: {outages:?}", self.mode, self.now.timestamp()));
        let Declarations { units, fleets, deselected, .. } = self.declarations();
        self.seen.extend((!deselected.is_empty()).then_some(Seen::Deselected));
        let inputs = Arc::new(RoundInputs {
            number: self.rounds,
            mode: self.mode,
            commit: Some(Commit { id: self.head().to_string(), ..Commit::default() }),
            layout: Layout { origin: "deploy".to_owned(), declared: true, ..Layout::default() },
            flags: Flags { timeout: Some(TIMEOUT), ..Flags::default() },
            fleets,
            deselected,
            ..RoundInputs::default()
        });
        let load = |name| {
            let stored = self.saved.get(name).cloned().unwrap_or_default();
            (Memory::new(&stored, self.now), stored)
        };
        let mut states: Vec<_> = units.keys().map(load).collect();
        let unit_inputs = units.iter().zip(&mut states).map(|((name, declared), (memory, stored))| {
            let published = Published::as_loaded(&owner(name).release, stored);
            UnitInput {
                inputs: Inputs::new(inputs.clone(), owner(name), declared.clone(), published),
                stored,
                memory,
            }
        });

        let mut round = Round::new(self, outages, units.keys().cloned().collect());
        let outcomes = run_in_memory(unit_inputs.collect(), &mut round);
        assert!(round.has_crashed() || outcomes.len() == units.len(), "a pass never ends");
        outcomes.iter().for_each(|outcome| self.note(outcome));
    }

    /// Between two rounds, every sound Deployment gets Ready.
    fn start_pods(&mut self) {
        for (object_ref, live) in &mut self.clusters.objects {
            let cluster =
                CLUSTERS.iter().position(|(name, _)| object_ref.cluster.as_deref() == Some(name)).unwrap();
            if let Some(running) =
                self.running[cluster].as_mut().filter(|it| self.commits[it.version as usize])
            {
                running.ready_since.get_or_insert(self.now);
                self.proven.insert((CLUSTERS[cluster].1, running.version));
                live.is_ready = true;
            }
        }
    }

    fn declarations(&self) -> Declarations {
        let facts = |(&(name, stage), is_selected): (&(&str, usize), bool)| {
            let label = ("stage".to_owned(), if is_selected { stage.to_string() } else { "typo".to_owned() });
            (
                name.parse::<ClusterName>().unwrap(),
                ClusterFacts { labels: [label].into(), ..ClusterFacts::default() },
            )
        };
        let release = Release {
            name: "shop".parse().unwrap(),
            labels: BTreeMap::new(),
            spec: Spec { clusters: Some(release::Clusters::Stages(self.stages.clone())), ..Spec::default() },
            folder: Default::default(),
            origin: None,
            cluster_vars: BTreeMap::new(),
        };
        let found = Found { releases: vec![Arc::new(release)], declared: true, ..Found::default() };
        let known = self.saved.keys().map(|name| (name.clone(), name.cluster())).collect();
        let clusters = CLUSTERS.iter().zip(self.is_selected).map(facts).collect();
        Declarations::new(&Default::default(), &clusters, Some(&found), &known)
    }

    fn note(&mut self, outcome: &Outcome) {
        self.log.push(format!("  {}: {} {}", outcome.release, outcome.phase(), outcome.message()));
        self.seen.extend(match &outcome.gate {
            Some(Gate::Stage(StageWait::Stopped { .. })) => Some(Seen::Stopped),
            Some(Gate::Stage(StageWait::Unreachable { .. })) => Some(Seen::TooManyUnreachable),
            Some(Gate::Stage(StageWait::Soak { .. })) => Some(Seen::Soak),
            Some(Gate::Stage(StageWait::MaxParallel { .. })) => Some(Seen::MaxParallel),
            Some(Gate::Approval { .. }) => Some(Seen::Approval),
            _ => None,
        });
    }
}
