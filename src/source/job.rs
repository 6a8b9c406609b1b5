//! Blocking work with a deadline, which stops when nobody waits for it any more.

use std::time::{Duration, Instant};

use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

use super::Error;

/// For making a connection.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a server that says nothing.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
/// For a small answer, such as a list of refs, however steadily it trickles.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// For a whole download.
pub const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Job {
    pub runtime: Handle,
    pub abandoned: CancellationToken,
    pub deadline: Instant,
}

impl Job {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, abandoned: CancellationToken::new(), deadline: Instant::now() + TOTAL_TIMEOUT }
    }

    pub fn is_over(&self) -> bool {
        self.abandoned.is_cancelled() || Instant::now() > self.deadline
    }
}

/// Uses a thread of its own: the runtime would wait for one of its pool before it let the process end.
pub async fn run<T: Send + 'static>(
    url: String,
    work: impl FnOnce(&Job) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let job = Job::new(Handle::current());
    let _abandon_on_drop = job.abandoned.clone().drop_guard();
    let (sender, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().name("source".to_owned());
    thread.spawn(move || drop(sender.send(work(&job)))).map_err(|_| Error::Interrupted(url.clone()))?;
    match tokio::time::timeout(TOTAL_TIMEOUT, outcome).await {
        Ok(outcome) => outcome.map_err(|_| Error::Interrupted(url))?,
        Err(_) => Err(Error::TimedOut(url)),
    }
}
