//! A cluster that holds exactly what a base commit renders to, for a preview that has no real one.
//!
//! What only a cluster knows is missing: defaults, drift, rejections, most immutable fields, and what
//! owns a volume claim.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use super::{immutable, scopes::Scopes};
use crate::{
    config::ReleaseId,
    health::Verdict,
    manifest::{Fingerprint, HookPhase, Live, Object, ObjectId, Owner},
    plan::{
        AlsoRead, Comparison, Contents, DesiredObject, DesiredState, DryRun, Entry, EntryState, Ignored,
        Inventory, ObjectCache, ObjectRef, ObservedObject, ObservedStale, Preparation, ServedKinds, Shown,
        StaleRequest, carry, stays_after_success,
    },
    release::Spec,
};

pub struct BaseRelease {
    pub owner: Owner,
    pub desired_state: DesiredState,
    pub has_chart: bool,
}

pub struct BaseCluster {
    scopes: Arc<Scopes>,
    objects: BTreeMap<ObjectRef, Deployed>,
}

struct Deployed {
    owner: Owner,
    object: Arc<Object>,
    /// A hook may have been cleaned up, or never have run. Its form still serves a diff.
    exists: bool,
}

impl BaseCluster {
    /// `others` are the objects of the commit to preview, whose CRDs tell scopes too.
    pub fn new<'a>(releases: &'a [BaseRelease], others: impl Iterator<Item = &'a Arc<Object>>) -> Self {
        let scopes = Scopes::of(
            releases.iter().flat_map(|release| release.desired_state.objects.iter()).chain(others),
        );
        let mut objects = BTreeMap::<ObjectRef, Deployed>::new();
        for BaseRelease { owner, desired_state, has_chart } in releases {
            for object in desired_state.objects.iter() {
                let object_ref = scopes.object_ref(&desired_state.target, object);
                // Of two releases that declare one object the first has it, and an ordinary form beats a hook.
                let is_taken = objects.get(&object_ref).is_some_and(|first| {
                    first.object.markers.hook.is_none() || object.markers.hook.is_some()
                });
                if !is_taken {
                    let deployed = Deployed {
                        owner: owner.clone(),
                        object: object.clone(),
                        exists: exists(object, *has_chart),
                    };
                    objects.insert(object_ref, deployed);
                }
            }
        }
        Self { scopes: Arc::new(scopes), objects }
    }

    pub fn kinds(&self) -> Arc<dyn ServedKinds> {
        self.scopes.clone()
    }

    /// Each release's, by its labels.
    pub fn inventories(&self) -> BTreeMap<&ReleaseId, Inventory> {
        let mut inventories = BTreeMap::<_, Inventory>::new();
        for (object_ref, Deployed { owner, object, .. }) in self.objects.iter().filter(|(_, it)| it.exists) {
            let entry_state = match object.markers.hook {
                Some(_) => EntryState::Hook,
                None => EntryState::Applied { digest: object.digest, fingerprint: unchanged().fingerprint },
            };
            inventories
                .entry(&owner.release)
                .or_default()
                .set(object_ref.clone(), Some(Entry::new(object, entry_state)));
        }
        inventories
    }

    /// As the base has it written.
    pub fn object(&self, object_ref: &ObjectRef) -> Option<&Object> {
        self.objects.get(object_ref).map(|deployed| &*deployed.object)
    }

    /// In place of a dry run. moorline's labels are left out of both sides, as they are in neither commit.
    pub fn compare(&self, desired: &DesiredObject, owner: &Owner, spec: &Spec) -> Comparison {
        let DesiredObject { object, object_ref } = desired;
        let deployed = self.objects.get(object_ref);
        let live = deployed.map(|deployed| Live(in_its_namespace(&deployed.object, &object_ref.id)));
        let mut after = in_its_namespace(object, &object_ref.id);
        let mut warnings = Vec::new();
        let mut recreatable = false;
        if let Some(live) = live.as_ref().filter(|_| object.markers.hook.is_none()) {
            let ignored = Ignored::of(&spec.drift.ignore, &object_ref.id).pointers(&after, live);
            carry(&mut after, live, &ignored);
            recreatable = is_replacement(desired, live, &after, &mut warnings);
        }
        let decrypted = object.decrypted || deployed.is_some_and(|deployed| deployed.object.decrypted);
        let shown = Shown::pair(&object.kind, decrypted, live.as_ref().map(|live| &live.0), Some(&after));
        let dry_run = DryRun {
            live,
            answer: Ok(Live(after.clone())),
            recreatable,
            owns_claims: false,
            preparation: Preparation::default(),
            additions: Vec::new(),
            warnings: Vec::new(),
        };
        let mut comparison = Comparison::new(desired, &after, dry_run);
        (comparison.before, comparison.after) = shown;
        comparison.warnings = warnings;
        // Nothing is decrypted for this preview, so it cannot tell what a deploy would leave encrypted.
        comparison.ciphertext_keys.clear();
        comparison.existing =
            comparison.existing.filter(|_| deployed.is_some_and(|deployed| deployed.exists));
        if let Some((existing, deployed)) = comparison.existing.as_mut().zip(deployed) {
            existing.owner = Some(deployed.owner.clone());
            comparison.equal &= deployed.owner == *owner;
        }
        comparison
    }

    pub fn read_stale(&self, request: &StaleRequest) -> ObservedStale {
        let live = |Deployed { owner, object, .. }: &Deployed| {
            let mut live = object.to_value();
            for (key, value) in owner.labels() {
                live["metadata"]["labels"][key] = value.into();
            }
            Live(live)
        };
        let mut contents = Contents { objects: Vec::new(), incomplete: true };
        if request.also_read == AlsoRead::Contents {
            let inside = self
                .objects
                .iter()
                .filter(|(inner, it)| it.exists && self.contains(&request.object_ref, inner));
            let content = |(inner, it): (&ObjectRef, &Deployed)| {
                (inner.id.clone(), Some(it.owner.clone()), it.object.markers.prune)
            };
            contents.objects = inside.map(content).collect();
        }
        ObservedStale {
            live: self.objects.get(&request.object_ref).map(live),
            claims: Some(Vec::new()),
            contents,
            aliased: false,
        }
    }

    fn contains(&self, outer: &ObjectRef, inner: &ObjectRef) -> bool {
        let is_instance = || {
            let is_in_group =
                outer.id.name.split_once('.').is_some_and(|(_, group)| group == &*inner.id.kind.group);
            is_in_group
                && self
                    .object(outer)
                    .is_some_and(|crd| crd.to_value()["spec"]["names"]["kind"] == *inner.id.kind.kind)
        };
        let is_in_namespace = || inner.id.namespace.as_ref() == Some(&outer.id.name);
        outer.cluster == inner.cluster
            && if outer.id.kind.is_namespace() { is_in_namespace() } else { is_instance() }
    }
}

