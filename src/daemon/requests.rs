//! Doing what `approve`, `suspend`, `resume`, `rollback` and `uninstall` leave on the `Repository` object.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{backoff::Backoff, inquiries, lane::Lane, rounds::Rounds};
use crate::{
    config::{ReleaseId, ReleaseName},
    manifest::Live,
    report,
    state::{
        Gate, Outcome,
        mailbox::{self, Answer, Incoming, Internal, Mailbox, Ticket},
    },
    sync::{Request, Round},
};

/// A suspension is in force once it is stored. This is how long its answer waits for the status to say so.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);

/// A request whose effect is stored, with the releases it concerns, or else why it was refused.
pub struct Taken {
    ticket: Ticket,
    request: Request,
    releases: Result<Vec<ReleaseName>, String>,
}

type Awaited = Vec<(ReleaseId, oneshot::Receiver<Outcome>)>;

impl Rounds {
    pub fn take_requests(&mut self, repository: &Live) {
        let open = mailbox::requests::<Request>(repository);
        let known =
            std::mem::replace(&mut self.tickets, open.iter().map(|(ticket, _)| ticket.clone()).collect());
        for (ticket, incoming) in open.into_iter().filter(|(ticket, _)| !known.contains(ticket)) {
            let (daemon, name) = (self.daemon.clone(), self.session.name.clone());
            match incoming {
                Incoming::Request(request) => self.take(ticket, request),
                Incoming::Internal(Internal::Fetch {}) => {
                    self.fetches.receive(ticket);
                    self.repository.prompt.notify_one();
                }
                Incoming::Internal(Internal::Describe { release, skip }) => self
                    .answer(ticket, async move { inquiries::describe(&daemon, &name, &release, skip).await }),
                Incoming::Internal(Internal::Preview(request)) => {
                    let assignment = self.repository.assignment();
                    self.answer(ticket, async move {
                        inquiries::preview(&daemon, &name, &assignment.policy, &request).await
                    })
                }
                Incoming::NotUnderstood(reason) => {
                    tracing::warn!(repository = %name, ?reason, "refused a request");
                    self.answer(ticket, async move { report::refusal(&reason) })
                }
            }
        }
    }

    /// For a request that stops no pass and begins no round.
    fn answer(&mut self, ticket: Ticket, answer: impl Future<Output = Answer> + Send + 'static) {
        let mailbox = self.mailbox();
        self.spawn_until_stop(async move { deliver(&mailbox, &ticket, &answer.await).await });
    }

    /// Storing one waits for the passes that it stops, so that happens aside.
    fn take(&mut self, ticket: Ticket, request: Request) {
        let (session, taken, mailbox) = (self.session.clone(), self.taken.clone(), self.mailbox());
        let left_out = request.release().filter(|release| !self.writes(release)).cloned();
        self.tasks.spawn(async move {
            let releases = match (mailbox.is_awaited(&ticket).await, left_out) {
                (Ok(false), _) => return,
                (Err(error), _) => Err(error.to_string()),
                (_, Some(release)) => {
                    Err(format!("the daemon's --release leaves out {release}; stop it first"))
                }
                (Ok(true), None) => {
                    let asked = serde_json::json!(request);
                    tracing::info!(repository = %session.name, request = %asked, "took a request");
                    session.take(&request, false).await.map_err(|error| error.to_string())
                }
            };
            taken.send(Taken { ticket, request, releases }).ok();
        });
    }

    /// Also a refused request may have stopped passes, so a round begins either way.
    pub async fn carry_out(&mut self, Taken { ticket, request, releases }: Taken) {
        let awaited = releases.map(|releases| self.await_outcomes(releases));
        self.begin_again().await;
        let round = self.current.as_ref().map(|current| current.round.clone());
        let mailbox = self.mailbox();
        self.spawn_until_stop(async move {
            let answer = match awaited {
                Ok(awaited) => report::answer(&request, Ok(&outcomes(&request, awaited, round).await)),
                Err(refusal) => report::answer(&request, Err(&refusal)),
            };
            deliver(&mailbox, &ticket, &answer).await;
        });
    }

    pub fn mailbox(&self) -> Mailbox {
        Mailbox::new(&self.daemon.services.home, &self.daemon.services.instance, &self.session.name)
    }

    fn writes(&self, release: &ReleaseName) -> bool {
        let only = &self.daemon.options.only;
        only.is_empty() || only.contains(release)
    }

    fn await_outcomes(&mut self, mut releases: Vec<ReleaseName>) -> Awaited {
        releases.retain(|release| self.writes(release));
        let awaited = |name: ReleaseName| {
            let lane = self.lanes.entry(name.clone()).or_insert_with(|| Lane::new(&name));
            (ReleaseId { repository: self.session.name.clone(), name }, lane.outcome_from(self.count + 1))
        };
        releases.into_iter().map(awaited).collect()
    }
}

async fn outcomes(request: &Request, mut awaited: Awaited, round: Option<Arc<Round>>) -> Vec<Outcome> {
    let (Request::Suspend { reason, .. }, Some(round)) = (request, round) else {
        return join_all(awaited.into_iter().map(|(_, outcome)| outcome))
            .await
            .into_iter()
            .flatten()
            .collect();
    };
    let mut ended = Vec::new();
    let passes = async {
        for (_, outcome) in &mut awaited {
            ended.push(outcome.await.ok());
        }
    };
    tokio::select! {
        biased;
        () = passes => {}
        _ = timeout(STATUS_PATIENCE, round.reported()) => {}
    }
    let mut ended = ended.into_iter();
    let suspended =
        |id| Outcome { gate: Some(Gate::Suspended { reason: reason.clone() }), ..Outcome::new(id, None) };
    awaited.into_iter().map(|(id, _)| ended.next().flatten().unwrap_or_else(|| suspended(id))).collect()
}

pub async fn deliver(mailbox: &Mailbox, ticket: &Ticket, answer: &Answer) {
    let mut backoff = Backoff::default();
    while let Err(error) = mailbox.answer(ticket, answer).await {
        tracing::warn!(%error, "cannot answer a request");
        if !error.is_passing() {
            return;
        }
        sleep(backoff.next()).await;
    }
}
