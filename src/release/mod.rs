//! The Release spec, finding releases in a tree, and their graph.

mod expression;
mod spec;

pub use expression::{EvalError, Expression};
pub use spec::*;
