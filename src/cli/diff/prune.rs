//! What becomes of the objects that the base has and the head does not.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::compare::{Comparison, claim};
use crate::{
    config::ReleaseName,
    manifest::{Live, Object, Owner},
    plan::{
        Contents, Disposal, Entry, HoldReason, Holds, Inventory, Neighbour, Neighbours, Place, PruneCause,
        PrunePolicy, Shown, Stale, Standing, Step, dispose, is_from_crds_folder, is_mass_delete,
    },
    release::Prune,
    state::{Outcome, Wait},
    sync::OfflineRelease,
};

impl Comparison<'_> {
    /// The planner decides, from the base's objects in place of live ones.
    pub fn prune(&self, outcome: &mut Outcome, old: &OfflineRelease, new: Option<&OfflineRelease>) {
        let owner = Owner { instance: self.instance.clone(), release: old.id.clone() };
        let left = self.scopes.ordinary(old).filter(|(place, _)| self.stale.contains(place));
        let (stale, originals): (Vec<_>, Vec<_>) =
            left.map(|(place, object)| (self.as_if_live(place, object, old, &owner), object)).unzip();
        if stale.is_empty() {
            return;
        }
        let wholesale = if self.base.declared != self.head.declared {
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
            claim: &new.and_then(claim).unwrap_or_default(),
            neighbours: &self.neighbours(&old.id.name),
            holds: &Holds::new(),
            approves_all: false,
            keeps_all: new.unwrap_or(old).spec.prune == Prune::Never,
            wholesale,
            preview: true,
            cause: if new.is_some() { PruneCause::Revision } else { PruneCause::ReleaseLeftGit },
            has_chart: old.has_chart,
        };
        for ((stale, original), disposal) in stale.iter().zip(originals).zip(dispose(&policy, &stale)) {
            match (stale.step(&disposal), disposal) {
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
                (None, Disposal::Wait(why)) => {
                    outcome.waits.push(Wait::Stale { places: vec![stale.place.clone()], why })
                }
                (None, _) => {}
            }
        }
    }

    fn as_if_live(&self, place: Place, object: &Object, old: &OfflineRelease, owner: &Owner) -> Stale {
        let mut live = object.to_value();
        live["metadata"]["labels"] = json!(BTreeMap::from(owner.labels()));
        let inside = self.after.iter().filter(|(other, _)| {
            other.cluster == place.cluster && other.id.namespace.as_ref() == Some(&object.name)
        });
        let content = |(other, (release, object)): (&Place, &(&ReleaseName, &Arc<Object>))| {
            let mut owner = owner.clone();
            owner.release.name = (*release).clone();
            (other.id.clone(), Some(owner), object.markers.prune)
        };
        let objects = if object.kind.is_namespace() { inside.map(content).collect() } else { Vec::new() };
        Stale {
            entry: Entry::new(object, Standing::Leaving),
            live: Some(Live(live)),
            claims: Some(Vec::new()),
            contents: Contents { objects, incomplete: true },
            aliased: false,
            from_crds_folder: old.has_chart && is_from_crds_folder(&object.origin),
            place,
        }
    }

    /// The other releases, as they are once all that they want has been applied.
    fn neighbours(&self, own: &ReleaseName) -> Neighbours {
        let others = || self.head.releases.iter().filter(|release| release.id.name != *own);
        let fingerprint = Live(json!({})).fingerprint();
        let neighbour = |release: &OfflineRelease| {
            let applied = |(place, object): (Place, &Arc<Object>)| {
                (place, Entry::new(object, Standing::Applied { digest: object.digest, fingerprint }))
            };
            let inventory = Arc::new(Inventory::from_buckets(self.scopes.ordinary(release).map(applied)));
            Arc::new(Neighbour {
                name: release.id.name.clone(),
                claim: claim(release),
                frozen: false,
                keeps_all: release.spec.prune == Prune::Never,
                inventory,
            })
        };
        let broken = others().find(|release| release.rendered.is_err());
        Neighbours {
            others: others().map(neighbour).collect(),
            never_rendered: Default::default(),
            unknown: broken.map(|it| format!("release {}", it.id.name)),
        }
    }
}
