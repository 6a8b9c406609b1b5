//! Running one release's passes, one at a time, across rounds.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::Daemon;
use crate::{
    config::UnitName,
    plan::Outcome,
    sync::{Round, Session},
};

/// After a pass, the worker pauses for as long as it took, up to this. That limits its CPU use when events
/// come fast.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Worker {
    release: UnitName,
    /// Held while a round's passes run. A round that is superseded while it waits for this runs no pass.
    running: tokio::sync::Mutex<()>,
    status_was_deleted: AtomicBool,
    /// Requests that wait for the outcome of a pass.
    waiters: Mutex<Vec<Waiter>>,
}

struct Waiter {
    /// The first round whose outcome counts.
    first_round: u64,
    sender: oneshot::Sender<Outcome>,
}

impl Worker {
    pub fn new(release: &UnitName) -> Arc<Self> {
        Arc::new(Self {
            release: release.clone(),
            running: ().into(),
            status_was_deleted: false.into(),
            waiters: Mutex::default(),
        })
    }

    /// Runs passes until the round is superseded.
    pub async fn run(
        self: Arc<Self>,
        daemon: Arc<Daemon>,
        session: Arc<Session>,
        round: Arc<Round>,
        round_number: u64,
    ) {
        let Some(_running) = round.superseded.run_until_cancelled(self.running.lock()).await else { return };
        while !round.superseded.is_cancelled() {
            if self.status_was_deleted.swap(false, Ordering::Relaxed) {
                session.status_writer.note_deleted(Some(&self.release));
            }
            let started = Instant::now();
            let passed = session.pass(&round, &self.release).await;
            let took = started.elapsed();
            if let Some(outcome) = passed.outcome {
                for waiter in self.waiters.lock().extract_if(.., |waiter| waiter.first_round <= round_number)
                {
                    waiter.sender.send(outcome.clone()).ok();
                }
                daemon.reporter.finish(outcome, took);
            }
            let next = async { tokio::join!(passed.wake, sleep(took.min(LONGEST_PAUSE))) };
            round.superseded.run_until_cancelled(next).await;
        }
    }

    /// Receives the first outcome of round `round_number` or a later round.
    pub fn outcome_from(&self, round_number: u64) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        self.waiters.lock().push(Waiter { first_round: round_number, sender });
        receiver
    }

    /// Has the deleted `Release` object written again. The status writer is told now and again before the
    /// next pass, because a write in progress would overwrite the first notice.
    pub fn restore_status(&self, session: &Session) {
        self.status_was_deleted.store(true, Ordering::Relaxed);
        session.status_writer.note_deleted(Some(&self.release));
        session.request_pass(&self.release);
    }
}
