//! What a ConfigMap or Secret holds.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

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

/// Each key with its decoded value.
pub(super) fn entries(kind: DataKind, object: &Value) -> BTreeMap<String, Vec<u8>> {
    let texts = |field: &str| {
        let fields = object[field].as_object().into_iter().flatten();
        fields.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default()))
    };
    let encoded = texts(if kind == DataKind::Secret { "data" } else { "binaryData" });
    let mut entries: BTreeMap<_, _> =
        encoded.filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?))).collect();
    if kind == DataKind::ConfigMap {
        entries.extend(texts("data").map(|(key, text)| (key, text.into())));
    }
    entries
}
