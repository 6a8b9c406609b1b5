//! Git, the clusters, the stored state and moorline's process, and one round over them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    checks,
    cluster::{Clusters, owner},
    event::{Event, What},
    executor::Round,
    faults::Faults,
    git::{Git, name},
};
use crate::{
    config::{Schedule, UnitName},
    manifest::{Digest, Object, Objects},
    plan::{
        Action, Declared, Flags, HoldReason, Inputs, Layout, Memory, Mode, ObjectRef, Outcome, Published,
        Request, RoundInputs, Stored, Target, UnitInput, approval_digest, run_in_memory,
    },
    release::{Commit, Release, Spec},
};

#[derive(Default)]
pub struct World {
    pub mode: Mode,
    /// As `--full`.
    pub full_check: bool,
    pub git: Git,
    pub clusters: Clusters,
    /// What the state Secrets hold. Only this and `revisions` survive a crash.
    pub saved: BTreeMap<UnitName, Stored>,
    pub revisions: HashMap<Digest, Objects>,
    /// The digests of the UIDs whose delete a person has approved.
    pub approved: BTreeSet<Digest>,
    pub events: Vec<Event>,
    pub now: DateTime<Utc>,
    /// What the running daemon has in memory.
    process: BTreeMap<UnitName, (Stored, Memory)>,
    rounds: u64,
}

impl World {
    pub fn commit(&mut self, release: &str, objects: impl IntoIterator<Item = Arc<Object>>) {
        self.git.entry(name(release)).or_default().objects = objects.into_iter().collect();
    }

    pub fn note(&mut self, what: What, release: Option<&UnitName>, object_ref: Option<&ObjectRef>) {
        self.events.push(Event { what, release: release.cloned(), object_ref: object_ref.cloned() });
    }

    /// Runs one round, and gives the outcomes of the passes that ended.
    pub fn sync(&mut self, faults: Faults) -> Vec<Outcome> {
        // In this time every backoff ends and every workload starts. Each third round is a daemon's full check.
        self.now += TimeDelta::minutes(20);
        self.clusters.objects.values_mut().for_each(|live| live.is_ready = true);
        self.rounds += 1;
        self.note(if self.mode == Mode::Daemon { What::DaemonRound } else { What::CommandRound }, None, None);
        let mut process = self.load();
        let inputs = Arc::new(self.round_inputs(&process, &faults));
        let names: Vec<_> = process.keys().cloned().collect();
        let mut unit_inputs = Vec::new();
        for (name, (stored, memory)) in &mut process {
            let (owner, declared) = (owner(name), self.declared(name, &faults));
            let published = Published::as_loaded(&owner.release, stored);
            unit_inputs.push(UnitInput {
                inputs: Inputs::new(inputs.clone(), owner, declared, published),
                stored,
                memory,
            });
        }

        let mut round = Round::new(self, faults, &names);
        let outcomes = run_in_memory(unit_inputs, &mut round);
        let has_crashed = round.has_crashed();
        for (pass, (_, memory)) in round.passes.iter().zip(process.values_mut()) {
            memory.state_in_doubt |= pass.save_failed;
        }
        if has_crashed {
            self.note(What::Crashed, None, None);
        } else {
            checks::every_pass_ended(&names, &outcomes);
            if self.mode == Mode::Daemon {
                self.process = process;
            }
        }
        checks::no_orphans(self);
        self.note_holds(&outcomes);
        outcomes
    }

    /// `moorline approve`, for all that the release holds.
    pub fn approve(&mut self, release: &UnitName, keep: bool) {
        let Some(saved) = self.saved.get_mut(release) else { return };
        let subjects: Vec<_> = saved.record.holds.values().filter_map(|hold| hold.subject).collect();
        let seen = approval_digest(&saved.record);
        let request = Request::Approve { release: release.clone(), objects: Vec::new(), seen, keep };
        request
            .edit(&owner(release).release, &mut saved.record, &mut Memory::default(), None, None, self.now)
            .unwrap();
        if let Some((stored, memory)) = self.process.get_mut(release) {
            stored.clone_from(saved);
            memory.forget_comparisons();
        }
        if keep {
            self.approved.retain(|subject| !subjects.contains(subject));
        } else {
            self.approved.extend(subjects);
        }
        self.note(if keep { What::ApprovedToKeep } else { What::Approved }, Some(release), None);
    }

    /// Every release that is in git or has stored state. A new process reads that state afresh.
    fn load(&mut self) -> BTreeMap<UnitName, (Stored, Memory)> {
        let mut process = std::mem::take(&mut self.process);
        process.retain(|name, (stored, memory)| {
            self.git.contains_key(name) || stored.exists() || memory.state_in_doubt
        });
        for name in self.git.keys().chain(self.saved.keys()) {
            process.entry(name.clone()).or_insert_with(|| {
                let stored = self.saved.get(name).cloned().unwrap_or_default();
                let memory = Memory::new(&stored, self.now);
                (stored, memory)
            });
        }
        process
    }

    fn round_inputs(&self, process: &BTreeMap<UnitName, (Stored, Memory)>, faults: &Faults) -> RoundInputs {
        static HOURLY: LazyLock<Schedule> = LazyLock::new(|| "0 * * * *".parse().unwrap());
        let flags = Flags { full: self.full_check, drift_schedule: Some(HOURLY.clone()), ..Flags::default() };
        let without_git =
            RoundInputs { number: self.rounds, mode: self.mode, flags, ..RoundInputs::default() };
        if faults.git_unreadable {
            return without_git;
        }
        let removed =
            process.iter().filter(|(name, (stored, _))| stored.exists() && !self.git.contains_key(*name));
        RoundInputs {
            commit: Some(Commit::default()),
            layout: Layout { origin: "deploy".to_owned(), declared: true, ..Layout::default() },
            removed: removed
                .map(|(name, (stored, _))| (name.clone(), Arc::new(stored.record.clone())))
                .collect(),
            ..without_git
        }
    }

    fn declared(&mut self, name: &UnitName, faults: &Faults) -> Declared {
        if faults.git_unreadable {
            self.note(What::GitUnreadable, Some(name), None);
            return Declared::Unknown;
        }
        let Some(cluster) = self.git.get(name).map(|release| release.cluster.clone()) else {
            return Declared::Removed;
        };
        if faults.broken_release_file.as_ref() == Some(name) {
            self.note(What::ReleaseFileBroken, Some(name), None);
            return Declared::Broken("moorline.yaml does not parse".into());
        }
        let release = Release {
            name: name.release(),
            labels: BTreeMap::new(),
            spec: Spec { cluster: cluster.clone(), ..Spec::default() },
            folder: Default::default(),
            origin: None,
            cluster_vars: BTreeMap::new(),
        };
        Declared::Present { release: Arc::new(release), target: Target { cluster, ..Target::default() } }
    }

    fn note_holds(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            for step in outcome.held() {
                let what = match &step.action {
                    Action::Hold(HoldReason::Volume) => What::HeldVolume,
                    Action::Hold(HoldReason::Namespace { .. }) => What::HeldNamespace,
                    Action::Hold(HoldReason::InUse { .. }) => What::HeldInUse,
                    Action::Hold(HoldReason::RendersNothing) => What::HeldEmptyRender,
                    Action::Hold(HoldReason::MassDelete { .. }) => What::HeldMassDelete,
                    _ => panic!("nothing in the model calls for this: {step}"),
                };
                self.note(what, Some(&outcome.release.name), Some(&step.object_ref));
            }
        }
    }
}
