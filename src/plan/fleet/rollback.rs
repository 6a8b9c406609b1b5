//! Where each unit goes when a release is rolled back.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    config::{ReleaseId, UnitName},
    manifest::{Digest, Hasher},
    plan::Revision,
};

/// What tells whether the revisions of two units are one change, as each unit numbers its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSummary {
    pub number: u32,
    pub time: DateTime<Utc>,
    /// Of its commit and its source's version.
    pub origin: Digest,
    pub content: Digest,
}

#[derive(Clone)]
pub struct RollbackChoice {
    pub unit: UnitName,
    pub last_good: Option<u32>,
    pub in_force: Option<u32>,
    /// What git says for it is not in force.
    pub is_behind: bool,
    pub revisions: Vec<RevisionSummary>,
}

type Targets = Vec<(UnitName, u32)>;

impl RevisionSummary {
    pub fn of(revision: &Revision) -> Self {
        let origin = Hasher::default().add_json(&(&revision.commit.id, &revision.source)).finish();
        Self { number: revision.number, time: revision.time, origin, content: revision.content }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.origin == other.origin || self.content == other.content
    }
}

impl RollbackChoice {
    fn revision(&self, number: u32) -> Option<&RevisionSummary> {
        self.revisions.iter().find(|revision| revision.number == number)
    }

    /// The change that a rollback would undo: from its last good revision to the one in force.
    fn change(&self) -> Option<(&RevisionSummary, &RevisionSummary)> {
        self.revision(self.last_good?).zip(self.revision(self.in_force?))
    }

    fn shares_change_with(&self, other: &Self) -> bool {
        let Some(((from, to), (other_from, other_to))) = self.change().zip(other.change()) else {
            return false;
        };
        // A change in `valuesFrom` or `varsFrom` comes with no commit, and may reach some clusters only.
        to.is_like(other_to) && (from.origin == to.origin) == (other_from.origin == other_to.origin)
    }
}

/// `asked` is the revision that a person has named. An error is for that person.
pub fn rollback_targets(
    release: &ReleaseId,
    units: &[RollbackChoice],
    asked: Option<u32>,
) -> Result<Targets, String> {
    let targets = match (units, asked) {
        ([only], _) => asked.or(only.last_good).map(|revision| vec![(only.unit.clone(), revision)]),
        (_, Some(number)) => return same_on_all(release, units, number),
        (_, None) => before_latest_change(units),
    };
    targets.ok_or_else(|| {
        format!(
            "{release} has no earlier revision that was deployed; name one from `moorline history {release}`"
        )
    })
}

/// Only the units that got the fleet's latest change go back. The others are pinned where they are.
fn before_latest_change(units: &[RollbackChoice]) -> Option<Targets> {
    let has_begun = units.iter().any(|unit| !unit.is_behind && unit.in_force.is_some());
    let is_reached = |unit: &RollbackChoice| !(has_begun && unit.is_behind);
    let reached = units.iter().filter(|unit| is_reached(unit));
    let (_, latest) =
        reached.filter_map(|unit| Some((unit.change()?.1.time, unit))).max_by_key(|(time, _)| *time)?;
    let target = |unit: &RollbackChoice| {
        let goes_back = is_reached(unit) && unit.shares_change_with(latest);
        Some((unit.unit.clone(), if goes_back { unit.last_good? } else { unit.in_force? }))
    };
    Some(units.iter().filter_map(target).collect())
}

