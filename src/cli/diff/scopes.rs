//! Where each object goes, with no cluster to say which kinds have a namespace.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    manifest::{GroupKind, Object, ObjectId},
    plan::{ObjectRef, crd_scope},
    sync::OfflineRelease,
};

/// The built-in kinds that have no namespace, apart from Namespaces and CRDs.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole \
    ClusterRoleBinding ClusterTrustBundle DeviceClass FlowSchema IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttributesClass";

pub struct Scopes {
    /// The custom kinds that a CRD in the repository makes cluster-scoped.
    cluster_scoped: BTreeSet<GroupKind>,
}

pub fn objects(release: &OfflineRelease) -> impl Iterator<Item = &Arc<Object>> {
    release.rendered.iter().flat_map(|rendered| rendered.objects.iter())
}

impl Scopes {
    pub fn of<'a>(releases: impl Iterator<Item = &'a OfflineRelease>) -> Self {
        let crds = releases.flat_map(objects).filter(|object| object.kind.is_crd() && !crd_scope(object));
        let defined = |crd: &Arc<Object>| {
            let spec = &crd.to_value()["spec"];
            Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
        };
        Self { cluster_scoped: crds.filter_map(defined).collect() }
    }

    pub fn object_ref(&self, release: &OfflineRelease, object: &Object) -> ObjectRef {
        let kind = &object.kind;
        let listed = kind.is_built_in() && CLUSTER_SCOPED.split(' ').any(|name| name == &*kind.kind);
        let namespaced =
            !(kind.is_namespace() || kind.is_crd() || listed || self.cluster_scoped.contains(kind));
        let namespace = namespaced.then(|| object.namespace.as_deref().unwrap_or(&release.target.namespace));
        release.target.object_ref(ObjectId::new(kind.clone(), namespace, &object.name))
    }

    /// Every object but the hooks.
    pub fn ordinary<'r>(
        &self,
        release: &'r OfflineRelease,
    ) -> impl Iterator<Item = (ObjectRef, &'r Arc<Object>)> {
        let ordinary = objects(release).filter(|object| object.markers.hook.is_none());
        ordinary.map(move |object| (self.object_ref(release, object), object))
    }
}
