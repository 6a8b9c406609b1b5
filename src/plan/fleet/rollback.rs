//! Where each unit goes when a release is rolled back and no revision is named.

use crate::config::UnitName;

#[derive(Clone, Copy)]
pub struct RollbackChoice {
    pub last_good: Option<u32>,
    pub in_force: Option<u32>,
    /// The rollout has not reached it.
    pub is_behind: bool,
}

/// A unit that the rollout has not reached is where the others are going, so it is pinned there. So is one
/// with nothing to go back to. Empty if no unit can go back.
pub fn rollback_targets(units: &[(UnitName, RollbackChoice)]) -> Vec<(UnitName, u32)> {
    let has_begun = units.iter().any(|(_, unit)| !unit.is_behind);
    let earlier = |unit: &RollbackChoice| unit.last_good.filter(|_| !(has_begun && unit.is_behind));
    if units.iter().all(|(_, unit)| earlier(unit).is_none()) {
        return Vec::new();
    }
    units.iter().filter_map(|(name, unit)| Some((name.clone(), earlier(unit).or(unit.in_force)?))).collect()
}
