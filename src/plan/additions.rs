//! What controllers add to a field that git also sets. A forced apply would take it out again.

use base64::prelude::*;
use serde_json::Value;

use super::{
    field_set::{self, FieldPath, find, is_leaf},
    managers::{Manager, manager_of},
    ownership::is_our_apply,
};
use crate::manifest::{FIELD_MANAGER, GroupKind, Live};

/// JSON Pointers of the atomic maps and lists that a controller has added to, and of the blank
/// fields that one, or admission, has filled in. `applied` is the result of a dry run of `body`.
pub fn additions(kind: &GroupKind, body: &Value, live: &Live, applied: &Live) -> Vec<String> {
    // An unknown name may be a script that grants itself access, or the tool that deployed the object before.
    let grants_access = &*kind.group == "rbac.authorization.k8s.io" || &*kind.kind == "NetworkPolicy";
    let needs_proof = grants_access || live.owner().is_none();
    let mut found = Vec::new();
    for entry in live.managed_fields().iter().filter(|entry| entry["subresource"].is_null()) {
        let manager = manager_of(entry);
        if may_be_controller(manager) && (!needs_proof || is_named_as_controller(manager)) {
            let forms = Forms { body, live: &live.0, applied: &applied.0 };
            collect(&entry["fieldsV1"], forms, "", &mut found);
        }
    }
    if kind.is_built_in() && has_null(body) {
        found.extend(defaulted_nulls(body, live, applied));
    }
    found
}

/// What a template gives for a value that is not set.
pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == ""
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        other => other.is_null(),
    }
}

/// Admission gives a new object a default, such as an Ingress its class, and no manager is recorded for that. It
/// would stay if git left the field out, but an apply of a null removes it.
fn defaulted_nulls(body: &Value, live: &Live, applied: &Live) -> Vec<String> {
    let ours = field_set::union(applied.managed_fields().iter().filter(|entry| is_our_apply(entry)));
    let others = field_set::union(live.managed_fields().iter().filter(|entry| !is_our_apply(entry)));
    let is_defaulted = |path: &&FieldPath| {
        let value = field_set::value_in(&live.0, path);
        field_set::value_in(body, path).is_some_and(Value::is_null)
            && value.is_some_and(Value::is_string)
            && value != field_set::value_in(&applied.0, path)
            && field_set::get(&others, path).is_none()
    };
    field_set::leaves(&ours)
        .iter()
        .filter(is_defaulted)
        .filter_map(|path| field_set::pointer_in(body, path))
        .collect()
}

/// JSON Pointers of a volume claim's class and volume, where git leaves them blank and the cluster has chosen. They
/// cannot change, so the server refuses the manifest as it is written.
pub fn chosen_storage(kind: &GroupKind, body: &Value, live: &Live) -> Vec<String> {
    const CLASS: &str = "/spec/storageClassName";
    if kind.pair() != ("", "PersistentVolumeClaim") {
        return Vec::new();
    }
    // An empty class is a choice: it asks for a volume that has none.
    let is_open = |path: &str| {
        body.pointer(path).is_some_and(|it| if path == CLASS { it.is_null() } else { is_blank(it) })
    };
    let chosen = [CLASS, "/spec/volumeName"]
        .into_iter()
        .filter(|path| is_open(path) && live.0.pointer(path).is_some());
    chosen.map(str::to_owned).collect()
}

fn may_be_controller(manager: &str) -> bool {
    matches!(Manager::named(manager), Manager::Controller | Manager::Unknown) && manager != FIELD_MANAGER
}

fn is_named_as_controller(manager: &str) -> bool {
    ["controller", "operator", "injector"].iter().any(|word| manager.contains(word))
}

/// One field as git has it, as the cluster has it, and as an apply would leave it.
#[derive(Clone, Copy)]
struct Forms<'a> {
    body: &'a Value,
    live: &'a Value,
    applied: &'a Value,
}

impl<'a> Forms<'a> {
    /// The field that a member of a field set stands for, with its part of a JSON Pointer.
    fn member(self, member: &str) -> Option<(String, Self)> {
        let (token, body) = find(self.body, member)?;
        let inner = |form| find(form, member).map_or(&Value::Null, |(_, inner)| inner);
        Some((token, Self { body, live: inner(self.live), applied: inner(self.applied) }))
    }
}

fn collect(owned: &Value, forms: Forms, pointer: &str, found: &mut Vec<String>) {
    for (member, inner) in owned.as_object().into_iter().flatten() {
        let Some((token, forms)) = forms.member(member) else { continue };
        let pointer = format!("{pointer}/{token}");
        if !is_leaf(inner) {
            collect(inner, forms, &pointer, found);
        } else if forms.live != forms.applied && (is_blank(forms.body) || includes(forms.live, forms.applied))
        {
            found.push(pointer);
        }
    }
}

/// Whether `whole` has all of `part`, and the items of its lists in the same order.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| includes(&whole[key], value))
        }
        (Value::Array(items), Value::Array(desired)) => {
            let mut items = items.iter();
            desired.iter().all(|desired| items.any(|item| includes(item, desired)))
        }
        _ => whole == part,
    }
}

/// JSON Pointers of each `caBundle` that is only a placeholder in git, and is set in the cluster.
/// Whoever has set it, wiping it would cut the API server off from the webhook.
pub fn injected_bundles(body: &Value, live: &Live) -> Vec<String> {
    const FIXED: [&str; 2] = ["/spec/caBundle", "/spec/conversion/webhook/clientConfig/caBundle"];
    let is_injected = |written: Option<&Value>, set: Option<&Value>| {
        written.is_some_and(is_placeholder) && set.is_some_and(|set| !is_placeholder(set))
    };
    let fixed = FIXED.into_iter().filter(|path| is_injected(body.pointer(path), live.0.pointer(path)));
    let mut found: Vec<_> = fixed.map(str::to_owned).collect();
    for (index, webhook) in body["webhooks"].as_array().into_iter().flatten().enumerate() {
        let path = "/clientConfig/caBundle";
        let same =
            live.0["webhooks"].as_array().into_iter().flatten().find(|it| it["name"] == webhook["name"]);
        if is_injected(webhook.pointer(path), same.and_then(|same| same.pointer(path))) {
            found.push(format!("/webhooks/{index}{path}"));
        }
    }
    found
}

/// Manifests have `""`, a line break, or a word such as `Cg==` or `unused` in place of a certificate.
fn is_placeholder(bundle: &Value) -> bool {
    let decoded = BASE64_STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap_or_default();
    !String::from_utf8_lossy(&decoded).contains("-----BEGIN")
}
