//! Which release writes an object that several ship in their charts' `crds/`.
//!
//! One release has it, and the others leave it alone. It passes to another only if that one's version has
//! every field of it and more, so it cannot go back and forth.

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Comparison, DesiredObject, ObjectRef, Policy, Sibling, is_from_crds_folder};
use crate::{
    config::UnitName,
    manifest::{Live, Object},
    release::Crds,
};

/// Why a release does not write an object of its `crds/`.
#[derive(Debug, PartialEq)]
pub(super) enum Left {
    AsItIs,
    /// As it is, though it lacks fields that this release's version has.
    Lacking,
    To(UnitName),
}

pub(super) fn is_shared(crds: Option<Crds>, object: &Object) -> bool {
    crds.is_some() && object.markers.hook.is_none() && is_from_crds_folder(&object.origin)
}

impl Sibling {
    pub(super) fn form_of(&self, object_ref: &ObjectRef) -> Option<&Arc<Object>> {
        let desired_state =
            self.desired_state.as_ref().filter(|it| it.target.cluster == object_ref.cluster)?;
        let mut named = desired_state.objects.named(&object_ref.id.name).iter();
        named.find(|object| object.is(&object_ref.id, &desired_state.target.namespace))
    }

    /// Whether it wants the object only as part of its chart's `crds/`.
    pub(super) fn shares(&self, object_ref: &ObjectRef) -> bool {
        self.form_of(object_ref).is_some_and(|object| is_shared(self.crds, object))
    }

    /// Whether it would not take over an object that it shares, were that given up.
    pub(super) fn leaves_alone(&self, object_ref: &ObjectRef, live: &Live) -> bool {
        let is_older = |object: &Arc<Object>| extends(&fields(&live.0), &fields(&object.to_value()));
        self.shares(object_ref)
            && (self.frozen
                || self.crds == Some(Crds::Create)
                || self.form_of(object_ref).is_some_and(is_older))
    }
}

/// A release that ships the object.
struct Shipper<'a> {
    name: &'a UnitName,
    object: &'a Object,
    crds: Option<Crds>,
}

/// `None` if the object is not shared, or is this release's to write.
pub(super) fn left(policy: &Policy, desired: &DesiredObject, comparison: &Comparison) -> Option<Left> {
    let DesiredObject { object, object_ref } = desired;
    if !is_shared(policy.crds, object) {
        return None;
    }
    let ours = &policy.owner.release.name;
    let existing = comparison.existing.as_ref().filter(|live| !live.terminating);
    let owner =
        existing.and_then(|live| live.owner.as_ref()).filter(|_| !policy.abandoned.contains(object_ref));
    let holder = owner.filter(|it| it.shares_repository_with(policy.owner)).map(|it| &it.release.name);
    let live =
        LazyCell::new(|| comparison.before.as_ref().map(|live| fields(&live.to_value())).unwrap_or_default());
    let as_it_is = || {
        let is_lacking = comparison.before.is_some() && !fields(&object.to_value()).is_subset(&live);
        Some(if is_lacking { Left::Lacking } else { Left::AsItIs })
    };
    let is_frozen =
        policy.siblings.wanting(object_ref).any(|other| other.frozen && Some(&other.name) == holder);
    if is_frozen || (owner.is_some() && holder.is_none()) {
        return as_it_is();
    }

    let shipper = |name| {
        if name == ours {
            return Some(Shipper { name, object, crds: policy.crds });
        }
        let other = policy.siblings.others.iter().find(|other| other.name == *name)?;
        Some(Shipper { name, object: other.form_of(object_ref)?, crds: other.crds })
    };
    let mut shippers: Vec<_> = holder.into_iter().chain(policy.writers).filter_map(shipper).collect();
    if let Some(declarer) = shippers.iter().find(|it| !is_shared(it.crds, it.object)) {
        return Some(Left::To(declarer.name.clone()));
    }
    if existing.is_some() {
        let is_older =
            |it: &Shipper| Some(it.name) != holder && extends(&live, &fields(&it.object.to_value()));
        shippers.retain(|it| it.crds != Some(Crds::Create) && !is_older(it));
    } else if shippers.iter().any(|it| it.crds != Some(Crds::Create)) {
        shippers.retain(|it| it.crds != Some(Crds::Create));
    }
    let is_newer = |new: &Object, old: &Object| {
        new.digest != old.digest && extends(&fields(&new.to_value()), &fields(&old.to_value()))
    };
    match shippers
        .into_iter()
        .reduce(|best, next| if is_newer(next.object, best.object) { next } else { best })
    {
        Some(writer) if writer.name == ours => None,
        Some(writer) if Some(writer.name) != holder => Some(Left::To(writer.name.clone())),
        Some(holder) if fields(&object.to_value()).is_subset(&fields(&holder.object.to_value())) => {
            Some(Left::AsItIs)
        }
        _ => as_it_is(),
    }
}

fn extends(more: &BTreeSet<String>, fewer: &BTreeSet<String>) -> bool {
    more.len() > fewer.len() && more.is_superset(fewer)
}

/// A CRD's versions, and the path of each field in them. Descriptions and validation are left out, since
/// they do not tell which of two is the newer.
fn fields(crd: &Value) -> BTreeSet<String> {
    fn collect(schema: &Value, path: String, found: &mut BTreeSet<String>) {
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            collect(inner, format!("{path}.{name}"), found);
        }
        for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
            collect(inner, format!("{path}.*"), found);
        }
        found.insert(path);
    }
    let mut found = BTreeSet::new();
    for version in crd["spec"]["versions"].as_array().into_iter().flatten() {
        collect(&version["schema"]["openAPIV3Schema"], version["name"].to_string(), &mut found);
    }
    found
}
