//! The harness itself: other tests mean something only if these pass.

mod fault_proxy;
mod plane;
mod servers;
