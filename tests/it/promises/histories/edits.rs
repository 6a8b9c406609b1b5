//! The things that people do to the repositories.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::git::{Chart, Flaw, Git, Objects, Release};
use super::objects::*;
use super::place::*;
use crate::promises::snapshot::key;
use crate::support::*;

/// Whether the release may have claims and Pods. A dependant's short timeout would not cover them.
fn has_controllers(id: ReleaseId, release: &Release) -> bool {
    id.repository == BASE && release.cluster == HOME
}

fn needs_controllers(object: &Value) -> bool {
    ["PersistentVolumeClaim", "Job", "Pod"].contains(&object["kind"].as_str().unwrap())
}

impl Git {
    /// Two releases in each repository, one on each cluster, and a dependency between the repositories.
    pub fn new(random: &mut Rng) -> Git {
        let mut git = Git::default();
        for repository in REPOSITORIES {
            for (name, cluster) in RELEASES.into_iter().zip([HOME, EDGE]) {
                let id = ReleaseId { repository, name };
                git.releases.insert(id, Release::on(cluster));
                while git.releases[&id].objects.len() < 3 {
                    git.add_any(id, random);
                }
            }
        }
        let [dependency, dependant] = REPOSITORIES.map(|repository| git.any(repository, random));
        git.release(dependant).depends_on = Some(dependency);
        git
    }

    pub fn any(&self, repository: Name, random: &mut Rng) -> ReleaseId {
        pick(random, self.of(repository).map(|(id, _)| id)).unwrap()
    }

    pub fn release(&mut self, id: ReleaseId) -> &mut Release {
        self.releases.get_mut(&id).unwrap()
    }

    /// Makes the release a chart, if it is none yet.
    pub fn chart(&mut self, id: ReleaseId) -> &mut Chart {
        self.charts += 1;
        let number = self.charts;
        self.release(id).chart.get_or_insert(Chart { number, hooks: Objects::new(), crd: None })
    }

    /// Its own repository must not go on naming it, or that would be an error.
    pub fn remove(&mut self, id: ReleaseId) -> Release {
        for (_, other) in self.releases.iter_mut().filter(|(other, _)| other.repository == id.repository) {
            other.depends_on.take_if(|dependency| *dependency == id);
        }
        self.releases.remove(&id).unwrap()
    }

    /// Mends broken files, objects that are declared twice, and dependencies on what has left git. Says what
    /// that dropped.
    pub fn mend(&mut self, repository: Name) -> String {
        let mut told = format!("mend {repository}");
        let others = self.releases.iter().filter(|(id, _)| id.repository != repository);
        let mut seen: BTreeSet<_> = others.flat_map(|(_, it)| it.placed()).map(|it| it.0).collect();
        let declared: BTreeSet<_> = self.releases.keys().copied().collect();
        for (id, release) in self.releases.iter_mut().filter(|(id, _)| id.repository == repository) {
            release.flaw = None;
            release.objects.retain(|key, object| {
                let is_first = seen.insert(Place::of(release.cluster, object));
                if !is_first {
                    told += &format!(", dropping {key} from {id:?}");
                }
                is_first
            });
            if let Some(gone) = release.depends_on.take_if(|dependency| !declared.contains(dependency)) {
                told += &format!(", dropping {gone:?} from what {id:?} depends on");
            }
        }
        told
    }

    fn add_any(&mut self, id: ReleaseId, random: &mut Rng) -> Option<String> {
        let release = &self.releases[&id];
        let object = any_object(random, has_controllers(id, release));
        let place = Place::of(release.cluster, &object);
        REPOSITORIES.iter().all(|repository| !self.wants(repository, &place)).then(|| {
            self.release(id).put(object);
            format!("add {place:?} to {id:?}")
        })
    }

    /// Makes one edit and says what it was. `None` if the one that was drawn does not fit.
    pub fn edit(&mut self, repository: Name, random: &mut Rng) -> Option<String> {
        let id = self.any(repository, random);
        let other =
            ReleaseId { repository, name: pick(random, RELEASES.into_iter().filter(|it| *it != id.name))? };
        match random.u8(..10) {
            0..6 => self.edit_object(id, other, random),
            6..9 => self.edit_release(id, other, random),
            _ => self.edit_hook(id, random),
        }
    }

