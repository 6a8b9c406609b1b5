//! Fields that a person, or an object's previous deploy tool, left on it. A forced apply would keep them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    field_set::{self, FieldPath, take, unite},
    fields,
    managers::{Manager, deploy_tool, manager_of},
    some_of,
};
use crate::manifest::{FIELD_MANAGER, Live, Markers};

/// Removing the mark of a restart would be another restart.
const RESTART_MARKS: [&str; 2] = ["f:kubectl.kubernetes.io/restartedAt", "f:cattle.io/timestamp"];

/// The managers whose fields on one object count as left over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leftovers {
    /// People's clients, and on an object being adopted the tool before us.
    managers: BTreeSet<String>,
    /// These keep what a controller would typically have written.
    libraries: BTreeSet<String>,
    /// These may be controllers, and keep everything.
    unknown: BTreeSet<String>,
}

impl Leftovers {
    /// `applied` is a dry run of the manifest as it is written. The `ignored` managers keep their fields.
    pub fn on(live: &Live, applied: Option<&Live>, ignored: &[String]) -> Self {
        let is_adopted = live.owner().is_none();
        let is_controlled = live.owner_references().iter().any(|owner| owner["controller"] == true);
        let mut leftovers = Self::default();
        for entry in live.managed_fields().iter().filter(|entry| entry["subresource"].is_null()) {
            let name = manager_of(entry);
            if [FIELD_MANAGER, "kubectl-rollout"].contains(&name) || ignored.iter().any(|it| it == name) {
                continue;
            }
            let has_deployed_it =
                || is_adopted && !is_controlled && applied.is_some_and(|it| has_written_manifest(it, name));
            let set = match Manager::on(live, name) {
                Manager::Person => &mut leftovers.managers,
                Manager::DeployTool if is_adopted => &mut leftovers.managers,
                Manager::Library | Manager::Unknown if has_deployed_it() => &mut leftovers.managers,
                // To apply under a name of its own is how a program claims its share of an object.
                _ if entry["operation"] == "Apply" => continue,
                Manager::Library => &mut leftovers.libraries,
                Manager::Unknown => &mut leftovers.unknown,
                Manager::DeployTool | Manager::Controller => continue,
            };
            set.insert(name.to_owned());
        }
        leftovers
    }

    /// An entry's fields that may be removed, and those that may not. `None` if it is no leftover.
    fn divide(&self, live: &Live, entry: &Value) -> Option<(Value, Value)> {
        let (name, set) = (manager_of(entry), &entry["fieldsV1"]);
        // Our own Update entries come from unlabelling and the like.
        let is_whole = self.managers.contains(name) || (name == FIELD_MANAGER && !is_our_apply(entry));
        if !entry["subresource"].is_null() || !(is_whole || self.libraries.contains(name)) {
            return None;
        }
        let (mut removable, mut protected) = (set.clone(), json!({}));
        for path in field_set::leaves(set) {
            let members: Vec<_> = path.iter().map(String::as_str).collect();
            let depth = protected_depth(&members).or_else(|| {
                (!is_whole && is_typical_of_controllers(live, &members)).then_some(members.len())
            });
            if let Some(path) = depth.map(|depth| &path[..depth])
                && let Some(taken) = take(&mut removable, path)
            {
                field_set::insert(&mut protected, path, taken);
            }
        }
        Some((removable, protected))
    }

    /// The left-over fields, and those that someone else has a say in.
    pub(super) fn split(&self, live: &Live) -> (Value, Value) {
        let (mut leftovers, mut others) = (json!({}), json!({}));
        for entry in live.managed_fields() {
            match self.divide(live, entry) {
                Some((removable, protected)) => {
                    unite(&mut leftovers, &removable);
                    unite(&mut others, &protected);
                }
                None => unite(&mut others, &entry["fieldsV1"]),
            }
        }
        (leftovers, others)
    }

    pub fn exist_on(&self, live: &Live) -> bool {
        !field_set::is_leaf(&self.split(live).0)
    }

    /// The result of a dry run without the left-over fields, if it has any.
    pub fn strip(&self, applied: &Live) -> Option<Live> {
        let (leftovers, others) = self.split(applied);
        let mut stripped = applied.clone();
        field_set::remove(&mut stripped.0, &leftovers, &others);
        (stripped != *applied).then_some(stripped)
    }

