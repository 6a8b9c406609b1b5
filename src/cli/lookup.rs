//! What a command must know before it makes its request: from the stored state, or for a user who may not
//! read Secrets, from the status objects and the daemon.

use std::time::Duration;

use serde::Deserialize;

use super::{
    Error,
    answers::{self, StepList},
    names::{self, Selection},
    output,
    request::Requester,
};
use crate::{
    config::{ReleaseId, RepositoryName},
    control::{
        self, Description,
        mailbox::{self, Internal, Reply},
    },
    plan::{Flags, Outcome, Part, Request, Severity},
    report::{Kind, Report},
    state::Store,
    status::{Answer, list_releases, list_repositories},
    sync::{Options, Services},
};

/// A daemon answers these within a moment, unless it is of a version that does not know them.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

enum Planned {
    Here(Vec<Outcome>),
    /// It lists the steps, and has no diffs.
    ByDaemon(Answer),
}

impl Requester<'_> {
    /// Finds the release's units, each with its description if the user may read the stored state.
    pub async fn release(&self, typed: &str) -> Result<Selection<Option<Description>>, Error> {
        let Services { home, instance, .. } = &*self.services;
        match names::stored(home, instance, typed).await {
            Ok(selection) => Ok(selection.map(|state| Some(Description::new(&state.stored.record)))),
            Err(Error::State(error)) if error.is_forbidden() => {
                self.may_read_state.set(false);
                let known = names::known_from(list_releases(home, instance, None).await?);
                Ok(names::pick(&known, typed, names::Place::StateNamespace(instance))?.map(|()| None))
            }
            Err(error) => Err(error),
        }
    }

    /// Every repository that has state. Finding none is an error, since the cluster is probably the wrong
    /// one.
    pub async fn repositories(&self) -> Result<Vec<RepositoryName>, Error> {
        let Services { home, instance, .. } = &*self.services;
        let names: Vec<_> = match Store::names(home, instance).await {
            Err(error) if error.is_forbidden() => {
                self.may_read_state.set(false);
                list_repositories(home, instance).await?.into_keys().collect()
            }
            names => names?.into_keys().collect(),
        };
        if names.is_empty() {
            let hint = "check --context and --state-namespace";
            return Err(Error::usage(format!("the state namespace {instance} holds no repository; {hint}")));
        }
        Ok(names)
    }

    /// A user who may not read the state cannot tell which are under `suspend --all`.
    pub async fn repositories_to_resume(&self) -> Result<Vec<RepositoryName>, Error> {
        let all = self.repositories().await?;
        if !self.may_read_state.get() {
            return Ok(all);
        }
        Ok(control::repositories_to_resume(&self.services, all).await?)
    }

    /// The daemon's description, with the holds after the first `skip` that fit in one answer.
    pub async fn describe(&self, release: &ReleaseId, skip: usize) -> Result<Description, Error> {
        let question = Internal::Describe { release: release.name.clone(), skip };
        let answer = self.query_daemon(&release.repository, &question).await?;
        Description::deserialize(&answer.json).map_err(|_| mailbox::Error::UnreadableAnswer.into())
    }

    /// The daemon's description, with every hold.
    pub async fn describe_all_holds(&self, release: &ReleaseId) -> Result<Description, Error> {
        let mut whole = self.describe(release, 0).await?;
        while whole.holds.len() < whole.held {
            let page = self.describe(release, whole.holds.len()).await?;
            if page.seen != whole.seen || page.holds.is_empty() {
                let message =
                    format!("what {release} holds changed while it was listed; run the command again");
                return Err(Error::usage(message));
            }
            whole.holds.extend(page.holds);
        }
        Ok(whole)
    }

    pub async fn preview(&self, repository: &RepositoryName, request: &Request) -> Result<StepList, Error> {
        Ok(match self.plan(repository, request).await? {
            Planned::Here(outcomes) => {
                Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] }.into()
            }
            Planned::ByDaemon(answer) => answer.into(),
        })
    }

    /// With the exit code of `diff`.
    pub async fn print_preview(
        &self,
        repository: &RepositoryName,
        request: &Request,
    ) -> Result<Severity, Error> {
        match self.plan(repository, request).await? {
            Planned::Here(outcomes) => output::report(
                self.global.output,
                Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] },
            ),
            Planned::ByDaemon(answer) => {
                let releases = || answer.json["releases"].as_array().into_iter().flatten();
                let any = |list: &str| releases().any(|release| release[list].get(0).is_some());
                let severity = match (any("errors"), any("steps")) {
                    (true, _) => Severity::Error,
                    (false, true) => Severity::Unfinished,
                    (false, false) => Severity::Done,
                };
                answers::print(self.global, &[Answer { severity, ..answer }])
            }
        }
    }

    /// The daemon answers for a user who may not read the state, or who does not have its clusters.
    async fn plan(&self, repository: &RepositoryName, request: &Request) -> Result<Planned, Error> {
        if self.may_read_state.get() {
            let quiet = Services::new(self.global.settings()?, &self.config);
            let options = Options::from(Flags { preview: true, ..Flags::default() });
            let outcomes =
                control::carry_out(&quiet, repository, self.policy(repository), request, options).await?;
            let lacks_cluster =
                outcomes.iter().flat_map(|it| &it.errors).any(|error| error.part == Part::Cluster);
            if !lacks_cluster || !self.mailbox(repository).0.has_daemon().await? {
                return Ok(Planned::Here(outcomes));
            }
        }
        Ok(Planned::ByDaemon(self.query_daemon(repository, &Internal::Preview(request)).await?))
    }

    async fn query_daemon(
        &self,
        repository: &RepositoryName,
        question: &Internal<&Request>,
    ) -> Result<Answer, Error> {
        let (lease, mailbox) = self.mailbox(repository);
        match mailbox.ask(question, &lease, tokio::time::sleep(ANSWER_TIMEOUT)).await? {
            Reply::Answered(answer) if answer.severity == Severity::Error => {
                Err(Error::usage(answer.json["errors"][0]["message"].as_str().unwrap_or(&answer.text)))
            }
            Reply::Answered(answer) => Ok(answer),
            Reply::NoDaemon => Err(Error::NeedsDaemon(repository.clone())),
            Reply::GaveUp => Err(Error::usage(format!(
                "the daemon of {repository} did not answer, and nothing was done; if it is older than this \
                 command, upgrade it, or run this as a user who may read the state namespace's Secrets"
            ))),
        }
    }
}
