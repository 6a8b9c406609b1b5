//! From what is wanted, observed and owned to steps. No I/O, no async.

mod additions;
mod body;
mod comparison;
mod fields;
mod hold;
mod inventory;
mod outcome;
mod overwrites;
mod ownership;
mod previous_release;
mod reasons;
mod record;
mod restart;
mod shown;
mod siblings;
mod stage;
mod stale;
mod step;
#[cfg(test)]
mod tests;
mod unchangeable;
mod unverified;
mod writes;

pub use additions::{additions, injected_bundles};
pub use body::{DesiredObject, carry};
pub use comparison::{Comparison, DryRun, Preparation};
pub use fields::FieldChange;
pub use hold::{Approval, Hold, HoldReason, Holds, some_of};
pub use inventory::{Entry, EntryState, Inventory, ObjectRef};
pub use outcome::{Health, Outcome, Phase, Severity};
pub use ownership::Leftovers;
pub use previous_release::PreviousRelease;
pub use reasons::{Activity, Failure, Gate, Part, Unhealthy, Wait};
pub use record::{
    Follows, Pin, Record, Removal, RepositoryRecord, Revision, RevisionOutcome, Rollout, RolloutState,
    Suspension,
};
pub use restart::restarts;
pub use shown::{Shown, scrub, scrub_values};
pub use siblings::{DesiredState, LookalikeRules, Sibling, Siblings, Target, Unrendered};
pub use stage::{Stage, removal_order};
pub use stale::{
    Contents, PruneCause, PruneDecision, PrunePolicy, Stale, StaleWait, decide_prune, holds_data,
    is_from_crds_folder, is_mass_delete, may_own_claims,
};
pub use step::{Action, Cause, Step};
pub use unchangeable::unchangeable;
pub use unverified::{Unverified, crd_scope};
pub use writes::{Drift, Plan, Policy, Rejection, Write, plan};
