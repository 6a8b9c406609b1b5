//! Detecting that a cluster has stopped responding. A watch would not notice, as it just gets no events.

use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::{Instant, sleep};

use super::{Client, Error, client::Request};

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(6);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Probes must fail for this long, so that one lost request or a quick restart does not count as an outage.
const OUTAGE_AFTER: Duration = Duration::from_secs(10);

impl Client {
    /// Probes the cluster for ever. During an outage, every other call to this cluster fails at once.
    /// `changed` is called when an outage begins and when it ends.
    pub async fn probe<Never>(&self, changed: impl Fn()) -> Never {
        let (client, outage) = (self.impersonating(None), &self.shared.outage);
        let request = Request { deadline: DEADLINE, ..Request::get("/version".to_owned()) };
        let mut failing: Option<(Instant, DateTime<Utc>)> = None;
        loop {
            sleep(if failing.is_some() && outage.borrow().is_none() {
                RETRY_INTERVAL
            } else {
                PROBE_INTERVAL
            })
            .await;
            let sent = (Instant::now(), Utc::now());
            let Some(cause) = client.open(&request).await.err().filter(is_outage) else {
                failing = None;
                if outage.send_if_modified(|outage| outage.take().is_some()) {
                    changed();
                }
                continue;
            };
            let (started, since) = *failing.get_or_insert(sent);
            if started.elapsed() >= OUTAGE_AFTER && outage.borrow().is_none() {
                outage.send_replace(Some(self.outage_error(since, cause).await));
                changed();
            }
        }
    }

    /// When the current outage began, if there is one.
    pub fn unreachable_since(&self) -> Option<DateTime<Utc>> {
        match *self.shared.outage.borrow() {
            Some(Error::Outage { since, .. }) => Some(since),
            _ => None,
        }
    }

    pub(super) fn check_no_outage(&self) -> Result<(), Error> {
        self.shared.outage.borrow().clone().map_or(Ok(()), Err)
    }

    /// Runs the call, but fails as soon as the probes report an outage.
    pub(super) async fn unless_outage<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut outage = self.shared.outage.subscribe();
        let outage_began = async { outage.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(error) = outage_began => Err(error),
            result = call => result,
        }
    }

    async fn outage_error(&self, since: DateTime<Utc>, error: Error) -> Error {
        let (server, cause) = match error {
            Error::Unreachable { server, cause } => (server, cause),
            Error::Deadline { server, .. } => (server, "requests time out".to_owned()),
            other => {
                let server = self.connection().await.map(|connection| connection.server());
                (server.unwrap_or_else(|_| "an unknown address".to_owned()), other.to_string())
            }
        };
        Error::Outage { server, since, cause }
    }
}

/// 5xx counts because a load balancer gives it for a dead server, and 401 because no watch works then.
fn is_outage(error: &Error) -> bool {
    error.refusal().is_none_or(|refusal| refusal.code == 401 || refusal.code >= 500)
}