    fn edit_object(&mut self, id: ReleaseId, other: ReleaseId, random: &mut Rng) -> Option<String> {
        let sort = random.u8(..19);
        if sort < 4 {
            return self.add_any(id, random);
        }
        let object = pick(random, self.releases[&id].objects.values())?.clone();
        let (key, release) = (key(&object), self.release(id));
        Some(match sort {
            4..7 => {
                let value = any_value(random);
                release.put(with_value(object, &value));
                format!("set {key} in {id:?} to {value}")
            }
            7..11 => format!("drop {} from {id:?}", release.objects.remove_entry(&key)?.0),
            11..17 => {
                let (cluster, copies) = (release.cluster, sort >= 15);
                let foreign = if id.repository == BASE { APPS } else { BASE };
                // The copy is of the other repository's object, which that one would still want.
                if sort == 16 {
                    let theirs = self.of(foreign).flat_map(|(_, release)| release.placed());
                    let fits =
                        |(place, it): &(Place, &Value)| place.cluster == cluster && !needs_controllers(it);
                    let (place, object) = pick(random, theirs.filter(fits).map(|(at, it)| (at, it.clone())))?;
                    self.release(id).put(object);
                    return Some(format!("copy {place:?} from {foreign} to {id:?}"));
                }
                let heir = self.releases.entry(other).or_insert(Release::on(cluster));
                if needs_controllers(&object) && !has_controllers(other, heir) {
                    return None;
                }
                heir.put(object);
                if !copies {
                    self.release(id).objects.remove(&key);
                }
                format!("{} {key} from {id:?} to {other:?}", if copies { "copy" } else { "move" })
            }
            _ => {
                let markers = [(PRUNE, "never"), (PRUNE, "always"), (SYNC_OPTIONS, "Prune=confirm")];
                let (name, marker) = random.choice(markers)?;
                release.put(object.annotated(name, marker));
                format!("mark {key} in {id:?} with {marker}")
            }
        })
    }

    fn edit_release(&mut self, id: ReleaseId, other: ReleaseId, random: &mut Rng) -> Option<String> {
        let (is_last, is_free) = (self.of(id.repository).count() == 1, !self.releases.contains_key(&other));
        // Only on one that comes earlier, so there is no cycle.
        let is_earlier = |it: &ReleaseId| (it.repository == APPS, it.name) < (id.repository == APPS, id.name);
        let dependency = pick(random, self.releases.keys().copied().filter(is_earlier));
        let release = self.release(id);
        Some(match random.u8(..9) {
            0 if is_free => {
                let mut release = self.remove(id);
                release.depends_on.take_if(|it| it.repository == id.repository);
                self.releases.insert(other, release);
                format!("rename {id:?} to {other:?}")
            }
            1 if !is_last => {
                self.remove(id);
                format!("remove {id:?}")
            }
            2 => {
                (release.objects, release.chart, release.flaw) = Default::default();
                format!("empty {id:?}")
            }
            3 | 4 => {
                release.flaw = random.choice([Flaw::Yaml, Flaw::ReleaseField, Flaw::Rejected]);
                format!("break {id:?}: {:?}", release.flaw?)
            }
            5 if !release.objects.values().chain(&release.hooks()).any(needs_controllers) => {
                release.cluster = if release.cluster == HOME { EDGE } else { HOME };
                format!("send {id:?} to {}", release.cluster)
            }
            6 | 7 => {
                release.depends_on = dependency;
                format!("make {id:?} depend on {dependency:?}")
            }
            _ => return None,
        })
    }

    fn edit_hook(&mut self, id: ReleaseId, random: &mut Rng) -> Option<String> {
        let has_controllers = has_controllers(id, &self.releases[&id]);
        let chart = self.chart(id);
        let present = pick(random, chart.hooks.keys().cloned());
        Some(match (random.u8(..4), present) {
            (0 | 1, Some(key)) => format!("drop {} from {id:?}", chart.hooks.remove_entry(&key)?.0),
            (2, _) if has_controllers => {
                self.release(id).flaw = Some(Flaw::FailingHook);
                format!("make {id:?} a chart with a hook that fails")
            }
            _ => {
                let hook = any_hook(random, chart.number, has_controllers);
                let told = format!("give {id:?} {} with {}", key(&hook), hook["metadata"]["annotations"]);
                self.release(id).put(hook);
                told
            }
        })
    }
}
