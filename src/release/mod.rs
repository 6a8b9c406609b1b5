//! The Release spec, finding releases in a tree, and their graph.

mod document;
mod extends;
mod finder;
mod graph;
mod source_identity;
mod spec;
mod target_path;
#[cfg(test)]
mod tests;
mod validate;
pub mod variables;

pub use document::{is_release_file, schema, unknown};
pub use extends::UnreadBases;
pub use finder::{Broken, Error, Finder, Found};
pub use source_identity::{Commit, Identity, Resolved};
pub use spec::*;
pub use target_path::TargetPath;
pub use validate::{exclusions, has_credentials, is_helm_name};
