//! A switch that makes a server accept requests and answer none.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Stall(watch::Sender<bool>);

impl Stall {
    /// Turning it off lets the requests that were held go on.
    pub fn set(&self, stalled: bool) {
        self.0.send_replace(stalled);
    }

    pub async fn passed(&self) {
        let _ = self.0.subscribe().wait_for(|stalled| !stalled).await;
    }
}
