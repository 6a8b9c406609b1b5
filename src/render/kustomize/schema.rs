//! Whether a kustomization needs kustomize's schema of the built-in kinds.
//!
//! kustomize parses that schema at the first strategic merge patch, which makes a small build about eight times
//! as slow. It has nothing on custom kinds, so a build that patches only those gives the same with an empty one.

use serde_json::Value;

use super::references::{inline, same_key};
use crate::manifest::GroupKind;

pub const EMPTY: &str = r#"{"definitions": {}}"#;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaUse {
    #[default]
    None,
    /// kustomize would parse it, and find nothing in it.
    Needless,
    Possible,
}

impl SchemaUse {
    /// Of one kustomization file, without its bases.
    pub fn of(kustomization: &Value) -> Self {
        let of_field = |(field, value): (&String, &Value)| {
            if same_key(field, "patches") {
                value.as_array().into_iter().flatten().map(Self::of_patch).max().unwrap_or_default()
            } else if ["openapi", "patchesStrategicMerge", "transformers"]
                .iter()
                .any(|it| same_key(field, it))
            {
                Self::Possible
            } else {
                Self::None
            }
        };
        kustomization.as_object().into_iter().flatten().map(of_field).max().unwrap_or_default()
    }

    fn of_patch(patch: &Value) -> Self {
        let mut fields = patch.as_object().into_iter().flat_map(|fields| fields.keys());
        if fields.any(|field| !["patch", "path", "target", "options"].contains(&field.as_str())) {
            return Self::Possible;
        }
        let is_of_custom_kind = |document: &Value| {
            let group = document["apiVersion"].as_str().and_then(|version| version.split_once('/'));
            group.is_some_and(|(group, _)| is_custom(group))
        };
        let is_needless = match &patch["target"] {
            Value::Null => {
                let documents = patch["patch"].as_str().and_then(inline);
                documents.is_some_and(|documents| documents.iter().all(is_of_custom_kind))
            }
            target => target["group"].as_str().is_some_and(is_custom),
        };
        if is_needless { Self::Needless } else { Self::Possible }
    }
}

/// A target's group is a regular expression, so only a plain name tells.
fn is_custom(group: &str) -> bool {
    let is_plain = group.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'));
    is_plain && group.contains('.') && !GroupKind::new(group, "").is_built_in()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_schema_is_needless_only_if_every_patch_is_for_a_custom_kind() {
        let custom = json!({"path": "patch.yaml", "target": {"group": "helm.toolkit.fluxcd.io"}});
        let written = |version: &str| json!({"patch": format!("apiVersion: {version}\nkind: K\nmetadata: {{name: a}}")});
        assert_eq!(SchemaUse::of(&json!({"resources": ["a.yaml"]})), SchemaUse::None);
        assert_eq!(
            SchemaUse::of(&json!({"patches": [custom, written("example.com/v1")]})),
            SchemaUse::Needless
        );
        for other in [
            written("apps/v1"),
            written("v1"),
            json!({"path": "patch.yaml"}),
            json!({"path": "patch.yaml", "target": {"kind": "Deployment"}}),
            json!({"path": "patch.yaml", "target": {"group": "example.com|apps"}}),
            json!({"path": "patch.yaml", "target": {"group": "networking.k8s.io"}}),
        ] {
            assert_eq!(SchemaUse::of(&json!({"patches": [custom, other]})), SchemaUse::Possible, "{other}");
        }
        assert_eq!(SchemaUse::of(&json!({"patches": [custom], "openAPI": {}})), SchemaUse::Possible);
    }
}
