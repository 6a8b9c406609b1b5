//! Rejections that an earlier step of the same change may cure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::{
    Comparison, DesiredObject, DesiredState, ObjectRef, Policy, Stage, cures,
    shared_crds::{self, Left},
};
use crate::{
    config::UnitName,
    manifest::{GroupKind, Object, ObjectId, Refusal},
};

/// Why a step could not be checked beforehand. It is tried when its turn comes.
#[derive(Clone, Debug, PartialEq)]
pub enum Unverified {
    Namespace(Arc<str>),
    NewDefinition,
    ChangingDefinition,
    Webhook(String),
    Terminating,
    /// The change alters RBAC, quota or admission policy.
    Admission(String),
    /// The refusal is about another object, which changes too.
    OtherObject(String),
    /// As `OtherObject`, where another release makes that change.
    OtherRelease(UnitName, String),
    PrunesFirst(String),
    /// A release or an object that it depends on is not there yet.
    Dependency(String),
    /// Fields or bookkeeping on the live object stand in the way, and go first.
    Leftovers,
}

impl fmt::Display for Unverified {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Namespace(name) => write!(f, "Namespace {name} comes first"),
            Self::NewDefinition => f.write_str("its CRD comes first"),
            Self::ChangingDefinition => f.write_str("its CRD changes first"),
            Self::Webhook(message) => write!(f, "a webhook is unreachable: {message}"),
            Self::Terminating => f.write_str("the old object is still terminating"),
            Self::Admission(message) => write!(f, "RBAC, quota or admission policy changes first: {message}"),
            Self::OtherObject(message) => write!(f, "another object changes first: {message}"),
            Self::OtherRelease(release, message) => write!(f, "release {release} changes first: {message}"),
            Self::PrunesFirst(message) => write!(f, "stale objects are pruned first: {message}"),
            Self::Dependency(message) => write!(f, "its dependencies come first: {message}"),
            Self::Leftovers => f.write_str("what other managers left on it is cleared first"),
        }
    }
}

/// Whether a CRD's objects are namespaced.
pub fn crd_scope(crd: &Object) -> bool {
    crd.to_value()["spec"]["scope"] != "Cluster"
}

/// What the change does that bears on other steps.
pub(super) struct Prerequisites<'a> {
    policy: &'a Policy<'a>,
    comparisons: &'a [(DesiredObject, Comparison)],
    /// The objects of its chart's `crds/` that this release does not write.
    pub left: BTreeMap<&'a ObjectRef, Left>,
    changing_definitions: BTreeSet<&'a str>,
    changes_admission: bool,
}

