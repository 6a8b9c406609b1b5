//! The built-in kinds that moorline itself uses. Their paths are known without discovery.

use std::sync::Arc;

use super::Resource;

pub fn api_services() -> Arc<Resource> {
    Resource::cluster_scoped("apiregistration.k8s.io/v1", "APIService", "apiservices")
}

pub fn autoscalers() -> Arc<Resource> {
    Resource::namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
}

pub fn crds() -> Arc<Resource> {
    Resource::cluster_scoped(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    )
}

pub fn events() -> Arc<Resource> {
    Resource::namespaced("v1", "Event", "events")
}

pub fn leases() -> Arc<Resource> {
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

pub fn namespaces() -> Arc<Resource> {
    Resource::cluster_scoped("v1", "Namespace", "namespaces")
}

pub fn pods() -> Arc<Resource> {
    Resource::namespaced("v1", "Pod", "pods")
}

pub fn secrets() -> Arc<Resource> {
    Resource::namespaced("v1", "Secret", "secrets")
}

pub fn storage_classes() -> Arc<Resource> {
    Resource::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses")
}

pub fn volume_claims() -> Arc<Resource> {
    Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
}
