//! The permission to write, which expires unless the Lease is renewed.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const RENEWAL_GRACE: Duration = Duration::from_secs(10);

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

    /// Whether a write may be sent. If the permission expired but was not closed, waits for a late renewal.
    pub async fn allows_write(&self) -> bool {
        let give_up = Instant::now() + RENEWAL_GRACE;
        loop {
            match *self.0.lock() {
                Some(end) if Instant::now() < end => return true,
                Some(_) if Instant::now() < give_up => {}
                _ => return false,
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_for_a_late_renewal_and_for_no_other() {
        let fence = Fence::default();
        assert!(!fence.allows_write().await);

        fence.open_until(Instant::now());
        let renew = async {
            sleep(RENEWAL_GRACE / 2).await;
            fence.open_until(Instant::now() + Duration::from_secs(1));
        };
        assert!(tokio::join!(fence.allows_write(), renew).0);

        sleep(Duration::from_secs(1)).await;
        assert!(!fence.allows_write().await);
    }
}
