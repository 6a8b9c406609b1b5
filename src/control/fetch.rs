//! Asking another repository's daemon to fetch, before a release of that repository counts as Ready.

use std::time::Duration;

use chrono::Utc;
use futures::future::BoxFuture;
use tokio::time::sleep;

use super::{
    daemon_outage,
    mailbox::{Mailbox, Reply},
};
use crate::{
    config::RepositoryName,
    plan::{Failure, Part},
    state::{Holder, Lease},
    status::Outage,
    sync::Services,
};

/// Longer than a daemon takes to give up on a fetch and on its releases' reports.
const GIVE_UP: Duration = Duration::from_secs(90);

/// Gives the outage if a daemon is expected and none runs.
pub fn ask_to_fetch<'a>(
    services: &'a Services,
    repository: &'a RepositoryName,
) -> BoxFuture<'a, Result<Option<Outage>, Failure>> {
    Box::pin(async move {
        let lease = Lease::new(&services.home, &services.instance, repository, Holder::Command);
        let reply = Mailbox::new(&services.home, &services.instance, repository)
            .ask_to_fetch(&lease, sleep(GIVE_UP))
            .await;
        match reply
            .map_err(|error| Failure::permanent(Part::State, &error).transient_if(error.is_transient()))?
        {
            // Where git cannot be read, its last good commit counts. An earlier moorline's daemon never answers.
            Reply::Answered(_) | Reply::GaveUp => Ok(None),
            Reply::NoDaemon => Ok(daemon_outage(repository, false, lease.view().await?.as_ref(), Utc::now())),
        }
    })
}
