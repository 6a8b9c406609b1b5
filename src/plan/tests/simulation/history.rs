//! One random history: an install, a few disturbed rounds, and two undisturbed ones.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use serde_json::json;

use super::{
    checks,
    cluster::foreign_owner,
    event::What,
    faults::Faults,
    git::{config_map, manifest, name, object_ref},
    world::World,
};
use crate::{
    config::UnitName,
    manifest::Object,
    plan::{Cluster, Mode, ObjectRef},
};

/// The forms of each object that a commit can choose from. There are few, so that commits often collide.
static OBJECTS: LazyLock<[[Arc<Object>; 3]; 5]> = LazyLock::new(|| {
    let forms = |kind, namespace, name, wave| {
        [
            manifest(kind, namespace, name, 1, json!({"moorline.dev/wave": wave})),
            manifest(kind, namespace, name, 2, json!({"moorline.dev/wave": wave})),
            manifest(
                kind,
                namespace,
                name,
                2,
                json!({"moorline.dev/wave": wave, "moorline.dev/prune": "never"}),
            ),
        ]
    };
    [
        forms("ConfigMap", Some("default"), "settings", "0"),
        forms("Deployment", Some("default"), "web", "1"),
        forms("PersistentVolumeClaim", Some("default"), "data", "0"),
        forms("Namespace", None, "team", "0"),
        forms("ConfigMap", Some("team"), "members", "0"),
    ]
});

/// Just enough for a mass delete. They are slow to plan, so few histories have them.
static MANY: LazyLock<Vec<Arc<Object>>> =
    LazyLock::new(|| (0..11).map(|index| config_map(&format!("many-{index}"), 1)).collect());

struct History<'a> {
    rng: Rng,
    world: &'a mut World,
    releases: Vec<UnitName>,
}

pub fn play(seed: u64, world: &mut World) {
    let mut rng = Rng::with_seed(seed);
    world.mode = if rng.bool() { Mode::Daemon } else { Mode::Command };
    let releases = ["a", "b", "c"][..rng.usize(2..=3)].iter().map(|it| name(it)).collect();
    let mut history = History { rng, world, releases };
    history.install();
    for _ in 0..history.rng.usize(1..=3) {
        history.change();
        let faults = history.faults();
        history.world.sync(faults);
    }
    // The last commit may also come after the last fault, as a revert does.
    if history.rng.bool() {
        history.change();
    }
    history.converge();
}

fn remote() -> Cluster {
    Some("edge".parse().unwrap())
}

