//! Leader election for one repository: acquire its Lease, run it, release the Lease, and start again.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Daemon, Repository, rounds, status_events};
use crate::{
    cluster::Fence,
    config::Backoff,
    state::{self, Holder, Lease, LeaseGuard, WaitPolicy},
    sync,
};

/// How long requests under way may take to finish. It leaves room within a Pod's default 30 s.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);
/// An attempt that lasted this long resets the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// Acquiring a free Lease takes less than this, so after it another process probably holds the Lease.
const STANDBY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    State(#[from] state::Error),
    #[error(transparent)]
    Status(#[from] crate::status::Error),
    #[error(transparent)]
    Sync(#[from] sync::Error),
    #[error("a bug in moorline ended a task, so the repository starts afresh: {0}")]
    Panic(#[from] tokio::task::JoinError),
    #[error("requests under way did not finish in time, so the Lease is left to run out")]
    ShutdownTimeout,
}

pub async fn run(daemon: Arc<Daemon>, repository: Arc<Repository>) {
    let (home, instance, name) = (&daemon.services.home, &daemon.services.instance, &repository.name);
    // Every attempt uses the same identity, so that a late handover still names this replica.
    let lease = Lease::new(home, instance, name, Holder::Daemon);
    let (mut backoff, mut recheck_after) = (Backoff::default(), None);
    while !repository.stop.is_cancelled() {
        let started = Instant::now();
        let attempt = acquire_and_run(daemon.clone(), repository.clone(), lease.clone(), recheck_after);
        let ended = tokio::spawn(attempt).await.unwrap_or_else(|panic| Err(panic.into()));
        if started.elapsed() > STABLE_AFTER {
            backoff.reset();
        }
        if let Err(error) = ended {
            daemon.reporter.set_problem(name, Some(error.to_string()));
            recheck_after = Some(Instant::now());
            repository.stop.run_until_cancelled(sleep(backoff.next())).await;
        }
    }
}

async fn acquire_and_run(
    daemon: Arc<Daemon>,
    repository: Arc<Repository>,
    lease: Arc<Lease>,
    recheck_after: Option<Instant>,
) -> Result<(), Error> {
    let (name, stop) = (&repository.name, repository.stop.child_token());
    if daemon.options.flags.preview {
        return run_rounds(&daemon, &repository, None, &stop).await;
    }
    let acquire = async {
        daemon.prepare(recheck_after).await?;
        Ok::<_, Error>(tokio::select! {
            held = lease.acquire(WaitPolicy::Forever) => held,
            held = borrow_when_wanted(&lease, &repository) => Ok(held),
            never = stand_by(&daemon, &repository, &lease) => never,
        }?)
    };
    let Some(held) = stop.run_until_cancelled(acquire).await.transpose()? else { return Ok(()) };
    tracing::info!(repository = %name, "took the Lease");
    let stop_when_lease_ends = async {
        tokio::select! {
            () = held.lost.cancelled() => tracing::warn!(repository = %name, "lost the Lease"),
            () = held.borrow_requested.cancelled() => tracing::info!(repository = %name, "handing the Lease over"),
        }
        stop.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = run_rounds(&daemon, &repository, Some(held.fence.clone()), &stop) => ended,
        never = stop_when_lease_ends => never,
    };
    if !matches!(ended, Err(Error::ShutdownTimeout)) {
        held.release().await;
    }
    ended
}

/// Asks the holder for the Lease while `wants_lease` is set. It runs beside the plain `acquire`, so that it
/// does not reset that one's timer for a dead holder's Lease to expire.
async fn borrow_when_wanted(lease: &Arc<Lease>, repository: &Repository) -> LeaseGuard {
    let mut wants_lease = repository.wants_lease.subscribe();
    loop {
        drop(wants_lease.wait_for(|wants_lease| *wants_lease).await);
        let withdrawn = async { drop(wants_lease.wait_for(|wants_lease| !*wants_lease).await) };
        tokio::select! {
            borrowed = lease.acquire(WaitPolicy::Borrow) => match borrowed {
                Ok(held) => return held,
                Err(_) => sleep(STABLE_AFTER).await,
            },
            () = withdrawn => {}
        }
    }
}

/// Forwards fetch triggers to the replica that holds the Lease, since a webhook can reach any replica.
async fn stand_by<Never>(daemon: &Daemon, repository: &Repository, lease: &Lease) -> Never {
    sleep(STANDBY_DELAY).await;
    // The delay may be a slow cluster, so check that another daemon really holds the Lease.
    while !lease.has_daemon().await.unwrap_or(false) {
        sleep(5 * STANDBY_DELAY).await;
    }
    daemon.reporter.set_problem(&repository.name, None);
    tracing::info!(repository = %repository.name, "standing by for the Lease");
    loop {
        repository.fetch_trigger.notified().await;
        if let Err(error) = status_events::forward_fetch_trigger(daemon, &repository.name).await {
            tracing::warn!(repository = %repository.name, %error, "cannot pass a webhook on");
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Runs the rounds in their own task, so that the Lease is released after a panic too.
async fn run_rounds(
    daemon: &Arc<Daemon>,
    repository: &Arc<Repository>,
    fence: Option<Fence>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let rounds = rounds::run(daemon.clone(), repository.clone(), fence, stop.clone());
    let rounds = AbortOnDropHandle::new(tokio::spawn(rounds));
    let overdue = async {
        stop.cancelled().await;
        sleep(SHUTDOWN_TIMEOUT).await;
    };
    let ended = tokio::select! {
        ended = rounds => ended.unwrap_or_else(|panic| Err(panic.into())),
        () = overdue => Err(Error::ShutdownTimeout),
    };
    stop.cancel();
    daemon.overview.clear_session(&repository.name);
    ended
}
