//! A repository and a namespace, and the things that people do to them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;

use crate::promises::snapshot::*;
use crate::support::*;

pub const KINDS: [&str; 4] = ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];
pub const PRUNE: &str = "moorline.dev/prune";
const RELEASES: [&str; 4] = ["ash", "beech", "cedar", "damson"];
/// Few, so that objects of different kinds, releases and owners often share one.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "fixed"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Yaml,
    ReleaseField,
    /// It renders, and the server refuses one object.
    Rejected,
}

#[derive(Default)]
pub struct Release {
    pub objects: BTreeMap<String, Value>,
    pub flaw: Option<Flaw>,
}

#[derive(Default)]
pub struct Git {
    pub releases: BTreeMap<&'static str, Release>,
}

fn pick<T>(random: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    random.choice(items.into_iter().collect::<Vec<_>>())
}

/// The same object with another value. A ConfigMap named `fixed` can only change by being replaced.
fn with_value(object: Value, random: &mut Rng) -> Value {
    let value = format!("v{}", random.u8(..4));
    match object["kind"].as_str().unwrap() {
        "ConfigMap" if name_of(&object) == "fixed" => {
            object.with("/data/key", value).with("/immutable", true).annotated("moorline.dev/replace", "true")
        }
        "ConfigMap" => object.with("/data/key", value),
        "Secret" => object.with("/data/key", BASE64_STANDARD.encode(value)),
        _ => object.annotated("example.com/value", &value),
    }
}

fn any_object(random: &mut Rng) -> Value {
    let name = random.choice(NAMES).unwrap();
    let bare = match random.u8(..8) {
        0..4 => object("v1", "ConfigMap", name),
        4 | 5 => object("v1", "Secret", name),
        6 => service_account(name),
        _ => volume_claim(name),
    };
    let object = with_value(bare, random);
    if random.u8(..6) == 0 { object.annotated(PRUNE, "never") } else { object }
}

impl Git {
    pub fn new(random: &mut Rng) -> Git {
        let mut git = Git::default();
        for name in RELEASES[..3].iter().cycle().take(12) {
            git.add(name, any_object(random));
        }
        git
    }

    /// Each release that declares the object, with its form there.
    pub fn wanting(&self, key: &str) -> Vec<(&str, &Value)> {
        self.releases.iter().filter_map(|(name, release)| Some((*name, release.objects.get(key)?))).collect()
    }

    /// Whether it is unknown what some release wants.
    pub fn is_unreadable(&self) -> bool {
        self.releases.values().any(|release| matches!(release.flaw, Some(Flaw::Yaml | Flaw::ReleaseField)))
    }

    /// Whether every release can be deployed, given what other instances own.
    pub fn is_sound(&self, is_taken: impl Fn(&str) -> bool) -> bool {
        self.releases.values().all(|release| {
            release.flaw.is_none()
                && release.objects.keys().all(|key| self.wanting(key).len() == 1 && !is_taken(key))
        })
    }

    fn add(&mut self, release: &'static str, object: Value) -> Option<String> {
        let key = key(&object);
        self.wanting(&key).is_empty().then(|| {
            self.releases.entry(release).or_default().objects.insert(key.clone(), object);
            format!("add {key} to {release}")
        })
    }

    /// Mends broken files and objects that are declared twice.
    pub fn mend(&mut self) {
        let mut seen = std::collections::BTreeSet::new();
        for release in self.releases.values_mut() {
            release.flaw = None;
            release.objects.retain(|key, _| seen.insert(key.clone()));
        }
    }