impl History<'_> {
    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn any_release(&mut self) -> UnitName {
        self.releases[self.rng.usize(..self.releases.len())].clone()
    }

    fn install(&mut self) {
        for index in 0..OBJECTS.len() {
            if !self.one_in(3) {
                self.set_manifest(index);
            }
        }
        if self.one_in(4) {
            self.change_cluster();
        }
        if self.one_in(40) {
            let release = self.any_release();
            self.world.git.entry(release).or_default().objects.extend(MANY.iter().cloned());
        }
        let faults = if self.one_in(4) { self.faults() } else { self.no_faults() };
        self.world.sync(faults);
    }

    /// What happens between two rounds.
    fn change(&mut self) {
        for _ in 0..self.rng.usize(1..=2) {
            let index = self.rng.usize(..OBJECTS.len());
            match self.rng.u32(..10) {
                0..4 => self.set_manifest(index),
                4..8 => self.remove_manifest(&OBJECTS[index][0]),
                8 => self.change_cluster(),
                _ => self.remove_release(),
            }
        }
        if self.one_in(2) {
            for release in self.world.git.values_mut() {
                release.objects.retain(|object| !object.name.starts_with("many-"));
            }
        }
        for release in self.releases.clone() {
            let has_holds =
                self.world.saved.get(&release).is_some_and(|saved| !saved.record.holds.is_empty());
            if has_holds && !self.one_in(3) {
                let keep = self.one_in(5);
                self.world.approve(&release, keep);
                if self.one_in(4) {
                    self.recreate_held(&release);
                }
            }
        }
        if self.one_in(2) {
            self.edit_by_hand();
        }
    }

    /// Adds the object, changes it, or moves it to another release. No two releases declare it at once.
    fn set_manifest(&mut self, index: usize) {
        let form = if self.one_in(8) { 2 } else { self.rng.usize(..2) };
        let (object, name) = (&OBJECTS[index][form], self.any_release());
        self.remove_manifest(object);
        let release = self.world.git.entry(name.clone()).or_default();
        release.objects.push(object.clone());
        let target = object_ref(&release.cluster, object);
        self.world.note(What::ManifestSet, Some(&name), Some(&target));
    }

    fn remove_manifest(&mut self, object: &Object) {
        for name in &self.releases {
            let Some(release) = self.world.git.get_mut(name) else { continue };
            let target = object_ref(&release.cluster, object);
            if release.wants(&target) {
                release.objects.retain(|other| other.name != object.name);
                self.world.note(What::ManifestRemoved, Some(name), Some(&target));
            }
        }
    }

    fn change_cluster(&mut self) {
        let name = self.any_release();
        let Some(release) = self.world.git.get_mut(&name) else { return };
        release.cluster = if release.cluster.is_some() { None } else { remote() };
        self.world.note(What::ClusterChanged, Some(&name), None);
    }

    /// Half the time another release gets its objects, as in a rename.
    fn remove_release(&mut self) {
        let (name, successor) = (self.any_release(), self.any_release());
        let Some(removed) = self.world.git.remove(&name) else { return };
        self.world.note(What::ReleaseRemoved, Some(&name), None);
        if successor != name && self.rng.bool() {
            for object in removed.objects {
                let release = self.world.git.entry(successor.clone()).or_default();
                let target = object_ref(&release.cluster, &object);
                release.objects.push(object);
                self.world.note(What::ManifestSet, Some(&successor), Some(&target));
            }
        }
    }

    /// The approval was for the objects before, and must not carry over.
    fn recreate_held(&mut self, release: &UnitName) {
        let held: Vec<_> = self.world.saved[release].record.holds.keys().cloned().collect();
        for target in &held {
            self.world.clusters.recreate(target);
            self.world.note(What::RecreatedByHand, None, Some(target));
        }
    }

    fn edit_by_hand(&mut self) {
        let cluster = if self.one_in(5) { remote() } else { None };
        let target = object_ref(&cluster, &OBJECTS[self.rng.usize(..OBJECTS.len())][0]);
        let clusters = &mut self.world.clusters;
        let what = match self.rng.u32(..5) {
            0 => {
                clusters.write(&target).owner = Some(foreign_owner());
                What::TakenByOtherRepository
            }
            _ if !clusters.objects.contains_key(&target) => {
                clusters.write(&target);
                What::CreatedByHand
            }
            1 => {
                clusters.write(&target).content = None;
                What::EditedByHand
            }
            2 => {
                clusters.write(&target).is_kept = true;
                What::MarkedToKeep
            }
            3 => {
                clusters.recreate(&target);
                What::RecreatedByHand
            }
            _ => {
                clusters.objects.remove(&target);
                What::DeletedByHand
            }
        };
        self.world.note(what, None, Some(&target));
    }

    fn no_faults(&mut self) -> Faults {
        Faults { rng: Some(self.rng.fork()), ..Faults::default() }
    }

    fn faults(&mut self) -> Faults {
        Faults {
            crash_after_writes: self.one_in(4).then(|| self.rng.usize(1..=5)),
            flaky_requests: self.one_in(4),
            racing_edits: self.one_in(5),
            remote_unreachable: self.one_in(5),
            render_needs_cluster: self.rng.bool(),
            slow_workloads: self.rng.bool(),
            git_unreadable: self.one_in(16),
            broken_release_file: self.one_in(12).then(|| self.any_release()),
            failing_render: self.one_in(5).then(|| self.any_release()),
            ..self.no_faults()
        }
    }

    fn converge(&mut self) {
        self.delete_foreign_objects_that_git_wants();
        // The daemon sees a hand edit to a held object only at a full check.
        let has_holds = self.world.saved.values().any(|saved| !saved.record.holds.is_empty());
        self.world.full_check = has_holds && self.world.mode == Mode::Daemon;
        let faults = self.no_faults();
        let outcomes = self.world.sync(faults);
        self.world.full_check = false;
        checks::converged(self.world, &outcomes);
        self.world.note(What::Converged, None, None);

        let (faults, earlier) = (self.no_faults(), self.world.events.len());
        self.world.sync(faults);
        checks::nothing_written(self.world, earlier);
    }

    /// A release is refused for as long as another repository has one of its objects.
    fn delete_foreign_objects_that_git_wants(&mut self) {
        let World { git, clusters, .. } = &mut *self.world;
        let is_wanted = |target: &ObjectRef| git.values().any(|release| release.wants(target));
        let deleted: Vec<_> =
            clusters.objects.extract_if(.., |target, live| live.is_foreign() && is_wanted(target)).collect();
        for (target, _) in &deleted {
            self.world.note(What::DeletedByHand, None, Some(target));
        }
    }
}
