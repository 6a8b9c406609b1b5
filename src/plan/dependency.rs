//! Whether what a release depends on is ready, and whether something still uses a release.

use std::fmt;

use super::{Cluster, Stored};
use crate::{
    config::{HealthCheck, ReleaseId, RepositoryName},
    health::{self, Verdict},
    manifest::{GroupKind, Live, Owner},
    release::{Dependency, ObjectDependency, Spec, UsedBy},
};

pub const NOT_READY: &str = "it is not Ready";

/// The releases in `dependsOn`, of any repository.
pub fn release_dependencies<'a>(
    repository: &'a RepositoryName,
    spec: &'a Spec,
) -> impl Iterator<Item = ReleaseId> + 'a {
    spec.depends_on.iter().filter_map(|dependency| match dependency {
        Dependency::Release(named) => Some(ReleaseId {
            repository: named.repository.as_ref().unwrap_or(repository).clone(),
            name: (&named.name).into(),
        }),
        Dependency::Object(_) => None,
    })
}

/// Why an object in `dependsOn` is not ready, if it is not. `check` is the user's for its kind.
pub fn unready_object(
    dependency: &ObjectDependency,
    check: Option<&HealthCheck>,
    live: Option<&Live>,
) -> Option<String> {
    let Some(live) = live else { return Some("it does not exist".to_owned()) };
    let Some(expression) = &dependency.ready else {
        let kind = GroupKind::of(&dependency.api_version, &dependency.kind);
        return match health::assess_with(check, &kind, live) {
            Verdict::Unreported => None,
            verdict => verdict.why().map(str::to_owned),
        };
    };
    match expression.test(&live.0) {
        Ok(true) => None,
        Ok(false) => Some(format!("`{expression}` is false")),
        Err(error) => Some(format!("`{expression}`: {error}")),
    }
}

/// Why a release of another repository is not Ready by its stored state, if it is not.
pub fn unready_release(stored: &Stored) -> Option<&'static str> {
    if stored.is_damaged {
        Some("its state cannot be read")
    } else if !stored.exists() {
        Some("it does not exist")
    } else {
        (!stored.record.is_ready()).then_some(NOT_READY)
    }
}

/// Whether an object holds up the uninstall of `release`.
pub fn is_user(used_by: &UsedBy, live: &Live, release: &Owner) -> bool {
    // An expression that cannot be evaluated is no proof that the object has stopped using it.
    let matches = used_by
        .filter
        .as_ref()
        .is_none_or(|filter| filter.test(&live.0).unwrap_or_else(|error| !error.is_absent_field()));
    matches && live.owner().as_ref() != Some(release)
}

/// A release of another repository that holds up an uninstall.
pub enum Dependant {
    /// With the cluster that it is on.
    Known(ReleaseId, Cluster),
    /// What it depends on is unknown.
    Unreadable(ReleaseId),
}

impl fmt::Display for Dependant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(id, _) => write!(f, "release {id}"),
            Self::Unreadable(id) => write!(f, "perhaps release {id}, whose state cannot be read"),
        }
    }
}
