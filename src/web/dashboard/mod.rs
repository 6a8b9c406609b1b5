//! The page, and the API behind it.

mod actions;
mod answer;
mod assets;
mod caller;
mod hidden;
mod list;
mod pods;
mod preview;
mod release;
mod reports;
mod status_cache;
mod statuses;
mod visibility;

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state, routing::get};

use self::status_cache::StatusCache;
use super::{
    auth::{Authenticator, require_caller, require_user},
    error::ApiError,
    rights::Rights,
};
use crate::daemon::Daemon;

const RELEASE: &str = "/api/v1/releases/{repository}/{name}";
const UNKNOWN_ROUTE: &str =
    "there is no such route; try /api/v1/releases or /api/v1/releases/REPOSITORY/NAME";

struct Dashboard {
    daemon: Arc<Daemon>,
    rights: Rights,
    status_cache: StatusCache,
}

pub fn routes(daemon: Arc<Daemon>, authenticator: &Arc<Authenticator>) -> Router {
    let rights = Rights::new(daemon.services.clone());
    let dashboard = Arc::new(Dashboard { daemon, rights, status_cache: StatusCache::default() });
    let unknown = async || ApiError::not_found(UNKNOWN_ROUTE);
    let for_readers = Router::new()
        .route("/api/v1/user", get(caller::user))
        .route("/api/v1/status", get(reports::status))
        .route("/api/v1/releases", get(list::serve))
        .route(RELEASE, get(release::serve))
        .route(&format!("{RELEASE}/diff"), get(preview::serve))
        .route(&format!("{RELEASE}/history"), get(reports::history))
        .route(&format!("{RELEASE}/pods"), get(pods::list))
        .route(&format!("{RELEASE}/rights"), get(caller::rights))
        .route(&format!("{RELEASE}/status"), get(reports::release_status))
        .route("/api/{*unknown}", get(unknown).post(unknown))
        .with_state(dashboard.clone())
        .merge(assets::routes())
        .route_layer(from_fn_with_state(authenticator.clone(), require_caller));
    let for_users = actions::routes()
        .route(&format!("{RELEASE}/logs"), get(pods::logs))
        .with_state(dashboard)
        .route_layer(from_fn_with_state(authenticator.clone(), require_user));
    for_readers.merge(for_users)
}
