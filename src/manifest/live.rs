//! An object as the cluster holds it, and the fingerprint that tells whether anyone changed it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Digest, GroupKind, Hasher, ObjectId, PruneMarker, markers};
use crate::config::{Namespace, ReleaseId, UnitName};

pub const FIELD_MANAGER: &str = "moorline";

/// Set on an object that a release kept instead of pruning. Its Namespace and its CRD are never deleted.
pub const KEPT_BY: &str = "moorline.dev/kept-by";
/// The annotation by which Argo CD knows whose an object is: `APPLICATION:GROUP/KIND:NAMESPACE/NAME`.
pub const ARGO_CD_TRACKING: &str = "argocd.argoproj.io/tracking-id";

/// The labels that mark an object as a release's.
pub mod labels {
    pub const RELEASE: &str = "moorline.dev/release";
    pub const REPOSITORY: &str = "moorline.dev/repository";
    pub const INSTANCE: &str = "moorline.dev/instance";
    /// Only on the objects of a release that has `clusters`.
    pub const CLUSTER: &str = "moorline.dev/release-cluster";
    pub const ALL: [&str; 4] = [RELEASE, REPOSITORY, INSTANCE, CLUSTER];
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The state namespace.
    pub instance: Namespace,
    pub release: ReleaseId,
}

impl Owner {
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let (release, cluster) = self.release.name.parts();
        let always = [
            (labels::RELEASE, release),
            (labels::REPOSITORY, &self.release.repository),
            (labels::INSTANCE, &self.instance),
        ];
        always.into_iter().chain(cluster.map(|cluster| (labels::CLUSTER, cluster)))
    }

    /// A merge patch for the labels of an object that may have been another unit's.
    pub fn labels_patch(&self) -> Value {
        let mut patch = Value::from_iter(labels::ALL.map(|key| (key, Value::Null)));
        for (key, value) in self.labels() {
            patch[key] = value.into();
        }
        patch
    }

    pub fn shares_repository_with(&self, other: &Self) -> bool {
        self.instance == other.instance && self.release.repository == other.release.repository
    }
}

/// Changes when a person or a controller edits the object, but not when its status is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(Digest);

impl AsRef<[u8]> for Fingerprint {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

/// A whole object, or only its metadata, as the API server sent it.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Live(pub Value);

impl Live {
    pub fn metadata(&self) -> &Value {
        &self.0["metadata"]
    }

    fn text(&self, field: &str) -> &str {
        self.metadata()[field].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("name")
    }

    pub fn uid(&self) -> &str {
        self.text("uid")
    }

    pub fn resource_version(&self) -> &str {
        self.text("resourceVersion")
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata()["labels"][key].as_str()
    }

    /// Lists leave the kind out of their items, so the caller supplies it.
    pub fn id(&self, kind: &GroupKind) -> ObjectId {
        ObjectId::new(kind.clone(), self.metadata()["namespace"].as_str(), self.name())
    }

    pub fn is_terminating(&self) -> bool {
        !self.text("deletionTimestamp").is_empty()
    }

    pub fn finalizers(&self) -> Vec<String> {
        let names = self.metadata()["finalizers"].as_array().into_iter().flatten();
        names.filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn owner_references(&self) -> &[Value] {
        self.metadata()["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn managed_fields(&self) -> &[Value] {
        self.metadata()["managedFields"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn prune_marker(&self) -> PruneMarker {
        PruneMarker::read(self.metadata())
    }

    pub fn is_replaceable(&self) -> bool {
        self.annotation(markers::REPLACE).is_some_and(|text| text.trim() == "true")
    }

    /// The value of the `helm.sh/hook` annotation.
    pub fn helm_hook(&self) -> Option<&str> {
        self.annotation(markers::HELM_HOOK)
    }

    pub fn owner(&self) -> Option<Owner> {
        Some(Owner {
            instance: self.label(labels::INSTANCE)?.parse().ok()?,
            release: ReleaseId {
                repository: self.label(labels::REPOSITORY)?.parse().ok()?,
                name: UnitName::from_labels(self.label(labels::RELEASE)?, self.label(labels::CLUSTER))?,
            },
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let metadata = self.metadata();
        let mut hasher = Hasher::default();
        hasher.add(self.uid()).add(self.text("deletionTimestamp")).add_json(&metadata["labels"]);
        hasher.add_json(metadata.get("generation").unwrap_or(&metadata["resourceVersion"]));
        for entry in self.managed_fields().iter().filter(|entry| entry["subresource"] != "status") {
            hasher.add_json(entry);
        }
        Fingerprint(hasher.finish())
    }
}

/// Leaves the content out, because the object may be a Secret.
impl fmt::Debug for Live {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Live({})", self.name())
    }
}
