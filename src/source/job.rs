//! Blocking work with a deadline, which is cancelled when its future is dropped.

use std::time::{Duration, Instant};

use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

use super::Error;

/// For making a connection.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a connection on which no data arrives.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// For the whole of a small response, such as a list of refs.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// For a whole download.
pub const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Job {
    pub runtime: Handle,
    pub cancelled: CancellationToken,
    pub deadline: Instant,
}

impl Job {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, cancelled: CancellationToken::new(), deadline: Instant::now() + TOTAL_TIMEOUT }
    }

    pub fn should_stop(&self) -> bool {
        self.cancelled.is_cancelled() || Instant::now() > self.deadline
    }
}

/// Uses its own thread, because tokio would wait for a `spawn_blocking` thread before the process could exit.
pub async fn run<T: Send + 'static>(
    url: String,
    work: impl FnOnce(&Job) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let job = Job::new(Handle::current());
    let _cancel_on_drop = job.cancelled.clone().drop_guard();
    let (sender, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().name("source".to_owned());
    thread.spawn(move || drop(sender.send(work(&job)))).map_err(|_| Error::Interrupted(url.clone()))?;
    match tokio::time::timeout(TOTAL_TIMEOUT, outcome).await {
        Ok(outcome) => outcome.map_err(|_| Error::Interrupted(url))?,
        Err(_) => Err(Error::TimedOut(url)),
    }
}
