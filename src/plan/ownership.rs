//! Fields that kubectl, or an object's previous deploy tool, left on it. A forced apply would keep them.

use serde_json::{Map, Value, json};

use crate::manifest::{FIELD_MANAGER, Live, Markers};

const PREVIOUS_TOOLS: [(&str, &str); 6] = [
    ("helm", "Helm"),
    ("Helm", "Helm"),
    ("helm-controller", "Flux"),
    ("kustomize-controller", "Flux"),
    ("argocd-controller", "Argo CD"),
    ("argocd-application-controller", "Argo CD"),
];

/// Which managers' fields count as left over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leftovers {
    /// On an object of ours: what people added by hand.
    Manual,
    /// On an object being adopted: also what the tool before us set.
    Inherited,
}

impl Leftovers {
    pub fn on(live: &Live) -> Self {
        if live.owner().is_some() { Self::Manual } else { Self::Inherited }
    }

    fn covers(self, entry: &Value) -> bool {
        let manager = entry["manager"].as_str().unwrap_or_default();
        // Our own Update entries come from unlabelling and the like.
        let manual = (manager.starts_with("kubectl") && manager != "kubectl-rollout")
            || manager == "before-first-apply"
            || (manager == FIELD_MANAGER && !is_our_apply(entry));
        let inherited = self == Self::Inherited && is_deploy_tool(manager);
        entry["subresource"].is_null() && (manual || inherited)
    }

    /// The left-over fields, and those that someone else has a say in.
    fn split(self, live: &Live) -> (Value, Value) {
        let (mut leftovers, mut others) = (json!({}), json!({}));
        for entry in live.managed_fields() {
            if self.covers(entry) {
                let (removable, protected) = protect(&entry["fieldsV1"]);
                unite(&mut leftovers, &removable);
                unite(&mut others, &protected);
            } else {
                unite(&mut others, &entry["fieldsV1"]);
            }
        }
        (leftovers, others)
    }

    pub fn exist_on(self, live: &Live) -> bool {
        self.split(live).0.as_object().is_some_and(|members| !members.is_empty())
    }

    /// The result of a dry run without the left-over fields, if it has any.
    pub fn strip(self, applied: &Live) -> Option<Live> {
        let (leftovers, others) = self.split(applied);
        let mut stripped = applied.clone();
        remove(&mut stripped.0, &leftovers, &others);
        (stripped != *applied).then_some(stripped)
    }

    /// managedFields in which the left-over fields are ours, so that the next apply removes them.
    pub fn fold(self, live: &Live, api_version: &str) -> Vec<Value> {
        let mut ours =
            live.managed_fields().iter().find(|entry| is_our_apply(entry)).cloned().unwrap_or_else(|| {
                json!({"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": api_version,
                   "fieldsType": "FieldsV1", "fieldsV1": {}})
            });
        let mut entries = Vec::new();
        for entry in live.managed_fields().iter().filter(|entry| !is_our_apply(entry)) {
            let mut entry = entry.clone();
            if self.covers(&entry) {
                let (removable, protected) = protect(&entry["fieldsV1"]);
                unite(&mut ours["fieldsV1"], &removable);
                if protected == json!({}) {
                    continue;
                }
                entry["fieldsV1"] = protected;
            }
            entries.push(entry);
        }
        entries.push(ours);
        entries
    }
}

pub(super) fn is_deploy_tool(manager: &str) -> bool {
    PREVIOUS_TOOLS.iter().any(|(tool, _)| *tool == manager)
}

fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

