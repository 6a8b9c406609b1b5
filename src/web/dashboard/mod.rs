//! A read-only page, and the JSON behind it.

mod access;
mod assets;
mod error;
mod list;
mod preview;
mod release;
mod status_cache;
mod statuses;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderName, HeaderValue, StatusCode};

pub use self::access::Access;
use self::{error::ApiError, status_cache::StatusCache};
use crate::daemon::Daemon;

/// Trusted Types make the browser itself refuse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

const UNKNOWN_ROUTE: &str =
    "there is no such route; try /api/v1/releases or /api/v1/releases/REPOSITORY/NAME";

struct Dashboard {
    daemon: Arc<Daemon>,
    access: Access,
    status_cache: StatusCache,
}

pub fn routes(daemon: Arc<Daemon>, access: Access) -> Router {
    let dashboard = Arc::new(Dashboard { daemon, access, status_cache: StatusCache::default() });
    Router::new()
        .route("/api/v1/releases", get(list::serve))
        .route("/api/v1/releases/{repository}/{name}", get(release::serve))
        .route("/api/v1/releases/{repository}/{name}/diff", get(preview::serve))
        .route("/api/{*unknown}", get(async || ApiError::new(StatusCode::NOT_FOUND, UNKNOWN_ROUTE)))
        .with_state(dashboard.clone())
        .merge(assets::routes())
        .route_layer(middleware::from_fn_with_state(dashboard, check_access))
}

async fn check_access(State(dashboard): State<Arc<Dashboard>>, request: Request, next: Next) -> Response {
    let mut response = match dashboard.access.check(request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}
