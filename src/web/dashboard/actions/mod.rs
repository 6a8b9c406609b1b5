//! The routes that act: on a release, on a repository, or on everything.

mod options;
mod proposal;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{FromRequest, Path, Request as HttpRequest},
    response::Response,
    routing::post,
};
use futures::future::join_all;
use http::{HeaderMap, StatusCode};

use self::{
    options::Options,
    proposal::{Proposal, changed_since_preview},
};
use super::{
    Dashboard, RELEASE, answer,
    statuses::{READ_DEADLINE, Statuses},
    visibility::{PROBLEM_WITHHELD, Route, denied},
};
use crate::{
    cluster::User,
    control,
    plan::{Request, RequestKind},
    report,
    status::Answer,
    web::{
        auth::Caller,
        error::{ApiError, within},
        rights::{Freshness, Verb},
    },
};

const LARGEST_BODY: usize = 256 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(10);

/// What every action's handler gets.
struct Call {
    dashboard: Arc<Dashboard>,
    user: Arc<User>,
    headers: HeaderMap,
    body: Body,
}

impl FromRequest<Arc<Dashboard>> for Call {
    type Rejection = ApiError;

    async fn from_request(request: HttpRequest, dashboard: &Arc<Dashboard>) -> Result<Self, ApiError> {
        let (mut head, body) = request.into_parts();
        let user = head.extensions.remove().ok_or_else(|| ApiError::forbidden("an action needs a user"))?;
        Ok(Self { dashboard: dashboard.clone(), user, headers: head.headers, body })
    }
}

pub(super) fn routes() -> Router<Arc<Dashboard>> {
    let mut router = Router::new().route("/api/v1/repositories/{name}/uninstall", post(uninstall_repository));
    for action in RequestKind::ALL {
        let handler = move |Path(route): Path<Route>, call: Call| on_release(action, route, call);
        router = router.route(&format!("{RELEASE}/{action}"), post(handler));
    }
    for action in [RequestKind::Suspend, RequestKind::Resume, RequestKind::Refresh] {
        router = router.route(&format!("/api/v1/all/{action}"), post(move |call: Call| on_all(action, call)));
    }
    router
}

fn verb(action: RequestKind) -> Verb {
    match action {
        RequestKind::Approve => Verb::Approve,
        RequestKind::Suspend | RequestKind::Resume => Verb::Suspend,
        RequestKind::Rollback => Verb::Rollback,
        RequestKind::Refresh => Verb::Refresh,
        RequestKind::Uninstall => Verb::Uninstall,
    }
}

async fn on_release(action: RequestKind, route: Route, call: Call) -> Result<Response, ApiError> {
    let Call { dashboard, user, headers, body } = call;
    let all = Statuses::all(&dashboard).await;
    let selection = all.authorize(&dashboard, &user, verb(action), &route).await?;
    let options = read_options(action, body).await?;
    let visible = all.narrow(&dashboard, &Caller::User(user.clone())).await?;
    // A preview has manifests.
    if options.is_preview() && !selection.units.iter().all(|unit| visible.releases.contains_key(unit)) {
        return Err(denied(Verb::Get, &route));
    }
    let (repository, hidden) = (&selection.named.repository, visible.hidden.except(&selection.units));
    let without_hidden =
        |error: ApiError| ApiError::new(error.status, hidden.remove_from_text(repository, &error.message));
    let mut answer = match Proposal::for_release(&dashboard, action, &selection, &options).await? {
        Some(proposal) => {
            proposal.perform(&dashboard, &options, &user.username).await.map_err(without_hidden)?
        }
        None if options.seen.is_some() => return Err(changed_since_preview()),
        None => report::nothing_held(&selection.named),
    };
    // A fetch that fails answers with the repository's problem, which may be about another team's files.
    let is_refused = answer.json["errors"].get(0).is_some();
    if action == RequestKind::Refresh && is_refused && hidden.has_any_of(repository) {
        answer = report::refusal(&format!("nothing was refreshed; it may be that {PROBLEM_WITHHELD}"));
    }
    hidden.remove_from_report(repository, &mut answer.json);
    answer.text = hidden.remove_from_text(repository, &answer.text);
    Ok(answer::respond(&headers, answer))
}

async fn uninstall_repository(Path(name): Path<String>, call: Call) -> Result<Response, ApiError> {
    let Call { dashboard, user, headers, body } = call;
    require_on_all(&dashboard, &user, Verb::Uninstall).await?;
    let options = read_options(RequestKind::Uninstall, body).await?;
    if options.is_preview() {
        require_on_all(&dashboard, &user, Verb::Get).await?;
    }
    let known = Statuses::all(&dashboard).await.repositories.into_keys().find(|known| **known == name);
    let repository = known.ok_or_else(|| ApiError::not_found(format!("there is no repository {name}")))?;
    let request = Request::Uninstall { release: None, keep: options.keep, approve: options.approve };
    let answer =
        Proposal::for_repository(repository, request).perform(&dashboard, &options, &user.username).await?;
    Ok(answer::respond(&headers, answer))
}

async fn on_all(action: RequestKind, call: Call) -> Result<Response, ApiError> {
    let Call { dashboard, user, headers, body } = call;
    require_on_all(&dashboard, &user, verb(action)).await?;
    let options = read_options(action, body).await?;
    let Statuses { repositories, problem, .. } = Statuses::all(&dashboard).await;
    // With an incomplete list, "all" would leave some out without a word.
    if let Some(problem) = problem {
        return Err(ApiError::unavailable(problem));
    }
    let mut repositories: Vec<_> = repositories.into_keys().collect();
    let request = match action {
        RequestKind::Suspend => Request::Suspend { release: None, reason: options.reason.clone() },
        RequestKind::Resume => {
            let chosen = control::repositories_to_resume(&dashboard.daemon.services, repositories);
            repositories = within(READ_DEADLINE, "read the stored state", chosen).await?;
            Request::Resume { release: None }
        }
        _ => Request::Refresh { release: None },
    };
    let proposals = repositories.into_iter().map(|name| Proposal::for_repository(name, request.clone()));
    let answers =
        join_all(proposals.map(|proposal| proposal.perform(&dashboard, &options, &user.username))).await;
    let answers: Vec<_> =
        answers.into_iter().map(|it| it.unwrap_or_else(|error| report::refusal(&error.message))).collect();
    Ok(answer::respond(&headers, Answer::merged(&answers)))
}

/// These also reach releases that do not exist yet, so no narrower right will do.
async fn require_on_all(dashboard: &Dashboard, user: &User, verb: Verb) -> Result<(), ApiError> {
    if dashboard.rights.review(user, verb, Freshness::Now).allows_all().await? {
        return Ok(());
    }
    Err(ApiError::forbidden(format!(
        "this takes the right `{verb}` on all releases.moorline.dev in the state namespace"
    )))
}

async fn read_options(action: RequestKind, body: Body) -> Result<Options, ApiError> {
    let read = tokio::time::timeout(BODY_DEADLINE, axum::body::to_bytes(body, LARGEST_BODY)).await;
    let read =
        read.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 10 s"))?;
    let body =
        read.map_err(|_| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 256 KiB"))?;
    Options::parse(action, &body)
}