/// Nothing has drifted.
impl ObjectCache for &BaseCluster {
    fn get(&self, _: &ObjectId) -> Option<ObservedObject> {
        Some(unchanged())
    }

    fn is_watchable(&self, _: &ObjectId) -> bool {
        true
    }
}

fn unchanged() -> ObservedObject {
    static FINGERPRINT: LazyLock<Fingerprint> = LazyLock::new(|| Live(json!({})).fingerprint());
    ObservedObject {
        fingerprint: *FINGERPRINT,
        verdict: Verdict::Ready,
        body: None,
        gone: false,
        release: None,
    }
}

fn exists(object: &Object, is_in_chart: bool) -> bool {
    object.markers.hook.as_ref().is_none_or(|hook| {
        let has_run = [HookPhase::PreSync, HookPhase::Sync, HookPhase::PostSync]
            .into_iter()
            .any(|phase| hook.has_phase(phase));
        has_run && stays_after_success(object, is_in_chart)
    })
}

/// Whether the namespace is written or left to the default makes no difference to a cluster.
fn in_its_namespace(object: &Object, id: &ObjectId) -> Value {
    let mut value = object.to_value();
    if let Some(metadata) = value["metadata"].as_object_mut() {
        match &id.namespace {
            Some(namespace) => metadata.insert("namespace".to_owned(), (**namespace).into()),
            None => metadata.remove("namespace"),
        };
    }
    value
}

/// Warns where the server may see it otherwise.
fn is_replacement(desired: &DesiredObject, live: &Live, after: &Value, warnings: &mut Vec<String>) -> bool {
    let DesiredObject { object, object_ref } = desired;
    let is_marked = object.markers.replace || live.is_replaceable();

    let doubt = match immutable::changed_field(object, &live.0, after) {
        Some(_) if is_marked || object.kind.is_job() => return true,
        Some(field) => format!(
            "{field} is immutable, so the cluster will reject this; to delete it and create it \
             again, annotate it with `moorline.dev/replace: \"true\"`"
        ),
        None if is_marked && live.0 != *after => {
            "it will be deleted and created again if a field that changes is immutable".to_owned()
        }
        None => return false,
    };
    warnings.push(format!("{object_ref}: {doubt}"));
    false
}
