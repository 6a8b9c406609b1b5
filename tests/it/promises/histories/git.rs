//! What the two repositories say, and the files that say it.

use std::collections::BTreeMap;

use super::objects::{HOOK, failing_hook};
use super::place::*;
use crate::promises::snapshot::key;
use crate::support::*;

/// `sync` waits this long for another repository's release, which in a history often never comes.
const DEPENDANT_TIMEOUT: &str = "300ms";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Yaml,
    ReleaseField,
    /// It renders, and the server refuses one object.
    Rejected,
    FailingHook,
}

/// Objects by `Kind/name`.
pub type Objects = BTreeMap<String, Value>;

#[derive(Clone, PartialEq)]
pub struct Chart {
    /// Goes into the names of its hooks, which no other chart shares.
    pub number: usize,
    pub hooks: Objects,
    /// In `crds/`.
    pub crd: Option<Value>,
}

#[derive(Clone, PartialEq)]
pub struct Release {
    pub cluster: Name,
    pub objects: Objects,
    pub chart: Option<Chart>,
    pub depends_on: Option<ReleaseId>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Default)]
pub struct Git {
    pub releases: BTreeMap<ReleaseId, Release>,
    /// How many charts there have been.
    pub charts: usize,
}

impl Release {
    pub fn on(cluster: Name) -> Release {
        Release { cluster, objects: Objects::new(), chart: None, depends_on: None, flaw: None }
    }

    pub fn put(&mut self, object: Value) {
        let is_hook = !annotation(&object, HOOK).is_empty();
        let objects = if is_hook { &mut self.chart.as_mut().unwrap().hooks } else { &mut self.objects };
        objects.insert(key(&object), object);
    }

    /// Its objects, without hooks and `crds/`.
    pub fn placed(&self) -> impl Iterator<Item = (Place, &Value)> {
        self.objects.values().map(|object| (Place::of(self.cluster, object), object))
    }

    pub fn hooks(&self) -> Vec<Value> {
        let Some(chart) = &self.chart else { return Vec::new() };
        let failing = (self.flaw == Some(Flaw::FailingHook)).then(|| failing_hook(chart.number));
        chart.hooks.values().cloned().chain(failing).collect()
    }

    pub fn crd(&self) -> Option<&Value> {
        self.chart.as_ref()?.crd.as_ref()
    }

    /// The form that it gives the object, which may be a hook or a CRD too.
    pub fn form(&self, place: &Place) -> Option<Value> {
        let mut others = self.hooks().into_iter().chain(self.crd().cloned());
        let form = self.objects.get(&place.key).cloned().or_else(|| others.find(|it| key(it) == place.key));
        form.filter(|_| place.cluster == self.cluster)
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self.flaw, Some(Flaw::Yaml | Flaw::ReleaseField))
    }

    pub fn renders_nothing(&self) -> bool {
        self.flaw.is_none() && self.objects.is_empty() && self.hooks().is_empty() && self.crd().is_none()
    }

    fn write(&self, id: ReleaseId, repo: &Repo) {
        let file = |path: &str| format!("{}/{path}", id.name);
        repo.put(&file("moorline.yaml"), &[release(id.name, self.spec(id))]);
        let folder = if self.chart.is_some() { "files/templates" } else { "files" };
        repo.put(&file(&format!("{folder}/objects.yaml")), &Vec::from_iter(self.objects.values().cloned()));
        if self.chart.is_some() {
            repo.write(&file("files/Chart.yaml"), "apiVersion: v2\nname: web\nversion: 1.0.0\n");
            repo.write(
                &file("files/templates/hooks.yaml"),
                String::from_iter(self.hooks().iter().map(template)),
            );
        }
        if let Some(crd) = self.crd() {
            repo.put(&file("files/crds/crd.yaml"), std::slice::from_ref(crd));
        }
        let bad = file(&format!("{folder}/bad.yaml"));
        match self.flaw {
            Some(Flaw::Yaml) => repo.write(&bad, "kind: [unclosed\n"),
            Some(Flaw::Rejected) => repo.put(&bad, &[config_map(&format!("Not_{}", id.name), "1")]),
            _ => repo,
        };
    }

    fn spec(&self, id: ReleaseId) -> Value {
        let mut spec = json!({"path": "files"});
        if self.cluster == EDGE {
            spec["cluster"] = EDGE.into();
        }
        match self.depends_on {
            Some(other) if other.repository == id.repository => spec["dependsOn"] = json!([other.name]),
            Some(other) => {
                spec["dependsOn"] = json!([other.text()]);
                spec["health"] = json!({"timeout": DEPENDANT_TIMEOUT});
            }
            None => {}
        }
        if self.flaw == Some(Flaw::ReleaseField) {
            spec["pathe"] = ".".into();
        }
        spec
    }
}

/// A hook for the install alone is left out of an upgrade's render, as many charts do.
fn template(hook: &Value) -> String {
    let document = format!("---\n{}", yaml(std::slice::from_ref(hook)));
    match annotation(hook, HOOK) {
        "pre-install" => format!("{{{{ if .Release.IsInstall }}}}\n{document}{{{{ end }}}}\n"),
        _ => document,
    }
}

impl Git {
    pub fn of(&self, repository: Name) -> impl Iterator<Item = (ReleaseId, &Release)> {
        self.releases.iter().filter(move |(id, _)| id.repository == repository).map(|(id, it)| (*id, it))
    }

    /// Each release of the repository that declares the object, with its form there.
    pub fn wanting(&self, repository: Name, place: &Place) -> Vec<(ReleaseId, Value)> {
        self.of(repository).filter_map(|(id, release)| Some((id, release.form(place)?))).collect()
    }

    pub fn wants(&self, repository: Name, place: &Place) -> bool {
        !self.wanting(repository, place).is_empty()
    }

    /// Gives the commit's hash.
    pub fn push(&self, repository: Name, repo: &Repo) -> String {
        for name in RELEASES.into_iter().filter(|name| repo.work.join(name).exists()) {
            repo.remove(name);
        }
        self.of(repository).for_each(|(id, release)| release.write(id, repo));
        repo.push(&format!("Edit {repository}"))
    }
}
