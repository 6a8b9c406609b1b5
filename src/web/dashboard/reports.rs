//! What `status` and `history` show, for `--server`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::Response,
};
use futures::future::{join_all, try_join_all};
use http::HeaderMap;

use super::{
    Dashboard, answer,
    statuses::{READ_DEADLINE, Statuses},
    visibility::Route,
};
use crate::{
    config::ReleaseId,
    plan::Phase,
    report::{Overview, history},
    status::Answer,
    sync,
    web::{
        auth::Caller,
        error::{ApiError, within},
    },
};

pub(super) async fn status(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Overview>, ApiError> {
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let all: Vec<_> = statuses.releases.keys().cloned().collect();
    Ok(Json(overview(&dashboard, &statuses, &all).await?))
}

pub(super) async fn release_status(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
) -> Result<Json<Overview>, ApiError> {
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let selection = statuses.select(&route)?;
    let mut overview = overview(&dashboard, &statuses, &selection.units).await?;
    overview.repositories.retain(|repository| repository.name == selection.named.repository);
    let inspect =
        try_join_all(selection.units.iter().map(|unit| sync::inspect(&dashboard.daemon.services, unit)));
    match within(READ_DEADLINE, "read its objects", inspect).await {
        Ok(objects) => overview.objects = Some(objects.into_iter().flatten().collect()),
        Err(error) => overview.errors.push(error.message),
    }
    Ok(Json(overview))
}

pub(super) async fn history(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let units = statuses.select(&route)?.units;
    let stored = try_join_all(units.iter().map(|unit| dashboard.stored(unit))).await?;
    let records: Vec<_> = units.iter().zip(stored.iter().map(|stored| &stored.record)).collect();
    Ok(answer::respond(&headers, Answer::done(history::text(&records).plain(), history::json(&records))))
}

/// As with a kubeconfig, it is an error if the cluster does not answer.
async fn overview(
    dashboard: &Dashboard,
    statuses: &Statuses,
    units: &[ReleaseId],
) -> Result<Overview, ApiError> {
    if let Some(problem) = &statuses.problem {
        return Err(ApiError::unavailable(problem));
    }
    // Only a record has the suspension and the pin. A release that is Ready has neither.
    let needs_record = |id: &&ReleaseId| statuses.releases[*id].0.status.phase != Phase::Ready;
    let unready: Vec<_> = units.iter().filter(needs_record).collect();
    let records = join_all(unready.iter().map(|id| statuses.record(dashboard, id))).await;
    let mut overview = Overview { repositories: statuses.repository_views(), ..Overview::default() };
    let mut records: BTreeMap<_, _> = unready.into_iter().zip(records).collect();
    for id in units {
        let record = records.remove(id).transpose().unwrap_or_else(|error| {
            overview.errors.push(error.message);
            None
        });
        overview.releases.push(statuses.release_view(id, record.as_deref()));
    }
    Ok(overview)
}
