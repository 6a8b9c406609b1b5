//! Ctrl-C and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::plan::Severity;

/// From now on the first signal cancels the token, so that work can wind down. A second ends the process.
pub fn stop_token() -> Result<CancellationToken, Error> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Start)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Start)?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Some(()) = interrupt.recv() => {}
                Some(()) = terminate.recv() => {}
                else => return,
            }
            if stop.is_cancelled() {
                std::process::exit(Severity::Error as i32);
            }
            tracing::warn!("stopping; a second signal ends the process at once");
            stop.cancel();
        }
    });
    Ok(token)
}

/// Runs work that writes nothing until a signal comes. Dropping it ends the renderers and removes their
/// temporary files.
pub async fn until_stopped<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    stop_token()?.run_until_cancelled(work).await.unwrap_or(Err(Error::Interrupted))
}
