//! What the other releases of a repository want and own.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Inventory, Place, StaleWait, Standing};
use crate::{
    config::{ClusterName, Namespace, ReleaseId, ReleaseName},
    manifest::{GroupKind, Object, ObjectId, Objects},
};

/// Where a release's objects go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub cluster: Option<ClusterName>,
    /// For objects that name none.
    pub namespace: Namespace,
}

impl Target {
    pub fn place(&self, id: ObjectId) -> Place {
        Place { cluster: self.cluster.clone(), id }
    }
}

/// Objects that a release wants. Asking needs no cluster, so one that is down holds up no other.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub target: Target,
    pub objects: Objects,
}

impl Claim {
    pub fn wants(&self, place: &Place) -> bool {
        self.target.cluster == place.cluster
            && self
                .objects
                .named(&place.id.name)
                .iter()
                .any(|object| object.is(&place.id, &self.target.namespace))
    }

    /// Whether it is wanted as an ordinary object, and not only as a hook.
    pub fn wants_for_good(&self, place: &Place) -> bool {
        let mut named = self.objects.named(&place.id.name).iter();
        named.any(|object| object.markers.hook.is_none() && object.is(&place.id, &self.target.namespace))
    }

    /// The CRD among its objects that defines `kind`.
    pub fn definition(&self, kind: &GroupKind) -> Option<&Arc<Object>> {
        let in_group = |crd: &&Arc<Object>| {
            crd.kind.is_crd() && crd.name.split_once('.').is_some_and(|(_, group)| group == &*kind.group)
        };
        // Reading a CRD is dear, and its plural nearly always starts like its kind.
        let mut candidates: Vec<_> = self.objects.iter().filter(in_group).collect();
        let stem: String = kind.kind.to_lowercase().chars().take(kind.kind.len().saturating_sub(1)).collect();
        candidates.sort_by_key(|crd| (!crd.name.starts_with(&stem), crd.name.len()));
        candidates.into_iter().find(|crd| crd.to_value()["spec"]["names"]["kind"] == *kind.kind)
    }
}

#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: ReleaseName,
    /// What git says, where that is known.
    pub claim: Option<Claim>,
    /// A suspension, a pin or an error keeps it as it is, so it also wants all that it has.
    pub frozen: bool,
    /// What it no longer wants stays in the cluster.
    pub keeps_all: bool,
    pub inventory: Arc<Inventory>,
}

impl Neighbour {
    pub fn wants(&self, place: &Place) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.wants(place)) || (self.frozen && self.owns(place))
    }

    pub fn owns(&self, place: &Place) -> bool {
        self.inventory.get(place).is_some_and(|entry| entry.standing != Standing::Leaving)
    }

    /// Whether it wants, and has not written yet, what may be `place` with a misspelt kind or
    /// apiVersion, or on the same cluster under another name.
    fn awaits_lookalike(&self, place: &Place, doubts: &Doubts) -> bool {
        self.claim.iter().any(|claim| {
            claim.objects.named(&place.id.name).iter().any(|object| {
                let namespace = object.namespace.as_deref().unwrap_or(&claim.target.namespace);
                let written = |namespace| {
                    let place =
                        claim.target.place(ObjectId::new(object.kind.clone(), namespace, &object.name));
                    self.inventory.get(&place).is_some_and(|entry| entry.standing != Standing::Intended)
                };
                let misspelt = || {
                    (object.kind.kind == place.id.kind.kind || object.kind.group == place.id.kind.group)
                        && !(doubts.served)(&object.kind)
                        && claim.definition(&object.kind).is_none()
                };
                let aliased = doubts.aliases && object.kind == place.id.kind;
                place.id.namespace.as_deref().is_none_or(|own| own == namespace)
                    && if claim.target.cluster == place.cluster { misspelt() } else { aliased }
                    && object.markers.hook.is_none()
                    && !written(Some(namespace))
                    && !written(None)
            })
        })
    }
}

/// What decides whether another release's new object may be a stale one in disguise.
#[derive(Clone, Copy)]
pub struct Doubts<'a> {
    /// A misspelt kind is never served.
    pub served: &'a (dyn Fn(&GroupKind) -> bool + Sync),
    /// Two names may be one cluster. Only the other release's write shows that, so a preview assumes not.
    pub aliases: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    pub others: Vec<Arc<Neighbour>>,
    /// A release, or a file, that fails to render: what it wants is unknown.
    pub unknown: Option<String>,
    pub never_rendered: Unrendered,
}

/// Whether a person can end the wait for releases that have never rendered.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Unrendered {
    /// There are none, or something else is unknown too.
    #[default]
    NotApprovable,
    /// They are all that is unknown.
    Approvable(Vec<ReleaseName>),
    /// They no longer count as unknown, for the deletes that were approved.
    Approved(Vec<ReleaseName>),
}

impl Neighbours {
    /// Why the deletes of `release` wait, if they do.
    pub fn unknown_to(&self, release: &ReleaseId) -> Option<StaleWait> {
        match &self.never_rendered {
            Unrendered::Approvable(releases) => {
                Some(StaleWait::NeverRendered { releases: releases.clone(), approve: release.clone() })
            }
            _ => self.unknown.clone().map(StaleWait::Unknown),
        }
    }

    pub fn wanting<'a>(&'a self, place: &'a Place) -> impl Iterator<Item = &'a Arc<Neighbour>> {
        self.others.iter().filter(move |other| other.wants(place))
    }

    /// The release that is to take `place` over, or may turn out to.
    pub fn heir<'a>(&'a self, place: &'a Place, doubts: &Doubts) -> Option<&'a Arc<Neighbour>> {
        self.wanting(place)
            .next()
            .or_else(|| self.others.iter().find(|other| other.awaits_lookalike(place, doubts)))
    }

    pub fn claims<'a>(&'a self, cluster: &'a Option<ClusterName>) -> impl Iterator<Item = &'a Claim> {
        self.others
            .iter()
            .flat_map(|other| &other.claim)
            .filter(move |claim| claim.target.cluster == *cluster)
    }
}
