//! Finding out that a cluster has stopped answering. A watch on such a cluster just stays silent.

use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::{Instant, sleep};

use super::{Client, Error, client::Request};

const PERIOD: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_secs(2);
/// Probes must fail for this long, so that one lost request or a quick restart is no outage.
const OUTAGE: Duration = Duration::from_secs(10);

impl Client {
    /// Never ends. While the probes fail, so does every other call to this cluster, at once.
    /// `changed` is called when that begins and when it ends.
    pub async fn probe<Never>(&self, changed: impl Fn()) -> Never {
        let (client, outage) = (self.impersonating(None), &self.shared.outage);
        let request = Request { deadline: DEADLINE, ..Request::get("/version".to_owned()) };
        let mut failing: Option<(Instant, DateTime<Utc>)> = None;
        loop {
            sleep(if failing.is_some() && outage.borrow().is_none() { RETRY } else { PERIOD }).await;
            let asked = (Instant::now(), Utc::now());
            let Some(cause) = client.open(&request).await.err().filter(is_outage) else {
                failing = None;
                if outage.send_if_modified(|outage| outage.take().is_some()) {
                    changed();
                }
                continue;
            };
            let (started, since) = *failing.get_or_insert(asked);
            if started.elapsed() >= OUTAGE && outage.borrow().is_none() {
                outage.send_replace(Some(self.outage_error(since, cause).await));
                changed();
            }
        }
    }

    /// Since when the probes have failed, if they count as an outage.
    pub fn silent_since(&self) -> Option<DateTime<Utc>> {
        match *self.shared.outage.borrow() {
            Some(Error::Silent { since, .. }) => Some(since),
            _ => None,
        }
    }

    pub(super) fn check_answers(&self) -> Result<(), Error> {
        self.shared.outage.borrow().clone().map_or(Ok(()), Err)
    }

    /// Ends the call as its deadline would, once the cluster is known not to answer.
    pub(super) async fn unless_silent<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut outage = self.shared.outage.subscribe();
        let silent = async { outage.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(error) = silent => Err(error),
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
        Error::Silent { server, since, cause }
    }
}

/// A load balancer answers 5xx for a server that is gone, and with refused credentials no watch works.
fn is_outage(error: &Error) -> bool {
    error.refusal().is_none_or(|refusal| refusal.code == 401 || refusal.code >= 500)
}
