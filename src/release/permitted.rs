//! What an AppProject lets a release deploy on its cluster. This is a stored format.

use serde::{Deserialize, Serialize};

use super::{glob_matches, negatable_glob_matches};
use crate::manifest::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permitted {
    pub project: String,
    /// Globs, in which a leading `!` means every other namespace.
    pub namespaces: Lists<String>,
    pub cluster_kinds: Lists<KindPattern>,
    pub namespaced_kinds: Lists<KindPattern>,
}

/// What is on both lists is denied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lists<T> {
    pub allowed: Vec<T>,
    pub denied: Vec<T>,
}

/// Globs. An empty `name` matches every object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KindPattern {
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl<T> Lists<T> {
    fn permit(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.allowed.iter().any(&matches) && !self.denied.iter().any(&matches)
    }
}

impl Permitted {
    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.permit(|pattern| negatable_glob_matches(pattern, namespace))
    }

    /// The id of a cluster-scoped object has no namespace.
    pub fn check(&self, id: &ObjectId) -> Result<(), String> {
        let matches = |KindPattern { group, kind, name }: &KindPattern| {
            glob_matches(kind, &id.kind.kind)
                && glob_matches(group, &id.kind.group)
                && (name.is_empty() || glob_matches(name, &id.name))
        };
        let fields = match id.namespace.as_deref() {
            None if !self.cluster_kinds.permit(matches) => {
                "clusterResourceWhitelist and clusterResourceBlacklist"
            }
            Some(_) if !self.namespaced_kinds.permit(matches) => {
                "namespaceResourceWhitelist and namespaceResourceBlacklist"
            }
            Some(namespace) if !self.has_namespace(namespace) => "destinations",
            _ => return Ok(()),
        };
        Err(format!("{id} is not permitted in project {}: see its {fields}", self.project))
    }
}
