//! Where ConfigMaps and Secrets are read.

use std::sync::Arc;

use crate::{
    cluster::{Resource, kinds},
    release::DataKind,
};

pub(super) fn resource(kind: DataKind) -> Arc<Resource> {
    match kind {
        DataKind::ConfigMap => Resource::namespaced("v1", "ConfigMap", "configmaps"),
        DataKind::Secret => kinds::secrets(),
    }
}
