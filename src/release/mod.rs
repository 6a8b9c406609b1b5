//! The Release spec, finding releases in a tree, and their graph.

mod document;
mod expression;
mod finder;
mod graph;
mod spec;
#[cfg(test)]
mod tests;
mod validate;

pub use document::{is_release_file, schema, unknown};
pub use expression::Expression;
pub use finder::{Broken, Error, Finder, Found};
pub use spec::*;
pub use validate::{exclusions, has_credentials};
