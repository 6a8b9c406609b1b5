//! Whether the cluster that holds the state answers, and who holds each Lease there.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::Daemon;
use crate::{cluster::kinds, config::RepositoryName, state::LeaseView, status::Outage};

/// A Lease is renewed every 4 s, so this is two renewals that the watch did not report.
const QUIET: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(8);

pub struct Connectivity {
    /// Whether it answers now, and when it last did. Before the first answer that is the daemon's start.
    answers: Mutex<(bool, DateTime<Utc>)>,
    noted: Notify,
    /// `None` until they have been listed.
    pub leases: Mutex<Option<BTreeMap<RepositoryName, LeaseView>>>,
}

impl Connectivity {
    pub fn new() -> Self {
        Self { answers: Mutex::new((false, Utc::now())), noted: Notify::new(), leases: Mutex::default() }
    }

    pub fn note(&self, answered: bool) {
        let mut answers = self.answers.lock();
        *answers = (answered, if answered { Utc::now() } else { answers.1 });
        self.noted.notify_one();
    }

    pub fn cluster_outage(&self) -> Option<Outage> {
        let (answers, last) = *self.answers.lock();
        (!answers).then(|| Outage::of_cluster(last))
    }

    /// Why what was last published of the repository cannot be believed.
    pub fn outage(&self, name: &RepositoryName, expects_daemon: bool) -> Option<Outage> {
        self.cluster_outage().or_else(|| {
            Outage::of_daemon(name, expects_daemon, self.leases.lock().as_ref()?.get(name), Utc::now())
        })
    }
}

/// Never ends. While any daemon renews a Lease, the watch shows that the cluster answers, and this asks nothing.
pub async fn probe_when_idle(daemon: &Daemon) {
    let (client, leases) = (daemon.services.home.unfenced(), kinds::leases());
    let id = leases.id(&daemon.services.instance, "moorline");
    loop {
        if timeout(QUIET, daemon.connectivity.noted.notified()).await.is_err() {
            // That there is no such Lease is an answer too.
            let answer = timeout(DEADLINE, client.get(&leases, &id)).await;
            let answered = answer.is_ok_and(|answer| answer.err().is_none_or(|error| error.has_code(403)));
            if !answered && daemon.connectivity.cluster_outage().is_none() {
                tracing::warn!("the cluster that holds the state does not answer");
            }
            daemon.connectivity.note(answered);
        }
    }
}
