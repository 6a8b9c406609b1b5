//! What `approve`, `suspend`, `resume`, `rollback` and `uninstall` share: asking either the
//! repository's daemon or the engine in this process.

use std::{cell::Cell, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{Error, Global, answers, progress, signals, source::name_of};
use crate::{
    config::{Config, Repository, RepositoryName},
    control::{
        self,
        mailbox::{Mailbox, Reply},
    },
    plan::{Request, Severity},
    report,
    state::{Holder, Lease},
    status::Answer,
    sync::{Options, Services},
};

/// Much longer than a rollout, so that only a stuck daemon reaches it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Makes a request for a command, and prints the answer.
pub struct Requester<'a> {
    pub(super) global: &'a Global,
    pub(super) config: Config,
    pub(super) services: Arc<Services>,
    /// Cleared once a read of the state's Secrets has been forbidden.
    pub(super) may_read_state: Cell<bool>,
    display: progress::Display,
}

impl<'a> Requester<'a> {
    pub fn open(global: &'a Global) -> Result<Self, Error> {
        let config = global.load_config()?;
        let (services, display) = progress::services(global, &config)?;
        Ok(Self { global, config, services, may_read_state: Cell::new(true), display })
    }

    /// Submits the request to each repository, and prints the answers.
    pub async fn submit(
        &self,
        repositories: &[RepositoryName],
        request: &Request,
    ) -> Result<Severity, Error> {
        let stop = signals::stop_token()?;
        let answers = repositories.iter().map(|repository| async {
            let answer = self.submit_to(repository, request, &stop).await;
            answer.unwrap_or_else(|error| {
                report::answer(request, Err(&format!("{}: {error}", repository.clone())))
            })
        });
        let answers = join_all(answers).await;
        self.display.clear();
        answers::print(self.global, &answers)
    }

    async fn submit_to(
        &self,
        repository: &RepositoryName,
        request: &Request,
        stop: &CancellationToken,
    ) -> Result<Answer, Error> {
        let (lease, mailbox) = self.mailbox(repository);
        let mut may_retry = true;
        loop {
            let give_up = async { drop(tokio::time::timeout(ANSWER_TIMEOUT, stop.cancelled()).await) };
            match mailbox.ask(request, &lease, give_up).await? {
                Reply::Answered(answer) => return Ok(answer),
                Reply::GaveUp => return Err(Error::Unanswered),
                Reply::NoDaemon if matches!(request, Request::Refresh { .. }) => {
                    return Err(Error::usage(
                        "no daemon runs it; without one, use `moorline sync --refresh`",
                    ));
                }
                Reply::NoDaemon if self.may_read_state.get() => {}
                Reply::NoDaemon => return Err(Error::NeedsDaemon(repository.clone())),
            }
            let options = Options { stop: stop.clone(), ..Options::default() };
            match control::carry_out(&self.services, repository, self.policy(repository), request, options)
                .await
            {
                Ok(outcomes) => return Ok(report::answer(request, Ok(&outcomes))),
                // Another replica took the Lease first.
                Err(_) if may_retry && !stop.is_cancelled() && lease.has_daemon().await? => may_retry = false,
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub(super) fn mailbox(&self, repository: &RepositoryName) -> (Arc<Lease>, Mailbox) {
        let Services { home, instance, .. } = &*self.services;
        (Lease::new(home, instance, repository, Holder::Command), Mailbox::new(home, instance, repository))
    }

    pub(super) fn policy(&self, repository: &RepositoryName) -> Option<&Repository> {
        self.config.repositories.iter().find(|entry| name_of(entry).is_ok_and(|name| name == *repository))
    }
}
