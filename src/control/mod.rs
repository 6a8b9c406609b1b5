//! What people ask of a release, and its way to the repository's writer.

mod description;
pub mod mailbox;

pub use description::{DescribedHold, Description};
