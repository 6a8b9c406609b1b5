//! What `approve`, `suspend`, `resume`, `rollback` and `uninstall` share: asking the person, and then
//! either the repository's daemon or the engine in this process.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Error, Format, Global, names, output, progress, signals, source::name_of};
use crate::{
    config::{Config, ReleaseId, Repository, RepositoryName},
    report::{self, Kind, Page, Report, style},
    state::{
        Holder, Lease, Outcome, ReleaseState, Severity, Store,
        mailbox::{Answer, Mailbox, Reply},
    },
    sync::{self, Options, Request, Services},
};

/// Far beyond a rollout, so that only a daemon that is stuck meets it.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

pub struct Desk<'a> {
    global: &'a Global,
    config: Config,
    services: Arc<Services>,
    display: progress::Display,
}

impl<'a> Desk<'a> {
    pub fn open(global: &'a Global) -> Result<Self, Error> {
        let config = global.load_config()?;
        let (services, display) = progress::services(global, &config)?;
        Ok(Self { global, config, services, display })
    }

    pub async fn release(&self, typed: &str) -> Result<(ReleaseId, ReleaseState), Error> {
        names::stored(&self.services.home, &self.services.instance, typed).await
    }

    /// Every repository that has state. To find none is an error, as it is likely the wrong cluster.
    pub async fn repositories(&self) -> Result<Vec<RepositoryName>, Error> {
        let Services { home, instance, .. } = &*self.services;
        let names = Store::names(home, instance).await?;
        if names.is_empty() {
            let hint = "check --context and --state-namespace";
            return Err(Error::usage(format!("the state namespace {instance} holds no repository; {hint}")));
        }
        Ok(names.into_keys().collect())
    }

    pub async fn preview(
        &self,
        repository: &RepositoryName,
        request: &Request,
    ) -> Result<Vec<Outcome>, Error> {
        let quiet = Services::new(self.global.settings()?, &self.config);
        let options = Options { preview: true, ..Options::default() };
        Ok(sync::carry_out(&quiet, repository, self.policy(repository), request, options).await?)
    }

    /// Lists the steps and asks. Gives the exit code if the answer is anything but yes.
    pub fn refusal(&self, outcomes: &[Outcome], question: &str) -> Result<Option<Severity>, Error> {
        let listed = Report { kind: Kind::Preview, outcomes, errors: &[] };
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            let errors =
                ["nothing was done: there is no terminal to ask on; pass --yes to go ahead".to_owned()];
            match self.global.output {
                Format::Json => output::json(&Report { errors: &errors, ..listed }.json())?,
                _ => output::page(&listed.listing())?,
            }
            output::error(&errors[0]);
            return Ok(Some(Severity::Error));
        }
        let mut page = listed.listing();
        page.gap();
        page.span(style::STRONG, &format!("{question} [y/N] "));
        output::aside(&page);
        let mut typed = String::new();
        io::stdin().read_line(&mut typed).map_err(Error::Stream)?;
        if matches!(typed.trim().to_lowercase().as_str(), "y" | "yes") {
            return Ok(None);
        }
        let json = Report { outcomes: &[], ..listed }.json();
        self.print(&[Answer { severity: Severity::Unfinished, text: "Nothing was done.".to_owned(), json }])
            .map(Some)
    }

    /// Has it done in each repository, and prints the result.
    pub async fn submit(
        &self,
        repositories: &[RepositoryName],
        request: &Request,
    ) -> Result<Severity, Error> {
        let stop = signals::stop_token()?;
        let answers = repositories.iter().map(|repository| async {
            let answer = self.obtain(repository, request, &stop).await;
            answer.unwrap_or_else(|error| {
                report::answer(request, Err(&format!("{}: {error}", repository.clone())))
            })
        });
        let answers = join_all(answers).await;
        self.display.clear();
        self.print(&answers)
    }

    async fn obtain(
        &self,
        repository: &RepositoryName,
        request: &Request,
        stop: &CancellationToken,
    ) -> Result<Answer, Error> {
        let Services { home, instance, .. } = &*self.services;
        let (lease, mailbox) = (
            Lease::new(home, instance, repository, Holder::Command),
            Mailbox::new(home, instance, repository),
        );
        let mut may_retry = true;
        loop {
            let give_up = async { drop(tokio::time::timeout(PATIENCE, stop.cancelled()).await) };
            match mailbox.ask(request, &lease, give_up).await? {
                Reply::Answered(answer) => return Ok(answer),
                Reply::GaveUp => return Err(Error::Unanswered),
                Reply::NoDaemon => {}
            }
            let options = Options { stop: stop.clone(), ..Options::default() };
            match sync::carry_out(&self.services, repository, self.policy(repository), request, options).await
            {
                Ok(outcomes) => return Ok(report::answer(request, Ok(&outcomes))),
                // Another replica took the Lease first.
                Err(_) if may_retry && !stop.is_cancelled() && lease.has_daemon().await? => may_retry = false,
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn policy(&self, repository: &RepositoryName) -> Option<&Repository> {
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