/// The tool that may still think the object is its own.
pub(super) fn previous_tool(live: &Live) -> Option<&'static str> {
    let by_manager = live.managed_fields().iter().find_map(|entry| {
        PREVIOUS_TOOLS.iter().find(|(manager, _)| entry["manager"] == *manager).map(|(_, tool)| *tool)
    });
    let flux = live.label("kustomize.toolkit.fluxcd.io/name").or(live.label("helm.toolkit.fluxcd.io/name"));
    let argo =
        live.annotation("argocd.argoproj.io/tracking-id").or(live.label("argocd.argoproj.io/instance"));
    let helm = live.annotation("meta.helm.sh/release-name");
    flux.map(|_| "Flux").or(argo.map(|_| "Argo CD")).or(helm.map(|_| "Helm")).or(by_manager)
}

/// Splits a field set into what may be removed and what never is: finalizers, owners, keep markers, status.
fn protect(set: &Value) -> (Value, Value) {
    let markers = Markers::PROTECTED_KEYS.iter().flat_map(|key| {
        ["f:annotations", "f:labels"]
            .map(|map| vec!["f:metadata".to_owned(), map.to_owned(), format!("f:{key}")])
    });
    let fixed: [&[&str]; 3] =
        [&["f:status"], &["f:metadata", "f:finalizers"], &["f:metadata", "f:ownerReferences"]];
    let fixed = fixed.map(|path| path.iter().map(|&member| member.to_owned()).collect());
    let (mut removable, mut protected) = (set.clone(), json!({}));
    for path in markers.chain(fixed) {
        if let Some(taken) = take(&mut removable, &path) {
            *path.iter().fold(&mut protected, |set, member| &mut set[member]) = taken;
        }
    }
    (removable, protected)
}

/// Takes a member out, and with it each parent that is then empty: an empty set would mean "all of it".
fn take(set: &mut Value, path: &[String]) -> Option<Value> {
    let (member, rest) = path.split_first()?;
    let members = set.as_object_mut()?;
    if rest.is_empty() {
        return members.remove(member);
    }
    let taken = take(members.get_mut(member)?, rest)?;
    if members[member].as_object().is_some_and(|inner| inner.keys().all(|key| key == ".")) {
        members.remove(member);
    }
    Some(taken)
}

fn unite(set: &mut Value, other: &Value) {
    let (Some(members), Some(added)) = (set.as_object_mut(), other.as_object()) else { return };
    for (member, inner) in added {
        match members.get_mut(member) {
            None => drop(members.insert(member.clone(), inner.clone())),
            Some(existing) => {
                // A member with no children is in the set itself, which `.` says once it has some.
                let was_leaf = is_leaf(existing) || is_leaf(inner);
                unite(existing, inner);
                if was_leaf && !is_leaf(existing) {
                    existing["."] = json!({});
                }
            }
        }
    }
}

pub(super) fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(Map::is_empty)
}

fn remove(value: &mut Value, leftovers: &Value, others: &Value) {
    for (member, inner) in leftovers.as_object().into_iter().flatten() {
        let whole = others.get(member).is_none() && (is_leaf(inner) || inner.get(".").is_some());
        match (&mut *value, member.strip_prefix("f:")) {
            (Value::Object(fields), Some(field)) if whole => drop(fields.remove(field)),
            (Value::Object(fields), Some(field)) => {
                fields.get_mut(field).into_iter().for_each(|value| remove(value, inner, &others[member]));
            }
            (Value::Array(items), None) if whole => items.retain(|item| !addresses(member, item)),
            (Value::Array(items), None) => {
                let addressed = items.iter_mut().filter(|item| addresses(member, item));
                addressed.for_each(|item| remove(item, inner, &others[member]));
            }
            _ => {}
        }
    }
}

/// Whether a member of a field set, `k:{keys}` or `v:value`, stands for this item of a list.
pub(super) fn addresses(member: &str, item: &Value) -> bool {
    let parsed = member.get(2..).and_then(|json| serde_json::from_str::<Value>(json).ok());
    match (member.get(..2), parsed) {
        (Some("k:"), Some(Value::Object(keys))) => keys.iter().all(|(key, value)| item[key] == *value),
        (Some("v:"), Some(value)) => value == *item,
        _ => false,
    }
}
