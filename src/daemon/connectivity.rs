//! Whether the cluster that holds the state answers, and who holds each Lease there.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::Daemon;
use crate::{
    cluster::kinds, config::RepositoryName, control::daemon_outage, state::LeaseView, status::Outage,
};

/// A Lease is renewed every 4 s, so this long without an event means two missed renewals.
const IDLE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(8);

/// How a request to the cluster, or a watch on it, went.
#[derive(Clone, Copy, PartialEq)]
pub enum Contact {
    Answered,
    Failed,
}

#[derive(Clone, Copy)]
struct LastContact {
    result: Contact,
    /// When the cluster last answered. Before its first answer, this is when the daemon started.
    answered_at: DateTime<Utc>,
}

pub struct Connectivity {
    last: Mutex<LastContact>,
    recorded: Notify,
    /// `None` until they have been listed.
    pub(super) leases: Mutex<Option<BTreeMap<RepositoryName, LeaseView>>>,
}

impl Connectivity {
    pub(super) fn new() -> Self {
        let last = LastContact { result: Contact::Failed, answered_at: Utc::now() };
        Self { last: Mutex::new(last), recorded: Notify::new(), leases: Mutex::default() }
    }

    pub(super) fn record(&self, contact: Contact) {
        let mut last = self.last.lock();
        last.result = contact;
        if contact == Contact::Answered {
            last.answered_at = Utc::now();
        }
        self.recorded.notify_one();
    }

    pub fn cluster_outage(&self) -> Option<Outage> {
        let last = *self.last.lock();
        (last.result == Contact::Failed).then(|| Outage::of_cluster(last.answered_at))
    }

    /// Why the repository's published status may be out of date.
    pub fn outage(&self, name: &RepositoryName, expects_daemon: bool) -> Option<Outage> {
        self.cluster_outage().or_else(|| {
            daemon_outage(name, expects_daemon, self.leases.lock().as_ref()?.get(name), Utc::now())
        })
    }
}

/// Sends a request whenever the Lease watch has been quiet. While any daemon renews a Lease, this sends
/// nothing. Never returns.
pub async fn probe_when_idle(daemon: &Daemon) {
    let (client, leases) = (daemon.services.home.unfenced(), kinds::leases());
    let id = leases.id(&daemon.services.instance, "moorline");
    loop {
        if timeout(IDLE, daemon.connectivity.recorded.notified()).await.is_err() {
            // A missing Lease and a 403 both show that the cluster answers.
            let contact = match timeout(DEADLINE, client.get(&leases, &id)).await {
                Ok(Ok(_)) => Contact::Answered,
                Ok(Err(error)) if error.has_code(403) => Contact::Answered,
                Ok(Err(_)) | Err(_) => Contact::Failed,
            };
            if contact == Contact::Failed && daemon.connectivity.cluster_outage().is_none() {
                tracing::warn!("the cluster that holds the state does not answer");
            }
            daemon.connectivity.record(contact);
        }
    }
}
