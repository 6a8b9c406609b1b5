//! A read-only view of a Lease: who holds it, and when a daemon last did.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};

use super::{DAEMON_SEEN, Holder, duration, holder};
use crate::{
    cluster::{Client, Query, kinds},
    config::{Namespace, RepositoryName},
    manifest::Live,
    state::Error,
};

/// Added to the Lease's duration, to allow for clock skew and for a replica to take over.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseView {
    /// The holder, and until when its last renewal counts.
    held: Option<(Holder, DateTime<Utc>)>,
    /// `None` if no daemon has held it, or `sync` has taken the repository over since.
    pub daemon_seen: Option<DateTime<Utc>>,
}

impl LeaseView {
    pub fn read(live: &Live) -> Self {
        let time = |text: Option<&str>| text?.parse::<DateTime<Utc>>().ok();
        let renewed = time(live.0["spec"]["renewTime"].as_str());
        let role = match holder(live) {
            "" => None,
            identity if identity.starts_with("daemon/") => Some(Holder::Daemon),
            _ => Some(Holder::Command),
        };
        let lasts = chrono::TimeDelta::from_std(duration(live).saturating_add(MARGIN)).ok();
        let until = renewed.zip(lasts).and_then(|(renewed, lasts)| renewed.checked_add_signed(lasts));
        Self {
            held: role.zip(until),
            daemon_seen: renewed
                .filter(|_| role == Some(Holder::Daemon))
                .or(time(live.annotation(DAEMON_SEEN))),
        }
    }

    /// `None` for a Lease that is not a repository's.
    pub fn repository(live: &Live) -> Option<RepositoryName> {
        live.name().strip_prefix("moorline.")?.parse().ok()
    }

    pub async fn list(
        client: &Client,
        namespace: &Namespace,
    ) -> Result<BTreeMap<RepositoryName, Self>, Error> {
        let read = |live: Live| Some((Self::repository(&live)?, Self::read(&live)));
        let query = Query::new(&kinds::leases(), Some(namespace));
        Ok(client.list_reduced(&query, read).await?.0.into_iter().flatten().collect())
    }

    pub fn holder_at(&self, now: DateTime<Utc>) -> Option<Holder> {
        self.held.filter(|(_, until)| now < *until).map(|(holder, _)| holder)
    }
}
