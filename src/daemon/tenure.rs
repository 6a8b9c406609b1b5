//! One repository's life in the daemon: contend for its Lease, run it, let go, and contend again.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Daemon, Repository, backoff::Backoff, rounds, sightings};
use crate::{
    cluster::Fence,
    state::{self, Held, Holder, Lease, Patience},
    sync,
};

/// How long requests under way may take to finish. It leaves room within a Pod's default 30 s.
const WINDING_DOWN: Duration = Duration::from_secs(15);
/// A tenure that lasted this long did not fail for the reason the one before did.
const STEADY: Duration = Duration::from_secs(30);
/// A free Lease is taken well within this.
const STANDING_BY: Duration = Duration::from_secs(1);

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
    Stuck,
}

pub async fn run(daemon: Arc<Daemon>, repository: Arc<Repository>) {
    let (home, instance, name) = (&daemon.services.home, &daemon.services.instance, &repository.name);
    // One identity throughout, so that a Lease that is handed over late still finds us.
    let lease = Lease::new(home, instance, name, Holder::Daemon);
    let (mut backoff, mut doubted) = (Backoff::default(), None);
    while !repository.stop.is_cancelled() {
        let started = Instant::now();
        let tenure = serve(daemon.clone(), repository.clone(), lease.clone(), doubted);
        let ended = tokio::spawn(tenure).await.unwrap_or_else(|panic| Err(panic.into()));
        if started.elapsed() > STEADY {
            backoff.reset();
        }
        if let Err(error) = ended {
            daemon.reporter.set_problem(name, Some(error.to_string()));
            doubted = Some(Instant::now());
            repository.stop.run_until_cancelled(sleep(backoff.next())).await;
        }
    }
}

async fn serve(
    daemon: Arc<Daemon>,
    repository: Arc<Repository>,
    lease: Arc<Lease>,
    doubted: Option<Instant>,
) -> Result<(), Error> {
    let (name, stop) = (&repository.name, repository.stop.child_token());
    if daemon.options.preview {
        return work(&daemon, &repository, None, &stop).await;
    }
    let contend = async {
        daemon.prepare(doubted).await?;
        Ok::<_, Error>(tokio::select! {
            held = lease.acquire(Patience::Endless) => held,
            held = borrow_when_coveted(&lease, &repository) => Ok(held),
            never = stand_by(&daemon, &repository, &lease) => never,
        }?)
    };
    let Some(held) = stop.run_until_cancelled(contend).await.transpose()? else { return Ok(()) };
    tracing::info!(repository = %name, "took the Lease");
    let yield_on_demand = async {
        tokio::select! {
            () = held.lost.cancelled() => tracing::warn!(repository = %name, "lost the Lease"),
            () = held.wanted.cancelled() => tracing::info!(repository = %name, "handing the Lease over"),
        }
        stop.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = work(&daemon, &repository, Some(held.fence.clone()), &stop) => ended,
        never = yield_on_demand => never,
    };
    if !matches!(ended, Err(Error::Stuck)) {
        held.release().await;
    }
    ended
}

/// Runs beside the plain wait for the Lease, whose count towards a dead holder's expiry it must not reset.
async fn borrow_when_coveted(lease: &Arc<Lease>, repository: &Repository) -> Held {
    let mut coveted = repository.is_coveted.subscribe();
    loop {
        drop(coveted.wait_for(|coveted| *coveted).await);
        let withdrawn = async { drop(coveted.wait_for(|coveted| !*coveted).await) };
        tokio::select! {
            borrowed = lease.acquire(Patience::Borrow) => match borrowed {
                Ok(held) => return held,
                Err(_) => sleep(STEADY).await,
            },
            () = withdrawn => {}
        }
    }
}

/// A webhook can land on any replica, so this passes it on to the one that holds the Lease.
async fn stand_by<Never>(daemon: &Daemon, repository: &Repository, lease: &Lease) -> Never {
    sleep(STANDING_BY).await;
    // A cluster that is slow to answer is not a Lease that is taken.
    while !lease.has_daemon().await.unwrap_or(false) {
        sleep(5 * STANDING_BY).await;
    }
    daemon.reporter.set_problem(&repository.name, None);
    tracing::info!(repository = %repository.name, "standing by for the Lease");
    loop {
        repository.prompt.notified().await;
        if let Err(error) = sightings::relay_prompt(daemon, &repository.name).await {
            tracing::warn!(repository = %repository.name, %error, "cannot pass a webhook on");
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// In a task of its own, so that the Lease is freed after a panic too.
async fn work(
    daemon: &Arc<Daemon>,
    repository: &Arc<Repository>,
    fence: Option<Fence>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let rounds = rounds::run(daemon.clone(), repository.clone(), fence, stop.clone());
    let rounds = AbortOnDropHandle::new(tokio::spawn(rounds));
    let overdue = async {
        stop.cancelled().await;
        sleep(WINDING_DOWN).await;
    };
    let ended = tokio::select! {
        ended = rounds => ended.unwrap_or_else(|panic| Err(panic.into())),
        () = overdue => Err(Error::Stuck),
    };
    stop.cancel();
    daemon.overview.vacate(&repository.name);
    ended
}
