//! What becomes of the objects that the base has and the head does not.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::compare::{Comparison, desired_state};
use crate::{
    config::ReleaseName,
    manifest::{Live, Object, Owner},
    plan::{
        Contents, Entry, EntryState, HoldReason, Holds, Inventory, ObjectRef, Outcome, PruneCause,
        PruneDecision, PrunePolicy, Shown, Sibling, Siblings, Stale, Step, Wait, decide_prune,
        is_from_crds_folder, is_mass_delete,
    },
    release::Prune,
    sync::OfflineRelease,
};

impl Comparison<'_> {
    /// The planner decides, from the base's objects in place of live ones.
    pub fn prune(&self, outcome: &mut Outcome, old: &OfflineRelease, new: Option<&OfflineRelease>) {
        let owner = Owner { instance: self.instance.clone(), release: old.id.clone() };
        let left = self.scopes.ordinary(old).filter(|(object_ref, _)| self.stale.contains(object_ref));
        let (stale, originals): (Vec<_>, Vec<_>) = left
            .map(|(object_ref, object)| (self.as_if_live(object_ref, object, old, &owner), object))
            .unzip();
        if stale.is_empty() {
            return;
        }
        let blanket_hold = if self.base.declared != self.head.declared {
            Some(HoldReason::LayoutChanged)
        } else if new.is_some_and(|new| self.scopes.ordinary(new).next().is_none()) {
            Some(HoldReason::RendersNothing)
        } else {
            let (stale, total) = (self.stale.len(), self.before.len());
            is_mass_delete(stale, total).then_some(HoldReason::MassDelete { stale, total })
        };
        let policy = PrunePolicy {
            inventory: &Default::default(),
            served: &|_| true,
            owner: &owner,
            desired_state: &new.and_then(desired_state).unwrap_or_default(),
            siblings: &self.siblings(&old.id.name),
            holds: &Holds::new(),
            approves_all: false,
            keeps_all: new.unwrap_or(old).spec.prune == Prune::Never,
            blanket_hold,
            preview: true,
            cause: if new.is_some() { PruneCause::Revision } else { PruneCause::ReleaseLeftGit },
            has_chart: old.has_chart,
        };
        for ((stale, original), decision) in stale.iter().zip(originals).zip(decide_prune(&policy, &stale)) {
            match (stale.step(&decision), decision) {
                (Some(step), _) => {
                    // As it was written, without the labels that stood in for a cluster's.
                    let shown =
                        Shown::pair(&original.kind, original.decrypted, Some(&original.to_value()), None).0;
                    outcome.steps.push(Step {
                        before: step.before.and(shown),
                        origin: Some(original.origin.clone()),
                        ..step
                    });
                }
                (None, PruneDecision::Wait(why)) => {
                    outcome.waits.push(Wait::Stale { object_refs: vec![stale.object_ref.clone()], why })
                }
                (None, _) => {}
            }
        }
    }

    fn as_if_live(
        &self,
        object_ref: ObjectRef,
        object: &Object,
        old: &OfflineRelease,
        owner: &Owner,
    ) -> Stale {
        let mut live = object.to_value();
        live["metadata"]["labels"] = json!(BTreeMap::from(owner.labels()));
        let inside = self.after.iter().filter(|(other, _)| {
            other.cluster == object_ref.cluster && other.id.namespace.as_ref() == Some(&object.name)
        });
        let content = |(other, (release, object)): (&ObjectRef, &(&ReleaseName, &Arc<Object>))| {
            let mut owner = owner.clone();
            owner.release.name = (*release).clone();
            (other.id.clone(), Some(owner), object.markers.prune)
        };
        let objects = if object.kind.is_namespace() { inside.map(content).collect() } else { Vec::new() };
        Stale {
            entry: Entry::new(object, EntryState::Leaving),
            live: Some(Live(live)),
            claims: Some(Vec::new()),
            contents: Contents { objects, incomplete: true },
            aliased: false,
            from_crds_folder: old.has_chart && is_from_crds_folder(&object.origin),
            object_ref,
        }
    }

    /// The other releases, as they are once all that they want has been applied.
    fn siblings(&self, own: &ReleaseName) -> Siblings {
        let others = || self.head.releases.iter().filter(|release| release.id.name != *own);
        let fingerprint = Live(json!({})).fingerprint();
        let sibling = |release: &OfflineRelease| {
            let applied = |(object_ref, object): (ObjectRef, &Arc<Object>)| {
                (object_ref, Entry::new(object, EntryState::Applied { digest: object.digest, fingerprint }))
            };
            let inventory = Arc::new(Inventory::from_buckets(self.scopes.ordinary(release).map(applied)));
            Arc::new(Sibling {
                name: release.id.name.clone(),
                desired_state: desired_state(release),
                frozen: false,
                keeps_all: release.spec.prune == Prune::Never,
                inventory,
            })
        };
        let broken = others().find(|release| release.rendered.is_err());
        Siblings {
            others: others().map(sibling).collect(),
            never_rendered: Default::default(),
            unknown: broken.map(|it| format!("release {}", it.id.name)),
        }
    }
}
