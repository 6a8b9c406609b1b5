//! Labels and annotations that a tool puts on objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::ObjectId;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommonMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl CommonMetadata {
    /// The labels by which Flux's controller of `group` knows the objects of one of its own.
    pub fn tracking(group: &str, owner: &ObjectId) -> Self {
        let namespace = owner.namespace.as_deref().unwrap_or_default();
        let labels = [("name", &*owner.name), ("namespace", namespace)];
        let labels = labels.map(|(key, value)| (format!("{group}/{key}"), value.to_owned()));
        Self { labels: labels.into(), ..Self::default() }
    }

    pub fn under(mut self, over: Self) -> Self {
        self.labels.extend(over.labels);
        self.annotations.extend(over.annotations);
        self
    }

    /// `object` has been validated, so its labels and annotations are mappings or absent.
    pub fn set_on(&self, object: &mut Value) {
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for (key, value) in entries {
                object["metadata"][field][key] = value.as_str().into();
            }
        }
    }
}
