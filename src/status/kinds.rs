//! The two kinds of status object, and how their objects are named.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary};
use crate::{
    cluster::Resource,
    config::{ReleaseId, RepositoryName, UnitName},
    manifest::Live,
};

pub fn release_resource() -> Arc<Resource> {
    Resource::namespaced("moorline.dev/v1", "Release", "releases")
}

pub fn repository_resource() -> Arc<Resource> {
    Resource::namespaced("moorline.dev/v1", "Repository", "repositories")
}

/// A status object as last read or written.
#[derive(Clone, Debug, Default)]
pub struct StatusObject<Summary, Status> {
    pub summary: Summary,
    pub status: Status,
    /// The object's UID and generation; `None` if the cluster does not have it.
    pub(super) stored: Option<(String, u64)>,
}

pub type ReleaseObject = StatusObject<ReleaseSummary, ReleaseStatus>;
pub type RepositoryObject = StatusObject<RepositorySummary, RepositoryStatus>;

impl<Summary: Default + DeserializeOwned, Status: Default + DeserializeOwned> StatusObject<Summary, Status> {
    pub fn new(summary: Summary, status: Status) -> Self {
        Self { summary, status, stored: None }
    }

    /// Anyone may have edited the object, so a part that does not parse counts as empty.
    pub(super) fn read(live: &Live) -> Self {
        Self {
            summary: Summary::deserialize(&live.0["spec"]).unwrap_or_default(),
            status: Status::deserialize(&live.0["status"]).unwrap_or_default(),
            stored: Some(uid_and_generation(live)),
        }
    }
}

pub(super) fn uid_and_generation(live: &Live) -> (String, u64) {
    (live.uid().to_owned(), live.metadata()["generation"].as_u64().unwrap_or(1))
}

pub fn release_object_name(repository: &RepositoryName, release: &UnitName) -> String {
    format!("{repository}.{}", release.dotted())
}

/// What differs between listing or watching `Release` objects and `Repository` objects.
pub trait StatusKind: Clone {
    type Name: Ord + Clone;

    fn resource() -> Arc<Resource>;

    /// `None` for an object whose name moorline would not have written.
    fn name(live: &Live) -> Option<Self::Name>;

    fn parse(live: Live) -> Self;
}

impl StatusKind for ReleaseObject {
    type Name = ReleaseId;

    fn resource() -> Arc<Resource> {
        release_resource()
    }

    fn name(live: &Live) -> Option<ReleaseId> {
        live.name().replacen('.', "/", 1).replacen('.', "@", 1).parse().ok()
    }

    fn parse(live: Live) -> Self {
        Self::read(&live)
    }
}

impl StatusKind for RepositoryObject {
    type Name = RepositoryName;

    fn resource() -> Arc<Resource> {
        repository_resource()
    }

    fn name(live: &Live) -> Option<RepositoryName> {
        live.name().parse().ok()
    }

    fn parse(live: Live) -> Self {
        Self::read(&live)
    }
}
