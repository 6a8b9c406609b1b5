//! `ignoreDifferences`, of an Application and of `argocd-cm`.

use serde::Deserialize;

use super::installation::{Installation, read_yaml};
use crate::{
    compat::{Stop, refuse},
    manifest::FIELD_MANAGER,
    release::{JqPath, KeptFields, ObjectSelector, Pattern},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct IgnoredDifference {
    group: String,
    kind: String,
    name: String,
    namespace: String,
    json_pointers: Vec<String>,
    jq_path_expressions: Vec<String>,
    managed_fields_managers: Vec<String>,
}

/// Unless a sync is to respect them, it writes these fields like any other.
pub fn kept_fields(
    mut rules: Vec<IgnoredDifference>,
    installation: &Installation,
    sync_respects_them: bool,
) -> Result<Vec<KeptFields>, Stop> {
    for customization in installation.customizations("ignoreDifferences")? {
        let rule = read_yaml(&customization.text, "resource.customizations.ignoreDifferences")?;
        rules.push(IgnoredDifference { group: customization.group, kind: customization.kind, ..rule });
    }
    let translate = |rule: IgnoredDifference| {
        rule.translate(!sync_respects_them).or_else(|error| refuse(format!("ignoreDifferences: {error}")))
    };
    rules.into_iter().map(translate).collect()
}

impl IgnoredDifference {
    fn translate(self, only_against_drift: bool) -> Result<KeptFields, String> {
        if let Some(pointer) = self.json_pointers.iter().find(|pointer| !pointer.starts_with('/')) {
            return Err(format!("{pointer:?} is no JSON Pointer, which starts with a `/`"));
        } else if self.managed_fields_managers.iter().any(|manager| manager == FIELD_MANAGER) {
            return Err("managedFieldsManagers must not have moorline itself".to_owned());
        }
        let if_given = |text: &str| (!text.is_empty()).then(|| pattern(text)).transpose();
        let target = ObjectSelector {
            group: Some(pattern(&self.group)?),
            kind: Some(pattern(&self.kind)?),
            name: if_given(&self.name)?,
            namespace: if_given(&self.namespace)?,
            ..ObjectSelector::default()
        };
        let jq_path =
            |text: &String| JqPath::new(text).map_err(|error| format!("the jq path {text:?}: {error}"));
        Ok(KeptFields {
            target,
            paths: self.json_pointers,
            jq_paths: self.jq_path_expressions.iter().map(jq_path).collect::<Result<_, _>>()?,
            managers: self.managed_fields_managers,
            only_against_drift,
        })
    }
}

/// The parentheses make the empty glob match only the core group.
fn pattern(glob: &str) -> Result<Pattern, String> {
    format!("({})", regex::escape(glob).replace(r"\*", ".*")).parse().map_err(|error| format!("{error}"))
}
