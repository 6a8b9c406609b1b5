//! Refusals that are about another object, which the same commit changes.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Comparison, DesiredObject, Policy, Shown, Sibling, Stage};
use crate::{
    config::UnitName,
    manifest::{GroupKind, Object, Refusal},
};

type Compared = (DesiredObject, Comparison);

/// Whether a write of this release that comes no later than `refused` may end the refusal.
pub(super) fn by_own_write(
    policy: &Policy,
    all: &[Compared],
    refused: &DesiredObject,
    refusal: &Refusal,
) -> bool {
    let turn = |it: &DesiredObject| (it.object.markers.wave, Stage::of(&it.object.kind));
    let in_time = all.iter().filter(|(other, comparison)| {
        !comparison.equal && other.object_ref != refused.object_ref && turn(other) <= turn(refused)
    });
    if is_service(&refused.object.kind) {
        let freed = freed(in_time.clone().filter(|(other, _)| is_service(&other.object.kind)).collect());
        let awaits_quota = refusal.message.contains("exceeded quota") && !freed.is_empty();
        if awaits_quota || is_waiting_for(refusal, &freed) {
            return true;
        }
    }
    let mut accepted = in_time
        .filter(|(_, comparison)| comparison.refusal.as_ref().is_none_or(Refusal::is_missing_namespace));
    refusal.is_from_admission()
        && accepted.any(|(other, _)| is_judged_by(policy, refused, refusal, &other.object))
}

/// Another release that this commit has update a Service that may hold the port, or the object's CRD.
pub(super) fn by_other_release<'a>(
    policy: &'a Policy,
    refused: &DesiredObject,
    refusal: &Refusal,
) -> Option<&'a UnitName> {
    let kind = &refused.object.kind;
    let may_cure = |other: &&Arc<Sibling>| {
        let Some(desired_state) = &other.desired_state else { return false };
        let at_start = policy.siblings.inventories_at_round_start.get(&other.name);
        let changes = |object: &Object| {
            let mut id = object.id_in(&(*desired_state.target.namespace).into());
            id.namespace.take_if(|_| object.kind.is_crd());
            let entry = at_start.and_then(|inventory| inventory.get(&desired_state.target.object_ref(id)));
            entry.and_then(|entry| entry.entry_state.digest()).is_some_and(|applied| applied != object.digest)
        };
        if is_service(kind) && is_taken(refusal) {
            let mut services = desired_state.objects.iter().filter(|object| is_service(&object.kind));
            let keeps_it = services.clone().any(|it| is_waiting_for(refusal, &allocations(&it.to_value())));
            return !keeps_it && services.any(|service| changes(service));
        }
        !kind.is_built_in()
            && refusal.is_invalid_object()
            && desired_state.definition(kind).is_some_and(|crd| changes(crd))
    };
    let is_on_cluster = |other: &&Arc<Sibling>| {
        other.desired_state.as_ref().is_some_and(|it| it.target.cluster == refused.object_ref.cluster)
    };
    let writers = policy.siblings.others.iter().filter(|other| policy.writers.contains(&other.name));
    writers.filter(is_on_cluster).find(may_cure).map(|other| &other.name)
}

fn is_service(kind: &GroupKind) -> bool {
    kind.pair() == ("", "Service")
}

fn is_taken(refusal: &Refusal) -> bool {
    refusal.message.contains("already allocated")
}

fn is_waiting_for(refusal: &Refusal, allocations: &BTreeSet<String>) -> bool {
    is_taken(refusal) && allocations.iter().any(|allocation| mentions(refusal, allocation))
}

/// The node ports and addresses that these Services give up. One may first need what another gives up.
fn freed(mut services: Vec<&Compared>) -> BTreeSet<String> {
    let mut freed = BTreeSet::new();
    let can_go = |(_, comparison): &Compared, freed: &BTreeSet<String>| {
        comparison.recreatable || comparison.refusal.as_ref().is_none_or(|it| is_waiting_for(it, freed))
    };
    while let Some(index) = services.iter().position(|service| can_go(service, &freed)) {
        let (_, comparison) = services.swap_remove(index);
        let [before, after] = [&comparison.before, &comparison.after]
            .map(|form| allocations(&form.as_ref().map(Shown::to_value).unwrap_or_default()));
        freed.extend(before.difference(&after).cloned());
    }
    freed
}

fn allocations(service: &Value) -> BTreeSet<String> {
    let spec = &service["spec"];
    let ports = spec["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
    let ports = ports.chain([&spec["healthCheckNodePort"]]).filter_map(Value::as_u64);
    let addresses = spec["clusterIPs"].as_array().into_iter().flatten().chain([&spec["clusterIP"]]);
    ports.map(|port| port.to_string()).chain(addresses.filter_map(Value::as_str).map(str::to_owned)).collect()
}

/// Whether admission has refused one object for what `other` is now, or for its absence.
fn is_judged_by(policy: &Policy, refused: &DesiredObject, refusal: &Refusal, other: &Object) -> bool {
    let says_kind = refusal.message.to_lowercase().contains(&other.kind.kind.to_lowercase());
    let is_namesake = other.kind == refused.object.kind && other.name == refused.object.name;
    let is_class = other.kind.pair() == ("storage.k8s.io", "StorageClass");
    let is_parameter = || {
        let bindings = policy.desired_state.objects.iter().filter(|object| {
            &*object.kind.kind == "ValidatingAdmissionPolicyBinding" && mentions(refusal, &object.name)
        });
        bindings.map(|binding| binding.to_value()).any(|it| it["spec"]["paramRef"]["name"] == *other.name)
    };
    // The refusal to grow a claim does not say which its class is.
    (says_kind && !is_namesake && (is_class || mentions(refusal, &other.name))) || is_parameter()
}

fn mentions(refusal: &Refusal, word: &str) -> bool {
    let words = refusal.message.split(|c: char| !c.is_alphanumeric() && !"-.:".contains(c));
    words.map(|word| word.trim_end_matches(['.', ':'])).any(|found| found == word)
}
