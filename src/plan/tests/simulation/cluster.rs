//! The observed state: the objects of every cluster, and what an API server would answer about them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    config::{ReleaseId, UnitName},
    health::Verdict,
    manifest::{Digest, Fingerprint, GroupKind, Live, ObjectId, Owner, PruneMarker},
    plan::{
        AlsoRead, Cluster, Comparison, DesiredObject, ObjectCache, ObjectRef, ObservedObject, ObservedStale,
        ServedKind, ServedKinds, StaleRequest, comparison::Existing,
    },
};

#[derive(Default)]
pub struct Clusters {
    pub objects: BTreeMap<ObjectRef, LiveObject>,
    /// The source of UIDs and resource versions.
    counter: u64,
}

#[derive(Clone)]
pub struct LiveObject {
    pub uid: String,
    pub resource_version: String,
    pub fingerprint: Fingerprint,
    /// Whose labels it has.
    pub owner: Option<Owner>,
    /// The digest of the manifest that it matches. `None` if someone else wrote its content.
    pub content: Option<Digest>,
    /// It says `moorline.dev/prune: never`, or has `moorline.dev/kept-by`.
    pub is_kept: bool,
    pub is_ready: bool,
}

pub fn owner(release: &UnitName) -> Owner {
    let release = ReleaseId { repository: "deploy".parse().unwrap(), name: release.clone() };
    Owner { instance: "moorline".parse().unwrap(), release }
}

/// It has the names of a release in the histories, so that only the state namespace tells it apart.
pub fn foreign_owner() -> Owner {
    Owner { instance: "other".parse().unwrap(), ..owner(&"a".parse().unwrap()) }
}

impl LiveObject {
    /// The release of the repository under test whose labels it has.
    pub fn release(&self) -> Option<&UnitName> {
        self.owner.as_ref().filter(|owner| &*owner.instance == "moorline").map(|owner| &owner.release.name)
    }

    pub fn is_foreign(&self) -> bool {
        self.owner.is_some() && self.release().is_none()
    }

    pub fn to_live(&self) -> Live {
        let mut metadata = json!({"uid": self.uid, "resourceVersion": self.resource_version});
        if let Some(owner) = &self.owner {
            metadata["labels"] = Value::from_iter(owner.labels());
        }
        if self.is_kept {
            metadata["annotations"] = json!({"moorline.dev/prune": "never"});
        }
        Live(Value::from_iter([("metadata", metadata)]))
    }
}

impl Clusters {
    /// Gives the object a new resource version, and creates it if it is absent.
    pub fn write(&mut self, object_ref: &ObjectRef) -> &mut LiveObject {
        self.counter += 1;
        let version = self.counter.to_string();
        let fingerprint = Live(json!({"metadata": {"resourceVersion": version}})).fingerprint();
        let live = self.objects.entry(object_ref.clone()).or_insert_with(|| LiveObject {
            uid: format!("uid-{version}"),
            resource_version: String::new(),
            fingerprint,
            owner: None,
            content: None,
            is_kept: false,
            is_ready: true,
        });
        (live.resource_version, live.fingerprint) = (version, fingerprint);
        live
    }

    pub fn apply(
        &mut self,
        DesiredObject { object, object_ref }: &DesiredObject,
        owner: &Owner,
    ) -> &mut LiveObject {
        let live = self.write(object_ref);
        (live.owner, live.content) = (Some(owner.clone()), Some(object.digest));
        live.is_kept = object.markers.prune == PruneMarker::Never;
        live
    }

    /// As a restore from a backup does: the labels and content stay, and the UID changes.
    pub fn recreate(&mut self, object_ref: &ObjectRef) {
        let Some(old) = self.objects.remove(object_ref) else { return };
        let new = self.write(object_ref);
        (new.owner, new.content, new.is_kept) = (old.owner, old.content, old.is_kept);
    }

    /// What is deleted along with this object, if it is a Namespace.
    pub fn contents<'a>(
        &'a self,
        outer: &'a ObjectRef,
    ) -> impl Iterator<Item = (&'a ObjectRef, &'a LiveObject)> {
        self.objects.iter().filter(|(inner, _)| {
            inner.id.namespace.as_ref() == Some(&outer.id.name) && inner.cluster == outer.cluster
        })
    }

    /// The server accepts every manifest, also one whose Namespace is absent.
    pub fn dry_run(&self, desired: &DesiredObject, owner: &Owner) -> Comparison {
        let Some(live) = self.objects.get(&desired.object_ref) else { return Comparison::default() };
        let existing = Existing {
            uid: Digest::of(&live.uid),
            owner: live.owner.clone(),
            fingerprint: live.fingerprint,
            terminating: false,
            previous_tool: None,
            previous_release: None,
            flux: Default::default(),
            tracked_by: None,
            argo_cd_tracking: None,
            replaceable: false,
        };
        let equal = live.content == Some(desired.object.digest) && live.owner.as_ref() == Some(owner);
        Comparison { existing: Some(existing), equal, ..Comparison::default() }
    }

    pub fn read_stale(&self, request: &StaleRequest) -> ObservedStale {
        let live = self.objects.get(&request.object_ref).map(LiveObject::to_live);
        let mut stale = ObservedStale { live, claims: Some(Vec::new()), ..ObservedStale::default() };
        if request.also_read == AlsoRead::Contents {
            for (inner, live) in self.contents(&request.object_ref) {
                let marker = if live.is_kept { PruneMarker::Never } else { PruneMarker::Unset };
                stale.contents.objects.push((inner.id.clone(), live.owner.clone(), marker));
            }
        }
        stale
    }
}

/// A watch of the repository's objects on one cluster. It never lags.
pub struct Watch<'a> {
    pub clusters: &'a Clusters,
    /// `None` before the first list.
    pub cluster: Option<&'a Cluster>,
}

impl ObjectCache for Watch<'_> {
    fn get(&self, id: &ObjectId) -> Option<ObservedObject> {
        let live =
            self.clusters.objects.get(&ObjectRef { cluster: self.cluster?.clone(), id: id.clone() })?;
        let owner = live.owner.as_ref().filter(|_| !live.is_foreign())?;
        Some(ObservedObject {
            fingerprint: live.fingerprint,
            verdict: if live.is_ready { Verdict::Ready } else { Verdict::Progressing("starting".to_owned()) },
            body: None,
            gone: false,
            release: Some(Arc::new(owner.release.clone())),
        })
    }

    fn is_watchable(&self, _: &ObjectId) -> bool {
        true
    }
}

pub struct AllKinds;

impl ServedKinds for AllKinds {
    fn serves(&self, _: &GroupKind, _: &Arc<str>) -> bool {
        true
    }

    fn describe(&self, kind: &GroupKind) -> Option<ServedKind> {
        Some(ServedKind { namespaced: !kind.is_namespace(), has_status: false })
    }

    fn kubernetes_version(&self) -> &str {
        "v1.34.0"
    }

    fn apis(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }
}
