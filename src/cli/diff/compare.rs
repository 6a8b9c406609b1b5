//! Two renders to steps, as if a cluster held exactly the first. What only a cluster knows is missing:
//! defaults, drift, rejections, immutable fields, and what owns a volume claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;

use crate::{
    config::{Namespace, ReleaseName},
    manifest::{GroupKind, HookPhase, Live, Object, ObjectId, Occasion, Owner},
    plan::{
        Action, Claim, Contents, Disposal, Entry, HoldReason, Holds, Inventory, Neighbour, Neighbours, Place,
        PrunePolicy, Shown, Stale, Standing, Step, crd_scope, dispose, is_mass_delete,
    },
    release::Prune,
    state::{Failure, Gate, Outcome, Part, Wait},
    sync::{Offline, OfflineRelease},
};

/// The built-in kinds that have no namespace, apart from Namespaces and CRDs.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole \
    ClusterRoleBinding ClusterTrustBundle DeviceClass FlowSchema IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttributesClass";

/// Every object but the hooks, with the release that declares it.
type Placed<'a> = BTreeMap<Place, (&'a ReleaseName, &'a Arc<Object>)>;

struct Comparison<'a> {
    instance: &'a Namespace,
    changes_layout: bool,
    head: &'a Offline,
    cluster_scoped: BTreeSet<GroupKind>,
    before: Placed<'a>,
    after: Placed<'a>,
}

pub fn compare(base: &Offline, mut head: Offline, instance: &Namespace) -> Vec<Outcome> {
    // As in a deploy, equal inputs keep their revision, and so a chart's random password.
    for new in head.releases.iter_mut().filter(|new| new.inputs.is_some()) {
        if let Some(old) = base.releases.iter().find(|old| (&old.id, old.inputs) == (&new.id, new.inputs)) {
            new.rendered = old.rendered.clone();
        }
    }
    let head = &head;
    let all = || base.releases.iter().chain(&head.releases);
    let crds = all().flat_map(objects).filter(|object| object.kind.is_crd() && !crd_scope(object));
    let defined = |crd: &Arc<Object>| {
        let spec = &crd.to_value()["spec"];
        Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
    };
    let cluster_scoped = crds.filter_map(defined).collect();
    let mut comparison = Comparison {
        instance,
        changes_layout: base.declared != head.declared,
        head,
        cluster_scoped,
        before: Placed::new(),
        after: Placed::new(),
    };
    (comparison.before, comparison.after) = (comparison.placed(base), comparison.placed(head));
    let stale = comparison.before.keys().filter(|place| !comparison.after.contains_key(place)).count();
    let ids: BTreeSet<_> = all().map(|release| &release.id).collect();
    let outcome = |id| {
        let commit = Some(head.commit.id.clone()).filter(|id| !id.is_empty());
        let mut outcome = Outcome::new(Clone::clone(id), commit);
        let [old, new] = [base, head].map(|side| side.releases.iter().find(|release| release.id == *id));
        comparison.release(&mut outcome, old, new, stale);
        outcome
    };
    ids.into_iter().map(outcome).collect()
}

fn objects(release: &OfflineRelease) -> impl Iterator<Item = &Arc<Object>> {
    release.rendered.iter().flat_map(|rendered| rendered.objects.iter())
}

fn claim(release: &OfflineRelease) -> Option<Claim> {
    let objects = release.rendered.as_ref().ok()?.objects.clone();
    Some(Claim { target: release.target.clone(), objects })
}

impl<'a> Comparison<'a> {
    fn place(&self, release: &OfflineRelease, object: &Object) -> Place {
        let kind = &object.kind;
        let listed = kind.is_built_in() && CLUSTER_SCOPED.split(' ').any(|name| name == &*kind.kind);
        let namespaced =
            !(kind.is_namespace() || kind.is_crd() || listed || self.cluster_scoped.contains(kind));
        let namespace = namespaced.then(|| object.namespace.as_deref().unwrap_or(&release.target.namespace));
        release.target.place(ObjectId::new(kind.clone(), namespace, &object.name))
    }

