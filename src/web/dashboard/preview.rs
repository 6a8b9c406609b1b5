//! What is pending in one release. It is `moorline diff`, run on request.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, State},
};
use http::StatusCode;

use serde_json::Value;
use tokio::time::timeout;

use super::{ApiError, Dashboard, statuses::Statuses};
use crate::{
    plan::{Flags, Naming},
    report::{Kind, Report},
    sync::{self, Options},
};

const DEADLINE: Duration = Duration::from_secs(120);

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    Path(route): Path<(String, String)>,
) -> Result<Json<Value>, ApiError> {
    let daemon = &dashboard.daemon;
    let id = Statuses::of(&dashboard).await.find(&route)?;
    let Some(repository) = daemon.repository(&id.repository) else {
        let message =
            format!("this daemon does not read {}; use `moorline diff` on its source", id.repository);
        return Err(ApiError::new(StatusCode::NOT_FOUND, message));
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
    let outcomes = timeout(DEADLINE, preview)
        .await
        .map_err(|_| ApiError::unavailable("the preview took too long; use `moorline diff`"))?
        .map_err(ApiError::unavailable)?;
    Ok(Json(Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] }.json()))
}
