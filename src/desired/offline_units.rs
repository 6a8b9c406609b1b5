//! The units that a render for display shows of each release.

use super::{Offline, OfflineRelease, Surroundings};
use crate::{
    config::{self, UnitName},
    plan::{Declared, place, place_on},
    release::Release,
};

pub(super) const NO_CLUSTERS: &str = "its clusters are unknown here, so it is rendered once, without their variables; \
                                      pass --config, and cluster Secrets with --assume";

/// Whether a unit is on a cluster that its release selects.
#[derive(Clone, Copy, PartialEq)]
pub enum Placed {
    OnCluster,
    /// It stands for all the units of a release whose clusters are unknown.
    Nowhere,
}

pub(super) fn units(
    release: &Release,
    policy: &config::Repository,
    surroundings: &Surroundings,
) -> Vec<(UnitName, Declared, Placed)> {
    let placement = place(release, policy, &surroundings.known_clusters);
    let may_have_more = placement.fleet.is_some() && !surroundings.knows_all_clusters;
    // To show nothing would pass for "nothing changes".
    if placement.units.is_empty() && may_have_more {
        let stand_in = place_on(release, None, policy, &surroundings.known_clusters);
        return vec![(UnitName::new(&release.name, None), stand_in, Placed::Nowhere)];
    }
    placement.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if may_have_more {
        tracing::warn!(
            "{}: the clusters of clustersFrom are left out; pass their Secrets with --assume",
            release.name
        );
    }
    placement.units.into_iter().map(|(name, declared)| (name, declared, Placed::OnCluster)).collect()
}

impl Offline {
    /// Gives a release whose clusters are unknown on this side those that it has on the other, or the
    /// comparison would show them as deleted.
    pub(super) fn place_like(&mut self, other: &Self) {
        let mut placed = Vec::new();
        for release in self.releases.extract_if(.., |release| release.placed == Placed::Nowhere) {
            let theirs = other.releases.iter().filter(|it| it.id.name.shares_release_with(&release.id.name));
            let like = |unit: &OfflineRelease| {
                let mut like = OfflineRelease { id: unit.id.clone(), placed: unit.placed, ..release.clone() };
                like.target.cluster.clone_from(&unit.target.cluster);
                like
            };
            let mut units: Vec<_> = theirs.map(like).collect();
            if units.is_empty() {
                units.push(release);
            }
            placed.append(&mut units);
        }
        self.releases.append(&mut placed);
    }

    /// Whether this side has the unit's release, but not on its cluster.
    pub fn deselects(&self, unit: &OfflineRelease) -> bool {
        let is_in_git = self.names.iter().any(|release| unit.id.name.is_of(release));
        let stays = |own: &OfflineRelease| {
            own.id.name.shares_release_with(&unit.id.name) && own.target.cluster == unit.target.cluster
        };
        is_in_git && self.release(&unit.id).is_none() && !self.releases.iter().any(stays)
    }
}