    /// A warning of what unknown managers have added. Labels and annotations are too common to mention.
    pub fn unexplained(&self, applied: &Live) -> Option<String> {
        if self.unknown.is_empty() {
            return None;
        }
        let without = Self { managers: self.unknown.clone(), ..Self::default() }.strip(applied)?;
        let mut added = fields::changes(applied, &without);
        added.retain(|field| !field.path.contains("metadata."));
        (!added.is_empty()).then(|| {
            format!(
                "git lacks {}. That stays, as it may be a controller's: remove it, or list the manager under \
                 drift.ignore",
                some_of(&added)
            )
        })
    }

    /// managedFields in which the left-over fields and the `defaults` are ours, so that the next apply removes them.
    pub fn fold(&self, live: &Live, defaults: &[FieldPath], api_version: &str) -> Vec<Value> {
        let mut ours =
            live.managed_fields().iter().find(|entry| is_our_apply(entry)).cloned().unwrap_or_else(|| {
                json!({"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": api_version,
                   "fieldsType": "FieldsV1", "fieldsV1": {}})
            });
        let mut entries = Vec::new();
        for entry in live.managed_fields().iter().filter(|entry| !is_our_apply(entry)) {
            let mut entry = entry.clone();
            if let Some((removable, protected)) = self.divide(live, &entry) {
                unite(&mut ours["fieldsV1"], &removable);
                entry["fieldsV1"] = protected;
            }
            defaults.iter().for_each(|path| drop(take(&mut entry["fieldsV1"], path)));
            entries.extend((entry["fieldsV1"] != json!({})).then_some(entry));
        }
        defaults.iter().for_each(|path| field_set::insert(&mut ours["fieldsV1"], path, json!({})));
        entries.push(ours);
        entries
    }
}

pub(super) fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

/// Whether a manager has set at least half of what the manifest says, to the same values. An apply leaves
/// just those fields with both.
fn has_written_manifest(applied: &Live, manager: &str) -> bool {
    let entries = || applied.managed_fields().iter();
    let theirs = field_set::union(entries().filter(|entry| entry["manager"] == manager));
    let mut ours = field_set::leaves(&field_set::union(entries().filter(|entry| is_our_apply(entry))));
    ours.retain(|path| path[0] != "f:metadata");
    let shared = ours.iter().filter(|path| field_set::get(&theirs, path).is_some()).count();
    shared > 0 && shared * 2 >= ours.len()
}

/// How many members of a path name something that is never removed, if any do.
fn protected_depth(path: &[&str]) -> Option<usize> {
    let is_keep_marker =
        |key: &str| Markers::PROTECTED_KEYS.iter().any(|it| key.strip_prefix("f:") == Some(it));
    match path {
        ["f:status", ..] => Some(1),
        ["f:metadata", "f:finalizers" | "f:ownerReferences", ..] => Some(2),
        ["f:metadata", "f:annotations" | "f:labels", key] if is_keep_marker(key) => Some(3),
        [.., "f:annotations", key] if RESTART_MARKS.contains(key) => Some(path.len()),
        _ => None,
    }
}

/// Kubernetes asks automation to put a prefix on its labels and annotations. And a generated credential
/// cannot be had back.
fn is_typical_of_controllers(live: &Live, path: &[&str]) -> bool {
    match path {
        [.., "f:annotations" | "f:labels", key] => key.contains('/'),
        ["f:data", ..] => live.0["kind"] == "Secret",
        _ => false,
    }
}

/// The tool that may still think the object is its own.
pub(super) fn previous_tool(live: &Live) -> Option<&'static str> {
    let by_manager = live.managed_fields().iter().find_map(|entry| deploy_tool(manager_of(entry)));
    let flux = live.label("kustomize.toolkit.fluxcd.io/name").or(live.label("helm.toolkit.fluxcd.io/name"));
    let argo =
        live.annotation("argocd.argoproj.io/tracking-id").or(live.label("argocd.argoproj.io/instance"));
    let helm = live.annotation("meta.helm.sh/release-name");
    flux.map(|_| "Flux").or(argo.map(|_| "Argo CD")).or(helm.map(|_| "Helm")).or(by_manager)
}
