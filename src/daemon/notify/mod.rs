//! Delivering notices. Each target has its own queue and task, so a slow one delays nothing else.

mod deliver;
mod forge;
mod message;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use self::deliver::{Sender, Timing};
use crate::{
    config::{Credential, Destination, Notification, NotificationEvent, RepositoryName, UnitName, Username},
    source::Credentials,
};

/// Room for one commit that changes a few thousand releases.
const QUEUE_LENGTH: usize = 4096;
const MAX_MESSAGE_CHARS: usize = 2500;

/// A change in the state of a release, or of a whole repository.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub event: NotificationEvent,
    pub repository: RepositoryName,
    pub release: Option<UnitName>,
    /// The repository's, as `host/owner/name`.
    pub origin: String,
    /// The full hash of the commit that the event is about. For a rollback, that is the commit that was
    /// rolled back.
    pub commit: Option<String>,
    pub revision: Option<u32>,
    pub message: String,
    /// The signed-in user whose request led to it.
    pub by: Option<Username>,
    pub time: DateTime<Utc>,
    pub audience: Audience,
    /// What is held waits for its stage of a rollout, and for no person.
    pub awaits_stage: bool,
}

/// People get one notice for an event. Forges get one for each commit whose status it sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    People,
    Forges,
}

impl Notice {
    /// The release's full name, or the repository's.
    fn subject(&self) -> String {
        self.release
            .as_ref()
            .map_or(self.repository.to_string(), |name| format!("{}/{name}", self.repository))
    }

    fn is_for(&self, target: &Notification) -> bool {
        let is_forge = matches!(target.destination, Destination::CommitStatus(_));
        is_forge == (self.audience == Audience::Forges) && target.wants(self.event, &self.repository)
    }
}

/// A notice in a target's queue.
struct QueuedNotice {
    notice: Notice,
    /// The same on every attempt, so that a receiver can tell a repeat.
    id: String,
    queued: Instant,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Arc<QueuedNotice>>,
    sending: bool,
    dropped: usize,
}

struct Target {
    settings: Notification,
    queue: watch::Sender<Queue>,
    _task: AbortOnDropHandle<()>,
}

/// Dropping the last clone abandons what is not yet delivered.
#[derive(Clone)]
pub struct Notifier {
    targets: Arc<Mutex<Vec<Target>>>,
    credentials: Arc<Credentials>,
    runtime: Handle,
    timing: Timing,
}

impl Notifier {
    /// Must be called within a Tokio runtime.
    pub fn start(targets: Vec<Notification>) -> Self {
        Self::with_timing(targets, Timing::default())
    }

    fn with_timing(targets: Vec<Notification>, timing: Timing) -> Self {
        let notifier =
            Self { targets: Arc::default(), credentials: Arc::default(), runtime: Handle::current(), timing };
        notifier.reconfigure(targets);
        notifier
    }

    /// These say which private CAs to trust. They apply to notices that are already queued too.
    pub fn set_credentials(&self, credentials: Vec<Credential>) {
        self.credentials.set(credentials);
    }

    /// An unchanged target keeps its queue. Nothing more goes to one that was changed or removed.
    pub fn reconfigure(&self, wanted: Vec<Notification>) {
        let mut targets = self.targets.lock();
        let mut before = std::mem::take(&mut *targets);
        targets.extend(wanted.into_iter().map(|settings| {
            match before.iter().position(|target| target.settings == settings) {
                Some(unchanged) => before.swap_remove(unchanged),
                None => self.open(settings),
            }
        }));
    }

    fn open(&self, settings: Notification) -> Target {
        let queue = watch::Sender::default();
        let sender = Sender::new(settings.clone(), self.timing, self.credentials.clone());
        let task = self.runtime.spawn(deliver_queue(queue.clone(), sender));
        Target { settings, queue, _task: AbortOnDropHandle::new(task) }
    }

    /// Never waits. A full queue drops its oldest notice, since the newest describes the current state.
    pub fn send(&self, mut notice: Notice) {
        notice.message = message::truncate(&notice.message, MAX_MESSAGE_CHARS);
        let id = format!("{:032x}", fastrand::u128(..));
        let queued_notice = Arc::new(QueuedNotice { notice, id, queued: Instant::now() });

        for target in self.targets.lock().iter().filter(|it| queued_notice.notice.is_for(&it.settings)) {
            target.queue.send_modify(|queue| {
                if queue.waiting.len() == QUEUE_LENGTH {
                    queue.waiting.pop_front();
                    queue.dropped += 1;
                }
                queue.waiting.push_back(queued_notice.clone());
            });
        }
    }

    /// Returns once every queue is empty, or the time is up.
    pub async fn flush(&self, within: Duration) {
        let queues: Vec<_> = self.targets.lock().iter().map(|target| target.queue.subscribe()).collect();
        let emptied = async {
            for mut queue in queues {
                // An error means that the target was removed, and its queue with it.
                let _ = queue.wait_for(|queue| queue.waiting.is_empty() && !queue.sending).await;
            }
        };
        if tokio::time::timeout(within, emptied).await.is_err() {
            tracing::warn!("some notifications are still undelivered");
        }
    }
}

async fn deliver_queue(queue: watch::Sender<Queue>, mut sender: Sender) {
    let mut changes = queue.subscribe();
    while changes.wait_for(|queue| !queue.waiting.is_empty()).await.is_ok() {
        let (mut queued_notice, mut dropped) = (None, 0);
        queue.send_modify(|queue| {
            (queued_notice, dropped) = (queue.waiting.pop_front(), std::mem::take(&mut queue.dropped));
            queue.sending = true;
        });
        if dropped > 0 {
            tracing::warn!(to = %sender, dropped, "notifications were dropped because the queue was full");
        }
        if let Some(queued_notice) = queued_notice {
            sender.deliver(&queued_notice).await;
        }
        queue.send_modify(|queue| queue.sending = false);
    }
}

#[cfg(test)]
mod tests;
