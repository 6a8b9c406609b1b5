//! One release's passes, one after another, whichever round they belong to.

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
    config::ReleaseName,
    plan::Outcome,
    sync::{Round, Session},
};

/// A release rests for as long as its pass took, up to this, so that a storm of events cannot take a whole CPU.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Worker {
    release: ReleaseName,
    /// A pass that is still waiting for this when its round is superseded never runs.
    running: tokio::sync::Mutex<()>,
    status_was_deleted: AtomicBool,
    /// Who waits for an outcome, and from which round on.
    waiters: Mutex<Vec<Waiter>>,
}

struct Waiter {
    /// The first round whose outcome counts.
    first_round: u64,
    sender: oneshot::Sender<Outcome>,
}

impl Worker {
    pub fn new(release: &ReleaseName) -> Arc<Self> {
        Arc::new(Self {
            release: release.clone(),
            running: ().into(),
            status_was_deleted: false.into(),
            waiters: Mutex::default(),
        })
    }

    /// Until the round is superseded.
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

    /// The first outcome of round number `round_number` or a later one.
    pub fn outcome_from(&self, round_number: u64) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        self.waiters.lock().push(Waiter { first_round: round_number, sender });
        receiver
    }

    /// The board is told again before the next pass, as a write under way would make it forget.
    pub fn restore_status(&self, session: &Session) {
        self.status_was_deleted.store(true, Ordering::Relaxed);
        session.status_writer.note_deleted(Some(&self.release));
        session.nudge(&self.release);
    }
}
