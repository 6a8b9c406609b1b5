//! The order in which kinds go in and come out.

use std::cmp::Reverse;

use crate::manifest::GroupKind;

/// Within a wave. Steps of one stage run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Namespaces and CRDs.
    Containers,
    /// What others are checked against or given as they are created. A token's Secret is deleted if its
    /// account is missing, and a claim gets the class, the limits and the volume that it finds.
    Prerequisites,
    /// Roles, configuration and claims. Also Services, since a Pod learns of them only as it starts.
    Foundations,
    /// The server checks a binding against its role, so it follows the role.
    Bindings,
    Workloads,
    /// Webhooks and APIServices go last, as they would otherwise intercept what is to serve them.
    Interceptors,
}

impl Stage {
    pub fn of(kind: &GroupKind) -> Self {
        match kind.pair() {
            _ if kind.is_namespace() || kind.is_crd() => Self::Containers,
            ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Self::Bindings,
            ("", "ServiceAccount" | "ResourceQuota" | "LimitRange" | "PersistentVolume")
            | ("networking.k8s.io", "IngressClass" | "ServiceCIDR")
            | ("storage.k8s.io" | "scheduling.k8s.io" | "node.k8s.io", _) => Self::Prerequisites,
            ("", "ConfigMap" | "Secret" | "PersistentVolumeClaim" | "Service")
            | ("networking.k8s.io", "NetworkPolicy")
            | ("rbac.authorization.k8s.io", _) => Self::Foundations,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptors,
            _ => Self::Workloads,
        }
    }
}

/// Custom resources go first, while their operator still runs; then the reverse of the way in.
/// Namespaces and CRDs go last whatever their wave, as they take their contents along.
pub fn removal_order(kind: &GroupKind, wave: i32) -> impl Ord + Copy + Send + use<> {
    let stage = Stage::of(kind);
    (stage == Stage::Containers, kind.is_built_in(), Reverse(wave), Reverse(stage))
}
