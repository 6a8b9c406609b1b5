//! The permission to write, which runs out by itself unless the Lease is renewed.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Starts closed.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn open_until(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    pub fn close(&self) {
        *self.0.lock() = None;
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().is_some_and(|end| Instant::now() < end)
    }
}