impl<'a> Prerequisites<'a> {
    pub fn new(policy: &'a Policy<'a>, comparisons: &'a [(DesiredObject, Comparison)]) -> Self {
        let left = |(desired, comparison): &'a (DesiredObject, Comparison)| {
            Some((&desired.object_ref, shared_crds::left(policy, desired, comparison)?))
        };
        let left: BTreeMap<_, _> = comparisons.iter().filter_map(left).collect();
        let sound = |(desired, comparison): &&(DesiredObject, Comparison)| {
            !comparison.equal && comparison.refusal.is_none() && !left.contains_key(&desired.object_ref)
        };
        let changing = || comparisons.iter().filter(sound).map(|(desired, _)| &desired.object_ref.id);
        let admits = |kind: &GroupKind| {
            matches!(
                &*kind.group,
                "rbac.authorization.k8s.io" | "admissionregistration.k8s.io" | "scheduling.k8s.io"
            ) || matches!(kind.pair(), ("", "ResourceQuota" | "LimitRange" | "ServiceAccount" | "Namespace"))
        };
        Self {
            policy,
            changing_definitions: changing().filter(|id| id.kind.is_crd()).map(|id| &*id.name).collect(),
            changes_admission: changing().any(|id| admits(&id.kind)),
            comparisons,
            left,
        }
    }

    fn desired_states(&self) -> impl Iterator<Item = &DesiredState> {
        std::iter::once(self.policy.desired_state)
            .chain(self.policy.siblings.desired_states(&self.policy.desired_state.target.cluster))
    }

    /// Whether some release of the repository declares this Namespace.
    pub fn is_declared(&self, namespace: &str) -> bool {
        let object_ref = self.policy.desired_state.target.object_ref(ObjectId::of_namespace(namespace));
        self.desired_states().any(|desired_state| desired_state.wants(&object_ref))
    }

    /// Whether a missing namespace will be there in time.
    pub fn provides(&self, namespace: &str) -> bool {
        namespace == &*self.policy.desired_state.target.namespace || self.is_declared(namespace)
    }

    /// The release that takes over the shared CRD of this kind.
    fn next_definer(&self, kind: &GroupKind) -> Option<&UnitName> {
        let crd = self.policy.desired_state.definition(kind)?;
        self.left.iter().find_map(|(object_ref, left)| match left {
            Left::To(release) if object_ref.id.name == crd.name => Some(release),
            _ => None,
        })
    }

    pub fn for_unserved(&self, desired: &DesiredObject, why: &str) -> Option<Unverified> {
        let version = desired.object.api_version.rsplit('/').next().unwrap_or_default();
        let serves = |crd: &Arc<Object>| {
            let versions = crd.to_value()["spec"]["versions"].take();
            versions
                .as_array()
                .into_iter()
                .flatten()
                .any(|own| own["name"] == version && own["served"] != false)
        };
        if self
            .desired_states()
            .filter_map(|desired_state| desired_state.definition(&desired.object.kind))
            .any(serves)
        {
            return Some(Unverified::NewDefinition);
        }
        self.policy.awaits_dependencies.then(|| Unverified::Dependency(why.to_owned()))
    }

    pub fn for_refusal(
        &self,
        desired: &DesiredObject,
        comparison: &Comparison,
        refusal: &Refusal,
    ) -> Option<Unverified> {
        let (policy, message) = (self.policy, || refusal.to_string());
        let kind = &desired.object.kind;
        let provided = |namespace: &&Arc<str>| self.provides(namespace);
        let awaits_namespace = refusal.is_missing_namespace() || refusal.is_terminating_namespace();
        let definition_changes = || {
            !self.changing_definitions.is_empty()
                && policy
                    .desired_state
                    .definition(kind)
                    .is_some_and(|crd| self.changing_definitions.contains(&*crd.name))
        };
        let denied = refusal.code == 403
            || ["denied", "ValidatingAdmissionPolicy"].iter().any(|word| refusal.message.contains(word))
            || (refusal.is_absent() && Stage::of(kind) == Stage::Bindings);
        Some(match desired.object_ref.id.namespace.as_ref().filter(provided) {
            Some(namespace) if awaits_namespace => Unverified::Namespace(namespace.clone()),
            _ if refusal.is_unreachable_webhook() => Unverified::Webhook(message()),
            _ if comparison.preparation.migrate_versions => Unverified::Leftovers,
            _ if refusal.is_immutable() => return None,
            _ if cures::by_own_write(policy, self.comparisons, desired, refusal) => {
                Unverified::OtherObject(message())
            }
            _ if refusal.code == 422 && comparison.preparation.fold.is_some() => Unverified::Leftovers,
            _ if !kind.is_built_in() && definition_changes() => Unverified::ChangingDefinition,
            _ if denied && self.changes_admission => Unverified::Admission(message()),
            _ if policy.prunes_first && (denied || refusal.message.contains("already")) => {
                Unverified::PrunesFirst(message())
            }
            _ if policy.awaits_dependencies && (denied || awaits_namespace || !kind.is_built_in()) => {
                Unverified::Dependency(message())
            }
            _ => {
                let definer = self.next_definer(kind).filter(|_| refusal.is_invalid_object());
                let release = definer.or_else(|| cures::by_other_release(policy, desired, refusal))?;
                Unverified::OtherRelease(release.clone(), message())
            }
        })
    }
}
