//! Two renders to steps, as if a cluster held exactly the first. What only a cluster knows is missing:
//! defaults, drift, rejections, most immutable fields, and what owns a volume claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    scopes::{Scopes, objects},
    unknown::unknowns,
};
use crate::{
    config::{Namespace, ReleaseId, ReleaseName},
    manifest::{HelmOperation, HookPhase, Object, Objects},
    plan::{Action, DesiredState, Failure, Gate, HoldReason, ObjectRef, Outcome, Part},
    render::Rendered,
    report::Unknown,
    sync::{Offline, OfflineRelease, Unrendered},
};

/// Every object but the hooks, with the release that declares it.
type Placed<'a> = BTreeMap<ObjectRef, (&'a ReleaseName, &'a Arc<Object>)>;

pub struct Comparison<'a> {
    pub instance: &'a Namespace,
    pub base: &'a Offline,
    pub head: &'a Offline,
    pub scopes: Scopes,
    pub before: Placed<'a>,
    pub after: Placed<'a>,
    /// What the head does not want, not even as a hook.
    pub stale: BTreeSet<ObjectRef>,
}

pub fn compare(mut base: Offline, mut head: Offline, instance: &Namespace) -> (Vec<Outcome>, Vec<Unknown>) {
    for new in head.releases.iter_mut().filter(|new| new.inputs.is_some()) {
        if let Some(old) = base.releases.iter_mut().find(|old| (&old.id, old.inputs) == (&new.id, new.inputs))
        {
            share_render(old, new);
        }
    }
    let comparison = Comparison::new(&base, &head, instance);
    let ids: BTreeSet<_> = base.releases.iter().chain(&head.releases).map(|release| &release.id).collect();
    let (mut outcomes, mut unknown) = (Vec::new(), Vec::new());
    for id in ids {
        let (old, new) = (release_of(&base, id), release_of(&head, id));
        let mut outcome = Outcome::new(id.clone(), Some(head.commit.id.clone()).filter(|id| !id.is_empty()));
        comparison.release(&mut outcome, old, new);
        outcomes.push(outcome);
        unknown.extend(unknowns(old, new, &head).into_iter().map(|why| Unknown { release: id.clone(), why }));
    }
    (outcomes, unknown)
}

/// As in a deploy, equal inputs keep their revision, and so a chart's random password.
fn share_render(old: &mut OfflineRelease, new: &mut OfflineRelease) {
    let is_untouched = (&old.spec.helm, &old.target) == (&new.spec.helm, &new.target);
    if is_untouched && matches!(old.rendered, Err(Unrendered::LacksValues(_))) {
        let warning = "it does not render without the Secrets of `valuesFrom`; \
                       its inputs are the same on both sides, so it counts as unchanged";
        old.rendered = Ok(Rendered { objects: Objects::default(), warnings: vec![warning.to_owned()] });
    }
    if old.rendered.is_ok() {
        new.rendered = old.rendered.clone();
    }
}

/// A broken file that names no release has the repository's name, which a sound release must not hide.
fn release_of<'a>(side: &'a Offline, id: &ReleaseId) -> Option<&'a OfflineRelease> {
    side.releases.iter().filter(|release| release.id == *id).min_by_key(|release| release.rendered.is_ok())
}

pub fn desired_state(release: &OfflineRelease) -> Option<DesiredState> {
    let objects = release.rendered.as_ref().ok()?.objects.clone();
    Some(DesiredState { target: release.target.clone(), objects })
}

/// Of two releases that declare one object, the one that had it keeps it.
fn placed<'a>(scopes: &Scopes, side: &'a Offline, before: &Placed) -> Placed<'a> {
    let mut placed = Placed::new();
    for release in &side.releases {
        for (object_ref, object) in scopes.ordinary(release) {
            let had_it = before.get(&object_ref).is_some_and(|(name, _)| **name == release.id.name);
            if had_it || !placed.contains_key(&object_ref) {
                placed.insert(object_ref, (&release.id.name, object));
            }
        }
    }
    placed
}

impl<'a> Comparison<'a> {
    fn new(base: &'a Offline, head: &'a Offline, instance: &'a Namespace) -> Self {
        let scopes = Scopes::of(base.releases.iter().chain(&head.releases));
        let before = placed(&scopes, base, &Placed::new());
        let after = placed(&scopes, head, &before);
        let mut stale: BTreeSet<_> = before.keys().cloned().collect();
        for release in &head.releases {
            for object in objects(release) {
                stale.remove(&scopes.object_ref(release, object));
            }
        }
        Self { instance, base, head, scopes, before, after, stale }
    }

    fn release(&self, outcome: &mut Outcome, old: Option<&OfflineRelease>, new: Option<&OfflineRelease>) {
        if let Some(new) = new {
            match &new.rendered {
                Ok(rendered) => outcome.warnings.extend(rendered.warnings.iter().cloned()),
                Err(error) => return outcome.fail(Failure::new(Part::Render, error, false)),
            }
            outcome.gate = new.spec.suspend.then_some(Gate::SuspendedInGit);
            self.scopes
                .ordinary(new)
                .for_each(|(object_ref, object)| self.write(outcome, new, object_ref, object));
            let content = |release| desired_state(release).map(|it| (it.objects.digest, it.target));
            if old.and_then(content) != content(new) {
                let operation = if old.is_some() { HelmOperation::Upgrade } else { HelmOperation::Install };
                let phases = [HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync];
                self.hooks(outcome, new, old, &phases, operation);
            }
            if self.base.declared && !self.head.declared {
                outcome.steps.iter_mut().for_each(|step| step.action = Action::Hold(HoldReason::Undeclared));
            }
        }
        if let Some(old) = old {
            self.prune(outcome, old, new);
            if new.is_none() {
                let phases = [HookPhase::PreDelete, HookPhase::PostDelete];
                self.hooks(outcome, old, Some(old), &phases, HelmOperation::Upgrade);
            }
        }
    }
}
