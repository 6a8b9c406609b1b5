//! Who the caller is and what they may do, so that the page offers only that.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{Dashboard, statuses::Statuses, visibility::Route};
use crate::web::{
    auth::Caller,
    error::ApiError,
    rights::{Freshness, Verb},
};

pub(super) async fn user(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
) -> Json<Value> {
    let can_sign_in = dashboard.daemon.access().is_some_and(|access| access.has_users());
    Json(match caller {
        Caller::User(user) => json!({"name": user.username, "groups": user.groups, "signIn": can_sign_in}),
        Caller::Reader => json!({"name": null, "groups": [], "signIn": can_sign_in}),
    })
}

pub(super) async fn rights(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
) -> Result<Json<Value>, ApiError> {
    let all = Statuses::all(&dashboard).await;
    // An action on a fleet needs the right on the units that the user cannot see too.
    let scopes = all.scopes(all.covered_by(&route).iter().flat_map(|selection| &selection.units));
    all.narrow(&dashboard, &caller).await?.select(&route)?;
    let Caller::User(user) = &caller else { return Ok(Json(json!({"verbs": [Verb::Get]}))) };
    let (rights, scopes) = (&dashboard.rights, &scopes);
    let if_allowed = |verb: Verb| async move {
        let review = rights.review(user, verb, Freshness::Recent);
        let is_allowed = review.allows_all().await? || review.allowed(scopes).await?.len() == scopes.len();
        Ok::<_, ApiError>(is_allowed.then_some(verb))
    };
    let verbs: Vec<_> = try_join_all(Verb::ALL.map(if_allowed)).await?.into_iter().flatten().collect();
    Ok(Json(json!({"verbs": verbs})))
}
