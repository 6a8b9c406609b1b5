//! From what is wanted, observed and owned to steps. No I/O, no async.

mod additions;
mod body;
mod claims;
mod cure;
mod disposal;
mod fields;
mod finding;
mod hold;
mod inventory;
mod overwrites;
mod ownership;
mod previous_release;
mod restart;
mod rollout;
mod shown;
mod stage;
mod step;
#[cfg(test)]
mod tests;
mod unchangeable;

pub use additions::{additions, injected_bundles};
pub use body::{Wanted, carry};
pub use claims::{Claim, Doubts, Neighbour, Neighbours, Target, Unrendered};
pub use cure::{Unverified, crd_scope};
pub use disposal::{
    Contents, Disposal, PruneCause, PrunePolicy, Stale, StaleWait, dispose, holds_data, is_from_crds_folder,
    is_mass_delete, may_own_claims,
};
pub use fields::FieldChange;
pub use finding::{Finding, Preparation, Probe};
pub use hold::{Approval, Hold, HoldReason, Holds, some_of};
pub use inventory::{Entry, Inventory, Place, Standing};
pub use ownership::Leftovers;
pub use previous_release::PreviousRelease;
pub use restart::restarts;
pub use rollout::{Drift, Plan, Policy, Rejection, Write, plan};
pub use shown::{Shown, scrub, scrub_values};
pub use stage::{Stage, removal_order};
pub use step::{Action, Cause, Step};
pub use unchangeable::unchangeable;
