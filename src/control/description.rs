//! What `approve` and `rollback` need of a release's record. It holds nothing of any manifest.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    config::UnitName,
    manifest::Digest,
    plan::{HoldReason, ObjectRef, Record, RevisionSummary, RollbackChoice, approval_digest},
};

/// Leaves room for the other fields within an answer's JSON.
const PAGE_BYTES: usize = 30_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// Where a rollback goes by default.
    pub last_good: Option<u32>,
    /// A digest of all the holds, so that an approval covers these and no others.
    pub seen: Digest,
    /// How many holds there are. A page lists fewer.
    pub held: usize,
    pub holds: Vec<DescribedHold>,
    /// A whole revision waits for approval.
    #[serde(default)]
    pub holds_revision: bool,
    #[serde(default)]
    pub in_force: Option<u32>,
    /// It is pinned, or its fleet's rollout has not reached it.
    #[serde(default)]
    pub is_behind: bool,
    #[serde(default)]
    pub revisions: Vec<RevisionSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DescribedHold {
    /// Commands and daemons of other versions know this field as `place`.
    #[serde(rename = "place")]
    pub object_ref: ObjectRef,
    pub api_version: Arc<str>,
    pub reason: HoldReason,
}

impl Description {
    pub fn new(record: &Record) -> Self {
        let holds = record.holds.iter().map(|(object_ref, hold)| DescribedHold {
            object_ref: object_ref.clone(),
            api_version: hold.api_version.clone(),
            reason: hold.reason.clone(),
        });
        let last_good = record.last_good().map(|revision| revision.number);
        Self {
            last_good,
            seen: approval_digest(record),
            held: record.holds.len(),
            holds: holds.collect(),
            holds_revision: record.awaits_approval().is_some(),
            in_force: record.in_force().map(|revision| revision.number),
            is_behind: record.wanted.is_some() || record.pin.is_some(),
            revisions: record.revisions.iter().map(RevisionSummary::of).collect(),
        }
    }

    pub fn rollback_choice(self, unit: UnitName) -> RollbackChoice {
        let Self { last_good, in_force, is_behind, revisions, .. } = self;
        RollbackChoice { unit, last_good, in_force, is_behind, revisions }
    }

    /// Keeps as many holds as fit in one answer, after the first `skip`.
    pub fn page(self, skip: usize) -> Self {
        let mut bytes = 0;
        let fits = |hold: &DescribedHold| {
            let is_first = bytes == 0;
            bytes += json!(hold).to_string().len() + 1;
            is_first || bytes <= PAGE_BYTES
        };
        Self { holds: self.holds.into_iter().skip(skip).take_while(fits).collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_s_object_is_read_from_the_field_place() {
        let error = serde_json::from_value::<DescribedHold>(json!({})).unwrap_err();
        assert_eq!(error.to_string(), "missing field `place`");
    }
}
