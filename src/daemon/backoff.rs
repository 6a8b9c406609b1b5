pub use crate::config::{Backoff, jittered};
