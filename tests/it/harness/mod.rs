//! The harness itself: other tests mean something only if these pass.

mod plane;
