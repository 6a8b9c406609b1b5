//! What `approve`, `suspend`, `resume`, `rollback` and `uninstall` share: asking the person, and then
//! either the repository's daemon or the engine in this process.

use std::{
    cell::Cell,
    io::{self, IsTerminal},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Error, Format, Global, lookup::StepList, output, progress, signals, source::name_of};
use crate::{
    config::{Config, Repository, RepositoryName},
    control::{
        self,
        mailbox::{Mailbox, Reply},
    },
    plan::{Request, Severity},
    report::{self, Kind, Page, Report, style},
    state::{Holder, Lease},
    status::Answer,
    sync::{Options, Services},
};

/// Much longer than a rollout, so that only a stuck daemon reaches it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub enum Confirmation {
    Yes,
    /// The command ends with this exit code. The reason has been printed.
    No(Severity),
}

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

    /// Lists the steps and asks the question on the terminal.
    pub fn confirm(
        &self,
        StepList { mut page, mut json }: StepList,
        question: &str,
    ) -> Result<Confirmation, Error> {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            let error = "nothing was done: there is no terminal to ask on; pass --yes to go ahead";
            if let Some(json) = json.as_object_mut() {
                json.insert("errors".to_owned(), report::refusal(error).json["errors"].take());
            }
            match self.global.output {
                Format::Json => output::json(&json)?,
                _ => output::page(&page)?,
            }
            output::error(error);
            return Ok(Confirmation::No(Severity::Error));
        }
        page.gap();
        page.span(style::STRONG, &format!("{question} [y/N] "));
        output::to_stderr(&page);
        let mut typed = String::new();
        io::stdin().read_line(&mut typed).map_err(Error::Stream)?;
        if matches!(typed.trim().to_lowercase().as_str(), "y" | "yes") {
            return Ok(Confirmation::Yes);
        }
        let json = Report { kind: Kind::Preview, outcomes: &[], errors: &[] }.json();
        self.print(&[Answer { severity: Severity::Unfinished, text: "Nothing was done.".to_owned(), json }])
            .map(Confirmation::No)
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
        self.print(&answers)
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

    pub fn print(&self, answers: &[Answer]) -> Result<Severity, Error> {
        let all = |key: &str| -> Vec<&Value> {
            answers.iter().filter_map(|it| it.json[key].as_array()).flatten().collect()
        };
        if self.global.output == Format::Json {
            let mut json = json!({"releases": all("releases"), "errors": all("errors")});
            if answers.iter().any(|answer| answer.json["truncated"] == true) {
                json["truncated"] = true.into();
            }
            output::json(&json)?;
        } else {
            let mut page = Page::default();
            for answer in answers {
                page.gap();
                answer.text.lines().for_each(|line| page.line(style::PLAIN, line));
            }
            output::page(&page)?;
        }
        all("errors").iter().filter_map(|error| error["message"].as_str()).for_each(output::error);
        Ok(answers.iter().map(|answer| answer.severity).fold(Severity::Done, Severity::max))
    }
}