    /// Makes one edit and says what it was. `None` if the one that was drawn does not fit.
    pub fn edit(&mut self, random: &mut Rng) -> Option<String> {
        let name = pick(random, self.releases.keys().copied())?;
        let other = pick(random, RELEASES.into_iter().filter(|other| *other != name))?;
        let (is_last, is_free) = (self.releases.len() == 1, !self.releases.contains_key(other));
        let release = self.releases.get_mut(name)?;
        let chosen = pick(random, release.objects.keys().cloned());
        Some(match random.u8(..24) {
            0..4 => self.add(random.choice([name, other])?, any_object(random))?,
            4..7 => {
                let object = release.objects.get_mut(chosen.as_ref()?)?;
                *object = with_value(object.take(), random);
                format!("change {} in {name}", chosen?)
            }
            7..11 => format!("drop {} from {name}", release.objects.remove_entry(&chosen?)?.0),
            11..15 => {
                let (key, object) = release.objects.remove_entry(&chosen?)?;
                self.releases.entry(other).or_default().objects.insert(key.clone(), object);
                format!("move {key} from {name} to {other}")
            }
            15 => {
                let (key, object) = (chosen.clone()?, release.objects[&chosen?].clone());
                self.releases.entry(other).or_default().objects.insert(key.clone(), object);
                format!("copy {key} from {name} to {other}")
            }
            16 => {
                let (object, marker) = (release.objects.get_mut(chosen.as_ref()?)?, random.bool());
                *object = object.take().annotated(PRUNE, if marker { "never" } else { "always" });
                format!("mark {} in {name} with {}", chosen?, object["metadata"]["annotations"][PRUNE])
            }
            17 if is_free => {
                let release = self.releases.remove(name)?;
                self.releases.insert(other, release);
                format!("rename {name} to {other}")
            }
            18 if !is_last => format!("remove {}", self.releases.remove_entry(name)?.0),
            19 => {
                release.objects.clear();
                format!("empty {name}")
            }
            20 | 21 => {
                release.flaw = random.choice([Flaw::Yaml, Flaw::ReleaseField, Flaw::Rejected]);
                format!("break {name}: {:?}", release.flaw?)
            }
            22 if release.objects.len() > 12 => {
                release.objects.retain(|key, _| !key.contains("bulk"));
                format!("drop the bulk from {name}")
            }
            22 => {
                (0..16).for_each(|number| drop(self.add(name, config_map(&format!("bulk{number}"), "1"))));
                format!("add bulk to {name}")
            }
            _ => return None,
        })
    }

    pub fn push(&self, repo: &Repo) {
        for name in RELEASES.into_iter().filter(|name| repo.work.join(name).exists()) {
            repo.remove(name);
        }
        for (name, Release { objects, flaw }) in &self.releases {
            repo.put_release(name, &objects.values().cloned().collect::<Vec<_>>());
            match flaw {
                Some(Flaw::Yaml) => repo.write(&format!("{name}/objects.yaml"), "kind: [unclosed\n"),
                Some(Flaw::ReleaseField) => {
                    repo.put(&format!("{name}/moorline.yaml"), &[release(name, json!({"pathe": "."}))])
                }
                Some(Flaw::Rejected) => {
                    repo.put(&format!("{name}/bad.yaml"), &[config_map(&format!("Not_{name}"), "1")])
                }
                None => repo,
            };
        }
        repo.push("Edit");
    }
}

/// Does one thing to the cluster by hand and says what it was.
pub fn meddle(world: &World, live: &Snapshot, random: &mut Rng) -> Option<String> {
    let (key, object) = pick(random, live)?;
    let (kind, name) = key.split_once('/')?;
    let edit = |what: &str, patch: Value| {
        world.edit(kind, name, patch);
        Some(format!("{what} {key} by hand"))
    };
    match random.u8(..9) {
        0 | 1 if kind == "ConfigMap" && name != "fixed" => edit("change", json!({"data": {"key": "edited"}})),
        2 => edit("add a field to", json!({}).annotated("example.com/extra", "1")),
        3 => edit("protect", json!({}).annotated(PRUNE, "never")),
        4 => edit("unlabel", json!({"metadata": {"labels": null}})),
        5 => {
            world.delete(kind, name);
            eventually("it to go", || world.find(kind, name).is_none_or(|now| uid(&now) != uid(object)));
            Some(format!("delete {key} by hand"))
        }
        sort @ 6.. => {
            let mut stranger = any_object(random);
            let key = self::key(&stranger);
            if sort == 8 {
                // The labels of a release of the same name under another state namespace.
                stranger = stranger
                    .labelled("moorline.dev/release", label(object, "release")?)
                    .labelled("moorline.dev/repository", &world.repo.name)
                    .labelled("moorline.dev/instance", "elsewhere");
            }
            (!live.contains_key(&key))
                .then(|| world.api.create("kubectl-create", &world.namespace, &stranger))?;
            Some(format!("create {key} by hand{}", if sort == 8 { ", as another instance's" } else { "" }))
        }
        _ => None,
    }
}
