//! What git says a release should be, and when an earlier render stands in for a new one.

use std::sync::Arc;

use super::{DesiredState, Record, Revision, Target};
use crate::{
    config::ReleaseName,
    manifest::{Digest, HelmOperation, Objects},
    release::{Release, Resolved},
};

/// A render that may become a revision.
#[derive(Clone)]
pub struct Candidate {
    pub desired_state: DesiredState,
    /// Of all that the render depends on.
    pub inputs: Digest,
    pub source: Option<Resolved>,
    pub operation: HelmOperation,
    pub warnings: Vec<String>,
    /// A chart may render otherwise once the cluster serves more.
    pub has_chart: bool,
    /// Its chart calls `lookup`, so equal inputs may render otherwise once the cluster has changed.
    pub looks_up: bool,
}

pub struct RenderRequest {
    pub release: Arc<Release>,
    pub target: Target,
    /// Helm's own record of the release can still turn an install into an upgrade.
    pub operation: HelmOperation,
    /// The version to keep while it fits the range.
    pub recorded: Option<Resolved>,
    /// The stored revisions that may be reused, best first, each with its release.
    pub(super) reusable: Vec<(ReleaseName, Revision)>,
    pub(super) unrecorded: Option<Candidate>,
}

pub enum Reuse<'a> {
    Stored { release: &'a ReleaseName, revision: &'a Revision },
    Unrecorded(&'a Objects, HelmOperation),
}

impl RenderRequest {
    /// Rendering equal inputs again would give a chart's random password a new value.
    pub fn reuse(&self, inputs: Digest) -> Option<Reuse<'_>> {
        if let Some((release, revision)) = self.reusable.iter().find(|(_, it)| it.inputs == inputs) {
            return Some(Reuse::Stored { release, revision });
        }
        let known = self.unrecorded.as_ref().filter(|known| known.inputs == inputs && !known.looks_up)?;
        let is_outdated =
            known.operation == HelmOperation::Install && self.operation == HelmOperation::Upgrade;
        (!is_outdated).then_some(Reuse::Unrecorded(&known.desired_state.objects, known.operation))
    }
}

/// Newest first. What a chart rendered for its first install does not serve a later revert.
pub(super) fn reusable_revisions(
    record: &Record,
    operation: HelmOperation,
) -> impl Iterator<Item = &Revision> {
    let current = [record.in_force(), record.revisions.last()].map(|revision| revision.map(|it| it.number));
    let serves = move |revision: &&Revision| {
        revision.operation == operation || current.contains(&Some(revision.number))
    };
    record.revisions.iter().rev().filter(serves)
}