    fn ordinary<'r>(&self, release: &'r OfflineRelease) -> impl Iterator<Item = (Place, &'r Arc<Object>)> {
        let ordinary = objects(release).filter(|object| object.markers.hook.is_none());
        ordinary.map(move |object| (self.place(release, object), object))
    }

    /// Of two releases that declare one object, the one that had it keeps it.
    fn placed(&self, side: &'a Offline) -> Placed<'a> {
        let mut placed = Placed::new();
        for release in &side.releases {
            for (place, object) in self.ordinary(release) {
                let had_it = self.before.get(&place).is_some_and(|(name, _)| **name == release.id.name);
                if had_it || !placed.contains_key(&place) {
                    placed.insert(place, (&release.id.name, object));
                }
            }
        }
        placed
    }

    fn release(
        &self,
        outcome: &mut Outcome,
        old: Option<&OfflineRelease>,
        new: Option<&OfflineRelease>,
        stale: usize,
    ) {
        if let Some(Err(error)) = old.map(|old| &old.rendered) {
            outcome
                .warnings
                .push(format!("it does not render at the base, so all of it shows as new: {error}"));
        }
        if let Some(new) = new {
            match &new.rendered {
                Ok(rendered) => outcome.warnings.extend(rendered.warnings.iter().cloned()),
                Err(error) => return outcome.fail(Failure::new(Part::Render, error, false)),
            }
            outcome.gate = new.spec.suspend.then_some(Gate::SuspendedInGit);
            self.ordinary(new).for_each(|(place, object)| self.write(outcome, place, object));
        }
        if let Some(old) = old {
            self.prune(outcome, old, new, stale);
        }
        let content = |release: Option<&OfflineRelease>| {
            release.and_then(claim).map(|it| (it.objects.digest, it.target))
        };
        match (old, new) {
            (_, Some(new)) if content(old) != content(Some(new)) => {
                let occasion = if old.is_some() { Occasion::Upgrade } else { Occasion::Install };
                self.hooks(
                    outcome,
                    new,
                    old,
                    &[HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync],
                    occasion,
                );
            }
            (Some(old), None) => self.hooks(
                outcome,
                old,
                Some(old),
                &[HookPhase::PreDelete, HookPhase::PostDelete],
                Occasion::Upgrade,
            ),
            _ => {}
        }
    }

    fn write(&self, outcome: &mut Outcome, place: Place, object: &Object) {
        let ours = &outcome.release.name;
        if let Some((other, _)) = self.after.get(&place).filter(|(name, _)| *name != ours) {
            let message = format!("release {other} declares it too; remove it from one of them");
            return outcome.fail(Failure::new(Part::Render, message, false).at(&place, Some(&object.origin)));
        }
        let earlier = self.before.get(&place);
        let action = match earlier {
            None => Action::Create,
            Some((from, _)) if *from != ours => Action::Move { from: (*from).clone() },
            Some((_, earlier)) if earlier.digest == object.digest => return outcome.unchanged += 1,
            Some(_) => Action::Update,
        };
        outcome.steps.push(step(action, place, earlier.map(|(_, earlier)| &***earlier), object));
    }

    fn hooks(
        &self,
        outcome: &mut Outcome,
        release: &OfflineRelease,
        old: Option<&OfflineRelease>,
        phases: &[HookPhase],
        occasion: Occasion,
    ) {
        for phase in phases {
            let runs = |object: &&Arc<Object>| {
                object.markers.hook.as_ref().is_some_and(|hook| hook.runs(*phase, occasion))
            };
            for hook in objects(release).filter(runs) {
                let mut earlier = old.into_iter().flat_map(objects).filter(runs);
                let earlier = earlier.find(|old| (&old.kind, &old.name) == (&hook.kind, &hook.name));
                outcome.steps.push(step(
                    Action::Hook(*phase),
                    self.place(release, hook),
                    earlier.map(|it| &**it),
                    hook,
                ));
            }
        }
    }

    /// The planner decides, from the base's objects in place of live ones.
    fn prune(
        &self,
        outcome: &mut Outcome,
        old: &OfflineRelease,
        new: Option<&OfflineRelease>,
        all_stale: usize,
    ) {
        let owner = Owner { instance: self.instance.clone(), release: old.id.clone() };
        let left = self.ordinary(old).filter(|(place, _)| !self.after.contains_key(place));
        let (stale, originals): (Vec<_>, Vec<_>) =
            left.map(|(place, object)| (self.stale(place, object, &owner), object)).unzip();
        if stale.is_empty() {
            return;
        }
        let wholesale = if self.changes_layout {
            Some(HoldReason::LayoutChanged)
        } else if new.is_some_and(|new| objects(new).next().is_none()) {
            Some(HoldReason::RendersNothing)
        } else {
            let total = self.before.len();
            is_mass_delete(all_stale, total).then_some(HoldReason::MassDelete { stale: all_stale, total })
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

    fn stale(&self, place: Place, object: &Object, owner: &Owner) -> Stale {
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
            let inventory = Arc::new(Inventory::from_buckets(self.ordinary(release).map(applied)));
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
            unknown: broken.map(|it| format!("release {}", it.id.name)),
        }
    }
}

fn step(action: Action, place: Place, earlier: Option<&Object>, object: &Object) -> Step {
    let (old, new) = (earlier.map(Object::to_value), object.to_value());
    let decrypted = object.decrypted || earlier.is_some_and(|earlier| earlier.decrypted);
    let (before, after) = Shown::pair(&object.kind, decrypted, old.as_ref(), Some(&new));
    let new_pods = old.is_some_and(|old| old["spec"]["template"] != new["spec"]["template"]);
    let action =
        if action == Action::Update && new_pods && object.kind.is_job() { Action::Replace } else { action };
    let restarts =
        new_pods && matches!(object.kind.pair(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"));
    Step {
        origin: Some(object.origin.clone()),
        before,
        after,
        restarts,
        ..Step::new(action, place, object.api_version.clone())
    }
}
