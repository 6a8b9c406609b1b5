//! Object identity: group, kind, namespace and name. The API version is not part of it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// The built-in kinds that have no namespace, apart from Namespaces and CRDs.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole \
    ClusterRoleBinding ClusterTrustBundle DeviceClass FlowSchema IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttributesClass";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    /// Empty for the core group.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub group: Arc<str>,
    pub kind: Arc<str>,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    /// The group and kind, for matching.
    pub fn pair(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_namespace(&self) -> bool {
        self.pair() == ("", "Namespace")
    }

    pub fn is_secret(&self) -> bool {
        self.pair() == ("", "Secret")
    }

    pub fn is_crd(&self) -> bool {
        self.pair() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_job(&self) -> bool {
        self.pair() == ("batch", "Job")
    }

    /// Jobs and Pods: hooks of these kinds run, and are done when they end.
    pub fn runs_to_completion(&self) -> bool {
        self.is_job() || self.pair() == ("", "Pod")
    }

    /// `None` for a kind that is not built in.
    pub fn is_namespaced(&self) -> Option<bool> {
        let is_listed = || CLUSTER_SCOPED.split(' ').any(|name| name == &*self.kind);
        self.is_built_in().then(|| !(self.is_namespace() || self.is_crd() || is_listed()))
    }

    /// Whether Kubernetes itself serves the kind, as opposed to a CRD or an aggregated server.
    pub fn is_built_in(&self) -> bool {
        const GROUPS: [&str; 15] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
        ];
        match self.group.strip_suffix(".k8s.io") {
            Some(group) => group == "storage" || GROUPS.contains(&group),
            None => !self.group.contains('.'),
        }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.group {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// An object within one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    #[serde(flatten)]
    pub kind: GroupKind,
    /// `None` for cluster-scoped kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
}

impl ObjectId {
    pub fn new(kind: GroupKind, namespace: Option<&str>, name: &str) -> Self {
        Self { kind, namespace: namespace.map(Into::into), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(GroupKind::new("", "Namespace"), None, name)
    }
}

/// `Kind/namespace/name`, or `Kind/name`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind.kind, self.name),
            None => write!(f, "{}/{}", self.kind.kind, self.name),
        }
    }
}
