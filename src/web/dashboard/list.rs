//! `GET /api/v1/releases`

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Dashboard,
    statuses::{Entry, Statuses},
};
use crate::{
    manifest::Digest,
    web::{auth::Caller, error::ApiError},
};

#[derive(Serialize)]
struct Body<'a> {
    repositories: Value,
    releases: Vec<Entry<'a>>,
    #[serde(rename = "dryRun")]
    dry_run: bool,
    errors: Vec<Value>,
}

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let entries =
        statuses.releases.iter().map(|(id, (object, record))| statuses.entry(id, object, record.as_deref()));
    let body = Body {
        repositories: statuses.repositories_json(),
        releases: entries.collect(),
        dry_run: dashboard.daemon.options.flags.preview,
        errors: statuses.problem.iter().map(|message| json!({"message": message})).collect(),
    };
    let body = serde_json::to_string(&body).map_err(ApiError::unavailable)?;
    let tag = format!("\"{}\"", Digest::of(&body));
    // A proxy that compresses marks the tag as weak.
    let is_known =
        headers.get(header::IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let tag = [(header::ETAG, tag)];
    Ok(match is_known {
        true => (StatusCode::NOT_MODIFIED, tag).into_response(),
        false => (tag, [(header::CONTENT_TYPE, "application/json")], body).into_response(),
    })
}
