//! Requests to fetch now, from a daemon whose releases depend on this repository's.
//!
//! They only wait, in lists and tasks of their own, so they hold up no pass and no other request.

use std::time::Duration;

use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{requests::deliver, rounds::Rounds};
use crate::{control::mailbox::RequestId, report, status::Answer};

/// A release of this repository may itself be waiting for the sender, with its status not yet written.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct FetchRequests {
    /// With when each was received.
    unfetched: Vec<(RequestId, Instant)>,
    unreported: Vec<oneshot::Sender<()>>,
}

impl FetchRequests {
    pub fn receive(&mut self, request_id: RequestId) {
        self.unfetched.push((request_id, Instant::now()));
    }

    /// Every release's status speaks of the round in force.
    pub fn notify_reported(&mut self) {
        for waiter in self.unreported.drain(..) {
            waiter.send(()).ok();
        }
    }
}

impl Rounds {
    /// The fetch that began at `started` has been taken up, unless there is a `problem`.
    pub fn answer_fetches(&mut self, started: Instant, problem: Option<&str>) {
        let served: Vec<_> =
            self.fetch_requests.unfetched.extract_if(.., |(_, received)| *received < started).collect();
        for (request_id, _) in served {
            let (sender, reported) = oneshot::channel();
            self.fetch_requests.unreported.push(sender);
            let (mailbox, problem) = (self.mailbox(), problem.map(str::to_owned));
            self.spawn_until_stop(async move {
                let answer = match problem {
                    Some(problem) => report::refusal(&problem),
                    None if matches!(timeout(STATUS_TIMEOUT, reported).await, Ok(Ok(()))) => {
                        Answer::done(String::new(), serde_json::json!({"releases": [], "errors": []}))
                    }
                    None => report::refusal(
                        "it was fetched, but not every release has reported on that commit yet",
                    ),
                };
                deliver(&mailbox, &request_id, &answer).await;
            });
        }
    }
}
