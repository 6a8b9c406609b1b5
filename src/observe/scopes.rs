//! Which kinds have a namespace, with no cluster to ask.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    manifest::{GroupKind, Object, ObjectId},
    plan::{ObjectRef, ServedKind, ServedKinds, Target, crd_scope},
};

pub struct Scopes {
    /// The custom kinds that a CRD in the repository makes cluster-scoped.
    cluster_scoped: BTreeSet<GroupKind>,
}

impl Scopes {
    pub fn of<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> Self {
        let crds = objects.filter(|object| object.kind.is_crd() && !crd_scope(object));
        let defined = |crd: &Arc<Object>| {
            let spec = &crd.to_value()["spec"];
            Some(GroupKind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?))
        };
        Self { cluster_scoped: crds.filter_map(defined).collect() }
    }

    fn is_namespaced(&self, kind: &GroupKind) -> bool {
        kind.is_namespaced().unwrap_or_else(|| !self.cluster_scoped.contains(kind))
    }

    pub fn object_ref(&self, target: &Target, object: &Object) -> ObjectRef {
        let namespace = self
            .is_namespaced(&object.kind)
            .then(|| object.namespace.as_deref().unwrap_or(&target.namespace));
        target.object_ref(ObjectId::new(object.kind.clone(), namespace, &object.name))
    }
}

/// Every kind counts as served. Nothing asks for versions, since `requires` is left out of such a preview.
impl ServedKinds for Scopes {
    fn serves(&self, _: &GroupKind, _: &Arc<str>) -> bool {
        true
    }

    fn describe(&self, kind: &GroupKind) -> Option<ServedKind> {
        Some(ServedKind { namespaced: self.is_namespaced(kind), has_status: false })
    }

    fn kubernetes_version(&self) -> &str {
        ""
    }

    fn apis(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }
}