fn same_on_all(release: &ReleaseId, units: &[RollbackChoice], number: u32) -> Result<Targets, String> {
    let refusal = |why: String| {
        format!(
            "{why}; each unit numbers its own revisions, so name a unit from `moorline history {release}`"
        )
    };
    let mut found = Vec::<(&UnitName, &RevisionSummary)>::new();
    for choice in units.iter().filter(|unit| unit.in_force.is_some()) {
        let unit = &choice.unit;
        let own =
            choice.revision(number).ok_or_else(|| refusal(format!("{unit} has no revision {number}")))?;
        if let Some((other, _)) = found.iter().find(|(_, theirs)| !theirs.is_like(own)) {
            return Err(refusal(format!(
                "revision {number} of {unit} is another change than that of {other}"
            )));
        }
        found.push((unit, own));
    }
    if found.is_empty() {
        return Err(format!("{release} has no revision {number}"));
    }
    Ok(found.into_iter().map(|(unit, _)| (unit.clone(), number)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A unit with a revision of each of these commits, which are also their times. Its content is its own.
    fn unit(cluster: &str, commits: &[i64]) -> RollbackChoice {
        let revision = |(commit, number): (&i64, u32)| RevisionSummary {
            number,
            time: DateTime::from_timestamp(*commit, 0).unwrap(),
            origin: Digest::of(commit.to_string()),
            content: Digest::of(format!("{cluster} {number}")),
        };
        let count = commits.len() as u32;
        RollbackChoice {
            unit: format!("shop@{cluster}").parse().unwrap(),
            last_good: (count > 1).then(|| count - 1),
            in_force: (count > 0).then_some(count),
            is_behind: false,
            revisions: commits.iter().zip(1..).map(revision).collect(),
        }
    }

    fn behind(cluster: &str, commits: &[i64]) -> RollbackChoice {
        RollbackChoice { is_behind: true, ..unit(cluster, commits) }
    }

    fn targets(units: &[RollbackChoice], asked: Option<u32>) -> Result<Vec<u32>, String> {
        let targets = rollback_targets(&"deploy/shop".parse().unwrap(), units, asked)?;
        Ok(targets.into_iter().map(|(_, revision)| revision).collect())
    }

    #[test]
    fn only_the_units_that_got_the_latest_change_go_back() {
        let stopped = [unit("a", &[1, 2, 3]), behind("b", &[1, 2]), behind("new", &[2]), behind("none", &[])];
        assert_eq!(targets(&stopped, None).unwrap(), [2, 2, 1]);
        let of_one_cluster = [unit("a", &[1, 2]), unit("b", &[1, 2, 3])];
        assert_eq!(targets(&of_one_cluster, None).unwrap(), [2, 2]);
        let all_wait_for_a_fix = [behind("a", &[1, 2, 3]), behind("b", &[1, 2])];
        assert_eq!(targets(&all_wait_for_a_fix, None).unwrap(), [2, 2]);
        assert_eq!(targets(&[unit("a", &[1, 2, 4]), unit("b", &[1, 4])], None).unwrap(), [2, 1]);
        let nowhere = targets(&[unit("new", &[3]), behind("b", &[1, 2])], None);
        assert!(nowhere.unwrap_err().contains("no earlier revision"));
    }

    #[test]
    fn a_change_without_a_commit_is_not_taken_for_that_commit() {
        let mut changed = unit("a", &[1, 2, 2]);
        changed.revisions[2].time += chrono::TimeDelta::seconds(1);
        assert_eq!(targets(&[changed, unit("b", &[1, 2])], None).unwrap(), [2, 2]);
    }

    #[test]
    fn equal_content_is_one_change_though_a_cluster_got_it_at_a_later_commit() {
        let (first, mut late) = (unit("a", &[1, 2]), unit("b", &[1, 3]));
        late.revisions[1].content = first.revisions[1].content;
        assert_eq!(targets(&[first, late], None).unwrap(), [1, 1]);
    }

    #[test]
    fn a_number_must_mean_the_same_on_every_unit() {
        let units = [unit("a", &[1, 2, 3]), unit("b", &[1, 3])];
        assert_eq!(targets(&units, Some(1)).unwrap(), [1, 1]);
        assert!(
            targets(&units, Some(2)).unwrap_err().contains("of shop@b is another change than that of shop@a")
        );
        assert!(targets(&units, Some(3)).unwrap_err().contains("shop@b has no revision 3"));
        assert_eq!(targets(&units[..1], Some(2)).unwrap(), [2]);
    }
}
