//! What people ask of a release, and its way to the repository's writer.

mod choices;
mod description;
mod fetch;
pub mod mailbox;
mod outage;
mod requests;

pub use choices::{ApprovalChoice, rollback_request};
pub use description::{DescribedHold, Description};
pub use fetch::ask_to_fetch;
pub use outage::daemon_outage;
pub use requests::{carry_out, repositories_to_resume, store_request};
