//! From an action and its options to a request, which is then previewed or sent to the repository's writer.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;

use super::options::Options;
use crate::{
    config::{ReleaseId, RepositoryName, Username},
    control::{
        self, ApprovalChoice, Description,
        mailbox::{Mailbox, Reply},
    },
    manifest::{Digest, Hasher},
    plan::{Request, RequestKind},
    report::{Kind, Report},
    state::{Holder, Lease},
    status::Answer,
    web::{
        dashboard::{Dashboard, preview, visibility::Selection},
        error::ApiError,
    },
};

/// As for the commands: much longer than a rollout.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Proposal {
    repository: RepositoryName,
    request: Request,
    /// What to ask a person who has seen the preview.
    question: String,
    approval: Option<ApprovalChoice>,
}

impl Proposal {
    /// `None` for an approval with nothing held.
    pub async fn for_release(
        dashboard: &Dashboard,
        action: RequestKind,
        Selection { named, units }: &Selection,
        options: &Options,
    ) -> Result<Option<Self>, ApiError> {
        let release = Some(named.name.clone());
        let (request, question, approval) = match action {
            RequestKind::Approve => {
                let held = describe(dashboard, units).await?;
                let choice = ApprovalChoice::new(named, held, &options.objects, options.keep);
                let Some(choice) = choice.map_err(ApiError::conflict)? else { return Ok(None) };
                (choice.request.clone(), choice.question(), Some(choice))
            }
            RequestKind::Rollback => {
                let request =
                    control::rollback_request(named, describe(dashboard, units).await?, options.revision);
                let request = request.map_err(ApiError::conflict)?;
                let question = match request {
                    Request::Rollback { revision: Some(number), .. } => {
                        format!("Roll {named} back to revision {number}?")
                    }
                    _ => format!("Roll {named} back?"),
                };
                (request, question, None)
            }
            RequestKind::Uninstall => {
                let request = Request::Uninstall { release, keep: options.keep, approve: options.approve };
                (request, format!("Uninstall {named}?"), None)
            }
            RequestKind::Suspend => {
                (Request::Suspend { release, reason: options.reason.clone() }, String::new(), None)
            }
            RequestKind::Resume => (Request::Resume { release }, String::new(), None),
            RequestKind::Refresh => (Request::Refresh { release }, String::new(), None),
        };
        Ok(Some(Self { repository: named.repository.clone(), request, question, approval }))
    }

    pub fn for_repository(repository: RepositoryName, request: Request) -> Self {
        let question = match request {
            Request::Uninstall { .. } => format!("Uninstall the repository {repository}?"),
            _ => String::new(),
        };
        Self { repository, request, question, approval: None }
    }

    /// Previews the request or carries it out, as the options say.
    pub async fn perform(
        self,
        dashboard: &Dashboard,
        options: &Options,
        by: &Username,
    ) -> Result<Answer, ApiError> {
        if options.seen.is_some_and(|seen| seen != self.digest()) {
            return Err(changed_since_preview());
        }
        if options.is_preview() { self.preview(dashboard).await } else { self.submit(dashboard, by).await }
    }

    /// An approval's request has a digest of what is held, which the writer checks again. A rollback's has its
    /// revisions.
    fn digest(&self) -> Digest {
        Hasher::default().add_json(&(&self.repository, &self.request)).finish()
    }

    async fn preview(&self, dashboard: &Dashboard) -> Result<Answer, ApiError> {
        let outcomes = preview::in_time(dashboard.daemon.preview(&self.repository, &self.request)).await?;
        let report = Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] };
        let listed = self.approval.as_ref().map(ApprovalChoice::listed).unwrap_or_default();
        let holds = Report { outcomes: &listed, ..report };
        let page = match &self.approval {
            Some(approval) if !approval.has_revision() => holds.step_list(),
            None if !matches!(self.request, Request::Uninstall { .. }) => report.text(),
            _ => report.step_list(),
        };
        let mut json = report.json();
        (json["seen"], json["question"]) = (json!(self.digest()), json!(self.question));
        if self.approval.is_some() {
            json["held"] = holds.json()["releases"].take();
        }
        Ok(Answer { severity: report.severity(), text: page.plain(), json })
    }

    /// It takes the same way as a command's, since any replica may hold the repository's Lease.
    async fn submit(self, dashboard: &Dashboard, by: &Username) -> Result<Answer, ApiError> {
        let daemon = &dashboard.daemon;
        if daemon.options.flags.preview {
            return Err(ApiError::conflict("this daemon is a dry run, and does nothing"));
        }
        let Self { repository, request, .. } = self;
        let (home, instance) = (&daemon.services.home, &daemon.services.instance);
        let lease = Lease::new(home, instance, &repository, Holder::Command);
        let mailbox = Mailbox::new(home, instance, &repository).on_behalf_of(by);
        // In a task of its own, so that a connection that closes leaves no request behind.
        let asked =
            tokio::spawn(
                async move { mailbox.ask(&request, &lease, tokio::time::sleep(ANSWER_TIMEOUT)).await },
            );
        match asked.await.map_err(ApiError::unavailable)?.map_err(ApiError::unavailable)? {
            Reply::Answered(answer) => Ok(answer),
            Reply::NoDaemon => Err(ApiError::unavailable(format!(
                "no daemon runs {repository} just now; see its status before you try again"
            ))),
            Reply::GaveUp => {
                Err(ApiError::unavailable("stopped waiting for the work to end; see its status"))
            }
        }
    }
}

pub fn changed_since_preview() -> ApiError {
    ApiError::conflict("the release has changed since it was shown, so nothing was done; look at it again")
}

async fn describe(
    dashboard: &Dashboard,
    units: &[ReleaseId],
) -> Result<Vec<(ReleaseId, Description)>, ApiError> {
    let stored = try_join_all(units.iter().map(|unit| dashboard.stored(unit))).await?;
    Ok(units.iter().cloned().zip(stored.iter().map(|stored| Description::new(&stored.record))).collect())
}
