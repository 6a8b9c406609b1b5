//! What is pending in one release. It is `moorline diff`, run on request.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Dashboard,
    statuses::Statuses,
    visibility::{PROBLEM_WITHHELD, Route},
};
use crate::{
    plan::{Flags, Naming, Outcome},
    report::{Kind, Report},
    sync::{self, Options},
    web::{auth::Caller, error::ApiError},
};

const DEADLINE: Duration = Duration::from_secs(120);

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
) -> Result<Json<Value>, ApiError> {
    let daemon = &dashboard.daemon;
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let id = statuses.find(&route)?;
    let Some(repository) = daemon.repository(&id.repository) else {
        let message =
            format!("this daemon does not read {}; use `moorline diff` on its source", id.repository);
        return Err(ApiError::not_found(message));
    };
    let stop = daemon.options.stop.child_token();
    let _stop_when_abandoned = stop.clone().drop_guard();
    let flags = Flags { preview: true, only: vec![id.name.clone()], ..daemon.options.flags.clone() };
    let options = Options { flags, stop, ..daemon.options.clone() };

    let preview = async {
        let (services, _running) = daemon.previews.acquire().await;
        let config = repository.config();
        Box::pin(sync::once(&services, &config.policy, &Naming::Configured, options)).await
    };
    // An error that is not the release's own may name any file of the repository.
    let is_partial = statuses.hidden.has_any_of(&id.repository);
    let mut outcomes = in_time(preview).await.map_err(|error| match is_partial {
        true => {
            ApiError::unavailable(format!("there is no preview just now; it may be that {PROBLEM_WITHHELD}"))
        }
        false => ApiError::unavailable(error.message),
    })?;
    outcomes.retain(|outcome| !is_partial || outcome.release == id);
    let mut json = Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] }.json();
    statuses.hidden.remove_from_report(&id.repository, &mut json);
    Ok(Json(json))
}

pub(super) async fn in_time(
    preview: impl Future<Output = Result<Vec<Outcome>, sync::Error>>,
) -> Result<Vec<Outcome>, ApiError> {
    match timeout(DEADLINE, preview).await {
        Ok(Err(error @ sync::Error::Declined(_))) => Err(ApiError::conflict(error)),
        Ok(outcomes) => outcomes.map_err(ApiError::unavailable),
        Err(_) => Err(ApiError::unavailable("the preview took too long; use `moorline diff`")),
    }
}
